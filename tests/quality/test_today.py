"""Today is the last whole day that most of the fleet has."""

from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from small_fleet import SmallFleet
from support import START, long_table

from taiqu.core.calendar import Span

FLEET = SmallFleet()
TODAY, TIME = FLEET.today, pl.col("time")
SPAN, MIDNIGHT = Span(START.date(), TODAY), START + timedelta(10)
YESTERDAY = TODAY - timedelta(1)


def rows(meter, times, column):
    return pl.DataFrame({"meter": meter, "time": times, column: 1000.5})


def codes(fleet):
    return fleet.problems["code", "area", "meter", "count"].rows()


@pytest.mark.parametrize(
    ("times", "code"),
    [
        ([MIDNIGHT + timedelta(2, hours=23)], "after_today"),
        ([MIDNIGHT + timedelta(day) for day in (1, 2, 3)], "after_today"),
        ([datetime(2025, 12, 31)], "stray_time"),
        ([datetime(1980, 1, day) for day in (1, 2, 3)], "stray_time"),
        ([datetime(2000, 1, 1) + timedelta(day) for day in range(60)], "stray_time"),
        ([datetime(2024, 6, day) for day in (1, 2, 3)], "stray_time"),
    ],
)
def test_one_meters_wrong_dates_cost_only_those_rows(ingested, times, code):
    wrong = pl.concat([FLEET.registers, rows("a0x", times, "import_kwh")])
    fleet = ingested(FLEET.meters, wrong)
    assert (fleet.context.span, fleet.context.load_span) == (SPAN, SPAN)
    assert codes(fleet) == [(code, "a0", "a0x", len(times))]


@pytest.mark.parametrize("hour", [10, 23])
def test_a_lone_curve_is_not_extended_by_one_row(ingested, hour):
    curve, ahead = FLEET.readings.filter(meter="a0h"), MIDNIGHT + timedelta(2, hours=hour)
    fleet = ingested(pl.concat([curve, rows("a0h", [ahead], "kw")]))
    assert (fleet.context.as_of, fleet.context.load_span) == (TODAY, SPAN)
    assert codes(fleet) == [("after_today", "all", "a0h", 1)]


@pytest.mark.parametrize("table", ["readings", "register_curves"])
@pytest.mark.parametrize("hour", [2, 18])
def test_a_part_day_is_not_today(ingested, table, hour):
    cut = getattr(FLEET, table).filter(MIDNIGHT - timedelta(hours=24 - hour) > TIME)
    fleet = ingested(FLEET.meters, cut)
    assert (fleet.context.span.last, fleet.context.as_of) == (YESTERDAY, YESTERDAY)
    assert fleet.problems.is_empty()
    if table == "readings":
        assert fleet.context.load_span == SPAN


def test_overlapping_exports_count_each_meter_once(ingested):
    weeks = [FLEET.registers.filter(TIME.lt(MIDNIGHT - timedelta(n))) for n in (-1, 0, 1, 2)]
    assert ingested(FLEET.meters, *weeks).context.span == SPAN


@pytest.mark.parametrize(("late", "today"), [(2, TODAY), (3, YESTERDAY)])
def test_late_areas_hold_today_back_only_if_they_are_most(ingested, late, today):
    absent = (pl.col("meter") < f"a{late}") & (TIME == MIDNIGHT)
    assert ingested(FLEET.meters, FLEET.registers.remove(absent)).context.span.last == today


def test_areas_that_the_archive_removed_do_not_hold_it_back(ingested):
    gone = pl.col("meter") < "a3"
    meters = FLEET.meters.with_columns(removed=pl.when(gone).then(YESTERDAY))
    registers = FLEET.registers.remove(gone & TIME.gt(MIDNIGHT - timedelta(2)))
    assert ingested(meters, registers).context.span == SPAN


def test_heads_curves_serve_a_forecast_after_the_last_balance(ingested):
    heads = FLEET.readings.filter(pl.col("meter").str.ends_with("h"))
    volts = long_table(FLEET.ids, 60, volts=np.full(FLEET.kw.shape, 230))
    context = ingested(FLEET.meters, heads, volts, FLEET.registers.filter(TIME < MIDNIGHT)).context
    assert (context.span.last, context.as_of, context.load_span) == (YESTERDAY, TODAY, SPAN)


def test_as_of_can_name_a_later_day(ingested):
    ahead = pl.concat([FLEET.registers, rows("a0x", [MIDNIGHT + timedelta(2)], "import_kwh")])
    fleet = ingested(FLEET.meters, ahead, as_of=TODAY + timedelta(2))
    assert (fleet.context.span.last, codes(fleet)) == (TODAY + timedelta(2), [])


def test_last_years_month_is_no_stray(ingested):
    earlier = FLEET.registers.with_columns(TIME - timedelta(365), pl.col("import_kwh") - 900)
    fleet = ingested(FLEET.meters, FLEET.registers, earlier)
    assert (fleet.context.span, codes(fleet)) == (SPAN.widened(365, 0), [])


def totals(step, count=24, areas="abc"):
    when = "month" if step == "1mo" else "date"
    dates = pl.date_range(date(2024, 1, 1), date(2027, 1, 1), step, eager=True)[:count]
    grid = pl.DataFrame({"area": list(areas)}).join(dates.to_frame(when), how="cross")
    return grid.with_columns(supply_kwh=20000.0 + pl.row_index(), sales_kwh=19000.0)


@pytest.mark.parametrize("ahead", [date(2026, 1, 1), date(2026, 12, 1), date(2205, 1, 1)])
def test_one_areas_month_ahead_is_left_out(ingested, ahead):
    monthly = totals("1mo")
    fleet = ingested(pl.concat([monthly, monthly[:1].with_columns(month=ahead)]))
    assert fleet.context.last_month == fleet.store.totals("monthly", None)["month"].max()
    assert fleet.context.last_month == date(2025, 12, 1)
    assert fleet.problems["area", "count"].rows() == [("a", 1)]


@pytest.mark.parametrize(("step", "last"), [("1mo", date(2025, 11, 30)), ("1d", date(2024, 1, 23))])
def test_a_part_period_of_totals_is_left_out(ingested, step, last):
    given = totals(step)
    is_last = pl.nth(1) == pl.nth(1).max()
    fleet = ingested(
        given.with_columns(pl.col("^.*kwh$") * pl.when(is_last).then(0.3).otherwise(1))
    )
    assert (fleet.context.span.last, codes(fleet)) == (last, [("after_today", None, None, 3)])


@pytest.mark.parametrize("value", [99999999, 999999, 8888888, -999, 2e6, 2**32 - 1])
def test_an_impossible_total_is_left_out_and_named(ingested, value):
    supply = pl.when(pl.row_index() == 23).then(value).otherwise("supply_kwh")
    fleet = ingested(totals("1mo").with_columns(supply_kwh=supply))
    assert fleet.store.totals("monthly", None).null_count().row(0)[2:4] == (1, 0)
    assert codes(fleet) == [("impossible_total", "a", None, 1)]


def test_a_season_of_pumping_and_a_whole_region_are_possible(ingested):
    scale = pl.when(pl.col("area") == "b").then(1e5).when(pl.row_index() == 6).then(30).otherwise(1)
    assert not codes(ingested(totals("1mo").with_columns(pl.col("^.*kwh$") * scale)))


def test_impossible_weather_is_left_out_and_named(ingested, areas_of):
    wave = np.sin(np.arange(240) / 4)
    weather = long_table(["w"], 60, temp_c=10 * wave, wind_ms=3 + wave, pressure=999 + wave.round())
    weather = weather.drop("meter").with_columns(humidity_pct=pl.col("wind_ms") * 200)
    weather[5, "temp_c"], weather[6, "temp_c"], weather[7, "wind_ms"] = 999999, -99, 999.9
    weather[8, "pressure"], weather[9, "temp_c"] = 32766, 55
    fleet = ingested(FLEET.readings.filter(meter="a0h"), weather)
    assert sorted(fleet.problems.filter(code="impossible_weather")["count"]) == [1, 1, 3, 240]
    columns = areas_of(fleet)["all"].weather.columns
    assert {name: len(values) for name, (_, values) in columns.items()} == {
        "temp_c": 237,
        "wind_ms": 239,
        "pressure": 239,
    }


def test_a_register_curve_that_ends_with_its_month_has_that_last_day(ingested):
    hours = long_table(["m"], 60, datetime(2025, 5, 22), import_kwh=100 + np.arange(241) / 2)
    assert ingested(hours).context.span.last == date(2025, 5, 31)
