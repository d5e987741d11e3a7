"""The forecasting methods by name, and what holds for the results of them all."""

from dataclasses import replace

import numpy as np

from taiqu.core.extras import find_method
from taiqu.core.settings import Settings
from taiqu.core.step import Model
from taiqu.jobs.forecast.history import Forecast, History, Method

METHODS = {
    "auto": "taiqu.jobs.forecast.auto",
    "last-week": "taiqu.jobs.forecast.last_week",
    "diff-rbf": "taiqu.jobs.forecast.rbf:DIFF_RBF",
    "rbf": "taiqu.jobs.forecast.rbf:RBF",
    "bp": "taiqu.jobs.forecast.networks:BP",
    "lstm": "taiqu.jobs.forecast.networks:LSTM",
    "chronos": "taiqu.jobs.forecast.foundation",
    "blend": "taiqu.jobs.forecast.blend",
}


def method_named(name: str) -> Method:
    return find_method(METHODS, name)


def forecast_of(history: History, method: Method, model: Model, settings: Settings) -> Forecast:
    """With its quantiles in order, and no feed-in from an area that has never had any."""
    found = method.predict(history, model, settings)
    kw = np.sort(found.kw, axis=0)
    # A method's errors say what a longer lead costs. The silence may hide a change as well.
    kw = kw[1] + (kw - kw[1]) * (1 + history.silent_hours / (7 * 24)) ** 0.2
    return replace(found, kw=kw if (history.kw < 0).any() else kw.clip(0))
