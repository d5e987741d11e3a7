"""Put one channel's stamped values on regular grids. No value is altered or averaged."""

from collections.abc import Callable

import numpy as np

from taiqu.core.area import Curves, Problem
from taiqu.core.arrays import MINUTE, Floats, Ints, Texts
from taiqu.core.grid import STEPS_MINUTES, Grid

MINUTE_US = 60_000_000
OFF_GRID_SHARE = 0.02  # So few odd stamps do not make a meter's step finer.


def steps_of(rows: Ints, micros: Ints, count: int) -> Ints:
    """Each meter's step in minutes: the longest that divides nearly all its waits between values.

    Rows are sorted by meter and time. A meter with one value takes the others' finest step.
    """
    waits = (np.diff(micros) + MINUTE_US // 2) // MINUTE_US * (rows[1:] == rows[:-1])
    changes = np.flatnonzero(np.diff(waits, prepend=-1))  # Equal waits in a row count as one run.
    lengths, owner, waits = np.diff(changes, append=len(waits)), rows[changes], waits[changes]
    total = np.bincount(owner, lengths * (waits > 0), count)
    steps = np.ones(count, np.int64)
    pending = total > 0
    for step in reversed(STEPS_MINUTES):
        if not pending.any():
            break
        odd = np.bincount(owner, lengths * (waits % step > 0), count)
        # An odd stamp spoils the waits on both its sides.
        fits = pending & (odd <= 2 * np.floor(OFF_GRID_SHARE * total)) & (odd < total)
        steps[fits], pending[fits] = step, False
    steps[total == 0] = steps[total > 0].min(initial=60)
    return steps


def to_curves(
    channel: str,
    rows: Ints,
    micros: Ints,
    values: Floats,
    ids: Texts,
    grid_at: Callable[[int], Grid],
) -> tuple[list[Curves], list[Problem]]:
    """Curves by step, from a channel's values sorted by meter row and time."""
    known = ~np.isnan(values)
    if not known.all():
        rows, micros, values = rows[known], micros[known], values[known]
    if not len(rows):
        return [], []
    steps = steps_of(rows, micros, len(ids))
    present = np.bincount(rows, minlength=len(ids)) > 0
    found, problems = [], []
    used = np.unique(steps[present]).tolist()
    for step in used:
        grid, members = grid_at(step), present & (steps == step)
        own = members[rows] if len(used) > 1 else slice(None)
        table, rejected, more = _place(
            channel,
            (np.cumsum(members) - 1)[rows[own]],
            micros[own],
            values[own],
            ids[members],
            grid,
        )
        found.append(Curves(channel, grid, np.flatnonzero(members), table, rejected))
        problems += more
    return found, problems


def _place(
    channel: str, rows: Ints, micros: Ints, values: Floats, ids: Texts, grid: Grid
) -> tuple[Floats, Floats | None, list[Problem]]:
    """Each value goes to its nearest grid time. Where two differ there, the nearer stamp wins;
    values that are equally near conflict, and leave a gap."""
    step_us, elapsed = grid.step_minutes * MINUTE_US, micros - grid.times[0].astype(np.int64)
    columns = np.minimum((elapsed + step_us // 2) // step_us, len(grid) - 1)
    cells, drift = rows * len(grid) + columns, np.abs(elapsed - columns * step_us)
    table = np.full((len(ids), len(grid)), np.nan)
    table.flat[cells] = values
    moved = cells[drift >= MINUTE_US]
    problems = _by_meter("off_grid", channel, moved, ids, grid)
    if not (cells[1:] == cells[:-1]).any():
        return table, None, problems
    order = np.lexsort((values, drift, cells))
    cells, drift, values = cells[order], drift[order], values[order]
    first = np.diff(cells, prepend=-1) > 0
    winner = np.flatnonzero(first)[np.cumsum(first) - 1]
    differs = values != values[winner]
    conflicts = np.unique(cells[differs & (drift == drift[winner])])
    table.flat[cells[first]] = values[first]
    table.flat[conflicts] = np.nan
    if not differs.any():
        return table, None, problems
    rejected = np.full(table.shape, np.nan)
    rejected.flat[cells[differs]] = values[differs]
    return table, rejected, problems + _by_meter("conflicting_rows", channel, conflicts, ids, grid)


def _by_meter(code: str, channel: str, cells: Ints, ids: Texts, grid: Grid) -> list[Problem]:
    """A problem per meter, for ascending cells of a [meter, time] table."""
    rows, columns = np.divmod(cells, len(grid))
    owners, firsts, counts = np.unique(rows, return_index=True, return_counts=True)
    values = {"channel": channel, "step_minutes": grid.step_minutes}
    ends = grid.times[columns[firsts + counts - 1]] + grid.step_minutes * MINUTE
    return [
        Problem(code, str(ids[row]), start, end, int(count), values)
        for row, start, end, count in zip(
            owners, grid.times[columns[firsts]], ends, counts, strict=True
        )
    ]
