"""One area's view."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from taiqu.reporting.columns import spelled
from taiqu.reporting.data.area import LISTED_ROWS, AreaData
from taiqu.reporting.data.lists import BAD_CLASSES, EXTREME, PROBLEM, WARNING
from taiqu.reporting.data.tables import filled
from taiqu.reporting.figures import energy, meters
from taiqu.reporting.figures.charts import Json
from taiqu.reporting.figures.evidence import evidence
from taiqu.reporting.page import blocks

FINDING_FACTS = ("meter", "shortlist", "partner_area", "since", "kwh_per_day", "confidence")
METER_DAY = ("meter", "role", "source", "import_kwh", "export_kwh", "estimated_kwh", "multiplier")
REGISTERS = ("import_start", "import_end", "export_start", "export_end")
SPELL = ("check", "meter", "start", "end", "hours", "extreme")
TABLE_ROWS = 6


def area_view(area: AreaData, failure: str | None) -> Json:
    facts, words = area.facts, area.words
    about = [facts["name"] and facts["area"], facts["office"]]
    about.append(facts["capacity_kva"] and f"{facts['capacity_kva']:,g} kVA")
    about.append(facts["customers"] and words("customers", count=facts["customers"]))
    findings = area["worklist"].iter_rows(named=True)
    curves = meters.repaired_curves(area)
    found = [
        blocks.banner(failure) if failure else None,
        blocks.tiles(_tiles(area)),
        *(_finding(area, finding) for finding in sorted(findings, key=lambda row: row["rank"])),
        *blocks.section(
            words("section_loss"),
            *blocks.paired(energy.supply_and_sales(area), energy.loss_trend(area)),
        ),
        *blocks.section(
            words("section_load"),
            blocks.figure(energy.forecast(area)),
            *blocks.paired(meters.voltage(area), meters.imbalance(area)),
            _listed(area, "operating", SPELL),
        ),
        *blocks.section(
            words("section_months"),
            *blocks.paired(
                energy.monthly_supply(area),
                energy.outlook(area),
                energy.daily_supply(area),
            ),
        ),
        *blocks.section(
            words("section_meters"),
            blocks.figure(meters.state_map(area) or energy.read_success(area)),
            blocks.figure(curves),
            _meter_balance(area),
            _phases(area),
            _listed(area, "problems", PROBLEM),
        ),
        blocks.figure(energy.relations(area)),
    ]
    return blocks.view(facts["name"] or facts["area"], " · ".join(filter(None, about)), found)


def _tiles(area: AreaData) -> Iterator[Json]:
    words = area.words
    for name, when in (("loss", "date"), ("loss_monthly", "month")):
        if len(area[name]):
            last = area[name].sort(when).row(-1, named=True)
            stamp = str(last[when])[: 10 if when == "date" else 7]
            kind = words.term("loss_class", last["loss_class"])
            label, bad = (
                f"{words.heading('loss_rate')} · {stamp}",
                last["loss_class"] in BAD_CLASSES,
            )
            if last["loss_rate"] is None:
                yield blocks.tile(label, kind, last["reason"] or "")
                break
            if last.get("bad_days"):
                kind = words("bad_run", kind=kind, count=last["bad_days"])
            yield blocks.tile(label, spelled("loss_rate", last["loss_rate"]), kind, bad)
            if last["loss_kwh"] is not None:
                note = words(
                    "supply_less_sales", supply=last["supply_kwh"], sales=last["sales_kwh"]
                )
                yield blocks.tile(words.heading("loss_kwh"), spelled("kwh", last["loss_kwh"]), note)
            break
    if len(area["read_success"]):
        last = area["read_success"].sort("date").row(-1, named=True)
        value = spelled("read_success", last["rate"])
        note = words("read_of_due", read=last["read"], due=last["due"])
        yield blocks.tile(f"{words.heading('read_success')} · {last['date']}", value, note)
    if len(peaks := area["forecast_peaks"]) and peaks["peak_kw"].count():
        peak = peaks.drop_nulls("peak_kw").sort("peak_kw").row(-1, named=True)
        warned = [
            words.term("warning", code)
            for code in peaks.select(WARNING).to_series().drop_nulls().unique().sort()
        ]
        note = " · ".join([f"{peak['peak_time']:%Y-%m-%d %H:%M}", *warned])
        yield blocks.tile(
            words.heading("peak_kw"), spelled("kw", peak["peak_kw"]), note, bool(warned)
        )
    if (
        len(area["supply"])
        and (ahead := area["supply"].sort("month").row(0, named=True))["supply_kwh"]
    ):
        note = words(
            "range", low=f"{ahead['supply_kwh_p10']:,.0f}", high=f"{ahead['supply_kwh_p90']:,.0f}"
        )
        yield blocks.tile(
            words("supply_of", month=ahead["month"]), f"{ahead['supply_kwh']:,.0f}", note
        )
    if (
        len(area["outlook"])
        and (ahead := area["outlook"].row(0, named=True))["loss_rate"] is not None
    ):
        label, value = (
            words("outlook_of", month=ahead["month"]),
            spelled("loss_rate", ahead["loss_rate"]),
        )
        kind = words.term("loss_class", ahead["loss_class"])
        note = words("chance_of", kind=kind, chance=ahead[f"p_{ahead['loss_class']}"])
        yield blocks.tile(label, value, note, ahead["loss_class"] in BAD_CLASSES)


def _finding(area: AreaData, finding: dict[str, Any]) -> Json:
    words = area.words
    facts = [
        (words.heading(name), spelled(name, value) if isinstance(value, float) else str(value))
        for name in (*FINDING_FACTS, "evidence")
        if (value := finding[name]) is not None
    ]
    return {
        "kind": "finding",
        "rank": finding["rank"],
        "title": words(
            "finding", rank=finding["rank"], cause=words.term("cause", finding["cause"])
        ),
        "facts": [*facts, (words.heading("action"), words.term("action", finding["cause"]))],
        "partner": finding["partner_area"],
        "figure": blocks.figure(evidence(area, finding)),
    }


def _listed(area: AreaData, name: str, columns: tuple[str, ...]) -> Json | None:
    rows, words = area[name], area.words
    if rows.is_empty():
        return None
    count = rows["of"][0]
    note = (
        words("latest_rows", shown=LISTED_ROWS, count=count, table=name)
        if count > len(rows)
        else ""
    )
    rows = filled(rows.with_columns(EXTREME) if name == "operating" else rows, columns)
    return blocks.table(words(name), rows, words, note=note, rows=TABLE_ROWS, searched=True)


def _meter_balance(area: AreaData) -> Json | None:
    """The readings behind the last day's loss."""
    if area["meter_days"].is_empty():
        return None
    rows = area["meter_days"].filter(pl.col("date") == pl.max("date"))
    rows = rows.sort(pl.col("role") != "head", -pl.col("import_kwh"), "meter", nulls_last=True)
    title = area.words("meter_balance", day=rows["date"][0])
    rows = filled(rows, (*METER_DAY, *REGISTERS))
    return blocks.table(title, rows, area.words, rows=TABLE_ROWS, searched=True)


def _phases(area: AreaData) -> Json | None:
    if area["phases"].is_empty():
        return None
    misplaced = pl.col("phase") != pl.col("listed_phase")
    rows = area["phases"].sort("belongs", ~misplaced.fill_null(False), "meter", nulls_last=True)
    stray = pl.when(~pl.col("belongs")).then(pl.lit(area.words("stray")))
    rows = filled(
        rows.with_columns(note=stray), ("meter", "phase", "listed_phase", "correlation", "note")
    )
    return blocks.table(area.words("phases"), rows, area.words, rows=TABLE_ROWS, searched=True)
