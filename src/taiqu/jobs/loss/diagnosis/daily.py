"""What the diagnosis looks at: an area's computable days, and each customer's part in them."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
from numpy.typing import ArrayLike

from taiqu.core.area import Area
from taiqu.core.arrays import Dates, Floats, Mask, Texts, ratio, runs
from taiqu.jobs.loss.balance.energy import CURVE, ESTIMATED, MeterDays
from taiqu.jobs.loss.diagnosis import priors
from taiqu.jobs.loss.diagnosis.hourly import HourlyBalance, head_variance, hourly_balance

REGISTER_STEP_KWH = 0.01
MOST_ESTIMATED_SHARE = 0.25  # With more, a meter's day says nothing about the meter.
ESTIMATE_ERROR = 0.4  # A day's estimate is off by about this share.
CURVE_ERROR = 0.03  # So is a day's sum of instant values.
ZERO_SHARE = 0.02  # A day with less of a meter's usual energy counts as zero.
CATCH_UP_SHARE = 0.6  # Of the energy that a register left out, in the day on which it moves again.


@dataclass(frozen=True, eq=False)
class DailyBalance:
    """Arrays are [day], or [customer, day]. An area with only ready totals has no customers."""

    dates: Dates
    supply_kwh: Floats
    loss_kwh: Floats
    sold_kwh: Floats  # The customers' import less their export.
    fed_in_kwh: Floats  # Their export.
    ids: Texts
    net_kwh: Floats  # Import less export.
    gross_kwh: Floats  # Import plus export.
    listed: Mask
    read: Mask  # Measured for the most part.
    silent: Mask  # Estimated, with no later reading to check the estimate.
    error_kwh: Floats  # The standard error of an estimate.
    resolution_kwh: float = REGISTER_STEP_KWH  # Of the coarsest register.
    head: str | None = None  # The head meter, if there is just one.
    peakiness: Floats | None = None  # The variance of the load within each day, over its mean².
    hourly: HourlyBalance | None = None

    def __len__(self) -> int:
        return len(self.dates)

    @property
    def technical_rate(self) -> float:
        """A rough figure from the days with the least loss, which a fault is unlikely to reach."""
        rates = np.sort(self.loss_kwh / self.supply_kwh)
        return float(np.clip(rates[len(rates) // 4], *priors.TECHNICAL_RATES))

    @property
    def peak_shares(self) -> Floats:
        """[customer]: its largest day over the area's mean day."""
        return self.gross_kwh.max(axis=1) / self.supply_kwh.mean()

    @property
    def silent_kwh(self) -> Floats:
        """[day]: how much the silent meters' customers can use, going by their largest days."""
        return self.gross_kwh.max(axis=1) @ self.silent

    @staticmethod
    def from_arrays(
        first_day: date | str,
        head_kwh: ArrayLike,
        customers_kwh: ArrayLike,
        ids: Sequence[str] | None = None,
    ) -> "DailyBalance":
        """From each meter's energy on consecutive days.

        Parameters
        ----------
        first_day : date or str
            The date of the first column.
        head_kwh : array [day]
            The energy through the head meter into the area, in kWh.
        customers_kwh : array [customer, day]
            Each customer's import less its export, in kWh. A day with NaN in any meter is left out.
        ids : list of str, optional
            The customers' meters. By default their row numbers.
        """
        head, kwh = np.asarray(head_kwh, float), np.atleast_2d(np.asarray(customers_kwh, float))
        if head.shape != kwh.shape[1:] or (ids is not None and len(ids) != len(kwh)):
            raise ValueError(
                "Give head_kwh as [day], customers_kwh as [customer, day], and an id a row"
            )
        supply_kwh = head.clip(0) - kwh.clip(max=0).sum(axis=0)
        days = (supply_kwh > 0) & ~_late(np.abs(np.nan_to_num(head))[None])[0]
        kwh, late = kwh[:, days], _late(np.abs(np.nan_to_num(kwh)))[:, days]
        return DailyBalance(
            dates=np.datetime64(first_day, "D") + np.flatnonzero(days),
            supply_kwh=supply_kwh[days],
            loss_kwh=head[days] - kwh.sum(axis=0),
            sold_kwh=kwh.sum(axis=0),
            fed_in_kwh=-kwh.clip(max=0).sum(axis=0),
            ids=np.array(range(len(kwh)) if ids is None else ids, str),
            net_kwh=kwh,
            gross_kwh=np.abs(kwh),
            listed=np.ones(kwh.shape, bool),
            read=~late,
            silent=np.zeros(kwh.shape, bool),
            error_kwh=late * np.abs(kwh).max(axis=1, keepdims=True, initial=0),
            head="head",
        )

    @staticmethod
    def from_totals(dates: Dates, supply_kwh: Floats, sales_kwh: Floats) -> "DailyBalance":
        """From an area's supply and sales, which may be NaN, on ascending dates."""
        days = (supply_kwh > 0) & (sales_kwh >= 0)
        days &= ~_late(np.nan_to_num([supply_kwh, sales_kwh])).any(axis=0)
        supply_kwh, sales_kwh, none = supply_kwh[days], sales_kwh[days], np.zeros((0, days.sum()))
        totals = (supply_kwh, supply_kwh - sales_kwh, sales_kwh, 0 * sales_kwh)
        masks = (none > 0, none > 0, none > 0)
        return DailyBalance(dates[days], *totals, np.array([], str), none, none, *masks, none)

    @staticmethod
    def from_area(area: Area, energy: MeterDays, computable: Mask) -> "DailyBalance":
        """From a cleaned area and its meters' energy, on its computable days."""
        meters = area.meters
        head, customer = meters.role == "head", meters.role == "customer"
        late = _late(energy.imported.kwh + energy.exported.kwh) & meters.listed
        days = computable & ~late[head].any(axis=0)
        cells = np.ix_(customer, days)
        imported, exported = energy.imported.kwh[cells], energy.exported.kwh[cells]
        source, estimated_kwh, late = energy.source[cells], energy.estimated_kwh[cells], late[cells]
        head_in, head_out = (
            flow.kwh[head].sum(axis=0)[days] for flow in (energy.imported, energy.exported)
        )
        net_kwh, gross_kwh = imported - exported, imported + exported
        error_kwh = ESTIMATE_ERROR * estimated_kwh + CURVE_ERROR * gross_kwh * (source >= CURVE)
        error_kwh += late * gross_kwh.max(axis=1, keepdims=True, initial=0)
        measured = (source <= CURVE) | (estimated_kwh <= MOST_ESTIMATED_SHARE * gross_kwh)
        heads = meters.ids[head & meters.listed[:, -1]]
        hourly = hourly_balance(area, days, gross_kwh.sum(axis=1)) if days.any() else None
        return DailyBalance(
            dates=area.days.dates[days],
            supply_kwh=head_in + exported.sum(axis=0),
            loss_kwh=head_in - head_out - net_kwh.sum(axis=0),
            sold_kwh=net_kwh.sum(axis=0),
            fed_in_kwh=exported.sum(axis=0),
            ids=meters.ids[customer],
            net_kwh=net_kwh,
            gross_kwh=gross_kwh,
            listed=meters.listed[cells],
            read=meters.listed[cells] & measured & ~late & ((source < ESTIMATED) | (gross_kwh > 0)),
            silent=source == ESTIMATED,
            error_kwh=error_kwh,
            resolution_kwh=REGISTER_STEP_KWH * float(np.nanmax(meters.multiplier)),
            head=str(heads[0]) if len(heads) == 1 else None,
            peakiness=None if hourly or not days.any() else head_variance(area, days),
            hourly=hourly,
        )


def zero_days(kwh: Floats) -> Mask:
    """[meter, day]: the days on which a meter shows next to nothing."""
    usual_kwh = ratio(kwh.sum(axis=1), np.count_nonzero(kwh, axis=1), 0)
    return kwh <= ZERO_SHARE * usual_kwh[:, None]


def _late(kwh: Floats) -> Mask:
    """[meter, day]: where a register stood still and then caught up, and the day when it did.

    A collection system that cannot reach a meter often repeats its last reading.
    """
    zero, late = zero_days(kwh), np.zeros(kwh.shape, bool)
    for row, first, end in zip(*runs(zero), strict=True):
        if end < kwh.shape[1] and len(others := kwh[row, ~zero[row]]) > 2:
            usual_kwh = np.sort(others)[len(others) // 2]
            if kwh[row, end] > usual_kwh * (1 + CATCH_UP_SHARE * (end - first)):
                late[row, first : end + 1] = True
    return late
