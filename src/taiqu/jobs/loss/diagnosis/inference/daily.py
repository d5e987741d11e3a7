"""What the diagnosis looks at: an area's computable days, and each customer's part in them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from taiqu.core.area import Area
from taiqu.core.arrays import Dates, Floats, Mask, Texts, ratio, runs
from taiqu.jobs.loss.balance.energy import CURVE, ESTIMATED, meter_days
from taiqu.jobs.loss.balance.step import REGISTER_RESOLUTION_KWH
from taiqu.jobs.loss.diagnosis.inference import priors
from taiqu.jobs.loss.diagnosis.inference.hourly import HourlyBalance, head_variance, hourly_balance
from taiqu.jobs.loss.network.lag import aligned_loads

MOST_ESTIMATED_SHARE = 0.25  # With more, a meter's day says nothing about the meter.
ESTIMATE_ERROR = 0.4  # A day's estimate is off by about this share.
CURVE_ERROR = 0.03  # So is a day's sum of instant values.
ZERO_SHARE = 0.02  # A day with less of a meter's usual energy counts as zero.
CATCH_UP_SHARE = 0.6  # Of the energy that a register left out, in the day on which it moves again.
MOVED_SHARE, MOVED_STEPS = 0.03, 12  # Energy that moves a day: of supply, and in small steps.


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
    resolution_kwh: float = REGISTER_RESOLUTION_KWH  # Of the coarsest register.
    head: str | None = None  # The head meter, if there is just one.
    peakiness: Floats | None = None  # The variance of the load within each day, over its square.
    hourly: HourlyBalance | None = None

    def __len__(self) -> int:
        return len(self.dates)

    @cached_property
    def technical_rate(self) -> float:
        """A rough figure from the days with the least loss, which a fault is unlikely to reach."""
        rates = np.sort(self.loss_kwh / self.supply_kwh)
        return float(np.clip(rates[len(rates) // 4], *priors.TECHNICAL_RATES))

    @cached_property
    def peak_shares(self) -> Floats:
        """[customer]: its largest day over the area's mean day."""
        return self.gross_kwh.max(axis=1) / self.supply_kwh.mean()

    @property
    def silent_kwh(self) -> Floats:
        """[day]: how much the silent meters' customers can use, going by their largest days."""
        return self.gross_kwh.max(axis=1, initial=0) @ self.silent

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
            Each customer's import less its export, in kWh. A day with any NaN is left out.
        ids : list of str, optional
            The customers' meters. By default their row numbers. The head is called `head`.
        """
        head, kwh = np.asarray(head_kwh, float), np.atleast_2d(np.asarray(customers_kwh, float))
        names = np.array(range(len(kwh)) if ids is None else ids, str)
        if kwh.shape != (len(names), *head.shape):
            raise ValueError("customers_kwh needs a row for each id, and a column for each day")
        dates = np.datetime64(first_day, "D") + np.arange(len(head))
        flows = (head.clip(0), -head.clip(max=0), kwh.clip(0), -kwh.clip(max=0))
        balance, _ = _from_flows(dates, np.ones(len(head), bool), names, *flows)
        return replace(balance, head="head")

    @staticmethod
    def from_totals(dates: Dates, supply_kwh: Floats, sales_kwh: Floats) -> "DailyBalance":
        """From an area's supply and sales, which may be NaN, on ascending dates."""
        flows = (supply_kwh, 0 * supply_kwh, sales_kwh[None], 0 * sales_kwh[None])
        whole, _ = _from_flows(dates, sales_kwh >= 0, np.array([""]), *flows)
        names = ("ids", "net_kwh", "gross_kwh", "listed", "read", "silent", "error_kwh")
        return replace(whole, **{name: getattr(whole, name)[:0] for name in names})

    @staticmethod
    def from_area(area: Area, computable: Mask) -> "DailyBalance":
        """From a cleaned area, on its computable days."""
        meters, energy = area.meters, meter_days(area)
        head, customer = meters.role == "head", meters.role == "customer"
        both = (energy.imported.kwh, energy.exported.kwh)
        flows = (*(kwh[head].sum(axis=0) for kwh in both), *(kwh[customer] for kwh in both))
        balance, days = _from_flows(area.days.dates, computable, meters.ids[customer], *flows)
        cells, kwh = np.ix_(customer, days), balance.gross_kwh
        source, estimated_kwh = energy.source[cells], energy.estimated_kwh[cells]
        measured = (source <= CURVE) | (estimated_kwh < MOST_ESTIMATED_SHARE * kwh)
        error_kwh = ESTIMATE_ERROR * estimated_kwh + CURVE_ERROR * kwh * (source >= CURVE)
        heads, loads = meters.ids[head & meters.listed[:, -1]], aligned_loads(area)
        hourly = hourly_balance(loads, days) if loads else None
        return replace(
            balance,
            listed=meters.listed[cells],
            read=balance.read & meters.listed[cells] & measured,
            silent=source == ESTIMATED,
            error_kwh=balance.error_kwh + error_kwh,
            resolution_kwh=REGISTER_RESOLUTION_KWH * float(np.nanmax(meters.multiplier, initial=0)),
            head=str(heads[0]) if len(heads) == 1 else None,
            peakiness=None if hourly else head_variance(area, days),
            hourly=hourly,
        )


def _from_flows(
    dates: Dates, usable: Mask, ids: Texts, head_in: Floats, head_out: Floats, *customers: Floats
) -> tuple[DailyBalance, Mask]:
    """The balance, and which days it has. Those on which the head was read late are left out."""
    imported, exported = customers
    net_kwh, gross_kwh, fed_in_kwh = imported - exported, imported + exported, exported.sum(axis=0)
    supply_kwh, loss_kwh = head_in + fed_in_kwh, head_in - head_out - net_kwh.sum(axis=0)
    still = head_in + head_out == 0
    days = usable & (supply_kwh > 0) & ~np.isnan(loss_kwh) & ~still
    days[1:] &= ~still[:-1]  # A head that has stood still may catch up.
    days[days] = ~_moved(loss_kwh[days], supply_kwh[days])
    late, kwh = _late(np.nan_to_num(gross_kwh))[:, days], gross_kwh[:, days]
    totals = (a[days] for a in (dates, supply_kwh, loss_kwh, net_kwh.sum(axis=0), fed_in_kwh))
    masks = (np.ones(kwh.shape, bool), ~late, np.zeros(kwh.shape, bool))
    error_kwh = late * kwh.max(axis=1, keepdims=True, initial=0)
    return DailyBalance(*totals, ids, net_kwh[:, days], kwh, *masks, error_kwh), days  # type: ignore[call-arg]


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
        if end < kwh.shape[1] and len(others := np.sort(kwh[row, ~zero[row]])) > 2:
            caught_up = (1 + CATCH_UP_SHARE * (end - first)) * others[len(others) // 2]
            late[row, first : end + 1] = kwh[row, end] > caught_up
    return late


def _moved(loss_kwh: Floats, supply_kwh: Floats) -> Mask:
    """[day]: pairs of days with a loss far out one way and then as far the other."""
    moved, steps = np.zeros(len(loss_kwh), bool), np.sort(np.abs(np.diff(loss_kwh)))
    if len(steps) < 6:
        return moved
    least_kwh = max(MOVED_STEPS * steps[len(steps) // 4], MOVED_SHARE * supply_kwh.mean())
    for day in np.flatnonzero(np.abs(np.diff(loss_kwh)) > 2 * least_kwh):
        low, usual, high = np.quantile(loss_kwh[max(day - 4, 0) : day + 6], [0.25, 0.5, 0.75])
        pair_kwh = loss_kwh[day : day + 2] - usual
        # At a step, or in a fault that comes and goes, the days around are as far apart.
        moved[day : day + 2] |= max(abs(pair_kwh.sum()), high - low) < 0.3 * abs(pair_kwh[0])
    return moved
