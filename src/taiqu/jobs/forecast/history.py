"""What every forecasting method is given, and what it gives back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import TypeAlias

import numpy as np

from taiqu.core.area import Area
from taiqu.core.arrays import MINUTE, Floats, Ints, Times
from taiqu.core.calendar import Calendar, Days, Span
from taiqu.core.grid import Grid, grid_of, restep
from taiqu.core.method import Method
from taiqu.core.weather import Weather
from taiqu.jobs.forecast.past import filled
from taiqu.jobs.known_load import uncopied_load
from taiqu.stats.association import pearson

MINUTE_US = 60_000_000
ERROR_DAYS = 28
COVERED_SHARE = 0.75  # Of a day, for a weather column to count as forecast on it.


@dataclass(frozen=True, eq=False)
class LoadHistory:
    """One area's load by the local clock, and then the days to forecast.

    At least one load value is known.

    Attributes
    ----------
    area
        The area's id.
    days
        The calendar of every row: `days.dates`, `days.weekday`, `days.working`, `days.holiday`.
    kw : [day, slot]
        Load in kW, with NaN in gaps. The last `ahead_days` rows are the days to forecast, all NaN.
    weather : {name: [day, slot]}
        Each weather column, such as `temp_c`. It covers the days to forecast where it was given.
    ahead_days
        How many days to forecast.
    """

    area: str
    days: Days
    kw: Floats
    weather: Mapping[str, Floats]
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

    def earlier(self, days: int) -> "LoadHistory | None":
        """A copy as it stood so many days before. None if no load was known by then."""
        count = len(self.days) - days
        kw = self.kw[: max(count, 0)].copy()
        kw[-self.ahead_days :] = np.nan
        if np.isnan(kw).all():
            return None
        weather = {name: table[:count].copy() for name, table in self.weather.items()}
        calendar_days = self.days.calendar.days(self.days.span.widened(0, -days))
        return replace(self, days=calendar_days, kw=kw, weather=weather)

    def since(self, day: int) -> "LoadHistory":
        """Without the rows before this one."""
        weather = {name: table[day:] for name, table in self.weather.items()}
        days = self.days.calendar.days(self.days.span.widened(-day, 0))
        return replace(self, days=days, kw=self.kw[day:], weather=weather) if day else self

    def wanted_grid(self, timezone: str | None) -> Grid:
        """The intervals to forecast."""
        last = self.days.span.last
        span = Span(last, last).widened(self.ahead_days - 1, 0)
        return grid_of(span, 1440 // self.per_day, timezone)

    def forecast_weather(self, day: int) -> tuple[str, ...]:
        """The weather columns that cover a day."""
        shares = {name: np.isfinite(table[day]).mean() for name, table in self.weather.items()}
        return tuple(name for name, share in shares.items() if share >= COVERED_SHARE)

    def weather_correlations(self, names: Sequence[str]) -> dict[str, float]:
        """How closely each column's change over a week goes with the load's, the closest first."""

        def change(table: Floats) -> Floats:
            return (table[7:] - table[:-7]).ravel()

        signed = {name: pearson(change(self.kw), change(self.weather[name])) for name in names}
        sizes = {name: abs(float(np.nan_to_num(r))) for name, r in signed.items()}
        return dict(sorted(sizes.items(), key=lambda item: -item[1]))

    def latest(self, table: Floats) -> Floats:
        """The rows of [day, slot] for the `ERROR_DAYS` before the days wanted."""
        rows = table[: self.wanted_days.start][-ERROR_DAYS:]
        return np.concatenate([np.full((ERROR_DAYS - len(rows), self.per_day), np.nan), rows])

    def wanted(self, values: Floats) -> Floats:
        """The days wanted as [..., day, slot], from [..., time] that ends where they end."""
        last = values[..., -self.ahead_days * self.per_day :]
        return last.reshape(*values.shape[:-1], self.ahead_days, self.per_day)


@dataclass(frozen=True, eq=False)
class LoadForecast:
    """The past errors show how errors correlate over a day, and between areas."""

    kw: Floats  # [quantile, day wanted, slot]
    errors_kw: Floats  # [day wanted, one of ERROR_DAYS, slot]; NaN where there is none.
    fallback: str | None = None  # The method that stood in, where the history was too short.


ForecastMethod: TypeAlias = Method[Sequence[LoadHistory], LoadHistory, LoadForecast]


class HistoryBuilder:
    """Builds the histories of one origin. Areas with the same weather share its arrays."""

    def __init__(
        self, known: Span, ahead_days: int, calendar: Calendar, timezone: str | None
    ) -> None:
        self.known, self.ahead_days, self.timezone = known, ahead_days, timezone
        self.days = calendar.days(known.widened(0, ahead_days))
        self._weather = cache(self._weather_on)

    def grid(self, step_minutes: int) -> Grid:
        return grid_of(self.days.span, step_minutes, self.timezone)

    def from_rows(
        self, area: str, times: Times, kw: Floats, steps_minutes: Ints, weather: Weather
    ) -> LoadHistory | None:
        """At the step of the latest reading. None without a reading in the known days."""
        starts = self.grid(60).times[self.grid(60).edges[[0, len(self.known)]]]
        minutes = (times.astype("M8[us]", copy=False).view(int) - starts.view(int)[0]) // MINUTE_US
        usable = (minutes >= 0) & (minutes < (starts[1] - starts[0]) // MINUTE) & np.isfinite(kw)
        if not usable.all():
            minutes, kw, steps_minutes = minutes[usable], kw[usable], steps_minutes[usable]
        if not len(minutes):
            return None
        grid = self.grid(int(steps_minutes[minutes.argmax()]))
        values = np.full(len(grid), np.nan)
        alike = steps_minutes.min() == steps_minutes.max()
        for step in (steps_minutes[:1] if alike else np.unique(steps_minutes)).tolist():
            source, at_step = self.grid(step), slice(None) if alike else steps_minutes == step
            placed = np.full(len(source), np.nan)
            placed[minutes[at_step] // step] = kw[at_step]
            values = filled(values, restep(placed, source, grid))
        table = grid.to_days(values)
        return LoadHistory(area, self.days, table, self._weather(weather, grid), self.ahead_days)

    @staticmethod
    def _weather_on(weather: Weather, grid: Grid) -> dict[str, Floats]:
        return {name: grid.to_days(weather.on(name, grid)) for name in weather.columns}

    def from_area(self, area: Area) -> LoadHistory | None:
        """From the readings of the known days alone, also where an unread customer is filled."""
        stop = area.days.index(self.known).stop
        curves = tuple(
            replace(c, values=np.where(c.grid.day < stop, c.values, np.nan))
            for c in area.curves
            if c.channel.startswith("kw")
        )
        if not (load := uncopied_load(replace(area, curves=curves))):
            return None
        grid, kw = load
        steps_minutes = np.full(len(grid), grid.step_minutes)
        return self.from_rows(area.id, grid.times, kw, steps_minutes, area.weather)
