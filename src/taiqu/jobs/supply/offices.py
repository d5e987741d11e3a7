"""Totals over areas. Their errors are partly shared, so bands neither add nor cancel in full."""

import numpy as np
import polars as pl

from taiqu.core.arrays import Dates, Floats
from taiqu.jobs.supply.history import SupplyHistory
from taiqu.stats.bands import band_of_sum, uncancelled_share

RECENT_MONTHS = 24
LEAST_MONTHS = 6
LEAST_PAIRS = 50
ASSUMED_CORRELATION = 0.5
LEAST_CORRELATION = 0.05  # A shock that no past month has shown may still hit all areas at once.


def growth_changes(history: SupplyHistory) -> tuple[Dates, Floats]:
    """How each recent month's growth over a year differed from the month before's, at unit size."""
    past = slice(history.timeline.origin - RECENT_MONTHS - 13, history.timeline.origin)
    totals_kwh = history.totals_kwh[past]
    logs = np.log(np.where(totals_kwh > 0, totals_kwh, np.nan))
    change = np.diff(logs[12:] - logs[:-12])
    known = np.abs(change) > 0
    known &= known.sum() >= LEAST_MONTHS
    size = np.sqrt(np.square(change[known]).sum() / max(known.sum(), 1))
    return history.timeline.months[past][13:][known], change[known] / size


def mean_correlation(table: pl.LazyFrame) -> float:
    """The mean correlation between two areas' `growth_changes`."""
    change, count = pl.col("change"), pl.len().cast(pl.Float64)
    months = table.group_by("month").agg(
        products=change.sum() ** 2 - (change**2).sum(), pairs=count * (count - 1)
    )
    products, pairs = months.select(pl.sum("products", "pairs")).collect().row(0)
    if pairs < LEAST_PAIRS:
        return ASSUMED_CORRELATION
    return min(max(round(products / pairs, 2), LEAST_CORRELATION), 1)


def totals(supply: pl.DataFrame, keys: list[str], correlation: float) -> pl.DataFrame:
    middle, low, high = (pl.col(f"supply_kwh{end}") for end in ("", "_p10", "_p90"))
    share, made = uncancelled_share(high - low, correlation), pl.when(middle.count() > 0)
    p10, p90 = band_of_sum(middle.sum(), low.sum(), high.sum(), share)
    return (
        supply.group_by(keys)
        .agg(
            areas=middle.count().cast(pl.Int64),
            areas_without_forecast=middle.null_count().cast(pl.Int64),
            supply_kwh=made.then(middle.sum()),
            supply_kwh_p10=made.then(p10),
            supply_kwh_p90=made.then(p90),
        )
        .with_columns(pl.col(pl.Float64).round(3))  # The last bits depend on the order of the sum.
        .sort(keys, nulls_last=True)
    )
