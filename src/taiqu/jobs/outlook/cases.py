"""Areas' monthly loss rates, cut into cases: what was known before a month, and what came."""

from dataclasses import dataclass, fields, replace
from datetime import date, timedelta
from typing import Any, TypeAlias

import numpy as np
import polars as pl
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from taiqu.core.arrays import Dates, Floats, Ints, Mask
from taiqu.core.method import Method
from taiqu.core.months import months_after
from taiqu.core.settings import Settings
from taiqu.core.settings.loss import LossSettings
from taiqu.core.tables import Tables
from taiqu.jobs.loss import CLASSES, class_limits, loss_class

WINDOW_MONTHS = 24
TRAINING_MONTHS = 24
RECENT_DAYS, LEAST_RECENT_DAYS = 7, 4
NORMAL, HIGH, NEGATIVE, UNCOMPUTABLE = range(len(CLASSES))


def latest_known(values: Floats) -> Floats:
    """The last value of each row of [case, month] that is not NaN."""
    back = np.argmax(~np.isnan(values[:, ::-1]), axis=1)
    return values[np.arange(len(values)), -1 - back]


@dataclass(frozen=True, eq=False)
class AreaMonths:
    """A case per area and month to predict, with the 24 months before it. NaN is unknown.

    Attributes
    ----------
    month : [case]
        The first day of the month to predict.
    rates, supply_kwh, in_service : [case, 24]
        Each earlier month's loss rate as a fraction, its supply in kWh a day, and whether the area
        existed by then. The last column is the latest month.
    latest_rate : [case]
        The last of `rates` that is known.
    last_class : [case]
        The latest month's class: 0 normal, 1 high, 2 negative, 3 uncomputable.
    capacity_kva, customers : [case]
        From the areas table.
    limits : [case, 2]
        The rates below which the class is negative, and above which it is high.
    recent_rate : [case]
        The median rate of the last week's days.
    known_rate, known_share : [case]
        The rate of the days of `month` that are measured, and their share of the month.
    unseen_share : [case]
        The share of the month before `month` whose rate is forecast, as it is still under way.
    true_rate, true_class : [case]
        What came. Known in `fit` only.
    """

    month: Dates
    rates: Floats
    supply_kwh: Floats
    in_service: Mask
    last_class: Ints
    capacity_kva: Floats
    customers: Floats
    limits: Floats
    recent_rate: Floats
    known_rate: Floats
    known_share: Floats
    unseen_share: Floats
    true_rate: Floats
    true_class: Ints

    def __len__(self) -> int:
        return len(self.month)

    def __getitem__(self, rows: Mask | Ints) -> "AreaMonths":
        return AreaMonths(*(getattr(self, field.name)[rows] for field in fields(self)))

    @property
    def latest_rate(self) -> Floats:
        return latest_known(self.rates)

    def without_truth(self) -> "AreaMonths":
        """A copy that holds nothing of what came."""
        copy = self[np.arange(len(self))]
        copy.true_rate[:], copy.true_class[:] = np.nan, UNCOMPUTABLE
        return copy

    def fresh(self, months: int) -> Mask:
        """Whether there is a rate in so many last months."""
        return np.isfinite(self.rates[:, -months:]).sum(axis=1) > 0


@dataclass(frozen=True, eq=False)
class RateForecast:
    rates: Floats  # [3, case]: the forecast, its P10 and its P90.
    chances: Floats  # [case, class]
    classes: Ints | None = None  # Into `CLASSES`; by default that of the forecast rate.
    fallback: str | None = None  # The method that stood in, where there were too few cases.


# Every case that a method is given has at least one earlier rate.
OutlookMethod: TypeAlias = Method[AreaMonths, AreaMonths, RateForecast]


def cases_of(tables: Tables, last_target: date, targets: int, settings: LossSettings) -> AreaMonths:
    """Every one of `areas`, from `loss_monthly`, for so many target months up to `last_target`."""
    areas = tables["areas"].with_row_index("row").with_columns(class_limits(settings))
    months = np.datetime64(last_target, "M") + np.arange(1 - targets - WINDOW_MONTHS, 1)
    rows = tables["loss_monthly"].join(areas.select("area", "row"), on="area")
    row, column = (
        rows["row"].to_numpy(),
        (rows["month"].to_numpy().astype("M8[M]") - months[0]).astype(int),
    )
    inside = (column >= 0) & (column < len(months))

    def grid(values: pl.Expr, otherwise: float) -> Floats:
        table = np.full((len(areas), len(months)), otherwise, float)
        table[row[inside], column[inside]] = rows.select(values).to_series().to_numpy()[inside]
        return table

    def windows(table: Floats | Mask) -> NDArray[Any]:
        return sliding_window_view(table[:, :-1], WINDOW_MONTHS, axis=1).reshape(-1, WINDOW_MONTHS)

    def each(*names: str) -> Floats:
        return np.repeat(areas.select(names).to_numpy(), targets, axis=0)

    rates = grid(pl.col("loss_rate"), np.nan)
    supply_kwh = grid(pl.col("supply_kwh") / pl.col("days"), np.nan)
    class_numbers = pl.col("loss_class").cast(pl.Enum(CLASSES)).to_physical()
    classes = grid(class_numbers, UNCOMPUTABLE).astype(int)
    # A small area's rate must pass a limit by a margin. Last month's stands for the next.
    margin = pl.col("margin_kwh") / pl.col("supply_kwh").abs()
    margins = np.nan_to_num(windows(grid(margin, 0))[:, -1:], posinf=0)
    started = np.logical_or.accumulate(grid(pl.col("row") >= 0, 0) > 0, axis=1)
    return AreaMonths(
        month=np.tile(months[WINDOW_MONTHS:], len(areas)).astype("M8[D]"),
        rates=windows(rates),
        supply_kwh=windows(
            np.where(np.isfinite(supply_kwh) & (supply_kwh > 0), supply_kwh, np.nan)
        ),
        in_service=windows(started),
        last_class=classes[:, WINDOW_MONTHS - 1 : -1].ravel(),
        capacity_kva=each("capacity_kva")[:, 0],
        customers=each("customers")[:, 0],
        limits=each("negative_below", "high_above") + margins * [-1, 1],
        recent_rate=np.full(len(areas) * targets, np.nan),
        known_rate=np.full(len(areas) * targets, np.nan),
        known_share=np.zeros(len(areas) * targets),
        unseen_share=np.zeros(len(areas) * targets),
        true_rate=rates[:, WINDOW_MONTHS:].ravel(),
        true_class=classes[:, WINDOW_MONTHS:].ravel(),
    )


def with_days(cases: AreaMonths, tables: Tables, month: date, last_day: date) -> AreaMonths:
    """Cases for one `month`, an area each, with the daily figures up to `last_day`.

    An area with days in that month and no earlier rate takes their rate as its last month's.
    """
    day, rate = pl.col("date"), pl.col("loss_rate")
    week, in_month = rate.filter(day > last_day - timedelta(RECENT_DAYS)), day >= month
    days = tables["loss"].filter(rate.is_not_null(), day <= last_day)
    by_area = (
        days.filter(day >= month - timedelta(RECENT_DAYS))
        .group_by("area")
        .agg(
            recent=pl.when(week.len() >= LEAST_RECENT_DAYS).then(week.median()),
            known=pl.col("loss_kwh").filter(in_month).sum()
            / pl.col("supply_kwh").filter(in_month).sum(),
            share=in_month.sum() / (months_after(month, 1) - month).days,
        )
    )
    by_area = tables["areas"].join(by_area, on="area", how="left", maintain_order="left")
    recent, known, share = by_area.select("recent", "known", "share").to_numpy().T
    rates, new = cases.rates.copy(), ~cases.fresh(WINDOW_MONTHS)
    rates[new, -1] = known[new]
    return replace(
        cases, rates=rates, recent_rate=recent, known_rate=known, known_share=np.nan_to_num(share)
    )


def following(cases: AreaMonths, later: AreaMonths, rates: Floats, classes: Ints) -> AreaMonths:
    """`later`, the cases of the month after, with the forecast for `cases` as their last month."""
    earlier_rates = np.c_[cases.rates[:, 1:], np.where(classes == UNCOMPUTABLE, np.nan, rates)]
    return replace(
        later,
        rates=earlier_rates,
        last_class=classes,
        limits=cases.limits,
        recent_rate=cases.recent_rate,
        unseen_share=1 - cases.known_share,
    )


def training_cases(tables: Tables, last_month: date, settings: Settings) -> AreaMonths:
    cases = cases_of(tables, last_month, TRAINING_MONTHS, settings.loss)
    return cases[cases.fresh(settings.outlook.stale_months)]


def classes_of(rates: Floats, limits: Floats) -> Ints:
    """Into `CLASSES`. `limits` is [case, 2], or [2] for all."""
    low, high = np.broadcast_to(limits, (len(rates), 2)).T
    rows = pl.DataFrame({"rate": rates, "negative_below": low, "high_above": high})
    named = loss_class(pl.col("rate"), LossSettings()).cast(pl.Enum(CLASSES))
    return rows.select(named.to_physical()).to_series().to_numpy().astype(int)
