"""One area's view."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from taiqu.reporting.columns import spelled
from taiqu.reporting.data.area import LISTED_ROWS, AreaData
from taiqu.reporting.data.list_specs import BALANCE, LISTS, METER_ERROR, PROBLEM, WHO
from taiqu.reporting.data.tables import nonempty
from taiqu.reporting.figures import energy, meters
from taiqu.reporting.figures.charts import Json
from taiqu.reporting.figures.evidence import evidence
from taiqu.reporting.page import blocks
from taiqu.reporting.page.area_tiles import area_tiles
from taiqu.reporting.page.lookups import meter_day_columns, part_prefix

FINDING_FACTS = (
    *("case", "meter", "shortlist", "partner_area", "since", "kwh_per_day", "confidence"),
    *("evidence", "remark"),
)
DAY = ("date", *BALANCE, "loss_class", "margin_kwh", "unread_customers", "reason")
MONTH = ("month", "first_day", "last_day", "days", *BALANCE, "loss_class", "margin_kwh", "reason")
SPELL = ("check", "meter", "phase", "start", "end", "hours", "extreme")
PHASE = ("meter", "phase", "listed_phase", "correlation", "note")
TABLE_ROWS = 7
PRINTED_DAYS = 62


def area_view(area: AreaData, failure: str | None) -> Json:
    facts, words = area.facts, area.words
    about = [facts["name"] and facts["area"], facts["office"], facts.get("manager")]
    about.append(facts["capacity_kva"] and f"{facts['capacity_kva']:,g} kVA")
    about.append(facts["customers"] and words("customers", count=facts["customers"]))
    if (rate := facts.get("theoretical_rate")) is not None:
        about.append(words("theoretical_rate", rate=rate))
    findings = sorted(area["worklist"].iter_rows(named=True), key=lambda row: row["rank"])
    shown = [
        blocks.banner(failure) if failure else None,
        blocks.tiles(area_tiles(area)),
        *(_finding(area, finding) for finding in findings),
        *blocks.section(
            words("section_loss"),
            *blocks.paired(energy.supply_and_sales(area), energy.loss_trend(area)),
            _days(area),
            _meter_days(area),
            _table(area, "other_findings", area["ended_findings"], _columns("findings")),
            _table(area, "cases", area["cases"]),
        ),
        *blocks.section(
            words("section_load"),
            blocks.figure(energy.forecast(area)),
            *blocks.paired(meters.voltage(area), meters.imbalance(area)),
            _latest(area, "operating", "spells", SPELL),
            _table(area, "phase_balance", area["phase_balance"]),
            _table(area, "phase_moves", area["phase_moves"]),
        ),
        *blocks.section(
            words("section_months"),
            *blocks.paired(
                energy.monthly_supply(area), energy.outlook(area), energy.daily_supply(area)
            ),
            _months(area),
        ),
        *blocks.section(
            words("section_meters"),
            blocks.figure(meters.state_map(area) or energy.read_success(area)),
            _curves(area),
            _table(area, "unread", area["unread"]),
            _meter_errors(area),
            _table(area, "technical_loss", area["technical_loss"]),
            _table(area, "phases", area["phases"], PHASE),
            _latest(area, "problems", "problems", PROBLEM),
        ),
        blocks.figure(energy.relations(area)),
    ]
    return blocks.view(facts["name"] or facts["area"], " · ".join(filter(None, about)), shown)


def _finding(area: AreaData, finding: dict[str, Any]) -> Json:
    words = area.words
    facts = [
        (words.heading(name), spelled(name, value) if isinstance(value, float) else str(value))
        for name in FINDING_FACTS
        if (value := finding.get(name)) is not None
    ]
    cause = words.term("cause", finding["cause"])
    return {
        "kind": "finding",
        "rank": finding["rank"],
        "case": finding.get("case"),
        "title": words("finding", rank=finding["rank"], cause=cause),
        "facts": [*facts, (words.heading("action"), words.term("action", finding["cause"]))],
        "partner": finding["partner_area"],
        "figure": blocks.figure(evidence(area, finding)),
    }


def _table(
    area: AreaData, name: str, rows: pl.DataFrame, columns: Sequence[str] = (), **options: Any
) -> Json | None:
    """By default with the columns of the fleet's list of that name."""
    if rows.is_empty():
        return None
    columns = columns or _columns(name)
    options = {"id": name, "rows": TABLE_ROWS, "searched": len(rows) > TABLE_ROWS} | options
    return blocks.table(area.words(name), nonempty(rows, columns), area.words, **options)


def _columns(name: str) -> list[str]:
    return [column for column in LISTS[name].columns if column not in WHO]


def _days(area: AreaData) -> Json | None:
    if area["loss"].is_empty():
        return None
    rows, has_meters = area["loss"].sort("date", descending=True), len(area["last_registers"]) > 0
    note = area.words("days_note") if has_meters else ""
    return _table(area, "days", rows, DAY, printed=PRINTED_DAYS, day_links=has_meters, note=note)


def _months(area: AreaData) -> Json | None:
    if area["loss_monthly"].is_empty():
        return None
    return _table(area, "months", area["loss_monthly"].sort("month", descending=True), MONTH)


def _meter_days(area: AreaData) -> Json | None:
    """The readings behind a day's loss. The last day's come with the view."""
    if (rows := area["last_registers"]).is_empty():
        return None
    days = area["loss"]["date"] if len(area["loss"]) else rows["date"]
    return {
        "kind": "meter_days",
        "title": area.words("meter_days"),
        "prefix": part_prefix("days", area.facts["area"]),
        "has_curves": area.curves is not None,
        "first": str(days.min()),
        "last": str(rows["date"][0]),
        "columns": meter_day_columns(rows, area.words),
    }


def _curves(area: AreaData) -> Json | None:
    """Any meter's curves. Those of the leading meters come with the view."""
    if not area.curve_states or not (leading := meters.leading_curves(area)):
        return None
    return {
        "kind": "curves",
        "title": area.words("repaired_curves"),
        "prefix": part_prefix("curves", area.facts["area"]),
        "meters": area.curve_states.meters,
        "leading": [(meter, blocks.figure(chart)) for meter, chart in leading.items()],
    }


def _latest(area: AreaData, table: str, name: str, columns: Sequence[str]) -> Json | None:
    rows = area[table]
    if rows.is_empty():
        return None
    count = rows["rows_in_all"][0]
    note = area.words("latest_rows", shown=LISTED_ROWS, count=count) if count > len(rows) else ""
    return _table(area, name, rows, columns, note=note)


def _meter_errors(area: AreaData) -> Json | None:
    rows = area["meter_errors"]
    if rows.is_empty() or not rows["error"].count():
        return None
    return _table(
        area, "area_meter_errors", rows, METER_ERROR, note=area.words("meter_errors_note")
    )
