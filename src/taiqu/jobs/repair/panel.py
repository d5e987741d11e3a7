"""What every repair method takes and gives: a panel of series on one grid, and its fill."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np

from taiqu.core.area import Area
from taiqu.core.arrays import Floats, Ints, Mask, Texts
from taiqu.core.calendar import Days
from taiqu.core.grid import Grid, restep
from taiqu.core.method import Method
from taiqu.core.weather import Weather

MOST_SERIES = 160  # Methods may cost the square of this, so a larger area is several panels.
MOST_CELLS = 1_300_000  # And fewer at fine steps, for the sake of memory.


@dataclass(frozen=True, eq=False)
class Panel:
    """The series that a repair method sees at once: every channel of some of an area's meters.

    Each series has at least one reading.

    Attributes
    ----------
    values : [series, time]
        Readings on the primary side, in kW, kvar, V or A, and NaN in gaps.
    wanted : [series, time]
        True in the gaps to fill.
    meter, channel, head : [series]
        Each series' row in `area.meters`, its channel, such as `kw`, and whether its meter is the
        head meter.
    grid, days, weather
        `grid.times` and `grid.step_minutes`, the calendar, and `weather.on("temp_c", grid)`.
    """

    values: Floats
    wanted: Mask
    meter: Ints
    channel: Texts
    head: Mask
    grid: Grid
    days: Days
    weather: Weather
    seed: int

    @cached_property
    def cells(self) -> tuple[Ints, Ints]:
        """Series and time of the wanted cells, in the order in which fills list them."""
        places = np.flatnonzero(self.wanted)
        series = places // len(self.grid)
        return series, places - series * len(self.grid)

    @cached_property
    def quantity(self) -> Texts:
        return np.strings.partition(self.channel, "_")[0]

    def copy(self) -> "Panel":
        """One that the caller's method may write to."""
        return replace(self, values=self.values.copy(), wanted=self.wanted.copy())

    def masked(self, hidden: Mask) -> "Panel":
        """With these readings as the only gaps to fill. No series loses all its readings."""
        known = ~np.isnan(self.values)
        hidden = hidden & known & (known & ~hidden).any(axis=1, keepdims=True)
        return replace(self, values=np.where(hidden, np.nan, self.values), wanted=hidden)


@dataclass(frozen=True, eq=False)
class Fill:
    """An estimate for each of a panel's wanted cells."""

    value: Floats
    below: Floats  # From the value down to P10.
    above: Floats  # From the value up to P90.
    variance: Floats
    fallback: Mask  # Where the method had no answer, and the trade's rules stand in.


RepairMethod: TypeAlias = Method[Sequence[Panel], Panel, Fill]


def panels_of(
    area: Area, values: Sequence[Floats], wanted: Sequence[Mask], seed: int
) -> Iterator[tuple[Panel, Ints]]:
    """The area's panels, each with the index into `area.curves` of each of its series.

    `values` and `wanted` have an array for each of `area.curves`. A panel has one sampling
    interval. What its meters and the head meter report at others is included, but not filled.
    """
    head = area.meters.role == "head"
    read = [~np.isnan(table).all(axis=1) for table in values]
    seed = zlib.crc32(area.id.encode(), seed)
    for step in sorted({curves.grid.step_minutes for curves in area.curves}):
        grid = area.grid(step)
        on_grid = [curves.grid.step_minutes == step for curves in area.curves]
        rows = np.concatenate(
            [c.rows for c, kept in zip(area.curves, on_grid, strict=True) if kept]
        )
        counts = np.bincount(rows, minlength=len(head))
        parts = -(-len(rows) // min(MOST_SERIES, max(MOST_CELLS // len(grid), 1)))
        part = (np.cumsum(counts) - counts) * parts // len(rows)
        for number in np.unique(part[rows]):
            members, blocks = (part == number) & (counts > 0), []
            for place, curves in enumerate(area.curves):
                to_fill = members[curves.rows] & on_grid[place]
                picks = np.flatnonzero((members | head)[curves.rows] & read[place])
                table = restep(values[place][picks], curves.grid, grid)
                if on_grid[place]:
                    gaps = wanted[place][picks] & to_fill[picks, None]
                else:
                    kept = ~np.isnan(table).all(axis=1)
                    picks, table = picks[kept], table[kept]
                    gaps = np.zeros(table.shape, bool)
                blocks.append((table, gaps, curves.rows[picks], np.full(len(picks), place)))
            table, gaps, meter, places = (np.concatenate(b) for b in zip(*blocks, strict=True))
            if len(table):
                channel = np.array([curves.channel for curves in area.curves])[places]
                context = (grid, area.days, area.weather, seed)
                yield Panel(table, gaps, meter, channel, head[meter], *context), places


def gaps_together(panel: Panel) -> Ints:
    """A group number for each series: a meter's channels that go missing at the same times.

    Phases of one quantity are always a group.
    """
    if len(np.unique(panel.meter)) == len(panel.meter):
        return np.arange(len(panel.meter))
    _, group = np.unique(
        np.strings.add(panel.meter.astype(str), panel.quantity), return_inverse=True
    )
    gaps = np.isnan(panel.values)
    for meter in np.flatnonzero(np.bincount(panel.meter) > 1):
        series = np.flatnonzero(panel.meter == meter)
        missing = gaps[series].astype(np.float32)
        shared = missing @ missing.T
        linked = 2 * shared >= np.maximum.outer(shared.diagonal(), shared.diagonal())
        for first, second in np.argwhere(np.triu(linked, 1)):
            group[group == group[series[second]]] = group[series[first]]
    return group
