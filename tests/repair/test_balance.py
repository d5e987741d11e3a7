"""Registers, the head meter and phases."""

from datetime import date

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from repair_support import (
    archive,
    holed,
    homes,
    readings,
    registers,
    repaired,
    rmse,
    wide,
    with_head,
)

import taiqu
from taiqu.jobs.repair.reconcile.sums import SumConstraints, reconcile

GAP = np.s_[0, 240:288]


def one_sum(target, noise=0.0, cells=2):
    return SumConstraints(
        np.zeros(cells, int), np.ones(cells), np.array([target]), np.array([noise])
    )


def test_a_difference_is_shared_by_variance():
    value, variance, free = np.array([1.0, 1.0]), np.array([1.0, 3.0]), np.full(2, -np.inf)
    assert reconcile(value, variance, free, [one_sum(6.0)]) == pytest.approx([2, 4])
    assert reconcile(value, variance, free, [one_sum(6.0, noise=4)]) == pytest.approx([1.5, 2.5])
    assert reconcile(value, variance, np.zeros(2), [one_sum(0.4)]) == pytest.approx([0.4, 0])


def test_two_families_of_sums_are_met_as_a_direct_solution_meets_them():
    rng = np.random.default_rng(0)
    meter, time = np.nonzero(rng.random((6, 20)) < 0.4)
    truth, variance = rng.uniform(5, 6, len(time)), rng.lognormal(0, 1, len(time))
    value, ones = truth + rng.normal(0, 0.3, len(time)), np.ones(len(time))
    families = [
        SumConstraints(group, ones, np.bincount(group, truth, size), np.full(size, noise))
        for group, size, noise in ((time, 20, 0.01), (meter, 6, 0.0))
    ]
    design = np.vstack([np.eye(len(sums.target))[sums.group].T for sums in families])
    system = design * variance @ design.T + np.diag(np.r_[families[0].noise, families[1].noise])
    direct = value + variance * (np.linalg.solve(system, design @ (truth - value)) @ design)
    assert reconcile(value, variance, 0 * ones, families) == pytest.approx(direct, abs=0.01)


def test_fills_add_up_to_registers_that_were_read_days_apart():
    kw = homes()
    kw[GAP] *= 3
    reads = registers(kw).filter(~pl.col("time").dt.day().is_in([16, 17]))
    table = repaired(readings(kw=holed(kw, GAP)), reads)
    assert wide(table)[GAP].sum() == pytest.approx(kw[GAP].sum())
    assert set(wide(table, "kw_method")[GAP]) == {"auto+registers"}


def test_a_gap_across_two_months_of_a_long_history_meets_its_registers():
    kw, gap = homes(2, 80), np.s_[0, 24 * 24 + 5 : 28 * 24]  # 30 January to 2 February.
    reads = registers(kw).filter(~pl.col("time").dt.day().is_in([31, 1, 2]))
    assert wide(repaired(readings(kw=holed(kw, gap)), reads))[gap].sum() == pytest.approx(
        kw[gap].sum()
    )


def test_registers_that_are_read_monthly_are_met_far_from_the_turn_of_the_month():
    kw, gaps = homes(2, 80), np.zeros((2, 80 * 24), bool)
    gaps[0, 12 * 24 : 13 * 24] = gaps[0, 37 * 24 : 38 * 24] = True  # 18 January, 12 February.
    reads = registers(kw).filter(pl.col("time").dt.day() == 15)
    filled = wide(repaired(readings(kw=holed(kw, gaps)), reads))
    assert filled[gaps].sum() == pytest.approx(kw[gaps].sum())


def test_solar_meets_import_and_export():
    kw = homes()
    kw[0] -= 3 * np.sin(np.pi * (np.arange(336) % 24 - 6) / 12).clip(0)
    kw[GAP] *= np.where(kw[GAP] < 0, 0.4, 1.5)
    seen, gap = readings(kw=holed(kw, GAP)), kw[GAP]
    filled = wide(repaired(seen, registers(kw, export=True)))[GAP]
    assert filled.sum() == pytest.approx(gap.sum(), abs=1e-3)
    assert filled.clip(0).sum() == pytest.approx(gap.clip(0).sum(), rel=0.01)
    forward_only = wide(repaired(seen, registers(kw)))[GAP]
    assert forward_only.clip(0).sum() == pytest.approx(gap.clip(0).sum(), abs=2e-3)


def test_instant_values_are_not_forced_onto_their_register():
    mean_kw, rng = homes(6, 28), np.random.default_rng(1)
    instant = mean_kw * rng.gamma(3, 1 / 3, mean_kw.shape)
    gaps = np.zeros(mean_kw.shape, bool)
    gaps[:, 2:336:24] = True
    mean_kw[0, 480:504] *= 2
    filled = wide(
        repaired(readings(kw=holed(instant, gaps, np.s_[0, 480:504])), registers(mean_kw))
    )
    day_kwh = [table.reshape(6, 28, 24).sum(axis=2)[:, :14] for table in (mean_kw, instant)]
    forced = (instant[gaps] + (day_kwh[0] - day_kwh[1]).ravel()).clip(0)
    assert rmse(filled[gaps], instant[gaps]) < 0.3 * rmse(forced, instant[gaps])
    assert filled[0, 480:504].sum() > 1.15 * mean_kw[0, :480].sum() / 20


def test_a_register_that_the_measured_values_already_pass_is_left_out():
    kw = homes()
    counted = kw.copy()
    counted[0, 240:264] /= 2
    table = repaired(readings(kw=holed(kw, (0, 250))), registers(counted))
    assert wide(table, "kw_method")[0, 250] == "auto"


@pytest.mark.parametrize("trouble", ["none", "solar", "slow meter", "unmetered load"])
def test_the_head_meter_sharpens_a_lone_gap(trouble):
    kw, hour = homes(), np.arange(336) % 24
    if trouble == "solar":
        kw[1] -= 8 * np.sin(np.pi * (hour - 6) / 12).clip(0)
    kw = with_head(kw)
    if trouble == "slow meter":
        kw[1] *= 0.8
    if trouble == "unmetered load":
        kw[-1, 72:] += 2 * (hour[72:] >= 18)
    tables = readings(kw=holed(kw, GAP)), archive(7, head=True)
    table, alone = repaired(*tables), repaired(*tables, repair={"use_head": False})
    assert set(wide(table, "kw_method")[GAP]) == {"auto+balance"}
    assert rmse(wide(table)[GAP], kw[GAP]) < 0.6 * rmse(wide(alone)[GAP], kw[GAP])


def test_an_erratic_loss_is_not_shared_out_among_the_gaps():
    kw = with_head(homes())
    kw[-1, 216:] += np.random.default_rng(0).exponential(4, 120)
    tables = readings(kw=holed(kw, GAP)), archive(7, head=True)
    filled, alone = (
        wide(repaired(*tables, repair={"use_head": use}))[GAP] for use in (True, False)
    )
    assert rmse(filled, kw[GAP]) < 1.15 * rmse(alone, kw[GAP])


def test_a_gap_in_the_head_meter_follows_its_customers():
    kw = with_head(homes())
    filled = wide(repaired(readings(kw=holed(kw, np.s_[6, 240:288])), archive(7, head=True)))
    assert filled[6] == pytest.approx(kw[6], rel=0.02)


def test_phases_add_up_to_their_total_and_to_the_register():
    a, b, c = homes(3)[:, None]
    total, lone = a + b + c, np.s_[0, 100]
    phases = {"kw_a": holed(a, GAP, (0, 50)), "kw_b": holed(b, GAP), "kw_c": holed(c, GAP)}
    table = repaired(readings(kw=holed(total, GAP, lone), **phases), registers(total))
    summed = sum(wide(table, name) for name in phases)
    assert summed == pytest.approx(wide(table), abs=3.1e-3)  # Each is rounded.
    assert summed.sum() == pytest.approx(total.sum(), abs=3e-3)
    assert wide(table, "kw_a")[0, 50] == pytest.approx(a[0, 50], abs=1.1e-3)

    table = repaired(readings(**phases), registers(total))
    summed = sum(wide(table, name) for name in phases)
    assert summed.sum() == pytest.approx(total.sum(), abs=3e-3)


def test_a_gap_on_a_faulty_meter_does_not_make_the_loss_vanish():
    kw = homes(6, 21)
    kw[0] *= 4
    kw = with_head(kw)
    kw[0] *= 0.3
    meters, seen = archive(7, head=True), readings(kw=holed(kw, np.s_[0, 496:502]))

    def loss_kwh(results):
        return results.read("loss").filter(date=date(2025, 1, 26))["loss_kwh"].item()

    whole, results = taiqu.loss(readings(kw=kw), meters), taiqu.run(seen, meters, workers=1)
    assert "auto+balance" in results.read("repaired")["kw_method"]
    assert loss_kwh(whole) > 20
    assert loss_kwh(results) == pytest.approx(loss_kwh(whole), rel=0.1)
    assert_frame_equal(results.read("loss"), taiqu.loss(seen, meters).read("loss"))
    again = taiqu.loss(results.folder / "repaired.parquet", meters)
    assert_frame_equal(results.read("loss"), again.read("loss"))
