"""Small fleets with one planted fault an area, read from daily registers alone."""

from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from support import START, assert_same_results, long_table

import taiqu

DAYS, ONSET = 56, 30
LATE = np.arange(DAYS) >= ONSET
SINCE = START.date() + timedelta(ONSET)


@dataclass
class Grid:
    """An area's daily kWh as its meters show them: the head, and [customer, day]."""

    head: np.ndarray
    shown: np.ndarray


def sound(seed, customers=20, rate=0.03, change=None):
    rng = np.random.default_rng(seed)
    weather = 1 + 0.25 * np.sin(np.arange(DAYS) / 3 + seed)
    kwh = rng.uniform(6, 14, (customers, 1)) * rng.lognormal(0, 0.25, (customers, DAYS)) * weather
    if change:
        change(kwh)
    load = kwh.sum(axis=0)
    return Grid(load + rate * load**2 / load.mean() * rng.normal(1, 0.02, DAYS), kwh)


def twins(kwh):
    kwh[1] = kwh[0]


def vacate(kwh):
    kwh[0, LATE] = 0


def fleet():
    names = """older since at_times two ended stopped twins tiny head_older head_stopped load
        solar clock yesterday feeds lists small silent over""".split()  # noqa: SIM905
    areas = {name: sound(seed) for seed, name in enumerate(names)}
    areas |= {f"sound{seed}": sound(seed) for seed in range(100, 112)}
    areas |= {
        "empty_home": sound(50, change=vacate),
        "twins": sound(51, change=twins),
        "tiny": sound(52, customers=2),
        "lone": sound(53, customers=1),
        "long_lines": sound(54, rate=0.16),
        "fair_lines": sound(55, rate=0.08),
        "small": sound(56, rate=0.002, change=lambda kwh: kwh.__imul__(0.1)),
    }
    rng = np.random.default_rng(0)
    areas["older"].shown[0] *= 0.4
    areas["since"].shown[0, LATE] *= 0.5
    areas["over"].shown[0, LATE] *= 1.6
    areas["at_times"].shown[0, (np.arange(DAYS) > 15) & (rng.random(DAYS) < 0.5)] *= 0.3
    areas["two"].shown[0, LATE] *= 0.3
    areas["two"].shown[1, 15:] *= 0.5
    areas["ended"].shown[0, 10:25] *= 0.3
    areas["stopped"].shown[0, LATE] = 0
    areas["twins"].shown[:2, LATE] *= 0.7
    areas["twins"].head[LATE] -= areas["twins"].shown[0, LATE] * 3 / 7  # One really used less.
    areas["tiny"].shown[0, LATE] *= 0.5
    areas["small"].shown[0, LATE] *= 0.7
    areas["head_older"].head *= 0.5
    areas["head_stopped"].head[-4:] = 0
    areas["load"].head[LATE] += 15
    areas["solar"].head[LATE] -= rng.uniform(5, 30, LATE.sum())
    areas["clock"].head += np.diff(rng.normal(0, 5, DAYS + 1))
    areas["yesterday"].head[-1] += 60
    areas["silent"].shown[0, -6:] = np.nan
    moved, areas["feeds"].shown = areas["feeds"].shown[:1], areas["feeds"].shown[1:]
    areas["lists"].shown = np.vstack([moved, areas["lists"].shown])
    return areas


def tables(areas):
    registers, meters = [], []
    for name, area in areas.items():
        ids = [f"{name}-head", *(f"{name}-{n}" for n in range(len(area.shown)))]
        totals = np.pad(np.vstack([area.head, area.shown]).cumsum(axis=1), ((0, 0), (1, 0)))
        registers.append(long_table(ids, 1440, import_kwh=1000 + totals.round(2)))
        roles = ["head"] + ["customer"] * len(area.shown)
        meters.append(pl.DataFrame({"meter": ids, "area": name, "role": roles}))
    offices = pl.DataFrame({"area": list(areas)}).with_columns(office=pl.col("area").str.head(1))
    return pl.concat(registers), pl.concat(meters), offices


@pytest.fixture(scope="module")
def results():
    found = taiqu.loss(*tables(fleet()), workers=1, lang="en")
    assert not found.failed, found.manifest["failures"]
    return found


def listed(results, area):
    return results.worklist.filter(area=area).select("cause", "meter").rows()


@pytest.mark.parametrize(
    ("area", "cause", "meter"),
    [
        ("older", "meter_under", "older-0"),
        ("since", "meter_under", "since-0"),
        ("at_times", "meter_under", "at_times-0"),
        ("tiny", "meter_under", "tiny-0"),
        ("over", "meter_over", "over-0"),
        ("stopped", "meter_stopped", "stopped-0"),
        ("head_older", "head_ratio", "head_older-head"),
        ("head_stopped", "meter_stopped", "head_stopped-head"),
        ("load", "unmetered_load", None),
        ("solar", "unregistered_generation", None),
        ("clock", "clock_offset", None),
        ("yesterday", "unexplained", None),
        ("silent", "missing_reads", "silent-0"),
        ("long_lines", "technical", None),
        ("feeds", "wrong_area", "lists-0"),
        ("lists", "wrong_area", "lists-0"),
    ],
)
def test_each_fault_gives_one_row(results, area, cause, meter):
    assert listed(results, area) == [(cause, meter)]


def test_sound_areas_have_no_row(results):
    sound_areas = pl.col("area").str.contains("^(sound|empty_home|lone|fair_lines)")
    assert results.worklist.filter(sound_areas).is_empty()


def test_two_faults_in_one_area(results):
    assert set(listed(results, "two")) == {("meter_under", "two-0"), ("meter_under", "two-1")}


def test_two_meters_that_fit_alike_are_a_shortlist(results):
    [row] = results.worklist.filter(area="twins").to_dicts()
    assert row["meter"] is None
    assert set(row["shortlist"].split(", ")) == {"twins-0", "twins-1"}


def test_start_size_and_evidence(results):
    [row] = results.worklist.filter(area="since").to_dicts()
    assert row["since"] == SINCE
    hidden_kwh = fleet()["since"].shown[0, LATE].mean()
    assert row["kwh_per_day"] == pytest.approx(hidden_kwh, rel=0.15)
    assert row["confidence"] > 0.95
    assert row["evidence"].startswith(f"Since {SINCE}, the loss follows this meter day by day")


def test_rank_is_by_size_in_either_direction(results):
    worklist = results.worklist
    assert worklist["rank"].to_list() == list(range(1, len(worklist) + 1))
    assert set(worklist["cause"][-3:]) == {"missing_reads", "clock_offset", "technical"}
    assert worklist["kwh_per_day"][:-3].abs().is_sorted(descending=True)
    assert worklist["kwh_per_day"].min() < 0


def test_a_moved_meter_is_opposite_in_its_two_areas(results):
    feeds, lists = (results.worklist.filter(area=a).row(0, named=True) for a in ("feeds", "lists"))
    assert (feeds["partner_area"], lists["partner_area"]) == ("lists", "feeds")
    assert feeds["kwh_per_day"] == -lists["kwh_per_day"] > 0
    excess = dict(results.baseline.group_by("area").agg(pl.mean("excess_kwh")).iter_rows())
    assert excess["feeds"] == pytest.approx(feeds["kwh_per_day"], rel=0.2)
    assert excess["lists"] == pytest.approx(lists["kwh_per_day"], rel=0.2)


def test_lesser_findings_are_problems(results):
    problems = results.loss_problems.select("code", "meter").rows()
    assert ("ended_loss_finding", "ended-0") in problems
    assert ("small_loss_finding", "small-0") in problems
    assert listed(results, "ended") == listed(results, "small") == []


def test_excess_is_told_from_physics_inside_the_normal_class(results):
    days = results.loss.join(results.baseline, on=["area", "date"]).sort("date")
    faulty, physical = days.filter(area="since"), days.filter(area="fair_lines")
    assert set(faulty["loss_class"]) == {"normal"}
    hidden_kwh = fleet()["since"].shown[0] * LATE
    assert faulty["excess_kwh"].to_numpy() == pytest.approx(hidden_kwh, abs=1)
    assert physical["excess_kwh"].abs().mean() < 0.03 * physical["loss_kwh"].mean()


def test_partners_are_found_across_batches_and_row_orders(results):
    shuffled = [table.sample(fraction=1, shuffle=True, seed=1) for table in tables(fleet())]
    assert_same_results(results, taiqu.loss(*shuffled, workers=1, lang="en", batch_rows=8000))


def test_an_office_limit_decides_what_is_technical():
    given = tables({"fair": sound(55, rate=0.08)})
    strict = taiqu.loss(*given, workers=1, loss={"offices": {"f": {"high_above": 0.06}}})
    assert listed(strict, "fair") == [("technical", None)]


def test_ready_totals_name_no_meter():
    area, dates = sound(1), [START.date() + timedelta(n) for n in range(DAYS)]
    area.head[LATE] *= 1.5
    daily = {"date": dates, "supply_kwh": area.head, "sales_kwh": area.shown.sum(axis=0)}
    found = taiqu.loss(pl.DataFrame({"area": "A"} | daily), workers=1)
    assert found.worklist.select("cause", "meter", "since").rows() == [("head_ratio", None, SINCE)]


def test_a_slow_meter_that_was_taken_out_is_not_listed():
    def leave(kwh):
        kwh[0, 40:] = 0

    area = sound(3, change=leave)
    area.shown[0] *= 0.3
    area.shown[0, 40:] = np.nan
    registers, meters, _ = tables({"A": area})
    removed = pl.when(pl.col("meter") == "A-0").then(START.date() + timedelta(40))
    found = taiqu.loss(registers, meters.with_columns(removed=removed), workers=1)
    assert listed(found, "A") == []
    assert found.loss_problems.select("code", "meter").rows() == [("ended_loss_finding", "A-0")]


def test_customers_who_were_never_read_do_not_implicate_the_head():
    area = sound(4)
    area.shown[:3] = np.nan
    registers, meters, _ = tables({"A": area})
    registers = registers.remove(pl.col("meter").is_in(["A-0", "A-1", "A-2"]))
    assert listed(taiqu.loss(registers, meters, workers=1), "A") == [("missing_reads", None)]


def test_odd_areas_do_not_fail():
    level = np.ones((3, DAYS))
    areas = {
        "constant": Grid(3.1 * level[0], level),
        "exact": Grid(sound(1).shown.sum(axis=0), sound(1).shown),
        "idle": Grid(0.3 * level[0], 0 * level),
        "dead": Grid(0 * level[0], 0 * level),
        "unread": Grid(level[0], np.nan * level),
    }
    for days in (3, 10, 12):
        areas[f"new{days}"] = sound(days)
        areas[f"new{days}"].head[days:] = np.nan
        areas[f"new{days}"].shown[0, days // 2 :] *= 0.1
    found = taiqu.loss(*tables(areas), workers=1)
    assert not found.failed, found.manifest["failures"]
    assert listed(found, "constant") == listed(found, "exact") == listed(found, "dead") == []
    assert listed(found, "unread") == [("missing_reads", None)]
    assert ("missing_reads", "new3-head") in listed(found, "new3")
