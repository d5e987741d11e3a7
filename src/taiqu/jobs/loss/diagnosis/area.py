"""Diagnose one area on its own. What needs other areas is left to `worklist`."""

from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from taiqu.core.area import Area
from taiqu.core.arrays import Floats
from taiqu.core.settings.loss import LossSettings
from taiqu.jobs.loss.balance.energy import meter_days
from taiqu.jobs.loss.balance.step import daily_sums
from taiqu.jobs.loss.diagnosis import level, priors
from taiqu.jobs.loss.diagnosis.daily import DailyBalance
from taiqu.jobs.loss.diagnosis.findings import Finding, audited_findings, effects, finding_of
from taiqu.jobs.loss.diagnosis.level import AreaLimits
from taiqu.jobs.loss.diagnosis.model import Fault, Fit
from taiqu.jobs.loss.diagnosis.records import MeterRecords, meter_records
from taiqu.jobs.loss.diagnosis.search import Search
from taiqu.jobs.loss.diagnosis.unread import missing_reads, stopped_head
from taiqu.jobs.loss.network.audit import Audit, audit
from taiqu.jobs.loss.network.phases import wiring

LEAST_DAYS = 10  # Fewer cannot tell a fault from the technical loss.
LARGE_SHARE = 0.08  # Of supply. So large a fault spoils the technical loss from curves.
SIDE_EFFECT_SHARE = (
    0.03  # A large fault also bends the technical loss, by about this much of itself.
)


@dataclass(frozen=True, eq=False)
class AreaDiagnosis:
    """An area's findings, and what the search for misplaced meters needs of it."""

    balance: DailyBalance
    findings: list[Finding]
    baseline_kwh: Floats | None = None  # [day]: the technical loss; None with too few days.
    search: Search | None = None
    fit: Fit | None = None
    guesses: list[Fault] = field(default_factory=list)  # What a misplaced meter might replace.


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
        From `taiqu.quality.area_from_frames`, or `DailyBalance.from_arrays`. All its days are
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
        findings = diagnose_area(area, limits, events, visits).findings
    return sorted(findings, key=lambda finding: -abs(finding.kwh_per_day))


def diagnose_area(
    area: Area, limits: AreaLimits, events: pl.DataFrame | None, visits: pl.DataFrame | None
) -> AreaDiagnosis:
    energy, settings = meter_days(area), limits.settings
    sums, wired = daily_sums(area, energy), wiring(area)
    computable = sums.computable(settings)
    foreign = area.meters.ids[wired.rows[~wired.belongs]].tolist() if wired else []
    records = meter_records(area, events, visits, frozenset(foreign))
    balance, audited = DailyBalance.from_area(area, energy, computable), audit(area)
    diagnosis = diagnose_balance(balance, limits, records, audited)
    largest_kwh = max((abs(finding.kwh_per_day) for finding in diagnosis.findings), default=0)
    if audited and diagnosis.fit and largest_kwh < LARGE_SHARE * balance.supply_kwh.mean():
        technical_kwh = audited.technical_kwh[np.searchsorted(area.days.dates, balance.dates)]
        diagnosis = replace(diagnosis, baseline_kwh=technical_kwh)
    findings = diagnosis.findings
    if sums.missing_customers[computable].any():  # Any loss may be a never-read customer's use.
        findings = [f for f in findings if not f.provisional or f.cause == "wrong_area"]
    observed = [missing_reads(area, energy, settings), stopped_head(area, energy, settings)]
    return replace(diagnosis, findings=findings + [finding for finding in observed if finding])


def diagnose_balance(
    balance: DailyBalance, limits: AreaLimits, records: MeterRecords, audited: Audit | None = None
) -> AreaDiagnosis:
    if len(balance) < LEAST_DAYS:
        brief = level.brief_finding(balance, limits, LEAST_DAYS)
        return AreaDiagnosis(balance, [brief] if brief else [])
    search = Search(balance, records)
    verdicts, fit = search.run()
    model, findings, settled = search.model, [], []
    least_kwh = limits.least_kwh(model.supply_kwh)
    baseline_kwh, rest_kwh = model.technical_kwh(fit), balance.loss_kwh.copy()
    baseline_kwh += sum(model.effect(fit, fault)[0] for fault in fit.faults)
    plain_days = np.ones(len(balance), bool)
    for effect in effects(verdicts, model, fit):
        baseline_kwh -= effect.kwh
        finding = finding_of(effect, balance, records.events, limits.settings)
        if finding and (finding.meter or abs(finding.kwh_per_day) >= least_kwh):
            findings.append(finding)
            rest_kwh -= effect.kwh
            plain_days &= ~effect.days
            settled += [] if finding.provisional else [effect.verdict.fault]
    if (
        audited and not findings
    ):  # Its fit is not to be trusted beside a fault that it does not know.
        for finding in audited_findings(audited, balance, records, limits.settings):
            if finding.meter or finding.kwh_per_day >= least_kwh:
                findings.append(finding)
                rest_kwh[-len(finding.dates) :] -= finding.daily_kwh
                plain_days[-len(finding.dates) :] = False
    odd = level.odd_days(fit)
    if standing := level.level_finding(balance, rest_kwh, plain_days, odd, limits):
        findings.append(standing)
        if standing.cause != "technical":  # The fit has taken this fault for physics.
            baseline_kwh *= 1 - standing.kwh_per_day / (baseline_kwh.mean() or 1)
    elif plain_days[-1] and (last_day := level.last_day_finding(balance, fit, odd, limits)):
        findings.append(last_day)
    timing = level.timing_finding(model, fit, rest_kwh)
    if timing and (timing.meter or timing.kwh_per_day >= least_kwh):
        findings.append(timing)
    least_kwh = SIDE_EFFECT_SHARE * max((abs(f.kwh_per_day) for f in findings), default=0)
    findings = [
        replace(f, confidence=f.confidence and f.confidence * (1 - priors.MODEL_ERROR))
        for f in findings
        if abs(f.kwh_per_day) >= least_kwh or not f.provisional
    ]
    guesses = [fault for fault in fit.faults if fault not in settled]
    return AreaDiagnosis(balance, findings, baseline_kwh.clip(0), search, fit, guesses)
