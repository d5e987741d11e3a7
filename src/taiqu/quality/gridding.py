"""Put one channel's stamped values on regular grids. No value is altered or averaged."""

from collections.abc import Callable
from typing import Any

import numpy as np

from taiqu.core.area import Curves, Problem
from taiqu.core.arrays import MINUTE_US, Floats, Ints, Mask, Texts, row_counts
from taiqu.core.grid import STEPS_MINUTES, Grid
from taiqu.quality.intervals import FEWEST_WAITS, steps_of
from taiqu.quality.records import by_day
from taiqu.quality.stamp_runs import Runs


def to_regular_curves(
    channels: dict[str, Floats], runs: Runs, grid_at: Callable[[int], Grid]
) -> dict[str, list[Curves]]:
    """What `to_curves` gives, several times as fast, for each channel that plainly has one step.

    That is where all stamps lie on one grid, none twice, and each meter's values mostly adjoin.
    """
    step_us = int(runs.step_us[runs.length.argmax()])
    if step_us / MINUTE_US not in STEPS_MINUTES or not runs.disjoint:
        return {}
    grid, runs = (
        grid_at(step_us // MINUTE_US),
        runs.split((runs.step_us != step_us) & (runs.length > 1)),
    )
    columns, off_grid = np.divmod(runs.first_us - grid.times[0].astype(np.int64), step_us)
    if off_grid.any():
        return {}
    # The cells alternate between gaps and runs. A run's cells lie a fixed way from its rows.
    opens = np.diff(runs.meter, prepend=-1) > 0
    meters = runs.meter[opens]
    starts, size = (np.cumsum(opens) - 1) * len(grid) + columns, len(meters) * len(grid)
    widths = np.diff(
        np.column_stack([starts, starts + runs.length]).ravel(), prepend=0, append=size
    )
    picks = np.repeat(np.r_[0, np.repeat(runs.start - starts, 2)], widths)
    picks += np.arange(size)
    gaps = np.repeat(np.arange(len(widths)) % 2 == 0, widths)
    regular = {}
    for channel, values in channels.items():
        table = values.take(picks, mode="clip")
        table[gaps] = np.nan
        known = ~np.isnan(table := table.reshape(len(meters), -1))
        counts, adjoining = row_counts(known), row_counts(known[:, 1:] & known[:, :-1])
        read = counts > 0
        if (adjoining >= np.maximum(counts / 2, FEWEST_WAITS))[read].all():
            kept = table if read.all() else table[read]
            regular[channel] = [Curves(channel, grid, meters[read], kept)] if read.any() else []
    return regular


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
