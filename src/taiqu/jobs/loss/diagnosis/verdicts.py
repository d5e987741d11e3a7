"""From a term of the daily model to a finding: its cause, its meter, and its evidence in words."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from taiqu.core.arrays import Floats, Mask
from taiqu.core.messages import Message
from taiqu.jobs.loss.diagnosis.daily import Term
from taiqu.jobs.loss.diagnosis.finding import SETTLED_CHANCE, SHORTLIST, Finding, Limits
from taiqu.jobs.loss.diagnosis.hours import TINY
from taiqu.jobs.loss.diagnosis.ledger import Ledger
from taiqu.jobs.loss.diagnosis.level import midday_dip_kwh
from taiqu.jobs.loss.diagnosis.search import HARMLESS, Explanation, Verdict

CUSTOMER_CAUSES = ("meter_under", "meter_over", "meter_stopped", "wrong_area")
LEAST_CHANCE = 0.9  # That something is wrong at all.
SHORTLIST_CHANCE = 0.02
LEAST_GAIN = 0.12  # What a fault adds to the loss, as a share of its meter's reading.
DRIFT_FACTOR = 2  # A silent meter may hide this many times its largest day.
SETTLED_DAYS = 3  # A younger fault is listed only if the day is high or negative.
BRIEF_SHARE = 0.02  # And if it makes this share of the supply.
QUIET_DAYS = 7  # Without a sign for this long, a fault has ended.
STEADY_SHARE = 0.3  # A load shows at least this much of its mean on four days in five.
SUNSHINE_SPREAD = 0.2  # Solar output varies from day to day by more than this.


def merged(explanation: Explanation) -> list[tuple[Verdict, float, Floats]]:
    """Each verdict with its coefficient and its kWh. What a hidden load does on its own days is
    part of that load, not a further finding."""
    fit = explanation.fit
    kept: list[tuple[Verdict, float, Floats]] = []
    each = zip(explanation.verdicts, fit.sizes, fit.effects.copy(), strict=True)
    for verdict, size, kwh in sorted(
        each, key=lambda found: (-found[0].term.days.sum(), found[0].term.row is not None)
    ):
        if hosts := [host_kwh for host, _, host_kwh in kept if _part_of(verdict, host.term)]:
            hosts[0] += kwh
        else:
            kept.append((verdict, size, kwh))
    return kept


def _part_of(verdict: Verdict, host: Term) -> bool:
    term = verdict.term
    if host.cause not in ("unseen", "meter_stopped") or not host.days[term.days].all():
        return False
    if term.cause not in CUSTOMER_CAUSES:
        return term.cause in ("unseen", "odd_day")
    # A meter that seems to fail just as a load appears is more likely to resemble that load.
    together = term.days.argmax() - host.days.argmax() <= SETTLED_DAYS
    chance = verdict.chances[term.cause, term.row]
    return chance < (SETTLED_CHANCE if together and host.row is None else LEAST_CHANCE)


def finding_of(
    verdict: Verdict, size: float, effect_kwh: Floats, ledger: Ledger, limits: Limits
) -> Finding | None:
    term, chances = verdict.term, verdict.chances
    by_cause: dict[str, float] = defaultdict(float)
    for (cause, _), chance in chances.items():
        by_cause[cause] += chance * (cause not in HARMLESS)
    if term.cause in HARMLESS or (wrong := verdict.chance_of_fault) < LEAST_CHANCE:
        return None
    kwh, first = effect_kwh[term.days], int(term.days.argmax())
    since = slice(first, int(np.flatnonzero(term.days)[-1]) + 1)
    when = _when(term.days, ledger)
    vague = Message("loss.unexplained", when=when, kwh=round(kwh.mean(), 1))
    found = Finding("unexplained", ledger.dates[first], effect_kwh[since].mean(), wrong, vague)
    suspects = _suspects(verdict, ledger)
    least_kwh = limits.least_kwh(ledger.supply_kwh.mean())
    brief = len(kwh) < SETTLED_DAYS

    if term.cause == "clock_offset":
        found = _clock(found, kwh, ledger)
        least_kwh = limits.settings.least_kwh_per_day if found.meter else least_kwh
        least_kwh = max(least_kwh, ledger.resolution_kwh)
    elif term.cause in CUSTOMER_CAUSES and term.row is not None:
        meter, least_kwh = str(ledger.ids[term.row]), limits.settings.least_kwh_per_day
        if size * (1 if term.cause in ("meter_under", "meter_stopped") else -1) < LEAST_GAIN:
            return None  # Beside the area's other terms, the days do not bear it out.
        if suspects[meter] >= limits.settings.naming_confidence and (ledger.hours or not brief):
            evidence = _meter_evidence(verdict, size, when, ledger)
            found = replace(
                found, cause=term.cause, meter=meter, confidence=suspects[meter], evidence=evidence
            )
        elif by_cause[term.cause] > 0.5 and not brief:
            evidence = Message("loss.some_meter", when=when, kwh=round(kwh.mean(), 1))
            found = replace(
                found, cause=term.cause, confidence=by_cause[term.cause], evidence=evidence
            )
    elif by_cause[term.cause] > 0.5 and not brief:
        if term.cause == "head_ratio":
            evidence = Message("loss.head_ratio", when=when, share=round(1 + size, 2))
            found = replace(found, cause=term.cause, meter=ledger.head, evidence=evidence)
        else:
            found = _unseen(found, effect_kwh[since], term.days, when, ledger)
        found = replace(found, confidence=by_cause[term.cause])
    if not found.meter and found.cause != "clock_offset":
        likely = [meter for meter, chance in suspects.items() if chance >= SHORTLIST_CHANCE]
        found = replace(found, shortlist=tuple(likely[:SHORTLIST]))
        least_kwh = limits.least_kwh(ledger.supply_kwh.mean())
    loose = found.meter is None or term.days.all() or found.confidence < SETTLED_CHANCE
    # A silent meter's estimate may be far out, and that meter is listed already.
    if abs(found.kwh_per_day) < DRIFT_FACTOR * np.median(ledger.drift_kwh[term.days]) and loose:
        return None
    # A faulty meter that has been taken out no longer shows anything.
    shown = term.days & (effect_kwh != 0) if found.cause in CUSTOMER_CAUSES else term.days
    return _placed(found, shown, least_kwh, ledger, limits)


def _placed(
    found: Finding, days: Mask, least_kwh: float, ledger: Ledger, limits: Limits
) -> Finding | None:
    """The worklist is for what moves the balance now."""
    if abs(found.kwh_per_day) < least_kwh:
        return replace(found, lesser="small_loss_finding") if found.meter else None
    shown = np.flatnonzero(days)
    if len(shown) < SETTLED_DAYS and not found.meter:
        rates = ledger.loss_kwh[days] / ledger.supply_kwh[days]
        large = abs(found.kwh_per_day) > BRIEF_SHARE * ledger.supply_kwh[days].mean()
        if not (large and any(map(limits.abnormal, rates))):
            return None
    quiet_days = 1 if len(shown) < SETTLED_DAYS else max(QUIET_DAYS, 2 * np.diff(shown).max())
    return replace(found, lesser="ended_loss_finding") if not days[-quiet_days:].any() else found


def _when(days: Mask, ledger: Ledger) -> Message:
    shown = np.flatnonzero(days)
    first, last = (str(ledger.dates[day]) for day in shown[[0, -1]])
    if days.all():
        return Message("loss.when_always", first=first)
    if days[shown[0] :].all():
        return Message("loss.when_since", first=first)
    return Message("loss.when_at_times", days=len(shown), first=first, last=last)


def _suspects(verdict: Verdict, ledger: Ledger) -> dict[str, float]:
    """Each customer's chance of being the cause, the likeliest first."""
    chances: dict[str, float] = defaultdict(float)
    for (cause, row), chance in verdict.chances.items():
        if cause in CUSTOMER_CAUSES and row is not None:
            chances[str(ledger.ids[row])] += chance
    return dict(sorted(chances.items(), key=lambda pair: -pair[1]))


def _meter_evidence(verdict: Verdict, size: float, when: Message, ledger: Ledger) -> Message:
    term = verdict.term
    kwh, read = ledger.gross_kwh[term.row], ledger.read[term.row]
    during, other = (
        round(kwh[read & days].sum() / max((read & days).sum(), 1), 1)
        for days in (term.days, ~term.days)
    )
    if term.cause == "meter_stopped":
        return Message(
            "loss.meter_stopped",
            when=when,
            kwh=round(size * term.shapes[0, -1], 1),
            usual=round(term.shapes[0, -1], 1),
        )
    basis = Message("loss.by_curves" if ledger.hours else "loss.by_registers")
    if term.cause == "wrong_area":
        return Message("loss.not_fed_here", when=when, basis=basis, kwh=during)
    code = "loss.own_use" if term.days.all() else "loss.own_use_shifted"
    use = Message(code, during=during, other=other)
    return Message(
        "loss.meter_gain", when=when, basis=basis, share=round(1 / max(1 + size, 0.01), 2), use=use
    )


def _clock(found: Finding, kwh: Floats, ledger: Ledger) -> Finding:
    swing_kwh = float(np.abs(kwh).mean())
    evidence = Message("loss.clock_offset", kwh=round(swing_kwh, 1))
    if ledger.hours and (lag := ledger.hours.lag_hours):
        code = "loss.head_clock_fast" if lag > 0 else "loss.head_clock_slow"
        evidence = Message(code, swing=evidence, hours=abs(lag))
        found = replace(found, meter=ledger.head)
    return replace(found, cause="clock_offset", kwh_per_day=swing_kwh, evidence=evidence)


def _unseen(found: Finding, kwh: Floats, days: Mask, when: Message, ledger: Ledger) -> Finding:
    """A steady rise is a load. A fall is generation if it comes at midday or, where no curves can
    show that, if it varies as sunshine does."""
    mean_kwh = kwh.mean()
    spread, values = (
        kwh.std() / (abs(mean_kwh) + TINY),
        {"when": when, "kwh": round(abs(mean_kwh), 1)},
    )
    if mean_kwh > 0 and np.quantile(kwh, 0.2) > STEADY_SHARE * mean_kwh:
        return replace(
            found, cause="unmetered_load", evidence=Message("loss.unmetered_load", **values)
        )
    if mean_kwh < 0 and ledger.hours and midday_dip_kwh(ledger.hours, days) > -mean_kwh / 2:
        evidence = Message("loss.generation_at_midday", **values)
    elif mean_kwh < 0 and not ledger.hours and spread > SUNSHINE_SPREAD:
        evidence = Message("loss.generation_by_days", **values)
    else:
        return found
    return replace(found, cause="unregistered_generation", evidence=evidence)
