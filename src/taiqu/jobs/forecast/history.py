"""What every forecasting method is given, and what it gives back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Protocol

import numpy as np
import polars as pl

from taiqu.core.arrays import Floats, Ints, Times
from taiqu.core.calendar import Days, Span
from taiqu.core.grid import Grid, grid_of, restep
from taiqu.core.settings import Settings
from taiqu.core.step import Batch, Context, Model
from taiqu.core.weather import Weather
from taiqu.stats.association import pearson

QUANTILES = (0.1, 0.5, 0.9)
ERROR_DAYS = 28
COVERED_SHARE = 0.75  # Of a day, for a weather column to count as forecast on it.


@dataclass(frozen=True, eq=False)
class History:
    """One area by the local clock, from some day before its first reading to the last day wanted.

    The last `ahead_days` hold weather but no load. At least one load value is known.
    """

    area: str
    days: Days
    kw: Floats  # [day, slot]
    weather: Mapping[str, Floats]  # [day, slot]
    ahead_days: int

    @property
    def per_day(self) -> int:
        return self.kw.shape[1]

    @cached_property
    def known(self) -> slice:
        """From the first reading to the last, as places in `kw.ravel()`."""
        places = np.flatnonzero(~np.isnan(self.kw))
        return slice(int(places[0]), int(places[-1]) + 1)

    @property
    def wanted_days(self) -> range:
        return range(len(self.days) - self.ahead_days, len(self.days))

    @property
    def silent_hours(self) -> float:
        """From the end of the last reading to the start of the days wanted."""
        return (self.wanted_days.start * self.per_day - self.known.stop) * 24 / self.per_day

    @property
    def future(self) -> slice:
        """The places from the last reading to the end, less whole weeks of a long silence."""
        skipped_weeks = max(int(self.silent_hours // (7 * 24)) - 1, 0)
        return slice(self.known.stop + skipped_weeks * 7 * self.per_day, self.kw.size)

    def forecast_weather(self, day: int) -> tuple[str, ...]:
        """The weather columns that cover a day."""
        shares = {name: np.isfinite(table[day]).mean() for name, table in self.weather.items()}
        return tuple(name for name, share in shares.items() if share >= COVERED_SHARE)

    def weather_ties(self, names: Sequence[str]) -> dict[str, float]:
        """How closely each column's change over a week goes with the load's, the closest first."""

        def change(table: Floats) -> Floats:
            return (table[7:] - table[:-7]).ravel()

        found = {name: pearson(change(self.kw), change(self.weather[name])) for name in names}
        ties = {name: abs(float(np.nan_to_num(r))) for name, r in found.items()}
        return dict(sorted(ties.items(), key=lambda tie: -tie[1]))

    def latest(self, table: Floats) -> Floats:
        """The rows of [day, slot] for the `ERROR_DAYS` before the days wanted."""
        rows = table[: self.wanted_days.start][-ERROR_DAYS:]
        return np.concatenate([np.full((ERROR_DAYS - len(rows), self.per_day), np.nan), rows])

    def wanted(self, values: Floats) -> Floats:
        """The days wanted as [..., day, slot], from [..., time] that ends where they end."""
        last = values[..., -self.ahead_days * self.per_day :]
        return last.reshape(*values.shape[:-1], self.ahead_days, self.per_day)


@dataclass(frozen=True, eq=False)
class Forecast:
    """The errors show how this area's misses go together over a day, and with other areas'."""

    kw: Floats  # [quantile, day wanted, slot]
    errors_kw: Floats  # [day wanted, one of ERROR_DAYS, slot]; NaN where there is none.
    fallback: str | None = None  # The method that stood in, where the history was too short.


class Method(Protocol):
    def fit(self, sample: Sequence[History], settings: Settings) -> Model:
        """What the areas have in common. The sample may be empty."""

    def predict(self, history: History, model: Model, settings: Settings) -> Forecast:
        """One area's days wanted."""


def known_span(context: Context) -> Span:
    """The days that are looked back on."""
    days, origin = context.settings.forecast.history_days, context.as_of
    return Span(origin, origin).widened(days - 1, 0) & Span(context.span.first, origin)


def wanted_span(context: Context) -> Span:
    return Span(context.as_of, context.as_of).widened(-1, context.settings.days)


class Historian:
    """Makes the histories of one origin, and shares the weather between them."""

    def __init__(self, context: Context, known: Span) -> None:
        self.known, self.timezone = known, context.timezone
        self.ahead_days = context.settings.days
        self.days = context.calendar.days(known.widened(0, self.ahead_days))
        self._weather = cache(self._weather_on)

    def grid(self, step_minutes: int) -> Grid:
        return grid_of(self.days.span, step_minutes, self.timezone)

    def history(
        self, area: str, times: Times, kw: Floats, steps_minutes: Ints, weather: Weather
    ) -> History | None:
        """At the step of the latest reading. None without a reading in the known days."""
        starts = self.grid(60).times[self.grid(60).edges[[0, len(self.known)]]]
        usable = (times >= starts[0]) & (times < starts[1]) & np.isfinite(kw)
        if not usable.any():
            return None
        times, kw, steps_minutes = times[usable], kw[usable], steps_minutes[usable]
        grid = self.grid(int(steps_minutes[times.argmax()]))
        values = np.full(len(grid), np.nan)
        for step in np.flatnonzero(np.bincount(steps_minutes)):
            source, own = self.grid(int(step)), steps_minutes == step
            placed = np.full(len(source), np.nan)
            placed[(times[own] - starts[0]) // np.timedelta64(step, "m")] = kw[own]
            values = np.where(np.isnan(values), restep(placed, source, grid), values)
        table = grid.to_days(values)
        return History(area, self.days, table, self._weather(weather, grid), self.ahead_days)

    @staticmethod
    def _weather_on(weather: Weather, grid: Grid) -> dict[str, Floats]:
        return {name: grid.to_days(weather.on(name, grid)) for name in weather.columns}

    def histories(self, batch: Batch) -> list[History]:
        """Of the batch's areas that have load."""
        load = batch.tables.get("load", pl.DataFrame())
        if load.is_empty():
            return []
        runs = load.select(pl.col("area").rle()).unnest("area")
        columns = [load[name].to_numpy() for name in ("time", "kw", "step_minutes")]
        found = (
            self.history(area, times, kw, steps, batch.weather(area))
            for area, times, kw, steps in zip(
                runs["value"],
                *(np.split(column, runs["len"].cum_sum().to_list()[:-1]) for column in columns),
                strict=True,
            )
        )
        return [history for history in found if history]
