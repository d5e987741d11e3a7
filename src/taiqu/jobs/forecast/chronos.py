"""Chronos-2, a pretrained forecaster, from a model hub or a folder."""

from collections.abc import Sequence
from functools import cache
from typing import Any, Self

import numpy as np
from chronos import Chronos2Pipeline

from taiqu.core.messages import InputError, Message
from taiqu.jobs.forecast.history import ForecastMethod, LoadForecast, LoadHistory
from taiqu.neural.training import DEVICE
from taiqu.stats.bands import QUANTILES

# Each weather column costs as much time as the load itself.
MOST_COLUMNS = 3
LEAST_CORRELATION = 0.1


class Chronos(ForecastMethod):
    def fit(self, sample: Sequence[LoadHistory]) -> Self:
        """Nothing is learnt. The model is downloaded here, once, before the workers need it."""
        _pipeline(self.settings.forecast.chronos_model)
        return self

    def predict(self, history: LoadHistory) -> LoadForecast:
        known, future = history.known, history.future
        past = slice(
            max(known.start, known.stop - self.settings.forecast.chronos_context_points), known.stop
        )
        task: dict[str, Any] = {"target": history.kw.ravel()[past].astype(np.float32)}
        sizes = history.weather_correlations(list(history.weather))
        if names := [name for name in sizes if sizes[name] >= LEAST_CORRELATION][:MOST_COLUMNS]:
            columns = {name: history.weather[name].ravel().astype(np.float32) for name in names}
            task["past_covariates"] = {name: values[past] for name, values in columns.items()}
            task["future_covariates"] = {name: values[future] for name, values in columns.items()}
        quantiles, _ = _pipeline(self.settings.forecast.chronos_model).predict_quantiles(
            [task], future.stop - future.start, list(QUANTILES)
        )
        # Past forecasts would cost too much, so day-to-day changes stand in for its errors.
        changes = history.latest(np.diff(history.kw, axis=0, prepend=np.nan))
        kw = history.wanted(quantiles[0][0].double().numpy().T)
        return LoadForecast(kw, np.stack([changes] * history.ahead_days))


@cache
def _pipeline(name: str) -> Any:
    try:
        return Chronos2Pipeline.from_pretrained(name, device_map=str(DEVICE))
    except (OSError, ValueError) as error:
        raise InputError(Message("forecast.no_chronos_model", name=name, cause=error)) from error
