"""Areas' monthly loss rates, cut into cases: what was known before a month, and what came."""

from dataclasses import dataclass, fields, replace
from datetime import date, timedelta
from typing import Any

import numpy as np
import polars as pl
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from taiqu.core.arrays import Dates, Floats, Ints, Mask
from taiqu.core.settings import Settings
from taiqu.core.settings.loss import LossSettings
from taiqu.core.step import Batch
from taiqu.jobs.loss import CLASSES, class_limits, loss_class

WINDOW_MONTHS = 24
TRAINING_MONTHS = 24
RECENT_DAYS, LEAST_RECENT_DAYS = 7, 4
NORMAL, HIGH, NEGATIVE, UNCOMPUTABLE = range(len(CLASSES))


@dataclass(frozen=True, eq=False)
class Cases:
    """A row per area and target month. Windows end with the month before it; NaN is unknown."""

    month: Dates
    rates: Floats  # [case, month]
    supply_kwh: Floats  # [case, month]: a day's.
    in_service: Mask  # [case, month]: from the area's first row on.
    last_class: Ints  # Into `CLASSES`.
    capacity_kva: Floats
    customers: Floats
    limits: Floats  # [case, 2]: negative below, and high above.
    recent_rate: Floats  # The median of the last week's days, from `with_days`.
    known_rate: Floats  # Of the target month's own days so far.
    known_share: Floats  # Their share of that month.
    true_rate: Floats  # For training and scoring alone.
    true_class: Ints

    def __len__(self) -> int:
        return len(self.month)

    def __getitem__(self, rows: Mask | Ints) -> "Cases":
        return Cases(*(getattr(self, field.name)[rows] for field in fields(self)))

    @property
    def latest_rate(self) -> Floats:
        back = np.argmax(~np.isnan(self.rates[:, ::-1]), axis=1)
        return self.rates[np.arange(len(self)), -1 - back]

    def fresh(self, months: int) -> Mask:
        """Whether there is a rate in so many last months."""
        return np.isfinite(self.rates[:, -months:]).sum(axis=1) > 0


def months_after(month: date, count: int) -> date:
    return (np.datetime64(month, "M") + count).astype("M8[D]").item()


def cases_of(batch: Batch, last_target: date, targets: int, settings: LossSettings) -> Cases:
    """Every area of the batch, for so many target months up to `last_target`."""
    areas = batch.tables["areas"].with_row_index("row").with_columns(class_limits(settings))
    months = np.datetime64(last_target, "M") + np.arange(1 - targets - WINDOW_MONTHS, 1)
    rows = batch.tables["loss_monthly"].join(areas.select("area", "row"), on="area")
    row, column = (
        rows["row"].to_numpy(),
        (rows["month"].to_numpy().astype("M8[M]") - months[0]).astype(int),
    )
    inside = (column >= 0) & (column < len(months))

    def grid(values: pl.Expr, otherwise: float) -> Floats:
        table = np.full((len(areas), len(months)), otherwise)
        table[row[inside], column[inside]] = rows.select(values).to_series().to_numpy()[inside]
        return table

    def windows(table: Floats | Mask) -> NDArray[Any]:
        return sliding_window_view(table[:, :-1], WINDOW_MONTHS, axis=1).reshape(-1, WINDOW_MONTHS)

    def each(*names: str) -> Floats:
        return np.repeat(areas.select(names).to_numpy(), targets, axis=0)

    rates = grid(pl.col("loss_rate"), np.nan)
    supply_kwh = grid(pl.col("supply_kwh") / pl.col("days"), np.nan)
    classes = grid(pl.col("loss_class").cast(pl.Enum(CLASSES)).to_physical(), UNCOMPUTABLE).astype(
        int
    )
    started = np.logical_or.accumulate(grid(pl.col("row") >= 0, 0) > 0, axis=1)
    return Cases(
        month=np.tile(months[WINDOW_MONTHS:], len(areas)).astype("M8[D]"),
        rates=windows(rates),
        supply_kwh=windows(
            np.where(np.isfinite(supply_kwh) & (supply_kwh > 0), supply_kwh, np.nan)
        ),
        in_service=windows(started),
        last_class=classes[:, WINDOW_MONTHS - 1 : -1].ravel(),
        capacity_kva=each("capacity_kva")[:, 0],
        customers=each("customers")[:, 0],
        limits=each("negative_below", "high_above"),
        recent_rate=np.full(len(areas) * targets, np.nan),
        known_rate=np.full(len(areas) * targets, np.nan),
        known_share=np.zeros(len(areas) * targets),
        true_rate=rates[:, WINDOW_MONTHS:].ravel(),
        true_class=classes[:, WINDOW_MONTHS:].ravel(),
    )


def with_days(cases: Cases, batch: Batch, month: date, last_day: date) -> Cases:
    """Cases for one `month`, an area each, with the daily figures up to `last_day`.

    An area with days in that month and no earlier rate takes their rate as its last month's.
    """
    day, rate = pl.col("date"), pl.col("loss_rate")
    week, own = rate.filter(day > last_day - timedelta(RECENT_DAYS)), day >= month
    days = batch.tables["loss"].filter(rate.is_not_null(), day <= last_day)
    found = (
        days.filter(day >= month - timedelta(RECENT_DAYS))
        .group_by("area")
        .agg(
            recent=pl.when(week.len() >= LEAST_RECENT_DAYS).then(week.median()),
            known=pl.col("loss_kwh").filter(own).sum() / pl.col("supply_kwh").filter(own).sum(),
            share=own.sum() / (months_after(month, 1) - month).days,
        )
    )
    found = batch.tables["areas"].join(found, on="area", how="left", maintain_order="left")
    recent, known, share = found.select("recent", "known", "share").to_numpy().T
    rates, new = cases.rates.copy(), ~cases.fresh(WINDOW_MONTHS)
    rates[new, -1] = known[new]
    return replace(
        cases, rates=rates, recent_rate=recent, known_rate=known, known_share=np.nan_to_num(share)
    )


def training_cases(batch: Batch, last_month: date, settings: Settings) -> Cases:
    cases = cases_of(batch, last_month, TRAINING_MONTHS, settings.loss)
    return cases[cases.fresh(settings.outlook.stale_months)]


def classes_of(rates: Floats, areas: pl.DataFrame, settings: LossSettings) -> Ints:
    """Into `CLASSES`, for a rate per row of `areas`."""
    named = loss_class(pl.col("rate"), settings).cast(pl.Enum(CLASSES)).to_physical()
    return areas.with_columns(rate=rates).select(named).to_series().to_numpy().astype(int)
