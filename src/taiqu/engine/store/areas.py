"""From the store's rows to each area's arrays."""

from collections.abc import Callable, Iterator

import numpy as np
import polars as pl

from taiqu.core.area import Area
from taiqu.core.arrays import Mask
from taiqu.core.calendar import Days
from taiqu.core.settings import Settings
from taiqu.core.tables import TIME, Tables
from taiqu.engine.store.packed import Packed
from taiqu.engine.store.tables import Store
from taiqu.quality.assemble import area_builders
from taiqu.quality.conventions import apply
from taiqu.quality.conventions.sides import series_with_ratio
from taiqu.quality.stamp_runs import Block
from taiqu.readers.piece import EXPORT_KW, PIECE_ROWS, REVISION, SECONDARY, SIDE_UNKNOWN

NO_READINGS = {"series": pl.UInt64(), "time": TIME}


def stored_areas(
    store: Store, days: Days, settings: Settings
) -> tuple[Iterator[tuple[str, Callable[[], Area]]], pl.DataFrame]:
    """Each area's id with a call that builds it, and the weather of these days."""
    tables: Tables = {"meters": store.meters, "areas": store.areas}
    for name in ("registers", "weather"):
        tables[name] = store.read(name).filter(store.within(name, days.span))
    readings = store.packed("readings")
    # Only rows that a convention may change are unpacked, and only so many at a time.
    marked = _marked(readings, store.meters)
    share = readings.runs["series"].to_numpy() % (readings.lengths[marked].sum() // PIECE_ROWS + 1)
    plain = readings.runs.with_columns(pl.when(~pl.Series(marked)).then("series"))
    blocks, other_side = [Block(plain, readings.values)], []
    for number in range(int(share.max(initial=0)) + 1):
        chosen = readings.picked(np.flatnonzero(marked & (share == number)))
        rows = chosen.rows("series", "time") if len(chosen) else pl.DataFrame(schema=NO_READINGS)
        given = tables | {"readings": rows.filter(store.within("readings", days.span))}
        applied = apply(given, settings, store.timezone)
        other_side.append(applied["other_side"])
        if len(rows := applied["readings"]):
            packed = Packed.of(rows.drop("series", "time"), rows["time"], rows["series"])
            blocks.append(Block(packed.runs, packed.values))
    tables = applied | {"other_side": pl.concat(other_side)}
    return area_builders(tables, days, store.timezone, blocks), tables["weather"]


def _marked(readings: Packed, meters: pl.DataFrame) -> Mask:
    """[run]"""
    columns, series = set(readings.values.columns), readings.runs["series"]
    marked = np.full(len(series), REVISION in columns)
    if columns & {SIDE_UNKNOWN, SECONDARY}:
        marked |= series.is_in(series_with_ratio(meters)).to_numpy()
    if {"kw", EXPORT_KW} <= columns:
        # Most meters have no export, or one of 0 beside each value. Netting leaves those alone.
        def of_meters_with(rows: pl.Series) -> Mask:
            runs = np.logical_or.reduceat(rows.fill_null(False).to_numpy(), readings.starts)
            return series.is_in(series.filter(runs).implode()).to_numpy()

        kw, out = readings.values["kw", EXPORT_KW]
        lacking = of_meters_with(out.is_null() & kw.is_not_null())
        marked |= of_meters_with(out != 0) | (lacking & of_meters_with(out.is_not_null()))
    return marked
