"""The `readings` table: what was read, with nothing filled."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from taiqu.core.area import Area, Curves
from taiqu.core.arrays import Ints
from taiqu.core.calendar import Span
from taiqu.core.ids import Ids
from taiqu.core.tables import NUMBER, TIME


def readings_table(areas: Sequence[Area], period: Span, channels: Sequence[str]) -> pl.DataFrame:
    names = [*channels, *(f"{channel}_raw" for channel in channels)]
    ids = Ids(areas)
    schema = {**ids.schema, "time": TIME, **dict.fromkeys(names, NUMBER)}
    parts = [part for area in areas for part in _area_rows(area, period, ids)]
    return pl.concat([pl.DataFrame(schema=schema), *parts], how="diagonal", rechunk=False)


def _area_rows(area: Area, period: Span, ids: Ids) -> Iterator[pl.DataFrame]:
    """A frame for each group of meters that report the same channels at the same steps."""
    member = np.zeros((len(area.meters), len(area.curves)), bool)
    for number, curves in enumerate(area.curves):
        member[curves.rows, number] = True
    groups: dict[bytes, list[int]] = {}
    for row in np.flatnonzero(member.any(axis=1)).tolist():
        groups.setdefault(member[row].tobytes(), []).append(row)
    for rows in groups.values():
        channels = [area.curves[number] for number in np.flatnonzero(member[rows[0]])]
        yield _rows(area, np.array(rows), channels, area.days.index(period), ids)


def _rows(area: Area, rows: Ints, channels: list[Curves], days: slice, ids: Ids) -> pl.DataFrame:
    grid = area.grid(int(np.gcd.reduce([curves.grid.step_minutes for curves in channels])))
    times, tables = grid.times[grid.index(days)], {}
    read = np.zeros((len(rows), len(times)), bool)
    for curves in channels:
        cells = np.searchsorted(curves.rows, rows), curves.grid.index(days)
        given = {curves.channel: curves.values, f"{curves.channel}_raw": curves.rejected}
        for name, values in ((name, a[cells]) for name, a in given.items() if a is not None):
            if values.shape != read.shape:
                values, coarse = np.full(read.shape, np.nan), values
                values[:, np.searchsorted(times, curves.grid.times[cells[1]])] = coarse
            tables[name] = values
            read |= ~np.isnan(values)
    keys = ids.columns(area, rows, np.count_nonzero(read, axis=1))
    picks = slice(None) if read.all() else read.ravel()
    keys["time"] = pl.Series(np.tile(times.view(np.int64), len(rows))[picks]).cast(TIME)
    return pl.DataFrame(keys | {name: values.ravel()[picks] for name, values in tables.items()})
