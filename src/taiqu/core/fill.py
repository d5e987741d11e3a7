"""The trade's simple estimates. Each uses a meter's own readings and nothing else."""

import numpy as np

from taiqu.core.arrays import Floats, Ints, ratio, runs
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


def like_day_weights(days: Days) -> Floats:
    """[day, other day]: nearer days, those of the same kind, and the same weekday count more."""
    apart = np.abs(np.subtract.outer(np.arange(len(days)), np.arange(len(days))))
    kind = np.where(np.equal.outer(days.working, days.working), 1 + (apart % 7 == 0), 0.3)
    return np.exp(-apart / LIKE_DAY_FADE_DAYS) * kind * (apart > 0)


def like_day(values: Floats, grid: Grid, days: Days) -> Floats:
    """[row, time]: the weighted mean of that time on other days; NaN if none has it."""
    table, weights = grid.to_days(values), like_day_weights(days)
    known = ~np.isnan(table)
    return grid.from_days(ratio(weights @ np.where(known, table, 0), weights @ known.astype(float)))


def gap_lengths(values: Floats) -> Ints:
    """The length of the gap that each NaN of [row, time] lies in, in row-major order."""
    _, starts, ends = runs(np.isnan(values))
    return np.repeat(ends - starts, ends - starts)


def by_rules(values: Floats, grid: Grid, days: Days) -> Floats:
    """[row, time] with lines across gaps of up to two hours, and like days in longer ones."""
    filled = linear(values)
    long = np.zeros(values.shape, bool)
    long[np.isnan(values)] = gap_lengths(values) * grid.step_hours > SHORT_GAP_HOURS
    if (rows := long.any(axis=1)).any():
        usual = like_day(values[rows], grid, days)
        filled[rows] = np.where(long[rows] & ~np.isnan(usual), usual, filled[rows])
    return filled
