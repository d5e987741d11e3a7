"""Put one channel's stamped values on regular grids. No value is altered or averaged."""

from collections.abc import Callable
from typing import Any

import numpy as np

from taiqu.core.area import Curves, Problem
from taiqu.core.arrays import MINUTE_US, Floats, Ints, Mask, Texts
from taiqu.core.grid import Grid
from taiqu.quality.intervals import steps_of
from taiqu.quality.records import by_day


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
    counts = np.diff(np.searchsorted(rows, np.arange(len(ids) + 1)))
    gridded, problems = [], []
    used = sorted(set(steps[counts > 0].tolist()))
    for step in used:
        grid, members = grid_at(step), (counts > 0) & (steps == step)
        picks = np.repeat(members, counts) if len(used) > 1 else slice(None)
        table, misplaced = _place(
            channel, counts[members], micros[picks], values[picks], ids[members], grid
        )
        gridded.append(curves := Curves(channel, grid, np.flatnonzero(members), table))
        spot = set(ids[curves.rows[curves.spot]]) if misplaced else set()  # Read at any time.
        problems += [
            each for each in misplaced if each.code != "off_grid" or each.meter not in spot
        ]
    return gridded, problems


def _place(
    channel: str, counts: Ints, micros: Ints, values: Floats, ids: Texts, grid: Grid
) -> tuple[Floats, list[Problem]]:
    """Each value goes to its nearest grid time. Where two differ there, the nearer stamp wins;
    values that are equally near conflict, and leave a gap. `counts` are the meters' values."""
    step_us, elapsed = grid.step_minutes * MINUTE_US, micros - grid.times[0].astype(np.int64)
    table = np.full((len(ids), len(grid)), np.nan)
    columns, origins = elapsed // step_us, np.repeat(np.arange(len(ids)) * len(grid), counts)
    cells = origins + columns
    if (columns * step_us == elapsed).all() and (cells[1:] != cells[:-1]).all():
        table.ravel()[cells] = values
        return table, []

    rows = origins // len(grid)
    aligned = elapsed - _offsets_us(rows, elapsed, step_us)[rows]
    columns = np.maximum((aligned + step_us // 2) // step_us, 0)
    inside = columns < len(grid)
    moved = np.abs(elapsed - columns * step_us) >= MINUTE_US
    cells, drift = origins + columns, np.abs(aligned - columns * step_us)
    order = np.flatnonzero(inside)
    if (cells[1:] == cells[:-1]).any():
        order = order[np.lexsort((values[order], drift[order], cells[order]))]
    first = np.diff(cells[order], prepend=-1) > 0
    winner = np.arange(len(values))
    winner[order] = order[first][np.cumsum(first) - 1]
    differs = values != values[winner]
    conflict = differs & (drift == drift[winner])
    extra = ~inside | (differs & ~conflict)
    table.ravel()[cells[order[first]]] = values[order[first]]
    table.ravel()[cells[conflict]] = np.nan

    def report(code: str, flagged: Mask, **examples: Any) -> list[Problem]:
        midnights = grid.times[grid.edges[:-1]]
        stamps = micros[flagged].view("datetime64[us]")
        facts: dict[str, Any] = {"channel": channel, "step_minutes": grid.step_minutes}
        facts |= {name: each[flagged] for name, each in examples.items()}
        return by_day(code, ids, rows[flagged], stamps, midnights, **facts)

    return table, [
        *report("off_grid", moved & ~extra),
        *report("extra_readings", extra, value=values),
        *report("conflicting_rows", conflict, value=values, other=values[winner]),
    ]


def _offsets_us(rows: Ints, elapsed: Ints, step_us: int) -> Ints:
    """How far each meter's stamps usually lie from the grid, in whole minutes, by a circular mean.

    Without it, stamps that jitter about the middle of a step would fall to either side.
    """
    angle = elapsed % step_us * (2 * np.pi / step_us)
    mean = np.arctan2(np.bincount(rows, np.sin(angle)), np.bincount(rows, np.cos(angle)))
    offsets = np.rint(mean / (2 * np.pi) * step_us / MINUTE_US).astype(np.int64) * MINUTE_US
    return np.where(2 * offsets <= -step_us, offsets + step_us, offsets)
