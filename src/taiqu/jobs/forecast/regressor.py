"""Any scikit-learn regressor as a forecaster: one model for all areas, on lags and the calendar."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from taiqu.core.arrays import Floats
from taiqu.jobs.forecast.history import LoadHistory
from taiqu.jobs.forecast.past import DayTypeMeans, FadingMeans, Origin, filled, shifted

MOST_ROWS = 50_000


def _scale_kw(history: LoadHistory) -> float:
    return float(np.nanmean(np.abs(history.kw))) or 1


class LaggedRegression:
    """A row is one interval at one lead. Load is in units of its area's mean; no input is NaN."""

    def __init__(self, regressor: Any, seed: int) -> None:
        self.regressor, self.seed = regressor, seed
        self.weather: dict[str, tuple[float, float]] = {}  # Each column's mean and deviation.
        self.trained = False

    def fit(self, sample: Sequence[LoadHistory]) -> None:
        for history in sample:
            for name in history.forecast_weather(history.wanted_days.start):
                table = history.weather[name]
                self.weather.setdefault(
                    name, (float(np.nanmean(table)), float(np.nanstd(table)) or 1)
                )
        rng, rows, targets = np.random.default_rng(self.seed), [], []
        for history in sample:
            load, leads = history.kw / _scale_kw(history), range(1, history.ahead_days + 1)
            for origin in map(Origin, leads):
                usable = np.flatnonzero(np.isfinite(load + origin.seen(load)))
                cells = rng.permutation(usable)[: MOST_ROWS // len(sample) // len(leads)]
                rows.append(self._inputs(history, origin)[np.divmod(cells, history.per_day)])
                targets.append(load.take(cells))
        if any(map(len, targets)):
            self.regressor.fit(np.concatenate(rows), np.concatenate(targets))
            self.trained = True

    def predict(self, history: LoadHistory) -> Floats:
        kw = np.full((history.ahead_days, history.per_day), np.nan)
        for ahead, day in enumerate(history.wanted_days if self.trained else ()):
            origin = Origin.of(day, history.known.stop, history.per_day)
            kw[ahead] = self.regressor.predict(self._inputs(history, origin)[day])
        return kw * _scale_kw(history)

    def _inputs(self, history: LoadHistory, origin: Origin) -> Floats:
        """[day, slot, input], from what each day's origin knew."""
        load, days = history.kw / _scale_kw(history), history.days
        past = FadingMeans(origin.seen(load))
        usual = filled(past.mean(4), past.overall(4, 1))
        latest = filled(past.table, usual)
        angle = 2 * np.pi * np.arange(history.per_day) / history.per_day
        columns = [
            usual,
            latest,
            filled(shifted(load, origin.whole_weeks_days, np.nan), usual),
            filled(DayTypeMeans(load, days.working, origin).mean(7), usual),
            (latest - usual).mean(axis=1, keepdims=True),
            (latest - usual)[:, [origin.cut(history.per_day) - 1]],
            *(np.sin(angle), np.cos(angle), origin.lead_days / 7),
            *(values[:, None] for values in (days.weekday / 6, days.working, days.holiday)),
        ]
        for name, (mean, deviation) in self.weather.items():
            values = (history.weather.get(name, np.full_like(load, np.nan)) - mean) / deviation
            before = filled(FadingMeans(origin.seen(values)).mean(4), 0)
            columns += [filled(values, before), filled(values - before, 0)]
        return np.stack(np.broadcast_arrays(*columns), axis=-1, dtype=float)
