"""The check job from input tables to result tables."""

import re
from datetime import date, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from small_fleet import SmallFleet
from support import START, assert_same_results, batch_of, long_table

import taiqu
from taiqu.core.messages import Message, catalogue
from taiqu.quality.outage import outage
from taiqu.simulate import Scenario, simulate

NAMES = ["head", "m1", "m2", "m3", "m4"]
METERS = pl.DataFrame({"meter": NAMES, "area": "a", "role": ["head"] + ["customer"] * 4})
ROOT = Path(__file__).parents[2]


def check(*tables, **options):
    results = taiqu.check(*tables, workers=1, **options)
    assert not results.failed, results.manifest["failures"]
    for record in results["problems"]["message_record"]:
        assert Message.from_record(record).text("zh")
    return results


def found(*tables, **options):
    problems = check(*tables, **options)["problems"]
    return {
        (code, meter): count for code, meter, count in problems["code", "meter", "count"].rows()
    }


def loads(days=14):
    """Hourly kW of a head meter and four homes."""
    homes = np.random.default_rng(0).uniform(0.3, 2, (4, 24 * days)).round(3)
    return np.vstack([1.03 * homes.sum(axis=0), homes])


def curves(kw, **others):
    return long_table(NAMES, 60, kw=kw, **others)


def registers(kw):
    totals = np.pad(kw.reshape(len(kw), -1, 24).sum(axis=2).cumsum(axis=1), ((0, 0), (1, 0)))
    return long_table(NAMES, 1440, import_kwh=(1000 + totals).round(2))


def volts(count):
    return (230 + np.random.default_rng(1).normal(0, 2, count)).round(1)


def test_sound_data_has_no_problems_and_is_shown_as_read():
    results = check(METERS, curves(loads()), registers(loads()))
    assert results["problems"].is_empty()
    assert_frame_equal(results["readings"].drop("area", "kw_raw"), curves(loads()))
    assert set(results["read_success"]["meters", "due", "read", "rate"].rows()) == {
        (5, 120, 120, 1)
    }


def test_gaps_are_counted_in_one_row_and_never_filled():
    kw = loads(3)
    kw[1, [3, 10, 11]] = kw[1, 24:48] = np.nan
    results = check(METERS, curves(kw))
    assert results["problems"]["code", "meter", "start", "end", "count"].rows() == [
        ("gaps", "m1", START + timedelta(hours=3), START + timedelta(2), 27)
    ]
    assert results["read_success"]["read"].to_list() == [117, 96, 120]
    assert len(results["readings"]) == 360 - 27


def test_a_problem_of_many_meters_gets_one_row():
    kw = loads(3)
    kw[1:, 5] = kw[2, 9] = np.nan
    assert len(found(METERS, curves(kw))) == 4
    (row,) = check(METERS, curves(kw), check={"named_meters": 3})["problems"].to_dicts()
    assert (row["meter"], row["count"]) == (None, 5) and "m2" in row["message"]


def test_a_finding_that_spans_months_is_one_row_and_counted_once():
    kw = loads(100)
    kw[1, 24 * 20 : 24 * 90] = np.nan
    kw[2, ::50] = -9999
    readings = registers(loads(100)).filter(meter="m3")
    glitch = pl.when(pl.col("time") == datetime(2025, 2, 1)).then(0).otherwise("import_kwh")
    late = pl.col("time") + pl.when(meter="m4").then(timedelta(minutes=2)).otherwise(timedelta(0))
    assert found(
        METERS, curves(kw).with_columns(late), readings.with_columns(import_kwh=glitch)
    ) == {
        ("silent_meter", "m1"): 70,
        ("sentinel", "m2"): 48,
        ("register_glitch", "m3"): 1,
        ("gaps", "m3"): 1,
        ("off_grid", "m4"): 2400,
    }


def test_meters_are_due_only_while_in_service():
    kw, day = loads(6), START.date()
    kw[1, :48] = kw[2, 96:] = np.nan
    dated = METERS.with_columns(
        installed=pl.Series([None, day + timedelta(2), None, day + timedelta(1), None]),
        removed=pl.Series([None, None, day + timedelta(4), None, None]),
    )
    assert found(dated, curves(kw)) == {("outside_service", "m3"): 1}
    assert found(METERS, curves(kw)) == {("silent_meter", "m1"): 2, ("silent_meter", "m2"): 2}


def test_a_listed_meter_that_sends_nothing_lowers_read_success():
    results = check(METERS, curves(loads(3)).remove(meter="m4"))
    assert results["read_success"]["rate"].to_list() == [0.8] * 3
    assert results["problems"]["code", "meter"].rows() == [("silent_meter", "m4")]


def test_read_success_comes_from_registers_where_there_are_no_curves():
    readings = registers(loads(3)).remove(meter="m1", time=START + timedelta(2))
    results = check(METERS, readings)
    assert results["read_success"]["due", "read"].rows() == [(5, 5), (5, 4), (5, 5)]
    assert results["readings"].is_empty()


def test_an_area_that_goes_off_line_is_reported():
    table = long_table(["a", "b"], 60, kw=loads(6)[:2]).rename({"meter": "area"})
    table = table.remove(pl.col("time") >= START + timedelta(3), area="b")
    assert check(table)["problems"]["code", "area", "start", "count"].rows() == [
        ("silent_area", "b", START + timedelta(3), 3)
    ]


@pytest.mark.parametrize(("table", "due"), [("readings", 24), ("registers", 1)])
def test_a_silent_area_is_due_until_the_archive_removes_it(table, due):
    fleet = SmallFleet(areas=3, days=6)
    in_area, end = pl.col("meter") > "a2", START + timedelta(3, hours=table == "registers")
    rows = getattr(fleet, table).remove(in_area, pl.col("time") >= end)
    meters = fleet.meters.with_columns(removed=pl.when(in_area).then(fleet.today))
    results = check(meters, rows)
    counts = results["read_success"].filter(area="a2")["due", "read"].rows()
    assert counts == [(4 * due, 4 * due)] * 3 + [(4 * due, 0)] * 2
    assert results["unread"]["area", "due", "read"].rows() == [("a2", due, 0)] * 8
    assert results["problems"]["code", "area", "meter", "count"].rows() == [
        ("silent_area", "a2", None, 2)
    ]


def test_meters_read_for_bills_are_due_only_on_those_days():
    readings = registers(loads(70)).filter(pl.col("time").dt.day() == 10)
    results = check(METERS, readings.remove(meter="m1", time=datetime(2025, 2, 10)))
    assert results["unread"]["meter", "date"].rows() == [("m1", date(2025, 2, 9))]


def test_a_part_day_is_shown_but_not_yet_due():
    results = check(METERS, curves(loads(3)[:, :50]))
    assert (len(results["readings"]), len(results["read_success"])) == (250, 2)
    assert results["problems"].is_empty() and "2025-01-07. Later" in results.summary("en")


def test_copied_days_and_reverse_energy_are_reported():
    kw = loads()
    kw[1, 48:72], kw[2, [12, 36, 60]] = kw[1, 24:48], -3
    assert found(METERS, curves(kw)) == {("copied_day", "m1"): 1, ("reverse_energy", "m2"): 3}


def test_slots_between_hourly_readings_are_no_gaps():
    kw = loads(12)[1]
    kw[:96][np.arange(96) % 4 > 0] = np.nan
    results = check(long_table(["m"], 15, kw=kw))
    assert results["problems"]["code", "count"].rows() == [("step_change", 1)]
    assert results["read_success"]["due", "read"].rows() == [(24, 24), (96, 96), (96, 96)]


def test_channels_at_different_steps_share_rows():
    kw, hourly = long_table(["m"], 15, kw=loads(4)[1]), long_table(["m"], 60, volts=volts(24))
    readings = check(kw, hourly)["readings"]
    assert_frame_equal(readings.select(kw.columns), kw)
    assert_frame_equal(readings.select(hourly.columns).drop_nulls(), hourly)


@pytest.mark.parametrize(("day", "intervals"), [(date(2025, 3, 30), 92), (date(2025, 10, 26), 100)])
def test_a_clock_change_is_no_gap(day, intervals):
    times = pl.datetime_range(
        day, day + timedelta(1), "15m", closed="left", time_zone="Europe/Berlin", eager=True
    )
    results = check(pl.DataFrame({"meter": "m", "time": times, "kw": loads()[1, :intervals]}))
    assert results["read_success"]["due", "read"].rows() == [(intervals, intervals)]
    assert results["readings"]["time"].to_list() == times.to_list()
    assert results["problems"].is_empty()


def test_only_sentinels_and_impossible_values_become_gaps():
    kw = loads()
    kw[1, 5:9] = -9999, 3e6, 45, -2
    assert found(METERS, curves(kw)) == {
        ("sentinel", "m1"): 1,
        ("impossible_value", "m1"): 1,
        ("spike", "m1"): 1,
    }
    cleaned = batch_of(METERS, curves(kw))[0].areas[0].curves[0]
    np.testing.assert_array_equal(cleaned.values[1, 5:9], [np.nan, np.nan, 45, -2])
    np.testing.assert_array_equal(cleaned.rejected[1, 5:9], [-9999, 3e6, np.nan, np.nan])
    rejected = check(METERS, curves(kw))["readings"].drop_nulls("kw_raw")
    assert rejected.select("kw", "kw_raw").rows() == [(None, -9999), (None, 3e6)]


def test_a_load_beyond_a_mistyped_capacity_is_kept():
    areas = pl.DataFrame({"area": ["a"], "capacity_kva": [0.4]})
    assert not found(METERS, areas, curves(100 * loads()))


def test_zero_volts_are_missing_except_in_an_outage():
    kw, measured = loads(), volts((5, 336))
    kw[:, 100:103] = measured[:, 100:103] = measured[1, 7] = 0
    measured[2, 9], measured[3, 9] = 2300, 150
    assert found(METERS, curves(kw, volts=measured)) == {
        ("outage", None): 3,
        ("zero_voltage", "m1"): 1,
        ("impossible_value", "m2"): 1,
    }


def test_an_hourly_voltage_taken_in_a_short_outage_is_a_true_zero():
    kw, hourly = loads()[:, :288], volts(72)
    kw[:, 99:102] = hourly[25] = 0
    tables = long_table(NAMES, 15, kw=kw), long_table(["m1"], 60, volts=hourly)
    assert found(METERS, *tables) == {("outage", None): 3}


def test_a_lost_phase_is_kept_and_flagged():
    a, b, c = volts((3, 96))
    b[40:50] = 0
    table = long_table(["m"], volts_a=a, volts_b=b, volts_c=c)
    assert found(table) == {("lost_phase", "m"): 10}
    assert found(table.with_columns(volts_b=0.0, volts_c=0.0)) == {("zero_voltage", "m"): 192}


def test_a_head_meter_with_no_current_on_a_phase():
    a, b, c = 30 * loads()[1:4]
    c[100:] = 0
    table = long_table(["a"], 60, amps_a=a + 2, amps_b=b, amps_c=c).rename({"meter": "area"})
    assert found(table) == {("lost_phase", "a"): 236}


def test_outage_vacancy_and_missing_stay_apart():
    kw = loads(21)
    kw[0, 120:360] -= 1.03 * kw[1, 120:360]
    kw[1, 120:360] = kw[:, 400:405] = 0
    kw[2, 402] = kw[:, 450:453] = np.nan
    gaps = {("gaps", name): 3 for name in NAMES}
    assert found(METERS, curves(kw)) == {("vacancy", "m1"): 10, ("outage", None): 5} | gaps
    area = batch_of(METERS, curves(kw))[0].areas[0]
    assert np.flatnonzero(outage(area, area.grid(60))).tolist() == list(range(400, 405))
    assert np.flatnonzero(outage(area, area.grid(15))).tolist() == list(range(1600, 1620))


def test_a_stopped_meter_raises_the_loss_where_an_empty_home_does_not():
    kw = loads(21)
    kw[1, 240:] = 0
    assert found(METERS, curves(kw)) == {("dead_meter", "m1"): 11}
    assert found(METERS, registers(kw)) == {("register_stopped", "m1"): 11}
    kw[0] = 1.03 * kw[1:].sum(axis=0)
    assert found(METERS, registers(kw)) == {("vacancy", "m1"): 11}


def test_curve_and_register_testify_against_each_other():
    kw, broken = loads(), loads()
    broken[1, 240:] = 0
    assert found(METERS, curves(kw), registers(broken)) == {("register_stopped", "m1"): 4}
    assert found(METERS, curves(broken), registers(kw)) == {("dead_meter", "m1"): 4}
    broken[1] = kw[1] / 2
    assert found(METERS, curves(broken), registers(kw)) == {("curve_mismatch", "m1"): 14}


@pytest.mark.parametrize("key", ["meter", "area"])
def test_noise_about_zero_is_a_dead_meter_but_solar_at_night_is_not(key):
    dying = np.r_[40, 42, np.tile([0.01, -0.01], 48)]
    assert set(found(long_table(["m"], kw=dying).rename({"meter": key}))) == {("dead_meter", "m")}
    solar = -5 * np.sin((np.arange(96 * 5) - 24) * np.pi / 48).clip(0).round(3)
    assert not found(long_table(["m"], kw=solar).rename({"meter": key}))


def test_a_net_load_that_passes_through_zero_is_no_outage():
    kw = np.r_[np.linspace(20, -20, 41), np.linspace(-19.5, 19.5, 40), 20 + loads()[1, :300]]
    assert not found(long_table(["a"], kw=kw).rename({"meter": "area"}))


def test_a_stuck_value_is_flagged_but_standby_is_not():
    kw = loads()
    kw[1, 50:70], kw[2, 50:70] = 1.5, 0.04
    kw[1, 60] = np.nan
    assert found(METERS, curves(kw)) == {("stuck_meter", "m1"): 19, ("gaps", "m1"): 1}


def test_clock_offsets_show_in_power_and_in_voltage():
    kw, measured = loads(), np.tile(volts(336), (5, 1))
    kw[0], measured[2] = np.roll(kw[0], 2), np.roll(measured[2], -1)
    problems = check(METERS, curves(kw, volts=measured))["problems"]
    assert problems["code", "meter"].rows() == [("clock_offset", "head"), ("clock_offset", "m2")]
    assert "+120" in problems["message"][0] and "-60" in problems["message"][1]


def test_problems_of_the_archive_join_the_table():
    meters = METERS.remove(meter="m4").with_columns(multiplier=pl.Series([1, None, 1, 1]))
    results = check(meters, registers(loads(3)), curves(loads(3)).filter(meter="m4"))
    assert set(results["problems"]["code", "meter"].rows()) == {
        ("no_area", "m4"),
        ("no_multiplier", "m1"),
    }
    assert results["readings"]["area"].null_count() == 72


def test_a_simulated_fleet_has_its_planted_problems_and_no_others():
    fleet = simulate(Scenario(meters=12, days=30, seed=7, step_minutes=30, months=1))
    results = check(*fleet.tables.values())
    codes = {"meter_stopped": "dead_meter", "missing_reads": "silent_meter"}
    codes["clock_offset"] = "clock_offset"
    faults = fleet.truth["faults"].filter(pl.col("cause").is_in(list(codes)))
    brief = (pl.col("code") == "vacancy") & (pl.col("end") - pl.col("start") < timedelta(7))
    planted = fleet.truth["incidents"].remove(brief)["area", "code", "meter"].rows()
    planted += faults.select("area", pl.col("cause").replace(codes), "meter").rows()
    assert set(results["problems"].remove(code="gaps")["area", "code", "meter"].rows()) == set(
        planted
    )
    shuffled = [table.sample(fraction=1, shuffle=True, seed=1) for table in fleet.tables.values()]
    assert_same_results(results, check(*shuffled, batch_rows=60_000))


def test_the_manual_lists_every_problem_code():
    paths = (
        path
        for part in ("quality", "jobs/check")
        for path in (ROOT / "src/taiqu" / part).rglob("*.py")
    )
    source = "".join(path.read_text("utf-8") for path in paths)
    codes = set(
        re.findall(r'(?:in_curves|in_days|by_day|by_meter|report|_drop|_note)\(\s*"(\w+)"', source)
    )
    manual = (ROOT / "docs/check.md").read_text("utf-8")
    assert len(codes) > 20
    assert [code for code in codes if f"`{code}`" not in manual] == []
    assert [code for code in codes if f"problem.{code}" not in catalogue()] == []


@pytest.mark.parametrize("name", ["swiss/readings", "uk-lv/load", "liander/load"])
def test_real_data_raises_few_alarms(name):
    if not (path := ROOT.parent / f"shared/data/{name}.parquet").exists():
        pytest.skip("needs the shared data")
    assert len(check(path)["problems"]) < 30


@pytest.mark.parametrize("seed", range(3))
def test_scraps_of_data_fail_no_area(seed):
    random, tables, meters = np.random.default_rng(seed), [], []
    for number in range(60):
        meter, role = f"m{number}", str(random.choice(["head", "customer", "generator"]))
        meters.append((meter, f"a{number % 20}", role, random.choice([1.0, 40.0, None])))
        for name in random.choice(["kw", "kw_a", "volts", "volts_b", "amps_c", "import_kwh"], 2):
            step = int(random.choice([1440, 720] if "kwh" in name else [1, 8, 15, 45, 60]))
            pool = random.choice([0, 0, 1.5, 230, -9999, -4, 1e9, np.nan], random.integers(1, 4))
            values = random.choice(pool, random.choice([1, 2, 5, 5 if "kwh" in name else 150]))
            start = START + timedelta(minutes=int(random.choice([0, 7, 1439, 3000])))
            tables.append(long_table([meter], step, start, **{str(name): values}))
    rows = pl.concat(tables, how="diagonal")
    readings = rows.select("meter", "time", "import_kwh").drop_nulls()
    archive = pl.DataFrame(meters[:57], ["meter", "area", "role", "multiplier"], orient="row")
    success = check(archive, readings, rows.drop("import_kwh"))["read_success"]
    assert success["rate"].is_between(0, 1).all() and success["area"].n_unique() > 10


def test_totals_alone_have_their_problems_listed():
    months = pl.date_range(date(2025, 1, 1), date(2025, 3, 1), "1mo", eager=True)
    totals = pl.DataFrame({"area": "a", "month": months, "supply_kwh": [5000, 99999999, 5100]})
    assert found(totals) == {("impossible_total", None): 1}
