"""The trade's rule: the same time seven calendar days before."""

import numpy as np

from taiqu.core.arrays import Floats, ratio
from taiqu.jobs.forecast.history import ForecastMethod, LoadForecast, LoadHistory
from taiqu.jobs.forecast.past import FadingMeans, filled

PRIOR_MARGIN = 0.3  # Of the mean load, where there are no past errors.


class LastWeek(ForecastMethod):
    def predict(self, history: LoadHistory) -> LoadForecast:
        """Across a gap it goes back by whole weeks; without any such day, to the recent mean."""
        kw, errors = history.kw, []
        weekly = np.full_like(kw, np.nan)
        for day in range(7, len(kw)):
            weekly[day] = filled(kw[day - 7], weekly[day - 7])
        recent = filled(FadingMeans(kw).mean(7)[-1].astype(float), float(np.nanmean(kw)))
        for ahead in range(history.ahead_days):
            further = ahead // 7 * 7  # In the second week, last week has not been read yet.
            then = np.full_like(kw, np.nan)
            then[further:] = weekly[: len(kw) - further]
            errors.append(history.latest(kw - then))
        return banded(history, filled(weekly[history.wanted_days], recent), np.array(errors))


def banded(history: LoadHistory, kw: Floats, errors_kw: Floats) -> LoadForecast:
    """With a band that holds 80% of the past errors, and is as wide as they were at each hour."""
    margins = np.full_like(kw, PRIOR_MARGIN * np.nanmean(np.abs(history.kw)))
    hours = np.arange(history.per_day) * 24 / history.per_day
    near = np.abs(hours[:, None] - hours) <= 1.5
    for margin, sizes in zip(margins, np.abs(errors_kw), strict=True):
        if (known := ~np.isnan(sizes)).any():
            usual = ratio(np.nansum(sizes, 0) @ near, known.sum(0) @ near, sizes[known].mean())
            margin[:] = usual * np.quantile(ratio(sizes, usual, 0)[known], 0.8)
    return LoadForecast(np.stack([kw - margins, kw, kw + margins]), errors_kw)
