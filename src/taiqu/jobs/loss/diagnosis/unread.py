"""Meters that have said nothing up to the last day: the first thing to check.

These findings are observed rather than inferred, so their confidence is 1.
"""

import numpy as np

from taiqu.core.area import Area
from taiqu.core.arrays import Floats, ratio
from taiqu.core.messages import Message
from taiqu.core.settings.loss import LossSettings
from taiqu.jobs.loss.balance.energy import CURVE, ESTIMATED, MISSING, MeterDays
from taiqu.jobs.loss.balance.step import REGISTER_RESOLUTION_KWH
from taiqu.jobs.loss.diagnosis.finding import Finding
from taiqu.stats.robust import known_median

LISTED_METERS = 20
MONTH_RATIO = 31 / 28  # Of the longest time between monthly readings to the shortest.


def missing_reads(area: Area, energy: MeterDays, settings: LossSettings) -> Finding | None:
    """One finding for all the area's silent meters. Its kWh are those that go unread."""
    flow, meters = energy.imported, area.meters
    unread = (flow.source >= ESTIMATED) & (flow.estimated_kwh >= flow.kwh / 2)
    if not unread[:, -settings.missing_days :].all(axis=1).any():
        return None
    if (meters.listed & np.isnan(meters.multiplier)).any():
        return None
    days = np.logical_and.accumulate(unread[:, ::-1], axis=1).sum(axis=1)
    silent = days >= settings.missing_days + np.floor(MONTH_RATIO * _days_between_reads(area)) - 1
    lately = np.arange(len(area.days))[::-1] < days[:, None]
    usual_kwh = ratio((flow.kwh * lately).sum(axis=1), days, 0)
    unknown, customer = flow.source[:, -1] == MISSING, meters.role == "customer"
    known_kwh = flow.kwh[customer & meters.listed[:, -1] & ~unknown, -1]
    typical_kwh = np.median(known_kwh) if len(known_kwh) else 0
    usual_kwh[unknown] = np.where(customer, typical_kwh, known_kwh.sum())[unknown]
    heads, customers = (
        np.flatnonzero(silent & (meters.role == role)) for role in ("head", "customer")
    )
    rows = np.r_[heads, customers[np.argsort(-usual_kwh[customers], kind="stable")]]
    kwh = round(float(usual_kwh[heads if len(heads) else customers].sum()), 2)
    if not len(rows) or (kwh < settings.least_kwh_per_day and not unknown[rows].any()):
        return None
    code = "diagnosis.missing_all" if len(customers) else "loss.missing_head"
    longest, ids = int(days[rows].max()), meters.ids[rows].tolist()
    values = {"count": len(customers), "days": longest, "kwh": round(kwh, 1)}
    evidence = Message(code if len(heads) else "loss.missing_customers", **values)
    meter, shortlist = (ids[0], ()) if len(ids) == 1 else (None, tuple(ids[:LISTED_METERS]))
    dates, daily_kwh = area.days.dates[-longest:], np.full(longest, kwh)
    return Finding(
        "missing_reads", dates, daily_kwh, 1, evidence, meter, shortlist, provisional=False
    )


def _days_between_reads(area: Area) -> Floats:
    """[meter]: the fewest days between two of its readings, or else its neighbours'."""
    if area.imported is None:
        return np.ones(len(area.meters))
    rows, midnights = np.nonzero(~np.isnan(area.imported.total_kwh))
    fewest, same = np.full(len(area.meters), np.nan), rows[1:] == rows[:-1]
    np.fmin.at(fewest, rows[1:][same], np.diff(midnights)[same])
    for curves in area.power():
        fewest[curves.rows] = 1
    return np.where(np.isnan(fewest), np.nan_to_num(known_median(fewest), nan=1), fewest)


def stopped_head(area: Area, energy: MeterDays, settings: LossSettings) -> Finding | None:
    """A head meter that shows nothing while its customers use energy. Such days have no rate."""
    meters, kwh = area.meters, energy.imported.kwh + energy.exported.kwh
    heads = np.flatnonzero((meters.role == "head") & meters.listed[:, -1])
    if len(heads) != 1 or kwh[heads[0], -1]:
        return None
    still = (kwh[heads[0]] == 0) & (energy.source[heads[0]] <= CURVE)
    days = int(np.logical_and.accumulate(still[::-1]).sum())
    if days < min(settings.missing_days, len(still)):  # It may yet catch up.
        return None
    sold_kwh = ((meters.role == "customer") @ (energy.imported.kwh - energy.exported.kwh))[-days:]
    # A register behind a large multiplier may not move on a quiet day.
    if (
        not sold_kwh.mean()
        > settings.least_kwh_per_day + REGISTER_RESOLUTION_KWH * meters.multiplier[heads[0], -1]
    ):
        return None
    evidence = Message("loss.head_stopped", days=days, kwh=round(sold_kwh.mean(), 1))
    dates, head = area.days.dates[-days:], str(meters.ids[heads[0]])
    return Finding("meter_stopped", dates, -sold_kwh, 1, evidence, head, provisional=False)
