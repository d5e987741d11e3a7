"""Results made by hand, and a page's parts as data."""

import json
import re
from datetime import date, datetime, timedelta

import polars as pl

from taiqu.core.messages import Message
from taiqu.core.settings import validated
from taiqu.engine.execution.workers import Workers
from taiqu.engine.results.opened import StoredResults
from taiqu.reporting import write_reports
from taiqu.reporting.page.document import unpack

LAST = date(2025, 3, 10)
DAYS = [LAST - timedelta(n) for n in range(40, -1, -1)]  # From 29 January.
OFFICES = {"E1": "东所", "E2": "东所", "E3": "东所", "W1": "西所", "W2": "西所"}
FINDINGS = 60


def parts(path):
    found = re.findall(r'application/json" id="[\w-]+">(.*?)</script>', path.read_text("utf-8"))
    packed = json.loads(found[0])["packed"] | json.loads(found[1])
    return {name: unpack(part) for name, part in packed.items()}


def redrawn(results, folder, areas=(), offices=(), **options):
    settings = validated(results.manifest["settings"] | options)
    assert not write_reports(results, settings, folder, Workers(settings), areas, offices)
    return None if areas or offices else parts(folder / "report.html")


def sheet(path, name):
    return pl.read_excel(path, sheet_name=name, infer_schema_length=None)


def stored(folder, manifest, tables):
    """A results folder with just those tables."""
    for name, rows in tables.items():
        rows.write_parquet(folder / f"{name}.parquet")
    files = {f"{name}.parquet": {"data": manifest["data"]} for name in tables}
    return StoredResults(folder, manifest | {"files": files})


def daily_totals():
    """Each area takes 100 kWh a day. E1 and all of 西所 lose 20%, and the others 5%.

    西所 lacks the last day, and on it E3 gives no sales.
    """
    rows = [
        (area, day, 100.0, 80.0 if area in ("E1", "W1", "W2") else 95.0)
        for area in OFFICES
        for day in (DAYS if area.startswith("E") else DAYS[:-1])
    ]
    daily = pl.DataFrame(rows, ["area", "date", "supply_kwh", "sales_kwh"], orient="row")
    unsold = (pl.col("area") == "E3") & (pl.col("date") == LAST)
    areas = {"area": list(OFFICES), "office": list(OFFICES.values()), "capacity_kva": 31.5}
    return daily.with_columns(pl.when(~unsold).then("sales_kwh")), pl.DataFrame(areas)


def forecasts():
    """E1 feeds in 34.4 kW at noon. W1 draws 40 kW at 18:00, and its likely peak is 45."""
    hours = [datetime(2025, 3, 11, hour) for hour in range(24)]
    kw = {
        "E1": [-34.4 if hour == 12 else 7.4 if hour == 18 else 5.0 for hour in range(24)],
        "W1": [40.0 if hour == 18 else 10.0 for hour in range(24)],
    }
    curves = pl.concat(pl.DataFrame({"area": a, "time": hours, "kw": v}) for a, v in kw.items())
    curves = curves.with_columns(kw_p10=pl.col("kw") - 1, kw_p90=pl.col("kw") + 1)
    peaks = {
        "area": ["E1", "W1"],
        "date": hours[0].date(),
        "peak_kw": [7.4, 45.0],
        "peak_kw_p10": [7.0, 40.0],
        "peak_kw_p90": [8.0, 50.0],
        "peak_time": hours[18],
        "capacity_kva": 31.5,
        "chance_heavy": [0.0, 1.0],
        "chance_overload": [0.0, 0.9],
        "chance_reverse_overload": [1.0, 0.0],
        "stale": False,
        "reason_record": pl.Series([None, None], dtype=pl.String),
    }
    offices = curves.select(pl.exclude("area"), office=pl.col("area").replace(OFFICES))
    return {"forecast": curves, "forecast_peaks": pl.DataFrame(peaks), "forecast_offices": offices}


def studies():
    scores = [
        ("forecast", "auto", "day_1", "mae", 2.0, "kW"),
        ("forecast", "rbf", "day_1", "mae", 1.5, "kW"),
        ("forecast", "auto", "day_1", "covered", 0.82, "fraction"),
        ("forecast", "rbf", "day_1", "covered", 0.95, "fraction"),
        ("supply", "auto", "weather_unknown", "accuracy", 0.9, "fraction"),
        ("supply", "last-year", "weather_unknown", "accuracy", 0.8, "fraction"),
    ]
    relations = [
        (area, "kw", driver, grade, r * scale, 0.3)
        for area, scale in (("E1", 1), ("W1", 0.5))
        for driver, grade, r in (
            ("amps_a", 0.9, 1.0),
            ("wind_ms", 0.8, -0.04),
            ("temp_c", 0.7, -0.6),
        )
    ]
    related = ["area", "target", "driver", "grey_grade", "pearson", "entropy_weight"]
    scored = ["job", "method", "pattern", "metric", "value", "unit"]
    return {
        "backtest": pl.DataFrame(scores, scored, orient="row"),
        "relations": pl.DataFrame(relations, related, orient="row"),
    }


def meters():
    """E1 has 30 customers, whose registers advance by 1 kWh a day from 0. W1 has 30 as well."""
    number = pl.int_range(pl.len())
    listed = pl.DataFrame({"area": ["E1"] * 30 + ["W1"] * 30}).with_columns(
        meter=pl.format("9000{}", number + 100), customer=pl.format("77{}", number + 100)
    )
    listed = listed.with_columns(role=pl.lit("customer"))
    start = (pl.col("date") - DAYS[0]).dt.total_days().cast(pl.Float64)
    days = listed.drop("customer").join(pl.DataFrame({"date": DAYS}), how="cross")
    days = days.with_columns(
        source=pl.lit("register"),
        import_kwh=1.0,
        export_kwh=0.0,
        multiplier=1.0,
        import_start=start,
        import_end=start + 1,
    )
    evidence = Message("loss.own_use", during=1.0)
    worklist = listed.drop("role").with_columns(
        rank=number + 1,
        case=pl.format("TQ-{}", number + 1),
        cause=pl.when(number < 2).then(pl.lit("meter_stopped")).otherwise(pl.lit("meter_under")),
        customer_name=pl.format("用户{}号", number + 1),
        address=pl.format("青石巷{}号", number + 1),
        since=DAYS[5],
        kwh_per_day=100.0 - number,
        confidence=0.99,
        evidence_record=pl.lit(evidence.record()),
        shortlist=pl.lit(None, pl.String),
        partner_area=pl.lit(None, pl.String),
    )
    unread = {
        "area": "E1",
        "meter": ["9000101", "9000102"],
        "date": DAYS[-2:],
        "due": 96,
        "read": 4,
    }
    problems = pl.DataFrame({"code": ["vacancy", "gaps"], "area": "E1", "meter": "9000103"})
    return {
        "meters": listed,
        "meter_days": days,
        "worklist": worklist,
        "unread": pl.DataFrame(unread),
        "problems": problems.with_columns(start=datetime(2025, 3, 1), end=datetime(2025, 3, 9)),
    }


def supply_days():
    """January has three days, and February has an estimated one."""
    source = ["estimated" if day == date(2025, 2, 3) else "measured" for day in DAYS]
    return pl.DataFrame({"area": "E1", "date": DAYS, "supply_kwh": 100.0, "source": source})
