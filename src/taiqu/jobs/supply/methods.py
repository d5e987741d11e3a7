"""The supply methods by name, and the wrapper for the caller's own."""

from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from typing import Any, Self

import numpy as np

from taiqu.core.arrays import Floats, ratio
from taiqu.core.method import Adapter, Registry
from taiqu.jobs.supply.history import SupplyForecast, SupplyHistory
from taiqu.jobs.supply.last_year import LastYear, banded, daily_means

HELD_OUT_MONTHS = 12  # At most a third of the history.


class SupplyAdapter(Adapter[Sequence[SupplyHistory], SupplyHistory, SupplyForecast]):
    """`predict(history)` returns the kWh of each month to forecast, or NaN where it has no answer.

    The band comes from the errors on the last months of a copy that was fitted without them.
    """

    def fit(self, sample: Sequence[SupplyHistory]) -> Self:
        self.held_out_months = max(map(_held_out_months, sample), default=0)
        earlier = [history.earlier(self.held_out_months) for history in sample]
        self.fitted = self.fitted_copy([_copy(history) for history in sample])
        self.fitted_earlier = self.fitted_copy([past for past in earlier if len(past.seen_months)])
        return self

    def predict(self, history: SupplyHistory) -> SupplyForecast:
        timeline, rule = history.timeline, LastYear(self.settings).predict(history)
        means_kwh = self._daily_means(self.fitted, _copy(history))
        if np.isnan(means_kwh).any():
            return replace(rule, fallback="last-year")
        backs = np.arange(min(self.held_out_months, _held_out_months(history))) + 1
        past = np.full(len(backs), np.nan)
        for back in backs.tolist():
            with suppress(Exception):  # The shortened history may be too short for the method.
                past[back - 1] = self._daily_means(self.fitted_earlier, history.earlier(back))[0]
        errors = ratio(daily_means(history)[timeline.origin - backs] - past, np.abs(past))
        ahead = timeline.month - timeline.origin
        day_kwh = np.where(ahead < 0, rule.day_kwh, means_kwh[ahead.clip(0)])
        return banded(history, day_kwh, errors)

    def _daily_means(self, estimator: Any, history: SupplyHistory) -> Floats:
        month_kwh = self.checked(estimator.predict(history), (history.ahead_months,))
        return month_kwh / np.diff(history.timeline.edges)[history.timeline.origin :]


def _copy(history: SupplyHistory) -> SupplyHistory:
    """One that the caller's method may write to. The timeline stays shared."""
    return deepcopy(history, {id(history.timeline): history.timeline})


def _held_out_months(history: SupplyHistory) -> int:
    return min(HELD_OUT_MONTHS, (history.timeline.origin - int(history.seen_months[0])) // 3)


METHODS = Registry(
    "supply",
    {
        "auto": "auto:AutoSupply",
        "gan-resnet": "networks:GanResnet",
        "even-resnet": "networks:EvenResnet",
        "resnet": "networks:MonthlyResnet",
        "cnn": "networks:MonthlyCnn",
        "last-year": "last_year:LastYear",
    },
    SupplyAdapter,
)
