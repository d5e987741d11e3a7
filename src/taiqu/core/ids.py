"""The `area` and `meter` columns of tables with a row per reading."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from taiqu.core.area import NO_AREA, Area
from taiqu.core.arrays import Ints
from taiqu.core.tables import TEXT


class Ids:
    """Enums of a batch's ids. They are stored as text, and three times as fast as text is."""

    def __init__(self, areas: Sequence[Area]) -> None:
        names = {
            "area": [area.id for area in areas if area.id != NO_AREA],
            "meter": [meter for area in areas for meter in area.meters.ids.tolist()],
        }
        self.schema = {
            column: pl.Enum(pl.Series(ids, dtype=TEXT).unique().sort())
            for column, ids in names.items()
        }

    def columns(self, area: Area, meters: Ints, rows_each: Ints | int) -> dict[str, pl.Series]:
        """For so many rows of each of these meters in turn."""
        owner = meters.astype(np.uint32).repeat(rows_each)
        name = pl.Series([area.id or None], dtype=self.schema["area"])
        ids = pl.Series(area.meters.ids.tolist(), dtype=self.schema["meter"])
        return {"area": name.new_from_index(0, len(owner)), "meter": ids.gather(pl.Series(owner))}
