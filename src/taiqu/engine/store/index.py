"""The store's index: a line for each part, month and slot, with the place of its rows."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from taiqu.core.tables import DATE, TEXT, TIME
from taiqu.engine.slots import SLOTS
from taiqu.engine.store.packed import Packed

EVERYWHERE = SLOTS  # The slot of weather that names no area.
METERED = ("readings", "registers")
INDEX = {
    "table": TEXT,
    "part": TEXT,
    "month": DATE,
    "slot": pl.UInt16(),
    "offset": pl.Int64(),
    "rows": pl.Int64(),
    "run_offset": pl.Int64(),
    "runs": pl.Int64(),
    "digest": pl.UInt64(),  # The sum of the rows' hashes, so their order does not matter.
    "first": TIME,
    "last": TIME,
    "marked": pl.Boolean(),  # Whether the part leaves a side or a register's day to be settled.
}


def read_rows(index: pl.DataFrame, folder: Path, of_file: Sequence[str] = ()) -> Packed:
    """The rows that index lines name. Lines that follow one another are read as one slice.

    `of_file` are columns of the index that hold for a whole file, and are added to its rows.
    """
    part, offset = pl.col("part"), pl.col("offset")
    apart = (part != part.shift()) | (offset != (offset + pl.col("rows")).shift())
    lines = index.sort("part", "offset").group_by(slice=apart.fill_null(True).cum_sum())
    slices = lines.agg(
        part.first(),
        offset.min(),
        pl.sum("rows"),
        pl.min("run_offset"),
        pl.sum("runs"),
        pl.min("first"),
        pl.col(of_file).first(),
    ).sort("first", "slice")
    places = slices.select("part", "offset", "rows", "run_offset", "runs").iter_rows()
    rows = Packed.read_slices((folder / name, *place) for name, *place in places)
    if not of_file:
        return rows
    each_row = np.repeat(np.arange(len(slices)), slices["rows"])
    return Packed(rows.runs, rows.values.hstack(slices.select(of_file)[each_row]))
