"""Everything that some areas' views need.

A query costs more than an area's few rows do, so each table is read and arranged for all the areas
at once, and only then split.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import polars as pl

from taiqu.core.settings import Settings
from taiqu.jobs.loss import class_limits
from taiqu.reporting.data import loading
from taiqu.reporting.data.curves import RepairedRows, read_curves
from taiqu.reporting.data.list_specs import IS_PROBLEM
from taiqu.reporting.data.states import StateMap, curve_states, day_states
from taiqu.reporting.data.tables import EMPTY, KEYS, ResultTables, among, by_key, since, whole_month
from taiqu.reporting.words import Wording

WHOLE_TABLES = (
    *("loss", "loss_monthly", "worklist", "findings", "finding_days", "cases", "forecast"),
    *("supply", "outlook", "relations", "phases", "phase_moves", "phase_balance"),
    *("meter_errors", "technical_loss"),
)
LISTED_ROWS = 200  # Of an area's problems and operating spells, the latest.
LOAD_DAYS = 7
SUPPLY_DAYS = 400
SHORTLISTED = 3
DATE, METER, SOURCE = pl.col("date"), pl.col("meter"), pl.col("source")
Tables = dict[str, pl.DataFrame]


@dataclass(frozen=True)
class AreaData:
    """One area's rows of each table."""

    facts: dict[str, Any]  # Its row of the areas table, with the class limits that apply.
    tables: Tables
    curves: RepairedRows | None
    curve_states: StateMap | None
    day_states: StateMap | None
    settings: Settings
    country: str | None
    words: Wording

    def __getitem__(self, name: str) -> pl.DataFrame:
        return self.tables.get(name, EMPTY)


def read_areas(stored: ResultTables, areas: Sequence[str]) -> Iterator[AreaData]:
    if not areas:
        return
    days = stored.settings.report.curve_days
    tables = {name: stored.read(name, areas=areas) for name in WHOLE_TABLES}
    tables |= _arranged(stored, areas, tables) | _latest(stored, areas) | _supply(stored, areas)
    suspects = _suspects(tables["worklist"])
    tables |= {"suspects": suspects, "suspect_days": _suspect_days(stored, suspects)}
    tables["heads"] = stored.read("meters", pl.col("role") == "head", areas=areas)
    maps = {}
    if len(recent := _meter_days(stored, days, areas)):
        maps = day_states(recent.lazy())
        tables["last_registers"] = in_reading_order(recent.filter(DATE.max().over("area") == DATE))
    parts = {name: by_key(rows, "area") for name, rows in tables.items()}
    rows = stored.directory.filter(among(areas)).with_columns(class_limits(stored.settings.loss))
    facts = {row["area"]: row for row in rows.iter_rows(named=True)}
    for area in areas:
        own = {name: part[area] for name, part in parts.items() if area in part}
        leading = [m for name in ("heads", "suspects") if name in own for m in own[name]["meter"]]
        curves = read_curves(stored, area)
        yield AreaData(
            facts[area],
            own,
            curves,
            curve_states(curves, days, leading) if curves else None,
            maps.get(area),
            stored.settings,
            stored.manifest["country"],
            stored.words,
        )


def in_reading_order(meter_days: pl.DataFrame) -> pl.DataFrame:
    """Each day's head meter first, then the customers by their use."""
    order = ("date", pl.col("role") != "head", -pl.col("import_kwh"), "meter")
    return meter_days.sort(order, nulls_last=True)


def _arranged(stored: ResultTables, areas: Sequence[str], whole: Tables) -> Tables:
    """Whole tables in the order, and with the columns, that the view shows."""
    tables = {}
    if len(rows := whole["loss"]):
        rows = rows.filter(stored.first_day(stored.settings.report.history_days) <= DATE)
        if len(baseline := _recent(stored, "baseline", areas)):
            rows = rows.join(baseline, on=["area", "date"], how="left")
        tables["recent_loss"] = rows.sort("date")
    if len(rows := whole["loss_monthly"]):
        estimated = pl.any_horizontal(pl.col("estimated_sales_kwh", "estimated_supply_kwh") != 0)
        rows = rows.with_columns(part_month=~whole_month(rows.columns), part_estimated=estimated)
        tables["loss_monthly"] = rows.sort("month")
    if len(rows := whole["findings"]):
        if len(listed := whole["worklist"]):
            rows = rows.join(listed, on=[*KEYS, "cause", "since"], how="anti", nulls_equal=True)
        tables["ended_findings"] = rows.sort("since", descending=True, maintain_order=True)
    tables["cases"] = whole["cases"].rename({"outcome": "recorded_outcome"}, strict=False)
    if len(rows := whole["meter_errors"]):
        order = (pl.col("verdict") != "out_of_tolerance", -pl.col("probability"))
        tables["meter_errors"] = rows.sort(order, nulls_last=True, maintain_order=True)
    if len(rows := whole["phases"]):
        misplaced = (pl.col("phase") != pl.col("listed_phase")).fill_null(False)
        note = pl.when(~pl.col("belongs")).then(pl.lit(stored.words("stray")))
        rows = rows.sort("belongs", ~misplaced, "meter", nulls_last=True)
        tables["phases"] = rows.with_columns(note=note)
    return tables


def _latest(stored: ResultTables, areas: Sequence[str]) -> Tables:
    """The tables of which a view shows only the end."""
    tables = {
        "read_success": _recent(stored, "read_success", areas),
        "unread": stored.read("unread", areas=areas, days=stored.last_days(1)),
        "load": _load(stored, areas),
    }
    if "forecast_peaks" in stored:
        peaks = loading.peaks(stored, stored.scan("forecast_peaks", areas=areas))
        tables["peaks"] = stored.collect(peaks)
    for name, only in (("problems", IS_PROBLEM), ("operating", pl.lit(True))):
        if name in stored:
            rows = stored.scan(name, only, areas=areas)
            rows = rows.sort("end", descending=True, nulls_last=True, maintain_order=True)
            rows = rows.with_columns(rows_in_all=pl.len().over("area"))
            rows = rows.with_columns(loading.EXTREME) if name == "operating" else rows
            tables[name] = stored.collect(rows.group_by("area").head(LISTED_ROWS))
    return tables


def _recent(stored: ResultTables, name: str, areas: Sequence[str]) -> pl.DataFrame:
    days = stored.recent(name, stored.settings.report.history_days)
    return stored.read(name, areas=areas, days=days)


def _load(stored: ResultTables, areas: Sequence[str]) -> pl.DataFrame:
    """The last days of each area's curve. Only one that ends early needs a longer read."""
    if "load" not in stored:
        return EMPTY
    rows = stored.read("load", areas=areas, days=since(stored.first_day(LOAD_DAYS + 1)))
    time = pl.col("time")
    current = rows.filter(time.dt.date() >= stored.as_of)["area"].unique().to_list()
    if late := list(set(areas) - set(current)):
        days = since(stored.first_day(stored.settings.report.history_days))
        rows = pl.concat([rows.filter(among(current)), stored.read("load", areas=late, days=days)])
    return rows.filter(time > time.max().over("area") - timedelta(LOAD_DAYS))


def _supply(stored: ResultTables, areas: Sequence[str]) -> Tables:
    """The last days of supply, and each month's total."""
    if (days := stored.read("supply_daily", areas=areas)).is_empty():
        return {}
    known = days.filter(SOURCE != "forecast").drop_nulls("supply_kwh")
    months = known.group_by("area", month=DATE.dt.month_start()).agg(
        pl.sum("supply_kwh"), days=pl.len(), estimated=(SOURCE == "estimated").any()
    )
    part = pl.col("days") < pl.col("month").dt.days_in_month()
    return {
        "supply_daily": days.filter(DATE.max().over("area") - timedelta(SUPPLY_DAYS) < DATE),
        "supply_months": months.with_columns(part_month=part).sort("month"),
    }


def _meter_days(
    stored: ResultTables, days: int, areas: Sequence[str], *conditions: pl.Expr
) -> pl.DataFrame:
    """`loss` ends on the same day, and is a hundredth as long."""
    return stored.read("meter_days", *conditions, areas=areas, days=stored.recent("loss", days))


def _suspects(findings: pl.DataFrame) -> pl.DataFrame:
    """Each finding's meter, or the first of its shortlist, and the areas that may list it."""
    if findings.is_empty():
        return EMPTY
    shortlist = pl.col("shortlist").str.split(", ").list.head(SHORTLISTED)
    meters = pl.when(METER.is_null()).then(shortlist).otherwise(pl.concat_list(METER))
    rows = findings.sort("rank").select("area", "rank", "partner_area", meter=meters)
    return rows.explode("meter").drop_nulls("meter")


def _suspect_days(stored: ResultTables, suspects: pl.DataFrame) -> pl.DataFrame:
    """The suspect meters' daily energy, whichever of the two areas lists them, unless estimated."""
    if suspects.is_empty():
        return EMPTY
    listed = pl.concat(suspects.with_columns(listed_in=name) for name in ("area", "partner_area"))
    areas = listed["listed_in"].drop_nulls().unique().to_list()
    named = METER.is_in(suspects["meter"].to_list())
    if (days := _meter_days(stored, stored.settings.report.history_days, areas, named)).is_empty():
        return EMPTY
    net_kwh = pl.col("import_kwh") - pl.col("export_kwh").fill_null(0)
    days = days.select(*KEYS, "date", kwh=pl.when(SOURCE != "estimated").then(net_kwh))
    return listed.join(days, left_on=("listed_in", "meter"), right_on=KEYS).sort("meter", "date")
