"""The trade's simple estimates. Each uses a meter's own readings and nothing else."""

from functools import lru_cache

import numpy as np

from taiqu.core.arrays import Floats, Ints, Mask, ranges, ratio, runs
from taiqu.core.calendar import Days
from taiqu.core.grid import Grid

SHORT_GAP_HOURS = 2
LIKE_DAY_FADE_DAYS = 7


def linear(values: Floats) -> Floats:
    """[row, time] with straight lines across gaps, level past the ends. Empty rows stay empty."""
    filled, gaps = values.copy(), np.isnan(values)
    for row in np.flatnonzero(gaps.any(axis=1) & ~gaps.all(axis=1)):
        holes, known = np.flatnonzero(gaps[row]), np.flatnonzero(~gaps[row])
        filled[row, holes] = np.interp(holes, known, values[row, known])
    return filled


@lru_cache(maxsize=8)
def like_day_weights(days: Days) -> Floats:
    """[day, other day]: nearer days, those of the same kind, and the same weekday count more.

    Shared between callers: never write to it.
    """
    apart = np.abs(np.subtract.outer(np.arange(len(days)), np.arange(len(days))))
    kind = np.where(np.equal.outer(days.working, days.working), 1 + (apart % 7 == 0), 0.3)
    return np.exp(-apart / LIKE_DAY_FADE_DAYS) * kind * (apart > 0)


def like_day(values: Floats, grid: Grid, days: Days) -> Floats:
    """[row, time]: the weighted mean of that time on other days; NaN if none has it."""
    return grid.from_days(_like_day_means(grid.to_days(values), days))


def _like_day_at(values: Floats, grid: Grid, days: Days, rows: Ints, times: Ints) -> Floats:
    """`like_day` in these cells alone."""
    columns, column = np.unique(rows * grid.per_day + grid.slot[times], return_inverse=True)
    table = grid.to_days(values)[columns // grid.per_day, :, columns % grid.per_day].T
    return _like_day_means(table, days)[grid.day[times], column]


def _like_day_means(table: Floats, days: Days) -> Floats:
    """Of [..., day, column]."""
    known, weights = ~np.isnan(table), like_day_weights(days)
    return ratio(weights @ np.where(known, table, 0), weights @ known.astype(float))


def gap_lengths(values: Floats) -> Ints:
    """The length of the gap that each NaN of [row, time] lies in, in row-major order."""
    _, starts, ends = runs(np.isnan(values))
    return np.repeat(ends - starts, ends - starts)


def by_rules(values: Floats, grid: Grid, days: Days, wanted: Mask | None = None) -> Floats:
    """[row, time] with lines across gaps of up to two hours, and like days in longer ones.

    With `wanted` as [row, day], a gap that lies wholly on other days stays.
    """
    rows, starts, ends = runs(np.isnan(values))
    kept = ends - starts < len(grid)
    if wanted is not None:
        count, first, last = wanted.cumsum(axis=1), grid.day[starts], grid.day[ends - 1]
        kept &= wanted[rows, first] | (count[rows, last] > count[rows, first])
    rows, starts, ends = rows[kept], starts[kept], ends[kept]
    lengths = ends - starts
    # Past the first or the last reading the line is level.
    before = values[rows, np.where(starts > 0, starts - 1, ends)]
    after = values[rows, np.where(ends < len(grid), ends, starts - 1)]
    gap, time = np.arange(len(rows)).repeat(lengths), ranges(starts, lengths)
    guess = ((after - before) / (lengths + 1))[gap] * (time - starts[gap] + 1) + before[gap]
    if (long := (lengths * grid.step_hours > SHORT_GAP_HOURS)[gap]).any():
        usual = _like_day_at(values, grid, days, rows[gap[long]], time[long])
        guess[long] = np.where(np.isnan(usual), guess[long], usual)
    filled = values.copy()
    filled[rows[gap], time] = guess
    return filled
