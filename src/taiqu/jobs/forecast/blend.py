"""A weighted mean of `auto` and Chronos-2, quantile by quantile."""

from collections.abc import Sequence

import numpy as np

from taiqu.core.settings import Settings
from taiqu.core.step import Model
from taiqu.jobs.forecast import auto, foundation
from taiqu.jobs.forecast.auto.drivers import unusual
from taiqu.jobs.forecast.history import Forecast, History

LASTING_SHARE = 0.3  # Chronos-2's part, however long the history.
EARLY_SHARE = 0.4  # And so much more at first, halving as `auto` gets data to learn from.
HALVING_DAYS = 45
UNUSUAL_FACTOR = 0.3  # Chronos-2 knows no calendar.


def fit(sample: Sequence[History], settings: Settings) -> Model:
    return {**foundation.fit(sample, settings), **auto.fit(sample, settings)}


def predict(history: History, model: Model, settings: Settings) -> Forecast:
    ours, theirs = (method.predict(history, model, settings) for method in (auto, foundation))
    read_days = np.isfinite(history.kw).sum() / history.per_day
    share = LASTING_SHARE + EARLY_SHARE * 0.5 ** (read_days / HALVING_DAYS)
    shares = share * np.where(unusual(history.days), UNUSUAL_FACTOR, 1)[history.wanted_days, None]
    return Forecast(ours.kw + shares * (theirs.kw - ours.kw), ours.errors_kw)
