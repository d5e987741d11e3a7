"""Weather given at any step, read at the times or days that a method needs."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from taiqu.core.arrays import DAY, HOUR, MINUTE, Floats, Times, ratio
from taiqu.core.calendar import Span
from taiqu.core.grid import Grid, midnights

LONGEST_BRIDGE = 3 * DAY  # Longer holes stay unknown.
TOTALS = frozenset({"rain_mm"})  # Amounts per row, where other columns are levels.


@dataclass(frozen=True, eq=False)
class Weather:
    """Each column's known stamps, in order, and its values. An absent column reads as NaN."""

    columns: Mapping[str, tuple[Times, Floats]] = field(default_factory=dict)

    @staticmethod
    def from_table(table: pl.DataFrame) -> "Weather":
        """From one place's rows of the weather table."""
        means = table.drop("area", strict=False).group_by("time").mean().sort("time")
        times, columns = means["time"].to_numpy(), {}
        for name in sorted(set(means.columns) - {"time"}):
            values = means[name].cast(pl.Float64).to_numpy()
            if (known := np.isfinite(values)).any():
                columns[name] = (times[known], values[known])
        return Weather(columns)

    def step(self, name: str) -> np.timedelta64:
        """The usual time between a column's rows; a day for a single row."""
        gaps = np.diff(self.columns[name][0])
        return np.sort(gaps)[(len(gaps) - 1) // 2] if len(gaps) else DAY

    def on(self, name: str, grid: Grid) -> Floats:
        """A column in the middle of each interval, by straight lines between its rows."""
        if name not in self.columns:
            return np.full(len(grid), np.nan)
        (stamps, values), step = self.columns[name], self.step(name)
        if step > 12 * HOUR:  # A daily row describes the whole day that it starts.
            stamps, reach = stamps + step // 2, step // 2
        else:
            reach = step
        times = grid.times + grid.step_minutes * MINUTE // 2
        after = np.searchsorted(stamps, times)
        later, earlier = stamps[after.clip(max=len(stamps) - 1)], stamps[(after - 1).clip(0)]
        bridged = (earlier < times) & (times <= later) & (later - earlier <= LONGEST_BRIDGE)
        near = np.minimum(np.abs(times - earlier), np.abs(later - times)) <= reach
        line = np.interp(times.astype(np.int64), stamps.astype(np.int64), values)
        return np.where(bridged | near, line, np.nan)

    def daily(self, name: str, span: Span, timezone: str | None) -> Floats:
        """Each day's mean, or its total for rain. NaN with under half of the day's rows."""
        if name not in self.columns:
            return np.full(len(span), np.nan)
        stamps, values = self.columns[name]
        edges = np.searchsorted(stamps, midnights(span, timezone))
        counts, per_day = np.diff(edges), max(DAY / self.step(name), 1)
        day = np.repeat(np.arange(len(span)), counts)
        mean = ratio(np.bincount(day, values[edges[0] : edges[-1]], len(span)), counts)
        return np.where(2 * counts >= per_day, mean * (per_day if name in TOTALS else 1), np.nan)
