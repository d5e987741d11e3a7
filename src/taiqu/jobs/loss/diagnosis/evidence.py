"""From a fault's effect to a finding: its cause, its meter, its energy and its evidence in words.

Every figure in a sentence is a column of `findings`, or a mean of `meter_days`.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from taiqu.core.arrays import Floats, Mask
from taiqu.core.messages import Message
from taiqu.core.settings.loss import LossSettings
from taiqu.jobs.loss.diagnosis.finding import (
    LEAST_PROBABILITY,
    SHORTLIST,
    Finding,
    describe_days,
    mean_text,
)
from taiqu.jobs.loss.diagnosis.inference.daily import DailyBalance
from taiqu.jobs.loss.diagnosis.inference.daysets import is_scattered
from taiqu.jobs.loss.diagnosis.inference.effects import Effect
from taiqu.jobs.loss.diagnosis.inference.hourly import TINY
from taiqu.jobs.loss.diagnosis.inference.records import MeterRecords
from taiqu.jobs.loss.network.summary import AuditSummary
from taiqu.stats.bands import NORMAL_P90

SETTLED_PROBABILITY = 0.99  # A less sure finding is provisional.
SHORTLIST_PROBABILITY = 0.02
LEAST_DAYS = 3  # For less, a register may only be late.
QUIET_DAYS = 7  # A fault that comes and goes has ended after so long without a sign.


def finding_of(effect: Effect, balance: DailyBalance, settings: LossSettings) -> Finding | None:
    """None if the fault is too doubtful or too brief to report."""
    fault, days, shown = effect.verdict.fault, effect.days, np.flatnonzero(effect.days)
    by_cause, by_meter = effect.probabilities(balance.hourly)
    if sum(by_cause.values()) < LEAST_PROBABILITY or len(shown) < LEAST_DAYS:
        return None
    pause = max(QUIET_DAYS, 2 * np.diff(shown).max()) if is_scattered(days) else 0
    ended = bool(len(days) - 1 - shown[-1] > pause)
    span, when = (
        slice(shown[0], shown[-1] + 1 if ended else None),
        describe_days(days, balance.dates),
    )
    kwh, error = mean_text(effect.kwh[span]), effect.error_kwh / (abs(effect.kwh.sum()) + TINY)
    evidence = Message("diagnosis.unexplained", when=when, kwh=kwh)
    finding = Finding(
        "unexplained", balance.dates[span], effect.kwh[span], None, evidence, ended=ended
    )

    if fault.row is not None and by_meter[fault.row] >= settings.naming_confidence:
        probability = effect.verdict.probabilities[fault.cause, fault.row]
        provisional = bool(days.all() or probability < SETTLED_PROBABILITY)
        finding = replace(
            finding, cause=fault.cause, confidence=probability, provisional=provisional
        )
        return _on_meter(finding, balance, fault.row, days, error)
    likely = np.argsort(-by_meter, kind="stable")[:SHORTLIST]
    likely = likely[by_meter[likely] >= SHORTLIST_PROBABILITY]
    finding = replace(finding, shortlist=tuple(balance.ids[likely].tolist()))
    cause = max(by_cause, key=lambda name: by_cause[name])
    # The cause `head_ratio` names a meter, so it needs more than to be the likeliest.
    least = LEAST_PROBABILITY if cause == "head_ratio" else 0.5
    if cause == "unexplained" or by_cause[cause] <= least:
        return finding
    finding = replace(finding, cause=cause, confidence=by_cause[cause])
    if cause == "head_ratio":
        head_kwh = (balance.sold_kwh + balance.loss_kwh)[days].sum()
        factor = round(float(1 - effect.kwh.sum() / head_kwh), 3)
        evidence = Message("loss.head_ratio", when=when, share=1 / max(factor, 0.001))
        return replace(
            finding, evidence=evidence, meter=balance.head, correction_factor=factor, shortlist=()
        )
    if cause == "unregistered_generation":
        code = "generation_at_midday" if balance.hourly else "generation_by_days"
        return replace(finding, evidence=Message(f"diagnosis.{code}", when=when, kwh=-kwh))
    code = "unmetered_load" if cause == "unmetered_load" else "some_meter"
    finding = replace(finding, evidence=Message(f"diagnosis.{code}", when=when, kwh=kwh))
    if cause == "wrong_area":
        return finding
    return finding.with_unbilled(error, 0.5 if cause == "meter_reversed" else 1)


def _on_meter(
    finding: Finding, balance: DailyBalance, row: int, days: Mask, error: float
) -> Finding:
    """The finding, for this customer's meter. `error` is that of its energy, as a share."""
    net_kwh, others = balance.net_kwh[row], balance.listed[row] & ~days
    when, kwh = describe_days(days, balance.dates), mean_text(finding.daily_kwh)
    use = Message("loss.own_use", during=mean_text(net_kwh[days]))
    if others.any():
        use = Message("loss.own_use_shifted", **use.values, other=mean_text(net_kwh[others]))
    basis = Message("loss.by_curves" if balance.hourly else "loss.by_registers")
    finding = replace(finding, meter=str(balance.ids[row]))
    if finding.cause == "wrong_area":
        return replace(
            finding, evidence=Message("loss.not_fed_here", when=when, basis=basis, kwh=-kwh)
        )
    if finding.cause in ("meter_stopped", "meter_reversed"):
        evidence = Message(f"diagnosis.{finding.cause}", when=when, kwh=kwh, use=use)
        if finding.cause == "meter_stopped":
            return replace(finding, evidence=evidence).with_unbilled(error)
        return replace(finding, evidence=evidence, correction_factor=-1).with_unbilled(0, 0.5)
    shown_kwh = (net_kwh * days)[np.isin(balance.dates, finding.dates)]
    factor = round(float(1 + finding.daily_kwh @ shown_kwh / (shown_kwh @ shown_kwh + TINY)), 3)
    evidence = Message("loss.meter_gain", when=when, basis=basis, share=1 / factor, use=use)
    return replace(finding, evidence=evidence, correction_factor=factor).with_unbilled(error)


def audit_findings(
    audit: AuditSummary, balance: DailyBalance, records: MeterRecords
) -> Iterator[Finding]:
    """Small errors of meters, and an old unmetered load: what only the physics of curves shows."""
    every = describe_days(np.ones(len(balance), bool), balance.dates)
    for faulty in audit.faulty:
        meter, gain, days = faulty.meter, faulty.gain, balance.dates >= np.datetime64(faulty.since)
        row = int(np.searchsorted(balance.ids, meter))
        visited = meter in records.repaired or meter in records.found_sound
        if visited or not (days & balance.listed[row])[-1]:
            continue
        cause, kwh = "meter_under" if gain > 0 else "meter_over", gain * balance.net_kwh[row, days]
        finding = Finding(cause, balance.dates[days], kwh, faulty.probability, every)
        yield _on_meter(finding, balance, row, days, faulty.sd / abs(gain))
    if (load := audit.unmetered) and load.probability >= LEAST_PROBABILITY:
        daily_kwh: Floats = np.full(len(balance), load.kwh_per_day)
        evidence = Message("diagnosis.unmetered_by_voltages", when=every, kwh=mean_text(daily_kwh))
        finding = Finding("unmetered_load", balance.dates, daily_kwh, load.probability, evidence)
        error = (load.kwh_per_day_p90 / load.kwh_per_day - 1) / NORMAL_P90
        yield replace(finding, shortlist=load.near).with_unbilled(error)


def with_records(finding: Finding, records: MeterRecords, first_day: np.datetime64) -> Finding:
    """Without the meters that a visit found sound, or else with the event that came with it."""
    since, dates = finding.since, finding.dates
    if records.clears(finding.meter, since, first_day):
        values = {"first": str(since), "last": str(dates[-1]), "kwh": mean_text(finding.daily_kwh)}
        evidence = Message("diagnosis.found_sound", **values)
        return Finding("unexplained", dates, finding.daily_kwh, None, evidence, ended=finding.ended)
    shortlist = tuple(m for m in finding.shortlist if not records.clears(m, since, first_day))
    for event in records.events:
        latest = dates[-1] if event.kind == "neutral_current" else since + 1
        if event.meter == finding.meter and since - 2 <= event.first <= latest:
            logged = Message(f"diagnosis.event_{event.kind}", date=str(event.first))
            evidence = Message("diagnosis.with_event", evidence=finding.evidence, event=logged)
            return replace(finding, evidence=evidence)
    return replace(finding, shortlist=shortlist)
