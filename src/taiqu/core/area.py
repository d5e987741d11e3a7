"""One transformer area over a window of days, as meters × time arrays."""

from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from taiqu.core.arrays import MINUTE, Floats, Ints, Mask, Texts, Times, row_counts
from taiqu.core.calendar import Days
from taiqu.core.grid import Grid, grid_of, restep
from taiqu.core.weather import Weather

NO_AREA = ""  # A meter of no known area is an `Area` of its own, with this id.
ONLY_AREA = "all"  # The id where no area is given anywhere.
MOST_SPOT_READINGS = 6  # In a day.


@dataclass(frozen=True, eq=False)
class Meters:
    """An area's meters, sorted by id. Every other array refers to them by row."""

    ids: Texts
    role: Texts  # head, customer or generator.
    phase: Texts  # As listed; empty if unknown.
    listed: Mask  # [meter, day]: in service, and in this area.
    multiplier: Floats  # [meter, day]; NaN where the archive leaves it empty.
    # Listed as a feed-in meter (发电上网关口). Its role is `customer`.
    feed_in: Mask = field(default_factory=lambda: np.zeros(1, bool))

    def __len__(self) -> int:
        return len(self.ids)


@dataclass(frozen=True, eq=False)
class Curves:
    """One channel of the meters that report it at one step, on the primary side."""

    channel: str
    grid: Grid
    rows: Ints  # Into `Meters`, ascending.
    values: Floats  # [row, time]; measured values, and NaN.
    rejected: Floats | None = None  # [row, time]; raw values that became gaps, NaN elsewhere.

    @cached_property
    def day_hashes(self) -> NDArray[np.uint64]:
        """[row, day]: equal for days with the same values and gaps."""
        days = np.ascontiguousarray(self.grid.to_days(self.values), np.float64)
        bits = days.view(np.uint64)
        return np.einsum("rdt,t->rd", bits ^ (bits >> 32), _odd_weights(days.shape[2]))

    @cached_property
    def spot(self) -> Mask:
        """[row]: currents or voltages that are read a few times a day, and form no curve."""
        if self.channel.startswith(("kw", "kvar")):
            return np.zeros(len(self.rows), bool)
        known = ~np.isnan(self.values)
        few = row_counts(known) <= MOST_SPOT_READINGS * (len(self.grid.edges) - 1)
        few[few] = self.grid.daily_sum(known[few]).max(axis=1) <= MOST_SPOT_READINGS
        return few


@cache
def _odd_weights(count: int) -> NDArray[np.uint64]:
    return 2 * np.random.default_rng(0).integers(2**63, size=count, dtype=np.uint64) + 1


@dataclass(frozen=True, eq=False)
class Registers:
    """Register readings as they came, before the multiplier, sorted by meter and time."""

    rows: Ints
    times: Times
    import_kwh: Floats
    export_kwh: Floats
    # On rows that give a day's or month's energy instead: see `quality.registers.periods`.
    periods: dict[str, Floats] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Energy:
    """One direction's checked registers at each midnight, on the primary side.

    `total_kwh[m, j] - total_kwh[m, i]` is the energy from the start of day i to the start of day j,
    where both are known and their `segment` is the same. A new meter starts a new segment.
    """

    total_kwh: Floats  # [meter, day + 1]; NaN where unread.
    segment: Ints  # [meter, day + 1]

    @property
    def daily_kwh(self) -> Floats:
        """[meter, day]; NaN unless both of the day's midnights were read."""
        return np.where(np.diff(self.segment) == 0, np.diff(self.total_kwh), np.nan)


@dataclass(frozen=True)
class Problem:
    """Something wrong with the data. Its wording is `problem.CODE`, filled from `values`."""

    code: str
    meter: str | None
    start: np.datetime64
    end: np.datetime64  # Exclusive.
    count: int
    values: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Area:
    """All areas of a batch share their days. `expected` says which part holds this one's data."""

    id: str
    days: Days
    timezone: str | None
    meters: Meters
    curves: tuple[Curves, ...]  # A meter's channel is in one of them at most.
    registers: Registers
    weather: Weather
    capacity_kva: float  # NaN if unknown.
    office: str | None
    first_time: np.datetime64  # The first and last stamps of its curves; NaT without any.
    last_time: np.datetime64
    imported: Energy | None = None  # Set by `quality.clean`; None without such registers.
    exported: Energy | None = None
    problems: tuple[Problem, ...] = ()  # Found while gridding and cleaning.

    def grid(self, step_minutes: int) -> Grid:
        return grid_of(self.days.span, step_minutes, self.timezone)

    def channel(self, name: str) -> list[Curves]:
        """A channel's curves, the finest step first."""
        return [curves for curves in self.curves if curves.channel == name]

    def expected(self, curves: Curves) -> Mask:
        """[row, time]: where a reading was due. A gap is NaN where one was due."""
        grid = curves.grid
        ends = grid.times + grid.step_minutes * MINUTE
        spanned = (ends > self.first_time) & (grid.times <= self.last_time)
        due = grid.by_interval(self.meters.listed[curves.rows]) & spanned
        due[curves.spot] &= ~np.isnan(curves.values[curves.spot])
        return due

    def power(self) -> list[Curves]:
        """Each meter's total kW, once: its `kw`, or else the sum of the phases that it reports."""
        totals = self.channel("kw")
        phased = [curves for curves in self.curves if curves.channel.startswith("kw_")]
        if not phased:
            return totals
        grid = max((curves.grid for curves in phased), key=lambda grid: grid.step_minutes)
        total = np.zeros((len(self.meters), len(grid)))
        wanted = np.zeros(len(self.meters), bool)
        for curves in phased:
            total[curves.rows] += restep(curves.values, curves.grid, grid)
            wanted[curves.rows] = True
        for curves in totals:
            wanted[curves.rows] = False
        summed = [Curves("kw", grid, np.flatnonzero(wanted), total[wanted])] if wanted.any() else []
        return sorted(totals + summed, key=lambda curves: curves.grid.step_minutes)
