"""Diagnose each area on its recent days. What needs other areas is left to `worklist`."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from taiqu.core.area import Area
from taiqu.core.arrays import Floats, Mask
from taiqu.core.calendar import Span
from taiqu.core.grid import midnights
from taiqu.core.messages import Message
from taiqu.core.step import Batch, Context, Model, Scope, Step
from taiqu.core.tables import DATE, NUMBER, PROBLEMS, TEXT, Tables
from taiqu.jobs.loss.balance.classes import class_limits
from taiqu.jobs.loss.balance.energy import meter_days
from taiqu.jobs.loss.balance.step import daily_sums, lacks_meters
from taiqu.jobs.loss.diagnosis.daily import Term
from taiqu.jobs.loss.diagnosis.finding import FINDINGS, SETTLED_CHANCE, Finding, Limits
from taiqu.jobs.loss.diagnosis.ledger import LEAST_DAYS, Ledger, metered_ledger
from taiqu.jobs.loss.diagnosis.level import level_finding
from taiqu.jobs.loss.diagnosis.partners import RESIDUALS, STRANGERS, residual_row, stranger_rows
from taiqu.jobs.loss.diagnosis.search import Explanation, Search, Verdict
from taiqu.jobs.loss.diagnosis.silence import missing_reads, stopped_head
from taiqu.jobs.loss.diagnosis.verdicts import finding_of, merged
from taiqu.jobs.loss.frames import Columns, stacked
from taiqu.jobs.loss.network.voltage import PHASES, wiring

SIDE_EFFECT_SHARE = 0.03
BASELINE = {"date": DATE, "baseline_kwh": NUMBER, "excess_kwh": NUMBER}
WIRING = {
    "meter": TEXT,
    "phase": TEXT,
    "listed_phase": TEXT,
    "correlation": NUMBER,
    "belongs": pl.Boolean(),
}


@dataclass
class Casebook:
    """What has been found in a batch's areas so far."""

    period: Span
    context: Context
    _rows: dict[str, list[tuple[Any, ...]]] = field(default_factory=lambda: defaultdict(list))
    _baselines: list[tuple[str, Columns]] = field(default_factory=list)

    def add(self, area: str, finding: Finding) -> None:
        if finding.lesser:
            message = Message(f"loss.{finding.lesser}", evidence=finding.evidence)
            self.add_problem(finding.lesser, area, finding.meter, message, finding.since)
        else:
            self._rows["loss_findings"].append(finding.row(area))

    def add_problem(
        self,
        code: str,
        area: str,
        meter: str | None,
        message: Message,
        since: np.datetime64 | None = None,
    ) -> None:
        edges = midnights(self.period, self.context.timezone)
        start = edges[0 if since is None else np.searchsorted(self.period.dates, since)]
        row = (code, area, meter, start.item(), edges[-1].item(), 1, None, message.record())
        self._rows["loss_problems"].append(row)

    def examine(
        self, area: str, ledger: Ledger, limits: Limits, foreign: Mask, blind: bool
    ) -> None:
        """`blind`: some customer has no reading at all, so any loss may be its use."""
        if len(ledger) < LEAST_DAYS:
            if not blind and (brief := _brief(ledger, limits)):
                self.add(area, brief)
            return
        explanation = Search(ledger, foreign).run()
        findings, baseline_kwh, settled = _conclusions(explanation, ledger, limits)
        for finding in findings:
            started = finding.meter and finding.since > ledger.dates[0]
            if not blind or started or finding.cause in ("clock_offset", "wrong_area"):
                self.add(area, finding)
        columns = (ledger.dates, baseline_kwh, ledger.loss_kwh - baseline_kwh)
        self._baselines.append((area, dict(zip(BASELINE, columns, strict=True))))
        days = np.isin(self.period.dates, ledger.dates)
        self._rows["residuals"].append(residual_row(area, days, ledger, explanation, settled))
        self._rows["strangers"] += stranger_rows(area, days, ledger, explanation)

    def tables(self) -> Tables:
        schemas = {
            "loss_findings": FINDINGS,
            "loss_problems": PROBLEMS,
            "residuals": RESIDUALS,
            "strangers": STRANGERS,
        }
        found = {
            name: pl.DataFrame(self._rows[name], schema, orient="row")
            for name, schema in schemas.items()
        }
        return found | {"baseline": stacked(self._baselines, BASELINE)}


def _conclusions(
    explanation: Explanation, ledger: Ledger, limits: Limits
) -> tuple[list[Finding], Floats, list[Verdict]]:
    """The findings; the technical loss; and the terms that no other area can overturn."""
    fit, findings, settled = explanation.fit, [], []
    baseline_kwh, rest_kwh = np.array([fit.baseline_kwh, ledger.loss_kwh])
    plain_days = np.ones(len(ledger), bool)
    for verdict, size, kwh in merged(explanation):
        if verdict.term.cause == "far_end":
            baseline_kwh += kwh
        if finding := finding_of(verdict, size, kwh, ledger, limits):
            findings.append(finding)
        if _settled(verdict.term, finding):
            settled.append(verdict)
        if (finding or verdict.term.cause == "odd_day") and verdict.term.cause != "clock_offset":
            rest_kwh -= kwh
            plain_days &= ~verdict.term.days
    if level := level_finding(ledger, rest_kwh, plain_days, limits):
        findings.append(level)
        if level.cause != "technical":  # The fit has taken this fault for physics.
            baseline_kwh -= level.kwh_per_day * ledger.supply_kwh / ledger.supply_kwh.mean()
    # A large fault also bends the technical loss, by a few per cent of itself.
    least_kwh = SIDE_EFFECT_SHARE * max((abs(found.kwh_per_day) for found in findings), default=0)
    findings = [found for found in findings if abs(found.kwh_per_day) >= least_kwh]
    return findings, baseline_kwh.clip(0), settled


def _settled(term: Term, finding: Finding | None) -> bool:
    """A slow meter with no start might only resemble a meter from another area."""
    if term.cause == "clock_offset":
        return True
    sure = finding and finding.meter and finding.confidence >= SETTLED_CHANCE
    return bool(sure) and not (term.cause == "meter_under" and term.days.all())


def _brief(ledger: Ledger, limits: Limits) -> Finding | None:
    """Too few days to fit anything: only a loss that is out of limits over them all."""
    if not len(ledger):
        return None
    kwh, supply_kwh = ledger.loss_kwh.mean(), ledger.supply_kwh.mean()
    if not limits.abnormal(kwh / supply_kwh) or abs(kwh) < limits.least_kwh(supply_kwh):
        return None
    values = {"rate": round(kwh / supply_kwh, 3), "days": len(ledger), "least": LEAST_DAYS}
    return Finding("unexplained", ledger.dates[0], kwh, 1, Message("loss.too_few_days", **values))


def limits_by_area(batch: Batch, context: Context) -> dict[str, Limits]:
    settings = context.settings.loss
    rows = batch.tables["areas"].with_columns(class_limits(settings))
    rows = rows.select("area", "negative_below", "high_above")
    return {area: Limits(low, high, settings) for area, low, high in rows.iter_rows()}


def _wiring_columns(area: Area, book: Casebook) -> Columns | None:
    if not (found := wiring(area)):
        return None
    ids, listed = area.meters.ids[found.rows], np.char.upper(area.meters.phase[found.rows])
    differs = np.isin(found.phase, PHASES) & np.isin(listed, PHASES) & (found.phase != listed)
    for row in np.flatnonzero(differs):
        message = Message("loss.phase_differs", phase=found.phase[row], listed=listed[row])
        book.add_problem("phase_differs", area.id, str(ids[row]), message)
    for row in np.flatnonzero(~found.belongs):
        values = {"own": found.correlation[row], "usual": np.median(found.correlation)}
        message = Message("loss.foreign_voltage", **{k: round(v, 2) for k, v in values.items()})
        book.add_problem("foreign_voltage", area.id, str(ids[row]), message)
    columns = (ids, found.phase, listed, found.correlation.round(3), found.belongs)
    return dict(zip(WIRING, columns, strict=True))


def _run(batch: Batch, model: Model, context: Context) -> Tables:
    settings, book = context.settings.loss, Casebook(batch.period, context)
    limits, wired = limits_by_area(batch, context), []
    for area in batch.areas:
        foreign = np.zeros(len(area.meters), bool)
        if columns := _wiring_columns(area, book):
            wired.append((area.id, columns))
            foreign = np.isin(area.meters.ids, columns["meter"][~columns["belongs"]])
        energy = meter_days(area)
        for finding in [
            *missing_reads(area, energy, settings),
            *stopped_head(area, energy, settings),
        ]:
            book.add(area.id, finding)
        sums = daily_sums(area, energy)
        if (days := sums.computable(settings)).any():
            ledger, blind = metered_ledger(area, energy, days), sums.missing_customers[days].any()
            book.examine(
                area.id,
                ledger,
                limits[area.id],
                foreign[area.meters.role == "customer"],
                bool(blind),
            )
    tables = book.tables()
    if any(name.startswith("volts") for name in context.channels):
        named = pl.col("phase", "listed_phase").replace("", None)
        tables["phases"] = stacked(wired, WIRING).with_columns(named)
    return tables


DIAGNOSIS = Step("diagnosis", Scope.RECENT, _run, publishes=("phases",), lacks=lacks_meters)
