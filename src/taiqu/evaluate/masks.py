"""Patterns in which to hide known readings. Each gives a [row, time] mask, True where hidden."""

import numpy as np

from taiqu.core.arrays import Ints, Mask, ranges
from taiqu.core.grid import Grid


def at_random(rng: np.random.Generator, rows: int, grid: Grid, share: float) -> Mask:
    """Each reading on its own, with this chance."""
    return rng.random((rows, len(grid)), np.float32) < share


def stretches(rows: int, grid: Grid, row: Ints, start: Ints, length: Ints) -> Mask:
    """The given runs, cut off at the end of the grid."""
    length = np.minimum(length, len(grid) - start)
    hidden = np.zeros((rows, len(grid)), bool)
    hidden[np.repeat(row, length), ranges(start, length)] = True
    return hidden


def whole_days(
    rng: np.random.Generator, rows: int, grid: Grid, days: int, share: float, from_day: int = 0
) -> Mask:
    """One run of so many whole days, on this share of the rows and at least one."""
    row = rng.permutation(rows)[: max(round(share * rows), 1)]
    total = len(grid.edges) - 1
    first = rng.integers(from_day, max(total - days, from_day) + 1, size=len(row))
    start, end = grid.edges[first], grid.edges[np.minimum(first + days, total)]
    return stretches(rows, grid, row, start, end - start)


def mixed_runs(rng: np.random.Generator, rows: int, grid: Grid, share: float) -> Mask:
    """About this share of the readings, in runs of one step to three days.

    Each doubling of the length hides as many readings as the last.
    """
    longest = max(min(3 * grid.per_day, len(grid) // 4), 2)
    lengths = np.arange(1, longest + 1)
    cells = share * rows * len(grid) / lengths / (1 / lengths).sum()
    length = np.repeat(lengths, rng.poisson(cells / lengths))
    row, start = rng.integers(rows, size=len(length)), rng.integers(len(grid), size=len(length))
    return stretches(rows, grid, row, start, length)


def shifted(gaps: Mask, grid: Grid, turn: float) -> Mask:
    """Real gaps, moved on by whole days to where there are readings. `turn` is in [0, 1).

    Runs keep their lengths, their time of day and their overlap with other rows' runs.
    """
    days = len(grid.edges) - 1
    return np.roll(gaps, (1 + int(turn * (days - 1))) * grid.per_day, axis=1)
