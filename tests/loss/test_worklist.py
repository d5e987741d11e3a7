"""Small fleets with one planted fault an area, read from daily registers alone."""

import re

import numpy as np
import polars as pl
import pytest
from planted import DAYS, LATE, ONSET, Shown, day, sound, tables
from support import assert_same_results

import taiqu

SINCE = day(ONSET)


def twins(kwh):
    kwh[1] = kwh[0]


def vacate(kwh):
    kwh[0, LATE] = 0


def fleet():
    names = """older since at_times two ended stopped twins tiny head_older head_stopped load
        solar clock yesterday feeds lists small silent over reversed mild dead""".split()  # noqa: SIM905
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
    areas["reversed"].shown[0, LATE] *= -1
    areas["mild"].shown[0, LATE] *= 0.85
    areas["dead"].head[-5:] = areas["dead"].shown[:, -5:] = np.nan
    moved, areas["feeds"].shown = areas["feeds"].shown[:1], areas["feeds"].shown[1:]
    areas["lists"].shown = np.vstack([moved, areas["lists"].shown])
    return areas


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
        ("reversed", "meter_reversed", "reversed-0"),
        ("mild", "meter_under", "mild-0"),
        ("dead", "missing_reads", None),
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
    assert set(worklist["cause"][-4:]) == {"missing_reads", "clock_offset", "technical"}
    assert worklist["kwh_per_day"][:-4].abs().is_sorted(descending=True)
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


def test_an_ended_fault_is_a_finding_with_its_energy(results):
    [row] = results.findings.filter(area="ended").to_dicts()
    assert (row["meter"], row["since"], row["until"]) == ("ended-0", day(10), day(24))
    missed_kwh = fleet()["ended"].shown[0, 10:25].sum() * 7 / 3
    assert row["unbilled_kwh_p10"] < missed_kwh < row["unbilled_kwh_p90"] < 1.1 * missed_kwh
    assert row["correction_factor"] == pytest.approx(1 / 0.3, rel=0.03)


def test_confidence_is_empty_only_for_the_unexplained(results):
    findings = results.findings
    assert findings["confidence"].is_null().equals(findings["cause"] == "unexplained")
    observed = pl.col("cause").eq("missing_reads") | pl.col("meter").eq_missing("head_stopped-head")
    assert findings.remove(observed)["confidence"].max() < 1


def test_the_figures_of_a_finding_follow_from_the_tables(results):
    keys = ["area", "cause", "meter", "since"]
    days = results.finding_days.group_by(keys).agg(mean=pl.mean("kwh"), total=pl.sum("kwh"))
    rows = results.findings.join(days, on=keys, nulls_equal=True)
    assert len(rows) == len(results.findings)
    assert rows["kwh_per_day"].to_list() == pytest.approx(rows["mean"].to_list(), abs=0.006)
    billed = rows.drop_nulls("unbilled_kwh").remove(cause="meter_reversed")
    assert billed["unbilled_kwh"].to_list() == pytest.approx(billed["total"].to_list(), abs=0.4)


def figures(results, area):
    [row] = results.findings.filter(area=area).to_dicts()
    text = re.sub(r"\d{4}-\d\d-\d\d", "", row["evidence"])
    return row, [float(number) for number in re.findall(r"-?\d+\.?\d*", text)]


def test_a_meters_sentence_follows_from_its_days(results):
    row, (share, during, other) = figures(results, "since")
    kwh = results.meter_days.filter(meter="since-0").sort("date")["import_kwh"].to_numpy()
    assert share == round(100 / row["correction_factor"])
    assert [during, other] == pytest.approx([kwh[LATE].mean(), kwh[~LATE].mean()], abs=0.06)


def test_a_level_is_worded_over_the_days_that_it_names(results):
    row, (rate, kwh, limit) = figures(results, "long_lines")
    days = results.loss.filter(pl.col("area") == "long_lines", pl.col("date") >= row["since"])
    assert rate == pytest.approx(100 * days["loss_kwh"].sum() / days["supply_kwh"].sum(), abs=0.06)
    beyond_kwh = (days["loss_kwh"] - limit / 100 * days["supply_kwh"]).mean()
    assert [kwh, row["kwh_per_day"]] == pytest.approx([beyond_kwh] * 2, abs=0.06)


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
    area, dates = sound(1), [day(n) for n in range(DAYS)]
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
    removed = pl.when(pl.col("meter") == "A-0").then(day(40))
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
        "constant": Shown(3.1 * level[0], level),
        "exact": Shown(sound(1).shown.sum(axis=0), sound(1).shown),
        "idle": Shown(0.3 * level[0], 0 * level),
        "dead": Shown(0 * level[0], 0 * level),
        "unread": Shown(level[0], np.nan * level),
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


def test_ready_totals_are_diagnosed_on_their_own_dates():
    """Beside metered areas that end a month earlier, and whose misplaced meter needs a partner."""
    area, others = sound(1), {name: fleet()[name] for name in ("feeds", "lists")}
    area.head[LATE] += 20
    dates = [day(n + 30) for n in range(DAYS)]
    daily = {"date": dates, "supply_kwh": area.head, "sales_kwh": area.shown.sum(axis=0)}
    found = taiqu.loss(*tables(others)[:2], pl.DataFrame({"area": "A"} | daily), workers=1)
    assert not found.failed, found.manifest["failures"]
    [row] = found.worklist.filter(area="A").to_dicts()
    assert (row["cause"], row["since"]) == ("unmetered_load", day(ONSET + 30))
    assert listed(found, "feeds") == [("wrong_area", "lists-0")]


def test_nobody_is_named_when_most_heads_look_wrong():
    areas = {name: sound(seed) for seed, name in enumerate("ABCDE")}
    for name in "ABCD":
        areas[name].head[LATE] *= 1.25
    areas["E"].shown[0, LATE] *= 0.5
    found = taiqu.loss(*tables(areas), workers=1, lang="en")
    assert [listed(found, name) for name in "ABCD"] == [[("unexplained", None)]] * 4
    assert "4 of 5 areas" in found.worklist.filter(area="A")["evidence"].item()
    assert listed(found, "E") == [("meter_under", "E-0")]
