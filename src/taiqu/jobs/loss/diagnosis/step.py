"""The diagnosis of each area's recent days, as a step of the engine."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import polars as pl

from taiqu.core.calendar import Span
from taiqu.core.grid import midnights
from taiqu.core.messages import Message
from taiqu.core.settings.diagnosis import DiagnosisSettings
from taiqu.core.stacking import Columns, stacked
from taiqu.core.step import Batch, Context, Model, Scope, Step
from taiqu.core.tables import DATE, NUMBER, PROBLEMS, TEXT, Tables
from taiqu.jobs.loss.balance.classes import LIMIT_KEYS, class_limits
from taiqu.jobs.loss.balance.step import lacks_meters
from taiqu.jobs.loss.diagnosis.area import (
    LEAST_DAYS,
    AreaDiagnosis,
    diagnose_area,
    diagnose_balance,
)
from taiqu.jobs.loss.diagnosis.finding import Finding
from taiqu.jobs.loss.diagnosis.inference.daily import DailyBalance
from taiqu.jobs.loss.diagnosis.inference.records import MeterRecords
from taiqu.jobs.loss.diagnosis.partners import RESIDUALS, SUSPECTS, partner_rows
from taiqu.jobs.loss.diagnosis.remainder import AreaLimits
from taiqu.jobs.loss.network.step import AUDIT
from taiqu.jobs.loss.network.summary import AuditSummary

UNBILLED = ("unbilled_kwh", "unbilled_kwh_p10", "unbilled_kwh_p90")
FINDINGS = {
    "area": TEXT,
    "cause": TEXT,
    "meter": TEXT,
    "dates": pl.List(DATE),
    "daily_kwh": pl.List(NUMBER),
    "ended": pl.Boolean(),
    "provisional": pl.Boolean(),
    "confidence": NUMBER,
    **dict.fromkeys(UNBILLED, NUMBER),
    "correction_factor": NUMBER,
    "evidence_record": TEXT,
    "shortlist": TEXT,
}
BASELINE = {"date": DATE, "baseline_kwh": NUMBER, "excess_kwh": NUMBER}
SCHEMAS = {
    "area_findings": FINDINGS,
    "loss_problems": PROBLEMS,
    "residuals": RESIDUALS,
    "suspects": SUSPECTS,
}
SETTING_KEYS = (
    *LIMIT_KEYS,
    *(f"loss.{name}" for name in DiagnosisSettings.model_fields),
    *("loss.most_estimated_share", "loss.most_estimated_head_share"),
    *("loss.small_area_margin_kwh", "loss.small_area_share", "loss.meter_tolerance"),
)


def _tables(
    diagnoses: Iterable[tuple[str, AreaDiagnosis]], period: Span, context: Context
) -> Tables:
    rows: dict[str, list[tuple[Any, ...]]] = defaultdict(list)
    baselines: list[tuple[str, Columns]] = []
    for area, diagnosis in diagnoses:
        balance = diagnosis.balance
        for finding in diagnosis.findings:
            rows["area_findings"].append((area, *_fields(finding)))
            rows["loss_problems"] += _problems(area, finding, context)
        if (baseline_kwh := diagnosis.baseline_kwh) is not None:
            columns = (balance.dates, baseline_kwh, balance.loss_kwh - baseline_kwh)
            baselines.append((area, dict(zip(BASELINE, columns, strict=True))))
        residuals, suspects = partner_rows(area, period.dates, diagnosis)
        rows["residuals"] += residuals
        rows["suspects"] += suspects
    tables = {
        name: pl.DataFrame(rows[name], schema, orient="row") for name, schema in SCHEMAS.items()
    }
    return tables | {"baseline": stacked(baselines, BASELINE)}


def _fields(finding: Finding) -> tuple[Any, ...]:
    days = (finding.dates.tolist(), finding.daily_kwh.tolist(), finding.ended, finding.provisional)
    figures = (finding.confidence, *(finding.unbilled_kwh or [None] * 3), finding.correction_factor)
    words = (finding.evidence.record(), ", ".join(finding.shortlist) or None)
    return (finding.cause, finding.meter, *days, *figures, *words)


def _problems(area: str, finding: Finding, context: Context) -> list[tuple[Any, ...]]:
    """A finding that is not for the worklist is a problem with the meter's data."""
    small = abs(finding.kwh_per_day) < context.settings.loss.least_kwh_per_day
    if not finding.ended and (not small or finding.cause == "missing_reads"):
        return []
    code = "ended_loss_finding" if finding.ended else "small_loss_finding"
    edges = midnights(Span(*finding.dates[[0, -1]].tolist()), context.timezone)
    message = Message(f"loss.{code}", evidence=finding.evidence)
    return [(code, area, finding.meter, *edges[[0, -1]].tolist(), 1, None, message.record())]


def _limits(batch: Batch, context: Context) -> dict[str, AreaLimits]:
    settings = context.settings.loss
    rows = batch.tables["areas"].select("area", *class_limits(settings))
    return {area: AreaLimits(low, high, settings) for area, low, high in rows.iter_rows()}


def _from_meters(batch: Batch, model: Model, context: Context) -> Tables:
    limits = _limits(batch, context)
    events, visits = (
        batch.tables[name].partition_by("area", as_dict=True) if name in batch.tables else {}
        for name in ("events", "visits")
    )
    rows = batch.tables.get("audit_summary", pl.DataFrame()).iter_rows(named=True)
    audits = {row["area"]: AuditSummary.from_row(row) for row in rows}
    diagnoses = (
        (area.id, diagnose_area(area, limits[area.id], audits.get(area.id), *records))
        for area in batch.areas
        for records in [(events.get((area.id,)), visits.get((area.id,)))]
    )
    return _tables(diagnoses, batch.period, context)


def from_totals(batch: Batch, model: Model, context: Context) -> Tables:
    """Diagnose the areas whose meters give too few days from their ready daily totals."""
    limits, recent_days = _limits(batch, context), context.settings.recent_days
    diagnoses: list[tuple[str, AreaDiagnosis]] = []
    if "loss" in batch.tables:
        date, ready = pl.col("date"), pl.col("basis") == "totals"
        last = date.filter(pl.col("loss_kwh").is_not_null()).max().over("area")
        days = batch.tables["loss"].filter(
            (last - date).dt.total_days().is_between(0, recent_days - 1)
        )
        metered = (~ready & pl.col("loss_kwh").is_not_null()).sum()
        days = days.filter((ready.any() & (metered < LEAST_DAYS)).over("area"), ready)
        for (area,), own in days.group_by("area", maintain_order=True):
            balance = DailyBalance.from_totals(
                *(own[n].to_numpy() for n in ("date", "supply_kwh", "sales_kwh"))
            )
            diagnoses.append((area, diagnose_balance(balance, limits[area], MeterRecords())))
    period = Span(context.span.last, context.span.last).widened(recent_days - 1, 0) & context.span
    return _tables(diagnoses, period, context)


DIAGNOSIS = Step(
    "diagnosis",
    Scope.RECENT,
    _from_meters,
    after=(AUDIT,),
    reads=("events", "visits", "audit_summary"),
    settings=SETTING_KEYS,
    lacks=lacks_meters,
)
