"""From the model's verdicts to findings: the cause, the meter, the energy and the evidence."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from taiqu.core.arrays import Dates, Floats, Mask
from taiqu.core.messages import Message
from taiqu.core.settings.loss import LossSettings
from taiqu.jobs.loss.diagnosis import priors
from taiqu.jobs.loss.diagnosis.daily import DailyBalance
from taiqu.jobs.loss.diagnosis.daysets import is_scattered
from taiqu.jobs.loss.diagnosis.hourly import TINY
from taiqu.jobs.loss.diagnosis.model import Fault, Fit, LossModel
from taiqu.jobs.loss.diagnosis.records import MeterEvent, MeterRecords
from taiqu.jobs.loss.diagnosis.search import Verdict
from taiqu.jobs.loss.network.audit import Audit
from taiqu.stats.bands import NORMAL_P90

LEAST_PROBABILITY = 0.9  # That something is wrong at all.
SETTLED_PROBABILITY = 0.99  # A less sure finding gives way to a meter from another area.
SHORTLIST, SHORTLIST_PROBABILITY = 5, 0.02
LEAST_DAYS_TO_NAME = 3  # Without curves. A register may only be late.
QUIET_DAYS = 7  # A fault that comes and goes has ended after so long without a sign.
SILENT_FACTOR = 2  # A silent meter may hide this many times its largest day.
MARGINAL_ERROR = 0.7  # Of the line loss on a customer's further kWh, which depends on its place.
MIDDAY_ODDS = 30  # For generation, if curves show the loss falling at midday; else against it.


@dataclass(frozen=True, eq=False)
class Finding:
    """One cause of an area's loss. Its fields are the columns of the `findings` table."""

    cause: str
    dates: Dates  # The days examined, from its first to its last.
    daily_kwh: Floats  # What it adds to the loss on each of them.
    confidence: float | None
    evidence: Message
    meter: str | None = None
    shortlist: tuple[str, ...] = ()
    ended: bool = False
    unbilled_kwh: tuple[float, float, float] | None = None  # The estimate, P10 and P90.
    correction_factor: float | None = None  # True energy over shown energy.
    provisional: bool = True  # A meter that another area lists might explain it better.

    @property
    def since(self) -> np.datetime64:
        return self.dates[0]  # type: ignore[no-any-return]

    @property
    def until(self) -> np.datetime64 | None:
        return self.dates[-1] if self.ended else None

    @property
    def kwh_per_day(self) -> float:
        return round(float(self.daily_kwh.mean()), 2)

    def with_unbilled(self, relative_error: float, share: float = 1) -> "Finding":
        """With `share` of its energy unbilled. An uncomputable day counts as an average one."""
        kwh = share * self.kwh_per_day * ((self.dates[-1] - self.since).astype(int) + 1)
        width = NORMAL_P90 * relative_error * abs(kwh)
        low = max(kwh - width, 0) if kwh > 0 else kwh - width
        high = min(kwh + width, 0) if kwh < 0 else kwh + width
        return replace(self, unbilled_kwh=(round(kwh, 1), round(low, 1), round(high, 1)))


@dataclass(frozen=True, eq=False)
class Effect:
    """What a verdict's fault adds to the loss, without the line loss that this energy brings."""

    verdict: Verdict
    days: Mask
    kwh: Floats
    error_kwh: float  # Of the sum.


def effects(verdicts: list[Verdict], model: LossModel, fit: Fit) -> list[Effect]:
    """One for each cause. A change in a fault's size is part of that fault."""
    merged: list[Effect] = []
    for verdict in sorted(verdicts, key=lambda v: (v.fault.row is None, -v.fault.days.sum())):
        fault = verdict.fault
        if fault.cause == "far_end":
            continue
        kwh, error_kwh = model.effect(fit, fault)
        if fault.cause in ("meter_reversed", "wrong_area"):  # The meter shows this energy itself.
            kwh, error_kwh = fault.shape * (-1 if fault.cause == "wrong_area" else -2), 0
        elif fault.cause != "head_ratio":
            kwh = kwh / (1 + model.marginal_rate)
            error_kwh = np.hypot(error_kwh, MARGINAL_ERROR * model.marginal_rate * kwh.sum())
        for position, host in enumerate(merged):
            if _is_part(fault, kwh, host):
                errors = float(np.hypot(host.error_kwh, error_kwh))
                merged[position] = Effect(
                    host.verdict, host.days | fault.days, host.kwh + kwh, errors
                )
                break
        else:
            merged.append(Effect(verdict, fault.days, kwh, error_kwh))
    return merged


def _is_part(fault: Fault, kwh: Floats, host: Effect) -> bool:
    other, overlap = host.verdict.fault, host.days[fault.days].mean()
    if fault.cause == "unmetered_load" and other.cause == "meter_stopped":
        return bool(overlap == 1 and abs(kwh.sum()) < host.kwh[fault.days].sum())
    adjoining = (np.convolve(host.days, np.ones(3), "same") > 0)[fault.days].any()
    causes = {fault.cause, other.cause}
    alike = len(causes) == 1 or (causes == {"meter_under", "meter_over"} and overlap == 1)
    return bool(adjoining and fault.row == other.row and alike)


def finding_of(
    effect: Effect, balance: DailyBalance, events: list[MeterEvent], settings: LossSettings
) -> Finding | None:
    """None if the fault is too doubtful to report."""
    fault, days = effect.verdict.fault, effect.days
    by_cause, by_meter = _probabilities(effect, balance)
    if sum(by_cause.values()) < LEAST_PROBABILITY:
        return None
    shown = np.flatnonzero(days)
    span, quiet_days = slice(shown[0], shown[-1] + 1), len(days) - 1 - shown[-1]
    ended = quiet_days > (max(QUIET_DAYS, 2 * np.diff(shown).max()) if is_scattered(days) else 0)
    if not ended:
        span = slice(shown[0], None)
    when = describe_days(days, balance.dates)
    finding = Finding(
        "unexplained", balance.dates[span], effect.kwh[span], None, when, ended=bool(ended)
    )
    kwh, error = round(finding.kwh_per_day, 1), effect.error_kwh / (abs(effect.kwh.sum()) + TINY)
    brief = len(shown) < LEAST_DAYS_TO_NAME and not balance.hourly
    cause = max(by_cause, key=lambda name: by_cause[name])

    if fault.row is not None and by_meter[fault.row] >= settings.naming_confidence and not brief:
        probability = effect.verdict.probabilities[fault.cause, fault.row]
        finding = _named(finding, effect, balance, when, error)
        finding = replace(
            finding,
            confidence=probability,
            provisional=days.all() or probability < SETTLED_PROBABILITY,
        )
    elif (
        by_cause[cause] <= (LEAST_PROBABILITY if cause == "head_ratio" else 0.5)
        or brief
        or cause == "unexplained"
    ):
        finding = replace(finding, evidence=Message("diagnosis.unexplained", when=when, kwh=kwh))
    elif cause == "head_ratio":
        share = round(
            1 + effect.kwh.sum() / (balance.sold_kwh + balance.loss_kwh - effect.kwh)[days].sum(), 3
        )
        evidence = Message("loss.head_ratio", when=when, share=share)
        finding = replace(
            finding,
            evidence=evidence,
            meter=balance.head,
            correction_factor=round(1 / max(share, 0.001), 3),
        )
    elif cause == "unregistered_generation":
        code = (
            "diagnosis.generation_at_midday" if balance.hourly else "diagnosis.generation_by_days"
        )
        finding = replace(finding, evidence=Message(code, when=when, kwh=-kwh))
    else:
        code = "diagnosis.unmetered_load" if cause == "unmetered_load" else "diagnosis.some_meter"
        finding = replace(finding, evidence=Message(code, when=when, kwh=kwh))
        if cause != "wrong_area":
            finding = finding.with_unbilled(error, 0.5 if fault.cause == "meter_reversed" else 1)
    if finding.confidence is None and finding.evidence.code != "diagnosis.unexplained":
        finding = replace(finding, cause=cause, confidence=by_cause[cause])
    if finding.meter is None:
        likely = sorted(
            (row for row, p in by_meter.items() if p >= SHORTLIST_PROBABILITY),
            key=lambda row: -by_meter[row],
        )
        finding = replace(finding, shortlist=tuple(balance.ids[likely[:SHORTLIST]].tolist()))
    # A silent meter's estimate may be far out, and that meter is listed already.
    if finding.provisional and abs(kwh) < SILENT_FACTOR * np.median(balance.silent_kwh[days]):
        return None
    return _with_event(finding, events)


def _probabilities(
    effect: Effect, balance: DailyBalance
) -> tuple[dict[str, float], dict[int, float]]:
    """Of each cause, and of each customer."""
    by_cause: dict[str, float] = defaultdict(float)
    by_meter: dict[int, float] = defaultdict(float)
    for (cause, row), probability in effect.verdict.probabilities.items():
        if cause == "unmetered_load":
            for kind, share in _unmetered_kinds(effect, balance).items():
                by_cause[kind] += probability * share
        elif cause != "far_end":
            by_cause[cause] += probability
            if row is not None:
                by_meter[row] += probability
    return by_cause, by_meter


def _unmetered_kinds(effect: Effect, balance: DailyBalance) -> dict[str, float]:
    """A steady rise is a load. A fall is generation if it varies as sunshine does."""
    shown = np.flatnonzero(effect.days)
    kwh = effect.kwh[shown[0] : shown[-1] + 1]
    log_variation = np.log(max(kwh.std() / (abs(kwh.mean()) + TINY), 0.05))
    weights = dict.fromkeys(priors.UNMETERED_KINDS, TINY)
    for kind, parts in priors.UNMETERED_KINDS.items():
        for share, sign, median, log_sd in parts:
            density = np.exp(-(((log_variation - np.log(median)) / log_sd) ** 2) / 2) / log_sd
            weights[kind] += share * density * (sign * kwh.mean() > 0)
    if balance.hourly:
        at_midday = balance.hourly.midday_dip_kwh(effect.days) > -kwh.mean() / 2
        weights["unregistered_generation"] *= MIDDAY_ODDS if at_midday else 1 / MIDDAY_ODDS
    return {kind: weight / sum(weights.values()) for kind, weight in weights.items()}


def _named(
    finding: Finding, effect: Effect, balance: DailyBalance, when: Message, error: float
) -> Finding:
    fault, days, kwh = effect.verdict.fault, effect.days, round(finding.kwh_per_day, 1)
    net_kwh, others = balance.net_kwh[fault.row], balance.listed[fault.row] & ~days
    during = round(net_kwh[days].mean(), 1)
    use = Message("loss.own_use", during=during)
    if others.any():
        use = Message("loss.own_use_shifted", during=during, other=round(net_kwh[others].mean(), 1))
    basis = Message("loss.by_curves" if balance.hourly else "loss.by_registers")
    finding = replace(finding, cause=fault.cause, meter=str(balance.ids[fault.row]))
    if fault.cause == "wrong_area":
        return replace(
            finding, evidence=Message("loss.not_fed_here", when=when, basis=basis, kwh=-kwh)
        )
    if fault.cause == "meter_stopped":
        evidence = Message("diagnosis.meter_stopped", when=when, kwh=kwh, use=use)
        return replace(finding, evidence=evidence).with_unbilled(error)
    if fault.cause == "meter_reversed":
        evidence = Message("diagnosis.meter_reversed", when=when, kwh=kwh, use=use)
        return replace(finding, evidence=evidence, correction_factor=-1).with_unbilled(0, 0.5)
    factor = round(float(1 + (effect.kwh @ net_kwh) / (net_kwh**2 @ days)), 3)
    evidence = Message(
        "loss.meter_gain", when=when, basis=basis, share=round(1 / factor, 3), use=use
    )
    return replace(finding, evidence=evidence, correction_factor=factor).with_unbilled(error)


def audited_findings(
    audit: Audit, balance: DailyBalance, records: MeterRecords, settings: LossSettings
) -> Iterator[Finding]:
    """Small errors of meters, and an old unmetered load: what only the physics of curves shows."""
    errors = audit.errors
    probabilities = errors.gains.probability_beyond(settings.meter_tolerance)
    for index in np.flatnonzero((probabilities >= settings.naming_confidence) & errors.steady):
        meter, days = str(errors.meters[index]), balance.dates >= errors.since[index]
        row = np.searchsorted(balance.ids, meter)
        if (
            meter in records.found_sound
            or meter in records.repaired
            or not (days & balance.listed[row])[-1]
        ):
            continue
        gains = errors.gains[index : index + 1]
        high, factor, low = (1 / (1 + gains.error_quantile(p)[0]) for p in (0.1, 0.5, 0.9))
        factor, net_kwh = round(factor, 3), balance.net_kwh[row, days]
        use = Message("loss.own_use", during=round(net_kwh.mean(), 1))
        when, basis = describe_days(days, balance.dates), Message("loss.by_curves")
        evidence = Message(
            "loss.meter_gain", when=when, basis=basis, share=round(1 / factor, 3), use=use
        )
        cause, kwh = "meter_under" if factor > 1 else "meter_over", (factor - 1) * net_kwh
        finding = Finding(
            cause,
            balance.dates[days],
            kwh,
            probabilities[index],
            evidence,
            meter,
            correction_factor=factor,
        )
        yield finding.with_unbilled((high - low) / (2 * NORMAL_P90 * abs(factor - 1) + TINY))
    if (load := audit.unmetered) and load.probability >= LEAST_PROBABILITY:
        kwh, when = (
            round(load.kwh_per_day, 2),
            Message("loss.when_always", first=str(balance.dates[0])),
        )
        evidence = Message("diagnosis.unmetered_by_voltages", when=when, kwh=round(kwh, 1))
        finding = Finding(
            "unmetered_load",
            balance.dates,
            np.full(len(balance), kwh),
            load.probability,
            evidence,
            shortlist=load.near,
        )
        yield finding.with_unbilled((load.kwh_per_day_p90 / load.kwh_per_day - 1) / NORMAL_P90)


def _with_event(finding: Finding, events: list[MeterEvent]) -> Finding:
    """With the meter's event that is nearest to the fault's start, if one is near."""
    near = [
        e
        for e in events
        if e.meter == finding.meter and -2 <= (e.first - finding.since).astype(int) <= 1
    ]
    if not near:
        return finding
    event = Message(f"diagnosis.event_{near[0].kind}", date=str(near[0].first))
    return replace(
        finding, evidence=Message("diagnosis.with_event", evidence=finding.evidence, event=event)
    )


def describe_days(days: Mask, dates: Dates) -> Message:
    first, last = (str(date) for date in dates[days][[0, -1]])
    if is_scattered(days):
        return Message("loss.when_at_times", days=int(days.sum()), first=first, last=last)
    if not days[-1]:
        return Message("diagnosis.when_between", first=first, last=last)
    return Message("loss.when_always" if days[0] else "loss.when_since", first=first)
