"""The forecasting methods by name, the wrapper for the caller's own, and what holds for all."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self

import numpy as np

from taiqu.core.arrays import Floats
from taiqu.core.method import Adapter, Registry, sklearn_kind
from taiqu.core.settings import Settings
from taiqu.jobs.forecast.history import ERROR_DAYS, ForecastMethod, LoadForecast, LoadHistory
from taiqu.jobs.forecast.last_week import LastWeek, banded
from taiqu.jobs.forecast.past import filled
from taiqu.jobs.forecast.regressor import LaggedRegression

HELD_OUT_DAYS = 14  # At most a third of the history.


class ForecastAdapter(Adapter[Sequence[LoadHistory], LoadHistory, LoadForecast]):
    """`predict(history)` returns kW as [day to forecast, slot], with NaN where it has no answer.

    The band comes from the errors on the last days of a copy that was fitted without them.
    """

    def __init__(self, settings: Settings, estimator: Any) -> None:
        if sklearn_kind(estimator) == "regressor":
            estimator = LaggedRegression(estimator, settings.seed)
        super().__init__(settings, estimator)

    def fit(self, sample: Sequence[LoadHistory]) -> Self:
        self.held_out_days = max(map(_held_out_days, sample), default=0)
        self.fitted, self.fitted_earlier = (
            self.fitted_copy([past for history in sample if (past := history.earlier(days))])
            for days in (0, self.held_out_days)
        )
        return self

    def predict(self, history: LoadHistory) -> LoadForecast:
        kw = self._kw(self.fitted, history, 0)
        errors_kw = np.full((history.ahead_days, ERROR_DAYS, history.per_day), np.nan)
        for back in range(1, min(self.held_out_days, _held_out_days(history)) + 1):
            with suppress(Exception):  # The shortened history may be too short for the method.
                leads = np.arange(min(back, history.ahead_days))
                past_kw = self._kw(self.fitted_earlier, history, back)[leads]
                true_kw = history.kw[history.wanted_days.start - back + leads]
                errors_kw[leads, leads - back] = true_kw - past_kw
        if not np.isnan(kw).any():
            return banded(history, kw, errors_kw)
        kw = filled(kw, LastWeek(self.settings).predict(history).kw[1])
        return replace(banded(history, kw, errors_kw), fallback="last-week")

    def _kw(self, estimator: Any, history: LoadHistory, days_back: int) -> Floats:
        kw = estimator.predict(history.earlier(days_back))
        return self.checked(kw, (history.ahead_days, history.per_day))


def _held_out_days(history: LoadHistory) -> int:
    read_days = (history.known.stop - history.known.start) // history.per_day
    return min(HELD_OUT_DAYS + history.ahead_days - 1, read_days // 3)


METHODS = Registry(
    "forecast",
    {
        "auto": "auto:AutoForecast",
        "last-week": "last_week:LastWeek",
        "diff-rbf": "papers.rbf:DiffRbf",
        "rbf": "papers.rbf:Rbf",
        "bp": "papers.networks:BpForecast",
        "lstm": "papers.networks:LstmForecast",
        "chronos": "chronos:Chronos",
        "blend": "blend:Blend",
    },
    ForecastAdapter,
)


def bounded_forecast(method: ForecastMethod, history: LoadHistory) -> LoadForecast:
    """With its quantiles in order, and no feed-in from an area that has never had any."""
    forecast = method.predict(history)
    kw = np.sort(forecast.kw, axis=0)
    # The load may have changed unseen since the last reading, so silence widens the band.
    kw = kw[1] + (kw - kw[1]) * (1 + history.silent_hours / (7 * 24)) ** 0.2
    return replace(forecast, kw=kw if (history.kw < 0).any() else kw.clip(0))
