"""One small feeder with known resistances, through the audit and through the loss job."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from pytest import approx
from support import START, long_table

import taiqu
from taiqu.core.settings.network import NetworkSettings
from taiqu.jobs.loss.network.audit import audit
from taiqu.jobs.loss.network.moves import phase_plan
from taiqu.jobs.loss.network.phases import wiring
from taiqu.quality import area_from_frames

COUNT, DAYS, PER_DAY = 15, 21, 48
IDS = [f"c{number:02}" for number in range(COUNT)]
PHASE = np.arange(COUNT) % 3


class Feeder:
    """Homes with bursts on one four-wire cable. Change the arrays, then ask for tables."""

    def __init__(self, phase=PHASE, hidden_beside=None, days=DAYS, seed=0):
        self.random = random = np.random.default_rng(seed)
        length, self.phase = days * PER_DAY, phase
        evening = 1 + 0.5 * np.sin(np.arange(length) * 2 * np.pi / PER_DAY)
        bursts = random.gamma(0.6, 1, (COUNT + 1, length // 2)).repeat(2, axis=1)
        kw = (0.3 + bursts + random.gamma(1, 0.2, bursts.shape)) * evening
        kw[-1] *= 0.6 * (hidden_beside is not None)
        place = [*range(COUNT), hidden_beside or 0]
        distance = np.linspace(0.0005, 0.003, COUNT)[place]
        coupling = np.where(np.equal.outer(phase[place], phase[place]), 2, -0.5)
        drop = (np.minimum.outer(distance, distance) * coupling) @ kw
        head_level = 1 + random.normal(0, 0.004, length) + random.normal(0, 0.003, (3, length))
        level = head_level[phase[place]] - drop
        self.technical_kw = (kw * drop).sum(axis=0) + 0.0015 * COUNT
        self.hidden_kw, self.kw = (kw * level)[-1], (kw * level)[:-1]
        self.head_kw = (kw * level).sum(axis=0) + self.technical_kw
        self.head_kw *= random.normal(1, 0.001, length)
        self.head_volts, self.volts = 228 * head_level, 228 * level[:-1]
        self.head_amps = np.eye(3)[phase[place]].T @ kw * 1000 / 228
        self.curve_noise = 1

    def tables(self, volts=True, head=True):
        kw = np.vstack([self.head_kw, self.kw])
        dials = np.nan_to_num(kw).reshape(COUNT + 1, -1, PER_DAY).sum(axis=2).cumsum(axis=1) / 2
        dials = 1000 + np.pad(dials, ((0, 0), (1, 0)))
        own = {"kw": self.kw * self.curve_noise} | ({"volts": self.volts.round(1)} if volts else {})
        whole = {"kw": self.head_kw}
        for number, name in enumerate("abc" * volts):
            whole[f"volts_{name}"] = self.head_volts[number].round(1)
            whole[f"amps_{name}"] = self.head_amps[number]
        readings = [long_table(IDS, 30, **own), long_table(["head"], 30, **whole)]
        roles = ["head"] + ["customer"] * COUNT
        tables = [
            pl.concat(readings, how="diagonal"),
            pl.DataFrame({"meter": ["head", *IDS], "area": "A", "role": roles}),
            long_table(["head", *IDS], 1440, import_kwh=dials.round(2)),
        ]
        return [table.filter(head | (pl.col("meter") != "head")) for table in tables]

    def audit(self, volts=True):
        return audit(area_from_frames(*self.tables(volts)))

    @property
    def technical_kwh(self):
        return self.technical_kw.sum() / 2


def verdicts(found):
    columns = found.errors.columns(0.02, 0.95)
    return pl.DataFrame(columns).sort("meter")


def failed(found):
    return dict(verdicts(found).filter(verdict="out_of_tolerance")["meter", "error"].rows())


@pytest.mark.parametrize(
    ("volts", "basis", "share"), [(True, "voltage", 0.04), (False, "load", 0.2)]
)
def test_technical_loss_is_free_of_a_slow_meter_and_a_low_head(volts, basis, share):
    feeder = Feeder()
    feeder.kw[4] *= 0.85
    feeder.head_kw *= 0.98
    found = feeder.audit(volts)
    assert (found.basis, found.unmetered) == (basis, None)
    assert found.technical_kwh.sum() == approx(feeder.technical_kwh, rel=share)
    assert failed(found) == {"c04": approx(-0.15, abs=0.03)}


def test_a_small_error_is_found_and_sound_meters_are_cleared_through_gaps():
    feeder = Feeder(seed=1)
    feeder.kw[2] *= 1.04
    feeder.curve_noise = np.where(feeder.random.random(feeder.kw.shape) < 0.01, np.nan, 1)
    feeder.volts[feeder.random.random(feeder.volts.shape) < 0.1] = feeder.volts[5] = np.nan
    found = feeder.audit()
    assert failed(found) == {"c02": approx(0.04, abs=0.01)}
    assert len(verdicts(found).filter(verdict="within")) >= 12


def test_an_old_unmetered_load_is_sized_and_placed():
    feeder = Feeder(hidden_beside=7)
    found = feeder.audit()
    assert found.unmetered.kwh_per_day == approx(24 * feeder.hidden_kw.mean(), rel=0.15)
    assert found.unmetered.probability > 0.95
    assert found.unmetered.near[0] == "c07"
    assert failed(found) == {}


def test_a_stopped_meter_gets_no_verdict_and_is_no_old_load():
    feeder = Feeder()
    feeder.kw[3, 10 * PER_DAY :] = 0
    found = feeder.audit()
    assert "c03" not in found.errors.meters
    assert (failed(found), found.unmetered) == ({}, None)


def test_a_fault_that_starts_within_the_data_is_dated():
    feeder = Feeder()
    feeder.kw[6, 14 * PER_DAY :] *= 0.9
    (row,) = verdicts(feeder.audit()).filter(verdict="out_of_tolerance").to_dicts()
    assert (row["meter"], row["error"]) == ("c06", approx(-0.1, abs=0.015))
    assert abs(row["since"] - (START.date() + timedelta(14))) <= timedelta(1)


def test_instant_curves_make_no_meter_read_high():
    feeder = Feeder()
    feeder.curve_noise = feeder.random.gamma(9, 1 / 9, feeder.kw.shape)
    found = feeder.audit()
    assert (failed(found), found.unmetered) == ({}, None)
    assert found.technical_kwh.sum() == approx(feeder.technical_kwh, rel=0.2)


def test_voltages_of_other_days_are_not_used():
    feeder = Feeder()
    feeder.volts = np.roll(feeder.volts, 5 * PER_DAY, axis=1)
    found = feeder.audit()
    assert (found.basis, failed(found)) == ("load", {})


@pytest.fixture(scope="module")
def lopsided():
    """Nine customers on phase A, three on each of the others; and a meter that reads 8% low."""
    feeder = Feeder(phase=np.array([0, 1, 0, 2, 0] * 3))
    feeder.kw[1] *= 0.92
    areas = pl.DataFrame({"area": ["A"], "capacity_kva": [40]})
    results = taiqu.loss(*feeder.tables(), areas, workers=1)
    assert not results.failed
    return feeder, results


def test_the_tables_agree_with_one_another(lopsided):
    _, results = lopsided
    errors, (row,) = results.meter_errors, results.technical_loss.to_dicts()
    assert errors["meter"].to_list() == IDS
    assert errors.filter(verdict="out_of_tolerance")["meter"].to_list() == ["c01"]
    assert (
        (errors["error_p10"] <= errors["error"]) & (errors["error"] <= errors["error_p90"])
    ).all()
    assert row["supply_kwh"] == approx(results.loss["supply_kwh"].sum())
    assert row["loss_kwh"] == approx(results.loss["loss_kwh"].sum(), abs=0.05)
    assert row["technical_kwh"] == approx(results.baseline["baseline_kwh"].sum(), abs=0.05)


def test_moves_balance_the_phases_and_their_saving_is_about_right(lopsided):
    feeder, results = lopsided
    moves, (said,) = results.phase_moves, results.phase_balance.to_dicts()
    assert moves["from_phase"].to_list() == ["A"] * 4
    phase = feeder.phase.copy()
    phase[[IDS.index(meter) for meter in moves["meter"]]] = [
        "ABC".index(p) for p in moves["to_phase"]
    ]
    assert np.bincount(phase).tolist() == [5, 5, 5]
    assert said["imbalance_before"] == approx(2 / 3, abs=0.05)
    assert said["imbalance_after"] < 0.09
    before, after = (f.technical_kwh / DAYS - 24 * 0.0015 * COUNT for f in (feeder, Feeder(phase)))
    assert said["line_loss_kwh_per_day_before"] == approx(before, rel=0.05)
    assert said["line_loss_kwh_per_day_after"] == approx(after, rel=0.15)


def test_phases_and_moves_need_no_head_meter():
    feeder = Feeder(phase=np.array([0, 1, 0, 2, 0] * 3), days=7)
    area = area_from_frames(*feeder.tables(head=False))
    phases = wiring(area).phase
    assert len(set(zip(phases, feeder.phase, strict=True))) == len(set(phases)) == 3
    assert set(phase_plan(area, NetworkSettings()).from_phase) == {phases[0]}


@pytest.mark.parametrize(("days", "verdict"), [(30, "unknown"), (200, "out_of_tolerance")])
def test_daily_registers_tell_only_in_a_long_history(days, verdict):
    feeder = Feeder(days=days)
    feeder.kw[8] *= 0.8
    _, meters, registers = feeder.tables()
    errors = taiqu.loss(meters, registers, workers=1).meter_errors
    assert errors["meter"].to_list() == IDS
    assert errors["verdict"][8] == verdict
    assert "out_of_tolerance" not in errors.remove(meter="c08")["verdict"]
