"""Each area's supply and sales by day and by month, summed from its meters.

Supply is the head's import and the customers' export. Sales are the customers' import and the
head's reverse flow. Gross generation meters stay out.
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
import polars as pl

from taiqu.core.area import Area
from taiqu.core.arrays import Floats, Ints, Mask, ratio
from taiqu.core.messages import Message
from taiqu.core.settings.loss import LossSettings
from taiqu.core.stacking import Columns, stacked
from taiqu.core.step import Batch, Context, Model, Scope, Step
from taiqu.core.tables import DATE, NUMBER, TEXT, Tables
from taiqu.jobs.loss.balance.billing import months_of_days
from taiqu.jobs.loss.balance.energy import MISSING, SPLIT, Flow, MeterDays, meter_days
from taiqu.jobs.loss.balance.trace import trace
from taiqu.readers.faults import lost_meter_reason

COUNT = pl.Int32()
REGISTER_RESOLUTION_KWH = 0.01
ENERGIES = ("supply_kwh", "sales_kwh", "estimated_supply_kwh", "estimated_sales_kwh")
FIGURES = dict.fromkeys(ENERGIES, NUMBER) | {
    "customers": COUNT,
    "unread_customers": COUNT,
    "rounding_kwh": NUMBER,
    "computable": pl.Boolean(),
    "reason_record": TEXT,
}
DAILY = {"date": DATE} | FIGURES
MONTHLY = {"month": DATE, "days": COUNT, "first_day": DATE, "last_day": DATE} | FIGURES


@dataclass(frozen=True, eq=False)
class Sums:
    """An area's totals, one per day or per month."""

    supply_kwh: Floats
    sales_kwh: Floats
    estimated_supply_kwh: Floats
    estimated_sales_kwh: Floats
    head_kwh: Floats  # In both directions.
    estimated_head_kwh: Floats
    heads: Ints
    missing_heads: Ints
    customers: Ints
    unread_customers: Ints
    missing_customers: Ints  # Those with no reading to estimate from.
    without_multiplier: Ints
    multipliers: Floats  # Their sum. Each register's last digit is worth its multiplier.

    @cached_property
    def has_head(self) -> Mask:
        return (self.heads > 0) & (self.missing_heads == 0) & (self.without_multiplier == 0)

    def head_read(self, settings: LossSettings) -> Mask:
        most_kwh = settings.most_estimated_head_share * self.head_kwh
        return self.has_head & (self.estimated_head_kwh <= most_kwh)

    @cached_property
    def estimated_share(self) -> Floats:
        """Of sales or of supply. A customer with no estimate counts as an average one."""
        known = ratio(self.customers - self.missing_customers, self.customers, 0)
        of_sales = 1 - known * (1 - ratio(self.estimated_sales_kwh, self.sales_kwh, 0))
        return np.maximum(of_sales, ratio(self.estimated_supply_kwh, self.supply_kwh, 0))

    def obstacles(self, settings: LossSettings) -> dict[str, Mask]:
        """Each reason for being uncomputable, the first to put right first."""
        return {
            "no_multiplier": self.without_multiplier > 0,
            "no_head": self.heads == 0,
            "head_unread": ~self.head_read(settings),
            "no_customers": self.customers == 0,
            "customers_unread": self.customers == self.missing_customers,
            "too_estimated": self.estimated_share.round(9) > settings.most_estimated_share,
            "no_supply": self.supply_kwh <= 0,
        }

    def computable(self, settings: LossSettings) -> Mask:
        return ~np.logical_or.reduce(list(self.obstacles(settings).values()))


def daily_sums(area: Area, energy: MeterDays) -> Sums:
    roles, listed, source = _roles(area), area.meters.listed, energy.source
    head_in, bought = roles @ energy.imported.kwh
    head_out, fed_in = roles @ energy.exported.kwh
    heads, customers = roles @ listed
    missing_heads, missing_customers = roles @ (source == MISSING)
    return Sums(
        supply_kwh=head_in + fed_in,
        sales_kwh=bought + head_out,
        head_kwh=head_in + head_out,
        heads=heads,
        missing_heads=missing_heads,
        customers=customers,
        unread_customers=roles[1] @ (source >= SPLIT),
        missing_customers=missing_customers,
        without_multiplier=roles.sum(axis=0) @ (listed & np.isnan(area.meters.multiplier)),
        multipliers=roles.sum(axis=0) @ np.where(listed, area.meters.multiplier, 0),
        **_estimates(area, energy),
    )


def _roles(area: Area) -> Floats:
    """[2, meter]: 1 for the heads, then for the customers."""
    return np.array([area.meters.role == "head", area.meters.role == "customer"], float)


def _estimates(area: Area, energy: MeterDays, month: Ints | None = None) -> Columns:
    """With `month` labelling the days, energy that is only split within a month is no estimate."""
    roles = _roles(area)
    head_in, bought = roles @ _estimated_kwh(energy.imported, month)
    head_out, fed_in = roles @ _estimated_kwh(energy.exported, month)
    return {
        "estimated_supply_kwh": head_in + fed_in,
        "estimated_sales_kwh": bought + head_out,
        "estimated_head_kwh": head_in + head_out,
    }


def _estimated_kwh(flow: Flow, month: Ints | None) -> Floats:
    if month is None or not flow.estimated_kwh.any():
        return flow.estimated_kwh
    split = np.flatnonzero(flow.source == SPLIT)
    within = month[flow.first.take(split)] == month[flow.end.take(split) - 1]
    estimated_kwh = flow.estimated_kwh.copy()
    estimated_kwh.put(split[within], 0)
    return estimated_kwh


def _monthly(
    area: Area, energy: MeterDays, daily: Sums, period: slice, settings: LossSettings
) -> Columns:
    """Each month, over its days for which the head was read or lies between two readings."""
    dates, months = area.days.dates, months_of_days(area)
    is_head = area.meters.role == "head"
    between = (energy.source[is_head] <= SPLIT).all(axis=0)
    counted = daily.head_read(settings) | (daily.has_head & between)
    # A day that is left out parts its month, so that no register difference reaches across it.
    part = np.append(0, np.cumsum((months[1:] != months[:-1]) | (counted[1:] != counted[:-1])))
    each = replace(daily, **_estimates(area, energy, part))
    in_service = daily.heads + daily.customers > 0
    first, last = dates[[period.start, period.stop - 1]].astype("datetime64[M]")
    wanted = np.unique(months[in_service & (months >= first) & (months <= last)])
    member = wanted[:, None] == months
    usable = member & counted
    used = np.where(usable.any(axis=1, keepdims=True), usable, member)
    totals = {
        field.name: used @ values
        if field.name.endswith("_kwh")
        else (used * values).max(axis=1, initial=0)
        for field in fields(Sums)
        for values in [getattr(each, field.name)]
    }
    keys = {
        "month": wanted.astype("datetime64[D]"),
        "days": used.sum(axis=1),
        "first_day": dates[used.argmax(axis=1)],
        "last_day": dates[::-1][used[:, ::-1].argmax(axis=1)],
    }
    return keys | _figures(area, Sums(**totals), settings)


def _figures(area: Area, sums: Sums, settings: LossSettings, wanted: Mask | bool = True) -> Columns:
    """Only the `wanted` days get a reason."""
    obstacles, share = sums.obstacles(settings), sums.estimated_share
    head_read = ~obstacles["head_unread"]
    has_sales = ~(obstacles["customers_unread"] | obstacles["no_multiplier"])
    remarks = obstacles | {"some_missing": sums.missing_customers > 0}
    applies = np.array(list(remarks.values()))
    reasons, codes = np.full(len(share), None), list(remarks)
    for index in np.flatnonzero(applies.any(axis=0) & wanted).tolist():
        code = codes[applies[:, index].argmax()]
        reasons[index] = _reason(code, area, sums, index, share[index], settings).record()
    return {
        "supply_kwh": np.where(head_read, sums.supply_kwh, np.nan),
        "sales_kwh": np.where(has_sales, sums.sales_kwh, np.nan),
        "estimated_supply_kwh": np.where(head_read, sums.estimated_supply_kwh, np.nan),
        "estimated_sales_kwh": np.where(has_sales, sums.estimated_sales_kwh, np.nan),
        "customers": sums.customers,
        "unread_customers": sums.unread_customers,
        "rounding_kwh": REGISTER_RESOLUTION_KWH * sums.multipliers,
        "computable": ~applies[: len(obstacles)].any(axis=0),
        "reason_record": reasons,
    }


def _reason(
    code: str, area: Area, sums: Sums, index: int, share: float, settings: LossSettings
) -> Message:
    if code == "no_multiplier":
        meters = area.meters
        lacking = (meters.listed & np.isnan(meters.multiplier)).any(axis=1)
        meter = meters.ids[lacking & (meters.role != "generator")][0]
        return lost_meter_reason(meter) or Message("loss.no_multiplier", meter=meter)
    if code == "too_estimated":
        limit = settings.most_estimated_share
        return Message("loss.too_estimated", share=round(share, 3), limit=limit)
    if code == "some_missing":
        return Message("loss.some_missing", count=int(sums.missing_customers[index]))
    return Message(f"loss.{code}")


def _run(batch: Batch, model: Model, context: Context) -> Tables:
    settings, energies = context.settings.loss, [meter_days(area) for area in batch.areas]
    days, months = [], []
    for area, energy in zip(batch.areas, energies, strict=True):
        period, sums = area.days.index(batch.period), daily_sums(area, energy)
        wanted = np.zeros(len(area.days), bool)
        wanted[period] = (sums.heads + sums.customers)[period] > 0
        columns = {"date": area.days.dates} | _figures(area, sums, settings, wanted)
        days.append((area.id, {name: a[wanted] for name, a in columns.items()}))
        months.append((area.id, _monthly(area, energy, sums, period, settings)))
    return {
        "balance": stacked(days, DAILY),
        "balance_monthly": stacked(months, MONTHLY),
        "meter_days": trace(batch.areas, energies, batch.period),
    }


def lacks_meters(context: Context) -> Message | None:
    metered = context.tables & {"readings", "registers"} and {"head", "customer"} <= context.roles
    return None if metered else Message("loss.lacks")


BALANCE = Step(
    "balance",
    Scope.MONTHS,
    _run,
    publishes=("meter_days",),
    settings=("loss.most_estimated_share", "loss.most_estimated_head_share"),
    lacks=lacks_meters,
)
