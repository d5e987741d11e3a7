"""Scores of an estimate against the truth, and the `backtest` table that holds them.

Arrays may have any shape. Only places where both are known count; with none, a score is NaN.
"""

from collections.abc import Mapping
from typing import TypeAlias

import numpy as np
import polars as pl

from taiqu.core.arrays import Floats
from taiqu.core.tables import NUMBER, TEXT

BACKTEST = dict.fromkeys(("job", "method", "pattern", "metric"), TEXT) | {
    "value": NUMBER,
    "unit": TEXT,
}
Scores: TypeAlias = dict[tuple[str, str], dict[str, float]]  # By method and pattern, then metric.
FLOOR_SHARE = 0.1  # Of the mean size of the truth: the least that an error is divided by.


def known_mean(values: Floats) -> float:
    known = values[~np.isnan(values)]
    return float(known.mean()) if known.size else np.nan


def mae(truth: Floats, estimate: Floats) -> float:
    return known_mean(np.abs(estimate - truth))


def rmse(truth: Floats, estimate: Floats) -> float:
    return known_mean((estimate - truth) ** 2) ** 0.5


def relative_errors(truth: Floats, estimate: Floats) -> Floats:
    """Errors as fractions of |truth|, or of a tenth of its mean where |truth| is less than that.

    The floor keeps them defined where solar takes load through zero. NaN if the truth is all zero.
    """
    size = np.abs(truth)
    return (estimate - truth) / np.maximum(size, FLOOR_SHARE * known_mean(size) or np.nan)


def mape(truth: Floats, estimate: Floats) -> float:
    """The mean size of `relative_errors`, as a fraction."""
    return known_mean(np.abs(relative_errors(truth, estimate)))


def bias(truth: Floats, estimate: Floats) -> float:
    """The summed error as a fraction of the summed size of the truth."""
    errors = estimate - truth
    return known_mean(errors) / (known_mean(np.abs(truth[~np.isnan(errors)])) or np.nan)


def coverage(truth: Floats, low: Floats, high: Floats) -> float:
    """The share of true values that lie within their band."""
    inside = (low <= truth) & (truth <= high)
    return known_mean(np.where(np.isnan(truth + low + high), np.nan, inside))


def backtest_table(job: str, scores: Scores, units: Mapping[str, str | None]) -> pl.DataFrame:
    """`units` are by metric, and None for a count. A metric that is not listed is a fraction."""
    units = {"seconds": "s", "count": None, **units}
    rows = [
        (job, method, pattern, metric, float(value), units.get(metric, "fraction"))
        for (method, pattern), metrics in scores.items()
        for metric, value in metrics.items()
    ]
    return pl.DataFrame(rows, BACKTEST, orient="row")
