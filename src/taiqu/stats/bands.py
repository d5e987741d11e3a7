"""Bands from P10 to P90: of an estimate, from its past errors, and of a sum of estimates."""

import numpy as np
import polars as pl

from taiqu.core.arrays import Floats

QUANTILES = (0.1, 0.5, 0.9)
NORMAL_P90 = 1.2816  # Of a standard normal.


def empirical_band(errors: Floats) -> tuple[float, float]:
    """The distances from an estimate down to P10 and up to P90, neither below 0.

    `errors` are past truths less their estimates. NaN is passed over; at least one is known.
    """
    low, high = np.nanquantile(errors, QUANTILES[::2])
    return max(-float(low), 0.0), max(float(high), 0.0)


def uncancelled_share(widths: pl.Expr, correlation: float) -> pl.Expr:
    """The width of a sum's band over the sum of its terms' `widths`. An aggregation.

    Every two terms' errors have this `correlation`.
    """
    variance = correlation * widths.sum() ** 2 + (1 - correlation) * (widths**2).sum()
    return (variance.sqrt() / widths.sum()).fill_nan(1)


def band_of_sum(
    middle: pl.Expr, low: pl.Expr, high: pl.Expr, uncancelled: pl.Expr
) -> tuple[pl.Expr, pl.Expr]:
    """P10 and P90 of a total, from the sums of its terms' estimates, P10s and P90s.

    As errors cancel, the total closes in on the sum of the means, here by Swanson's rule.
    """
    rest = (1 - uncancelled) * (0.3 * low + 0.4 * middle + 0.3 * high)
    return (
        pl.min_horizontal(middle, uncancelled * low + rest),
        pl.max_horizontal(middle, uncancelled * high + rest),
    )
