"""The store's index: a line for each part, month and slot, with the place of its rows."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from taiqu.core.tables import DATE, TIME
from taiqu.engine.slots import SLOTS
from taiqu.engine.store.packed import Packed

EVERYWHERE = SLOTS  # The slot of weather that names no area.
METERED = ("readings", "registers")
NAME = pl.Categorical()  # Years of daily files have millions of lines, and few names.
INDEX = {
    "table": NAME,
    "part": NAME,
    "file": NAME,  # The input that the rows came from.
    "month": DATE,
    "slot": pl.UInt16(),
    "offset": pl.UInt32(),
    "rows": pl.Int64(),
    "run_offset": pl.UInt32(),
    "runs": pl.UInt32(),
    "digest": pl.UInt64(),  # The sum of the rows' hashes, so their order does not matter.
    "first": TIME,
    "last": TIME,
    "marked": pl.Boolean(),  # Whether the file leaves a side or a register's day to be settled.
}


def read_rows(index: pl.DataFrame, folder: Path, of_file: Sequence[str] = ()) -> Packed:
    """The rows that index lines name. Lines that follow one another are read as one slice.

    `of_file` are columns of the index that hold for a whole file, and are added to its rows.
    """
    part, offset = pl.col("part").to_physical(), pl.col("offset")
    apart = (part != part.shift()) | (offset != (offset + pl.col("rows")).shift())
    lines = index.sort(part, offset).with_columns(slice=apart.fill_null(True).cum_sum())
    lines = lines.sort(pl.min("first").over("slice"), "part", offset)
    slices = lines.group_by("slice", maintain_order=True).agg(
        pl.first("part", "offset"), pl.sum("rows"), pl.first("run_offset"), pl.sum("runs")
    )
    places = slices.drop("slice").iter_rows()
    rows = Packed.read_slices([(folder / name, *place) for name, *place in places])
    if not of_file:
        return rows
    each_row = np.repeat(np.arange(len(lines), dtype=np.uint32), lines["rows"])
    return Packed(rows.runs, rows.values.hstack(lines.select(of_file)[each_row]))
