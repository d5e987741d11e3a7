"""The `readings` table: what was read, with nothing filled."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from taiqu.core.area import Area, Curves
from taiqu.core.arrays import Floats, Ints
from taiqu.core.calendar import Span
from taiqu.core.ids import Ids, MeterBlock
from taiqu.core.tables import NUMBER, TIME


class _Rows(NamedTuple):
    meters: MeterBlock
    micros: Ints
    values: dict[str, Floats]


def readings_tables(
    areas: Sequence[Area], periods: Sequence[Span], channels: Sequence[str]
) -> Iterator[pl.DataFrame]:
    """A table for each period."""
    names, ids = [*channels, *(f"{channel}_raw" for channel in channels)], Ids(areas)
    groups = [(place, *group) for place, area in enumerate(areas) for group in _groups(area)]
    for period in periods:
        blocks = [
            _rows(areas[place], place, rows, curves, period) for place, rows, curves in groups
        ]
        if not blocks:
            yield pl.DataFrame(schema={**ids.schema, "time": TIME, **dict.fromkeys(names, NUMBER)})
            continue
        time = pl.Series(np.concatenate([block.micros for block in blocks])).cast(TIME)
        keys = ids.columns([block.meters for block in blocks]) | {"time": time}
        yield pl.DataFrame(keys | {name: _column(blocks, name, len(time)) for name in names})


def _column(blocks: Sequence[_Rows], name: str, height: int) -> pl.Series:
    if not any(name in block.values for block in blocks):
        return pl.Series(dtype=NUMBER).clear(height)
    empty = (np.broadcast_to(np.nan, block.micros.shape) for block in blocks)
    parts = [block.values.get(name, blank) for block, blank in zip(blocks, empty, strict=True)]
    return pl.Series(np.concatenate(parts), nan_to_null=True)


def _groups(area: Area) -> Iterator[tuple[Ints, list[Curves]]]:
    """The meters that report the same channels at the same steps, and those channels."""
    member = np.zeros((len(area.meters), len(area.curves)), bool)
    for number, curves in enumerate(area.curves):
        member[curves.rows, number] = True
    groups: dict[bytes, list[int]] = {}
    for row in np.flatnonzero(member.any(axis=1)).tolist():
        groups.setdefault(member[row].tobytes(), []).append(row)
    for rows in groups.values():
        yield np.array(rows), [area.curves[number] for number in np.flatnonzero(member[rows[0]])]


def _rows(area: Area, place: int, rows: Ints, channels: list[Curves], period: Span) -> _Rows:
    grid = area.grid(int(np.gcd.reduce([curves.grid.step_minutes for curves in channels])))
    days = area.days.index(period)
    times, tables = grid.times[grid.index(days)], {}
    read = np.zeros((len(rows), len(times)), bool)
    for curves in channels:
        cells = np.searchsorted(curves.rows, rows), curves.grid.index(days)
        given = {curves.channel: curves.values, f"{curves.channel}_raw": curves.rejected}
        for name, values in ((name, a[cells]) for name, a in given.items() if a is not None):
            if values.shape != read.shape:
                values, coarse = np.full(read.shape, np.nan), values
                values[:, np.searchsorted(times, curves.grid.times[cells[1]])] = coarse
            if (known := ~np.isnan(values)).any():
                tables[name] = values
                read |= known
    micros = np.tile(times.view(np.int64), (len(rows), 1))[read]
    block = MeterBlock(place, rows, np.count_nonzero(read, axis=1))
    return _Rows(block, micros, {name: values[read] for name, values in tables.items()})
