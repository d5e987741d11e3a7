"""Everything that some areas' views need, read in one pass over each table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import polars as pl

from taiqu.core.settings import Settings
from taiqu.reporting.data.curves import KEYS, RepairedCurves, StateMap
from taiqu.reporting.data.tables import EMPTY, ResultTables, among, by_key
from taiqu.reporting.words import Wording

WHOLE = ("worklist", "forecast", "forecast_peaks", "supply", "outlook", "relations", "phases")
LISTED_ROWS = 200  # Of an area's problems and operating episodes, the latest.
LOAD_DAYS = 7
SHORTLISTED = 3
SEEN_BY_HOUR = ("clock_offset", "unregistered_generation", "unmetered_load")
METER, DATE = pl.col("meter"), pl.col("date")


@dataclass(frozen=True)
class AreaData:
    """One area's rows of each table."""

    facts: dict[str, Any]  # Its row of the areas table.
    tables: dict[str, pl.DataFrame]
    states: StateMap | None
    settings: Settings
    country: str | None
    words: Wording

    def __getitem__(self, name: str) -> pl.DataFrame:
        return self.tables.get(name, EMPTY)


def read_areas(stored: ResultTables, areas: Sequence[str]) -> Iterator[AreaData]:
    if not areas:
        return
    own, report = among(areas), stored.settings.report
    tables = {name: stored.read(name, own) for name in (*WHOLE, "loss_monthly", "supply_daily")}
    for name in ("loss", "baseline", "read_success"):
        tables[name] = stored.read(name, own, stored.recent(name, report.history_days))
    tables["meter_days"] = stored.read(
        "meter_days", own, stored.recent("meter_days", report.curve_days)
    )
    for name in ("problems", "operating"):
        if name in stored:
            rows = stored.scan(name, own).sort("end", descending=True, nulls_last=True)
            rows = rows.with_columns(of=pl.len().over("area"))
            tables[name] = stored.collect(rows.group_by("area").head(LISTED_ROWS))
    if "load" in stored:
        rows = stored.scan("load", own, stored.since(stored.first_day(report.history_days)))
        last = pl.col("time").max().over("area")
        tables["load"] = stored.collect(rows.filter(pl.col("time") > last - timedelta(LOAD_DAYS)))
    suspects = _suspects(tables["worklist"])
    tables["suspect_days"] = _suspect_days(stored, suspects)
    maps: dict[str, StateMap] = {}
    if "repaired" in stored:
        tables["heads"] = _heads(stored, own)
        leading = pl.concat([tables["heads"], suspects.select(KEYS)]).unique(maintain_order=True)
        curves = RepairedCurves(stored, areas, leading.with_row_index("place"))
        maps = curves.maps()
        tables |= {"curves": curves.leading(), "voltage_range": curves.voltage_range()}
        if len(findings := tables["worklist"]):
            timed = findings.filter(pl.col("cause").is_in(SEEN_BY_HOUR))
            tables["by_hour"] = curves.by_hour(timed["area"].to_list())
    parts = {name: by_key(rows, "area") for name, rows in tables.items()}
    facts = {row["area"]: row for row in stored.directory.filter(own).iter_rows(named=True)}
    for area in areas:
        found = {name: part[area] for name, part in parts.items() if area in part}
        yield AreaData(
            facts[area],
            found,
            maps.get(area),
            stored.settings,
            stored.manifest["country"],
            stored.words,
        )


def _heads(stored: ResultTables, own: pl.Expr) -> pl.DataFrame:
    heads = stored.read("meters", own, pl.col("role") == "head")
    return heads.select(KEYS) if len(heads) else pl.DataFrame(schema=dict.fromkeys(KEYS, pl.String))


def _suspects(findings: pl.DataFrame) -> pl.DataFrame:
    """Each finding's meter, or the first of its shortlist, and the areas that may list it."""
    if findings.is_empty():
        return pl.DataFrame(schema=dict.fromkeys((*KEYS, "rank", "partner_area"), pl.String))
    shortlist = pl.col("shortlist").str.split(", ").list.head(SHORTLISTED)
    meters = pl.when(METER.is_null()).then(shortlist).otherwise(pl.concat_list(METER))
    rows = findings.sort("rank").select("area", "rank", "partner_area", meter=meters)
    return rows.explode("meter").drop_nulls("meter")


def _suspect_days(stored: ResultTables, suspects: pl.DataFrame) -> pl.DataFrame:
    if suspects.is_empty():
        return EMPTY
    homes = pl.concat(suspects.with_columns(home=name) for name in ("area", "partner_area"))
    days = stored.read(
        "meter_days",
        among(homes["home"].drop_nulls().unique().to_list()),
        METER.is_in(suspects["meter"].to_list()),
        stored.recent("meter_days", stored.settings.report.history_days),
    )
    return homes.join(days, left_on=("home", "meter"), right_on=KEYS) if len(days) else EMPTY
