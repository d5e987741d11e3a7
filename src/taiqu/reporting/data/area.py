"""Everything that some areas' views need, read in one pass over each table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

import polars as pl

from taiqu.core.settings import Settings
from taiqu.reporting.data import loading
from taiqu.reporting.data.curves import KEYS, RepairedCurves, StateMap
from taiqu.reporting.data.list_specs import IS_PROBLEM
from taiqu.reporting.data.tables import EMPTY, ResultTables, among, by_key
from taiqu.reporting.words import Wording

WHOLE_TABLES = (
    *("loss", "loss_monthly", "worklist", "findings", "finding_days", "cases", "forecast"),
    *("supply", "supply_daily", "outlook", "relations", "phases", "phase_moves"),
    *("phase_balance", "meter_errors", "technical_loss"),
)
LISTED_ROWS = 200  # Of an area's problems and operating spells, the latest.
LOAD_DAYS = 7
SHORTLISTED = 3
SEEN_BY_HOUR = ("clock_offset", "unregistered_generation", "unmetered_load")
METER = pl.col("meter")


@dataclass(frozen=True)
class AreaData:
    """One area's rows of each table."""

    facts: dict[str, Any]  # Its row of the areas table.
    tables: dict[str, pl.DataFrame]
    states: StateMap | None
    settings: Settings
    country: str | None
    as_of: date
    words: Wording

    def __getitem__(self, name: str) -> pl.DataFrame:
        return self.tables.get(name, EMPTY)


def read_areas(stored: ResultTables, areas: Sequence[str]) -> Iterator[AreaData]:
    if not areas:
        return
    tables = _tables(stored, areas)
    suspects = _suspects(tables["worklist"])
    tables["suspect_days"] = _suspect_days(stored, suspects)
    maps: dict[str, StateMap] = {}
    if "repaired" in stored:
        tables["heads"] = _heads(stored, areas)
        leading = pl.concat([tables["heads"], suspects.select(KEYS)]).unique(maintain_order=True)
        curves = RepairedCurves(stored, areas, leading.with_row_index("place"))
        maps = curves.maps()
        tables |= {
            "curve_meters": curves.meters.select(KEYS),
            "curves": curves.leading(),
            "voltage_range": curves.voltage_range(),
        }
        if len(findings := tables["worklist"]):
            timed = findings.filter(pl.col("cause").is_in(SEEN_BY_HOUR))
            tables["by_hour"] = curves.by_hour(timed["area"].to_list())
    parts = {name: by_key(rows, "area") for name, rows in tables.items()}
    rows = stored.directory.filter(among(areas)).iter_rows(named=True)
    facts = {row["area"]: row for row in rows}
    for area in areas:
        yield AreaData(
            facts[area],
            {name: part[area] for name, part in parts.items() if area in part},
            maps.get(area),
            stored.settings,
            stored.manifest["country"],
            stored.as_of,
            stored.words,
        )


def _tables(stored: ResultTables, areas: Sequence[str]) -> dict[str, pl.DataFrame]:
    report = stored.settings.report
    tables = {name: stored.read(name, areas=areas) for name in WHOLE_TABLES}
    for name in ("baseline", "read_success"):
        tables[name] = stored.read(name, stored.recent(name, report.history_days), areas=areas)
    # `loss` ends on the same day, and is a hundredth as long.
    recent = stored.recent("loss", report.curve_days)
    tables["meter_days"] = stored.read("meter_days", recent, areas=areas)
    tables["unread"] = stored.read("unread", pl.col("date") == stored.as_of, areas=areas)
    if "forecast_peaks" in stored:
        peaks = loading.peaks(stored, stored.scan("forecast_peaks", areas=areas))
        tables["peaks"] = stored.collect(peaks)
    for name, only in (("problems", IS_PROBLEM), ("operating", pl.lit(True))):
        if name in stored:
            rows = stored.scan(name, only, areas=areas).sort(
                "end", descending=True, nulls_last=True
            )
            rows = rows.with_columns(rows_in_all=pl.len().over("area"))
            tables[name] = stored.collect(rows.group_by("area").head(LISTED_ROWS))
    if "load" in stored:
        rows = stored.scan("load", stored.since(stored.first_day(report.history_days)), areas=areas)
        last = pl.col("time").max().over("area")
        tables["load"] = stored.collect(rows.filter(pl.col("time") > last - timedelta(LOAD_DAYS)))
    return tables


def _heads(stored: ResultTables, areas: Sequence[str]) -> pl.DataFrame:
    heads = stored.read("meters", among(areas), pl.col("role") == "head")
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
    """The suspect meters' daily energy, whichever of the two areas lists them."""
    if suspects.is_empty():
        return EMPTY
    listed = pl.concat(suspects.with_columns(listed_in=name) for name in ("area", "partner_area"))
    days = stored.read(
        "meter_days",
        METER.is_in(suspects["meter"].to_list()),
        stored.recent("loss", stored.settings.report.history_days),
        areas=listed["listed_in"].drop_nulls().unique().to_list(),
    )
    return listed.join(days, left_on=("listed_in", "meter"), right_on=KEYS) if len(days) else EMPTY
