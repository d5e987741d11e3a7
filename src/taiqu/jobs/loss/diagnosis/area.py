"""Diagnose one area on its own. What needs other areas is left to `worklist`."""

from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from taiqu.core.area import Area
from taiqu.core.arrays import Floats
from taiqu.core.settings.loss import LossSettings
from taiqu.jobs.loss.balance.energy import meter_days
from taiqu.jobs.loss.balance.step import daily_sums
from taiqu.jobs.loss.diagnosis.evidence import audit_findings, finding_of, with_records
from taiqu.jobs.loss.diagnosis.finding import Finding
from taiqu.jobs.loss.diagnosis.inference import priors
from taiqu.jobs.loss.diagnosis.inference.daily import DailyBalance
from taiqu.jobs.loss.diagnosis.inference.effects import effects
from taiqu.jobs.loss.diagnosis.inference.model import Fault, Fit, Proposal
from taiqu.jobs.loss.diagnosis.inference.records import MeterRecords, meter_records
from taiqu.jobs.loss.diagnosis.inference.search import Search
from taiqu.jobs.loss.diagnosis.remainder import AreaLimits, Remainder, brief_finding
from taiqu.jobs.loss.diagnosis.unread import missing_reads, stopped_head
from taiqu.jobs.loss.network.line_loss import OWN_RESISTANCE
from taiqu.jobs.loss.network.summary import AuditSummary, audit_summary

LEAST_DAYS = 10  # Fewer cannot tell a fault from the technical loss.
LARGE_SHARE = 0.04  # Of supply. So large a fault spoils the technical loss from curves.
SIDE_EFFECT_SHARE = 0.03  # A fault also bends the technical loss, by about this much of itself.
SILENT_FACTOR = 2  # A silent meter may hide this many times its largest day.


@dataclass(frozen=True, eq=False)
class AreaDiagnosis:
    """An area's findings, and what the search for misplaced meters needs of it."""

    balance: DailyBalance
    findings: list[Finding]
    baseline_kwh: Floats | None = None  # [day]: the technical loss; None with too few days.
    search: Search | None = None
    fit: Fit | None = None
    guesses: list[Fault] = field(default_factory=list)  # What a misplaced meter might replace.
    misplaced: list[Proposal] = field(default_factory=list)  # Meters that may be fed elsewhere.


def diagnose(
    area: Area | DailyBalance,
    settings: LossSettings | None = None,
    *,
    events: pl.DataFrame | None = None,
    visits: pl.DataFrame | None = None,
) -> list[Finding]:
    """Find what is wrong with one area's line loss.

    Parameters
    ----------
    area : Area or DailyBalance
        From `area_from_frames`, or `DailyBalance.from_arrays`. All its days are
        examined. Time grows with their cube, so give a few months at most.
    settings : LossSettings, optional
        The class limits, the smallest finding in kWh a day, and the confidence for naming a meter.
    events : polars.DataFrame, optional
        `meter`, `time`, `event`, and perhaps `end`. Only for an `Area`.
    visits : polars.DataFrame, optional
        `meter`, `outcome`, and the dates `fixed_on` and `answered_on`. Only for an `Area`.

    Returns
    -------
    list of Finding
        The largest first. The true area of a misplaced meter takes a run over the fleet.

    Examples
    --------
    From 31 March, the fourth of twelve customers' meters shows half of its use.

    >>> import numpy as np
    >>> used_kwh = np.random.default_rng(0).uniform(5, 15, (12, 60))
    >>> head_kwh = 1.03 * used_kwh.sum(axis=0)
    >>> used_kwh[3, 30:] *= 0.5
    >>> [finding] = diagnose(DailyBalance.from_arrays("2026-03-01", head_kwh, used_kwh))
    >>> finding.cause, finding.meter, str(finding.since), round(finding.correction_factor, 1)
    ('meter_under', '3', '2026-03-31', 2.0)
    """
    settings = settings or LossSettings()
    limits = AreaLimits(settings.negative_below, settings.high_above, settings)
    if isinstance(area, DailyBalance):
        findings = diagnose_balance(area, limits, MeterRecords()).findings
    else:
        findings = diagnose_area(
            area, limits, audit_summary(area, settings), events, visits
        ).findings
    return sorted(findings, key=lambda finding: -abs(finding.kwh_per_day))


def diagnose_area(
    area: Area,
    limits: AreaLimits,
    audited: AuditSummary | None,
    events: pl.DataFrame | None,
    visits: pl.DataFrame | None,
) -> AreaDiagnosis:
    energy, settings = meter_days(area), limits.settings
    sums, audited = daily_sums(area, energy), audited and audited.without_replaced(area)
    computable = sums.computable(settings)
    balance = DailyBalance.from_area(area, computable)
    diagnosis = diagnose_balance(balance, limits, meter_records(area, events, visits), audited)
    findings, baseline_kwh = diagnosis.findings, diagnosis.baseline_kwh
    if audited and diagnosis.fit:
        # Its fit allows for old errors of meters and old loads, and for nothing else.
        allowed = [f for f in findings if f.unbilled_kwh and f.since == balance.dates[0]]
        other_kwh = [
            abs(f.kwh_per_day) for f in findings if f not in allowed and f.cause != "technical"
        ]
        if max(other_kwh, default=0) < LARGE_SHARE * balance.supply_kwh.mean():
            technical_kwh = _technical_kwh(audited, balance)
            baseline_kwh = baseline_kwh if technical_kwh is None else technical_kwh
    if sums.missing_customers[computable].any():  # Any loss may be a never-read customer's use.
        findings = [f for f in findings if not f.provisional or f.cause == "wrong_area"]
    observed = [missing_reads(area, energy, settings), stopped_head(area, energy, settings)]
    findings = findings + [finding for finding in observed if finding]
    return replace(diagnosis, findings=findings, baseline_kwh=baseline_kwh)


def _technical_kwh(audited: AuditSummary, balance: DailyBalance) -> Floats | None:
    if hourly := balance.hourly:
        squares = np.array([1, OWN_RESISTANCE - 1]) @ hourly.daily_squares[:2]
    else:
        squares = np.square(balance.sold_kwh)
    return audited.technical_on(balance.dates, balance.listed.sum(axis=0), squares)


def diagnose_balance(
    balance: DailyBalance,
    limits: AreaLimits,
    records: MeterRecords,
    audited: AuditSummary | None = None,
) -> AreaDiagnosis:
    if len(balance) < LEAST_DAYS:
        brief = brief_finding(balance, limits, LEAST_DAYS)
        return AreaDiagnosis(balance, [brief] if brief else [])
    search = Search(balance, records)
    (verdicts, fit), model, settings = search.run(), search.model, limits.settings

    def counts(finding: Finding) -> bool:
        """A silent meter's estimate may be far out, and that meter is listed already."""
        least_kwh = 0 if finding.meter else limits.least_kwh(model.supply_kwh)
        if finding.provisional and balance.silent.any():
            silent_kwh = balance.silent_kwh[np.searchsorted(balance.dates, finding.dates)]
            least_kwh = max(least_kwh, SILENT_FACTOR * silent_kwh.mean())
        return abs(finding.kwh_per_day) >= least_kwh

    findings, settled, first_day = [], [], balance.dates[0]
    baseline_kwh = model.technical_kwh(fit) + model.faults_kwh(fit, fit.faults)
    for effect in effects(verdicts, model, fit, search.prior.repairs):
        baseline_kwh -= effect.kwh
        if (finding := finding_of(effect, balance, settings)) and counts(finding):
            findings.append(finding)
            settled += [] if finding.provisional else [effect.verdict.fault]
    if audited and not findings:  # Its fit is not to be trusted beside a fault with a start.
        findings += filter(counts, audit_findings(audited, balance, records))
    remainder = Remainder(model, fit, findings)
    if level := remainder.level(limits):
        if level.cause != "unregistered_generation" or counts(level):  # The others pass a limit.
            findings.append(level)
        if level.cause != "technical":  # The fit has taken it for technical loss.
            baseline_kwh *= 1 - level.kwh_per_day / (baseline_kwh.mean() or 1)
    others = (None if level else remainder.last_days(limits), remainder.timing())
    findings += [finding for finding in others if finding and counts(finding)]

    least_kwh = SIDE_EFFECT_SHARE * max((abs(f.kwh_per_day) for f in findings), default=0)
    findings = [
        with_records(replace(f, confidence=_allowing_for_error(f.confidence)), records, first_day)
        for f in findings
        if abs(f.kwh_per_day) >= least_kwh or not f.provisional
    ]
    misplaced = [
        suspect
        for row, suspect in search.misplaced.items()
        if not records.clears(
            str(balance.ids[row]), balance.dates[suspect.fault.days][0], first_day
        )
    ]
    guesses = [fault for fault in fit.faults if fault not in settled]
    return AreaDiagnosis(balance, findings, baseline_kwh.clip(0), search, fit, guesses, misplaced)


def _allowing_for_error(probability: float | None) -> float | None:
    return None if probability is None else probability * (1 - priors.MODEL_ERROR)
