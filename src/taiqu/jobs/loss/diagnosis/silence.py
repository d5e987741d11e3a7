"""Meters that have said nothing up to the last day: the first thing to check."""

import numpy as np

from taiqu.core.area import Area
from taiqu.core.arrays import ratio
from taiqu.core.messages import Message
from taiqu.core.settings.loss import LossSettings
from taiqu.jobs.loss.balance.energy import CURVE, ESTIMATED, MISSING, MeterDays
from taiqu.jobs.loss.diagnosis.finding import Finding
from taiqu.jobs.loss.diagnosis.ledger import REGISTER_STEP_KWH

LISTED_METERS = 20


def missing_reads(area: Area, energy: MeterDays, settings: LossSettings) -> list[Finding]:
    """A finding for the head and one for the customers. Its kWh are those that go unread."""
    flow, meters = energy.imported, area.meters
    unread = (flow.source >= ESTIMATED) & (flow.estimated_kwh >= flow.kwh / 2)
    if not unread[:, -1].any() or (meters.listed & np.isnan(meters.multiplier)).any():
        return []
    days = np.logical_and.accumulate(unread[:, ::-1], axis=1).sum(axis=1)
    lately = np.arange(len(area.days))[::-1] < days[:, None]
    usual_kwh = ratio((flow.kwh * lately).sum(axis=1), days, 0)
    unknown, customer = flow.source[:, -1] == MISSING, meters.role == "customer"
    known_kwh = flow.kwh[customer & meters.listed[:, -1] & ~unknown, -1]
    typical_kwh = np.median(known_kwh) if len(known_kwh) else 0
    usual_kwh[unknown] = np.where(customer, typical_kwh, known_kwh.sum())[unknown]
    found = []
    for role in ("head", "customer"):
        rows = np.flatnonzero((meters.role == role) & (days >= settings.missing_days))
        kwh = float(usual_kwh[rows].sum())
        if not len(rows) or (kwh < settings.least_kwh_per_day and not unknown[rows].any()):
            continue
        ids = meters.ids[rows[np.argsort(-usual_kwh[rows], kind="stable")]].tolist()
        longest = int(days[rows].max())
        code = "loss.missing_head" if role == "head" else "loss.missing_customers"
        evidence = Message(code, count=len(rows), days=longest, kwh=round(kwh, 1))
        meter, shortlist = (ids[0], ()) if len(ids) == 1 else (None, tuple(ids[:LISTED_METERS]))
        since = area.days.dates[-longest]
        found.append(Finding("missing_reads", since, kwh, 1, evidence, meter, shortlist))
    return found


def stopped_head(area: Area, energy: MeterDays, settings: LossSettings) -> list[Finding]:
    """A head meter that shows nothing while its customers use energy. Such days have no rate."""
    meters, kwh = area.meters, energy.imported.kwh + energy.exported.kwh
    heads = np.flatnonzero((meters.role == "head") & meters.listed[:, -1])
    if len(heads) != 1 or kwh[heads[0], -1]:
        return []
    sold_kwh = (meters.role == "customer") @ (energy.imported.kwh - energy.exported.kwh)
    still = (kwh[heads[0]] == 0) & (energy.source[heads[0]] <= CURVE)
    days = int(np.logical_and.accumulate(still[::-1]).sum())
    # A register behind a large multiplier may not move on a quiet day.
    least_kwh = settings.least_kwh_per_day + REGISTER_STEP_KWH * meters.multiplier[heads[0], -1]
    if not days or not (lost_kwh := sold_kwh[-days:].mean()) > least_kwh:
        return []
    evidence = Message("loss.head_stopped", days=days, kwh=round(lost_kwh, 1))
    since, head = area.days.dates[-days], str(meters.ids[heads[0]])
    return [Finding("meter_stopped", since, -lost_kwh, 1, evidence, head)]
