"""What diagnosis looks at: an area's computable days, and each customer's part in them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from taiqu.core.area import Area
from taiqu.core.arrays import Dates, Floats, Mask, Texts, ratio
from taiqu.jobs.loss.balance.energy import CURVE, ESTIMATED, MeterDays
from taiqu.jobs.loss.diagnosis.hours import Hours, head_swing, hours_of

LEAST_DAYS = 10  # Fewer cannot tell a fault from the technical loss.
LEAST_NEIGHBOURS = 5
REGISTER_STEP_KWH = 0.01
MOST_ESTIMATED_SHARE = 0.25  # With more, a meter's day says nothing about the meter.
ESTIMATE_ERROR = 0.4  # A day's estimate is off by about this share.
CURVE_ERROR = 0.03  # So is a day's sum of instant values.


@dataclass(frozen=True, eq=False)
class Ledger:
    """Arrays are [day], or [customer, day]. An area with only ready totals has no customers."""

    dates: Dates
    supply_kwh: Floats
    loss_kwh: Floats
    sold_kwh: Floats  # The customers' import less their export.
    fed_in_kwh: Floats  # Their export.
    ids: Texts
    net_kwh: Floats
    gross_kwh: Floats  # Import plus export.
    read: Mask
    doubt_kwh: Floats  # The likely error of an estimate.
    drifts: Mask  # Estimates that no later reading holds in place.
    resolution_kwh: float = REGISTER_STEP_KWH  # Of the coarsest register.
    head: str | None = None  # The head meter, if there is just one.
    swing: Floats | None = None  # The variance of the load within each day.
    hours: Hours | None = None

    def __len__(self) -> int:
        return len(self.dates)

    @property
    def drift_kwh(self) -> Floats:
        """[day]: how much the silent meters' customers can use, going by their largest days."""
        return self.gross_kwh.max(axis=1) @ self.drifts

    @cached_property
    def habits(self) -> Floats:
        """[customer, day]: the log of its use over its usual use, beside its neighbours'; 0 on
        days that are unread or show nothing."""
        used = self.read & (self.gross_kwh > 0)

        def centred(logs: Floats) -> Floats:
            return (logs - ratio((logs * used).sum(axis=1), used.sum(axis=1), 0)[:, None]) * used

        logs = centred(np.log(np.where(used, self.gross_kwh, 1)))
        if len(logs) < LEAST_NEIGHBOURS:
            return logs
        return centred(logs - np.sort(logs, axis=0)[len(logs) // 2])


def metered_ledger(area: Area, energy: MeterDays, days: Mask) -> Ledger:
    head, customer = (area.meters.role == role for role in ("head", "customer"))

    def own(values: Floats) -> Floats:
        return values[customer][:, days]

    imported, exported = own(energy.imported.kwh), own(energy.exported.kwh)
    source, gross_kwh = energy.source[customer][:, days], imported + exported
    head_in, head_out = (f.kwh[head].sum(axis=0)[days] for f in (energy.imported, energy.exported))
    sold_kwh, estimated_kwh = (imported - exported).sum(axis=0), own(energy.estimated_kwh)
    doubt_kwh = ESTIMATE_ERROR * estimated_kwh + CURVE_ERROR * gross_kwh * (source >= CURVE)
    mostly_measured = estimated_kwh < MOST_ESTIMATED_SHARE * gross_kwh
    heads = area.meters.ids[head & area.meters.listed[:, -1]]
    hours = hours_of(area, days, gross_kwh.sum(axis=1))
    return Ledger(
        dates=area.days.dates[days],
        supply_kwh=head_in + exported.sum(axis=0),
        loss_kwh=head_in - head_out - sold_kwh,
        sold_kwh=sold_kwh,
        fed_in_kwh=exported.sum(axis=0),
        ids=area.meters.ids[customer],
        net_kwh=imported - exported,
        gross_kwh=gross_kwh,
        read=area.meters.listed[customer][:, days] & ((source <= CURVE) | mostly_measured),
        doubt_kwh=doubt_kwh,
        drifts=source == ESTIMATED,
        resolution_kwh=REGISTER_STEP_KWH * float(np.nanmax(area.meters.multiplier)),
        head=str(heads[0]) if len(heads) == 1 else None,
        swing=None if hours else head_swing(area, days),
        hours=hours,
    )


def totals_ledger(dates: Dates, supply_kwh: Floats, sales_kwh: Floats) -> Ledger:
    none, loss_kwh = np.zeros((0, len(dates))), supply_kwh - sales_kwh
    sides = (supply_kwh, loss_kwh, sales_kwh, np.zeros(len(dates)))
    return Ledger(dates, *sides, np.array([], str), none, none, none > 0, none, none > 0)
