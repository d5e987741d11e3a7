"""The trade's rule: the same time seven calendar days before."""

from collections.abc import Sequence

import numpy as np

from taiqu.core.arrays import Floats, ratio
from taiqu.core.settings import Settings
from taiqu.core.step import Model
from taiqu.jobs.forecast.history import Forecast, History
from taiqu.jobs.forecast.past import Past, filled

UNTRIED_MARGIN = 0.3  # Of the mean load, where no forecast could be put to the test.


def fit(sample: Sequence[History], settings: Settings) -> Model:
    return {}


def predict(history: History, model: Model, settings: Settings) -> Forecast:
    """Across a gap it goes back by whole weeks; without any such day, to the recent mean."""
    kw, errors = history.kw, []
    weekly = np.full_like(kw, np.nan)
    for day in range(7, len(kw)):
        weekly[day] = filled(kw[day - 7], weekly[day - 7])
    recent = filled(Past(kw).mean(7)[-1].astype(float), float(np.nanmean(kw)))
    for ahead in range(history.ahead_days):
        further = ahead // 7 * 7  # In the second week, last week has not been read yet.
        then = np.full_like(kw, np.nan)
        then[further:] = weekly[: len(kw) - further]
        errors.append(history.latest(kw - then))
    return banded(history, filled(weekly[history.wanted_days], recent), np.array(errors))


def banded(history: History, kw: Floats, errors_kw: Floats) -> Forecast:
    """With a band that holds 80% of the past errors, and is as wide as they were at each hour."""
    margins = np.full_like(kw, UNTRIED_MARGIN * np.nanmean(np.abs(history.kw)))
    hours = np.arange(history.per_day) * 24 / history.per_day
    near = np.abs(hours[:, None] - hours) <= 1.5
    for margin, sizes in zip(margins, np.abs(errors_kw), strict=True):
        if (known := ~np.isnan(sizes)).any():
            usual = ratio(np.nansum(sizes, 0) @ near, known.sum(0) @ near, sizes[known].mean())
            margin[:] = usual * np.quantile(ratio(sizes, usual, 0)[known], 0.8)
    return Forecast(np.stack([kw - margins, kw, kw + margins]), errors_kw)
