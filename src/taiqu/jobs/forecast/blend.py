"""A weighted mean of `auto` and Chronos-2, quantile by quantile."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from taiqu.jobs.forecast.auto import AutoForecast
from taiqu.jobs.forecast.auto.drivers import unusual
from taiqu.jobs.forecast.chronos import Chronos
from taiqu.jobs.forecast.history import ForecastMethod, LoadForecast, LoadHistory

LASTING_SHARE = 0.3  # Chronos-2's part, however long the history.
EARLY_SHARE = 0.4  # And so much more at first, halving as `auto` gets data to learn from.
HALVING_DAYS = 45
UNUSUAL_FACTOR = 0.3  # Chronos-2 knows no calendar.


class Blend(ForecastMethod):
    def fit(self, sample: Sequence[LoadHistory]) -> Self:
        Chronos(self.settings).fit(sample)
        self.model = AutoForecast(self.settings).fit(sample).model
        return self

    def predict(self, history: LoadHistory) -> LoadForecast:
        ours = AutoForecast(self.settings, self.model).predict(history)
        theirs = Chronos(self.settings).predict(history)
        read_days = np.isfinite(history.kw).sum() / history.per_day
        share = LASTING_SHARE + EARLY_SHARE * 0.5 ** (read_days / HALVING_DAYS)
        odd = unusual(history.days)[history.wanted_days, None]
        shares = share * np.where(odd, UNUSUAL_FACTOR, 1)
        return LoadForecast(ours.kw + shares * (theirs.kw - ours.kw), ours.errors_kw)
