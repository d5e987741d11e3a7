"""The `area` and `meter` columns of tables with a row per reading."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from taiqu.core.area import NO_AREA, Area
from taiqu.core.arrays import Ints
from taiqu.core.tables import TEXT


class MeterBlock(NamedTuple):
    """So many rows of each of an area's meters in turn."""

    area: int  # Its place among the areas.
    meters: Ints
    rows_each: Ints


class Ids:
    """Enums of a batch's ids. They are stored as text, and three times as fast as text is."""

    def __init__(self, areas: Sequence[Area]) -> None:
        sizes = [len(area.meters) for area in areas]
        meters = pl.Series([m for area in areas for m in area.meters.ids.tolist()], dtype=TEXT)
        names = pl.Series([area.id for area in areas], dtype=TEXT).replace(NO_AREA, None)
        self._firsts = np.cumsum([0, *sizes])
        self._ids = {
            name: ids.cast(pl.Enum(ids.drop_nulls().unique().sort()))
            for name, ids in (
                ("area", names[np.arange(len(areas)).repeat(sizes)]),
                ("meter", meters),
            )
        }
        self.schema = {name: ids.dtype for name, ids in self._ids.items()}

    def columns(self, blocks: Sequence[MeterBlock]) -> dict[str, pl.Series]:
        lines = np.concatenate([self._firsts[block.area] + block.meters for block in blocks])
        lengths = np.concatenate([block.rows_each for block in blocks])
        columns = {}
        for name, ids in self._ids.items():
            codes = ids.to_physical()[lines]
            if codes.has_nulls():  # Meters of no area.
                columns[name] = ids[lines.repeat(lengths)]
            else:
                columns[name] = pl.Series(codes.to_numpy().repeat(lengths)).cat.to(ids.dtype)
        return columns
