"""Totals over areas. Their errors are partly shared, so bands neither add nor cancel in full."""

import numpy as np
import polars as pl

from taiqu.core.arrays import Dates, Floats
from taiqu.jobs.supply.history import History

RECENT_MONTHS = 24
LEAST_MONTHS = 6
LEAST_PAIRS = 50
ASSUMED_SHARE = 0.5
LEAST_SHARE = 0.05  # Something that no past month has shown may yet strike all areas at once.


def surprises(history: History) -> tuple[Dates, Floats]:
    """How each recent month's growth over a year differed from the month before's, at unit size."""
    past = slice(history.timeline.origin - RECENT_MONTHS - 13, history.timeline.origin)
    totals_kwh = history.totals_kwh[past]
    logs = np.log(np.where(totals_kwh > 0, totals_kwh, np.nan))
    change = np.diff(logs[12:] - logs[:-12])
    known = np.abs(change) > 0
    known &= known.sum() >= LEAST_MONTHS
    size = np.sqrt(np.square(change[known]).sum() / max(known.sum(), 1))
    return history.timeline.months[past][13:][known], change[known] / size


def shared_share(table: pl.LazyFrame) -> float:
    """The mean correlation between two areas' `surprises`."""
    surprise, count = pl.col("surprise"), pl.len().cast(pl.Float64)
    months = table.group_by("month").agg(
        products=surprise.sum() ** 2 - (surprise**2).sum(), pairs=count * (count - 1)
    )
    products, pairs = months.select(pl.sum("products", "pairs")).collect().row(0)
    if pairs < LEAST_PAIRS:
        return ASSUMED_SHARE
    return min(max(round(products / pairs, 2), LEAST_SHARE), 1)


def totals(supply: pl.DataFrame, keys: list[str], shared: float) -> pl.DataFrame:
    middle = pl.col("supply_kwh")

    def reach(bound: str) -> pl.Expr:
        own = (pl.col(bound) - middle).abs()
        return (shared * own.sum() ** 2 + (1 - shared) * (own**2).sum()).sqrt()

    total = pl.when(middle.count() > 0).then(middle.sum())
    return (
        supply.group_by(keys)
        .agg(
            areas=middle.count().cast(pl.Int64),
            areas_without_forecast=middle.null_count().cast(pl.Int64),
            supply_kwh=total,
            supply_kwh_p10=total - reach("supply_kwh_p10"),
            supply_kwh_p90=total + reach("supply_kwh_p90"),
        )
        .with_columns(pl.col(pl.Float64).round(3))  # The last bits depend on the order of the sum.
        .sort(keys, nulls_last=True)
    )
