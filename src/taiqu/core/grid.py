"""A regular time grid over whole local days."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from taiqu.core.arrays import MINUTE, Floats, Ints, Times, row_counts
from taiqu.core.calendar import Span

STEPS_MINUTES = tuple(step for step in range(1, 61) if 1440 % step == 0)


@dataclass(frozen=True, eq=False)
class Grid:
    """Interval starts, evenly spaced in real time: a day on which clocks change is short or long.

    Shared between callers: never write to these arrays.
    """

    step_minutes: int
    times: Times
    day: Ints  # Each interval's day, from 0.
    slot: Ints  # Each interval's place on the local clock, below `per_day`.
    edges: Ints  # Day d is `edges[d]:edges[d + 1]`.

    def __len__(self) -> int:
        return len(self.times)

    @property
    def per_day(self) -> int:
        return 1440 // self.step_minutes

    @property
    def step_hours(self) -> float:
        return self.step_minutes / 60

    @cached_property
    def even(self) -> bool:
        """Whether every day has `per_day` intervals."""
        return bool((np.diff(self.edges) == self.per_day).all())

    def to_days(self, values: Floats) -> Floats:
        """[..., time] as [..., day, slot]; may be a view. An hour that clocks skip is NaN."""
        shape = (*values.shape[:-1], len(self.edges) - 1, self.per_day)
        if self.even:
            return values.reshape(shape)
        days = np.full(shape, np.nan, values.dtype)
        days[..., self.day, self.slot] = values
        return days

    def from_days(self, days: Floats) -> Floats:
        """[..., day, slot] as [..., time]."""
        if self.even:
            return days.reshape(*days.shape[:-2], len(self))
        return days[..., self.day, self.slot]

    def by_interval(self, daily: NDArray[Any]) -> NDArray[Any]:
        """[..., day] repeated as [..., time]."""
        return np.repeat(daily, np.diff(self.edges), axis=-1)

    def daily_sum(self, values: NDArray[Any]) -> Floats:
        """[..., time] summed to [..., day]. A gap makes its day NaN; a mask is counted."""
        if values.dtype == bool and self.even:
            days = values.reshape(*values.shape[:-1], len(self.edges) - 1, self.per_day)
            return row_counts(days).astype(np.float64)
        return np.add.reduceat(values, self.edges[:-1], axis=-1, dtype=np.float64)

    def index(self, days: slice) -> slice:
        """The intervals of a slice of days."""
        return slice(int(self.edges[days.start]), int(self.edges[days.stop]))


def local_clock(time: pl.Expr, timezone: str | None) -> pl.Expr:
    """What the wall clock shows at an instant."""
    if timezone is None:
        return time
    return (
        time.dt.replace_time_zone("UTC").dt.convert_time_zone(timezone).dt.replace_time_zone(None)
    )


@lru_cache(maxsize=256)
def midnights(span: Span, timezone: str | None) -> Times:
    """The instant at which each day starts, and the one at which the last day ends."""
    dates = span.widened(0, 1).dates
    if timezone is None:
        return dates.astype("datetime64[us]")
    # Some zones skip midnight itself, so look for the first quarter hour of each date.
    around = np.arange(dates[0] - 1, dates[-1] + 2, 15 * MINUTE, dtype="datetime64[us]")
    clock = pl.select(local_clock(pl.lit(pl.Series(around)), timezone).cum_max()).to_series()
    return around[np.searchsorted(clock.to_numpy(), dates)]


@lru_cache(maxsize=64)
def grid_of(span: Span, step_minutes: int, timezone: str | None = None) -> Grid:
    starts = midnights(span, timezone)
    times = np.arange(starts[0], starts[-1], step_minutes * MINUTE)
    edges = np.searchsorted(times, starts)
    day = np.repeat(np.arange(len(span)), np.diff(edges))
    clock = pl.select(local_clock(pl.lit(pl.Series(times)), timezone)).to_series().to_numpy()
    slot = (clock - clock.astype("datetime64[D]")) // (step_minutes * MINUTE)
    return Grid(step_minutes, times, day, slot, edges)


def restep(values: Floats, source: Grid, target: Grid) -> Floats:
    """Interval means on another grid over the same days. A gap in any part is a gap."""
    if source.step_minutes == target.step_minutes:
        return values
    common = np.gcd(source.step_minutes, target.step_minutes)
    parts = target.step_minutes // common
    picks = np.arange(len(target) * parts) * common // source.step_minutes
    fine = values[..., picks.clip(max=len(source) - 1)]
    return fine.reshape(*values.shape[:-1], len(target), parts).mean(axis=-1)
