"""One table from the arrays of many areas."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from taiqu.core.tables import TEXT, Schema

Columns: TypeAlias = dict[str, Any]  # Arrays of one length.


def stacked(
    parts: Sequence[tuple[str, Columns]], schema: Schema, enum: bool = False
) -> pl.DataFrame:
    """Each area's columns end to end, after a column `area`.

    With `enum` that column is an Enum, which is stored as text, and sooner.
    """
    if not parts:
        return pl.DataFrame(schema={"area": TEXT, **schema})
    lengths = [len(next(iter(columns.values()))) for _, columns in parts]
    ids = pl.Series("area", [area for area, _ in parts], TEXT)
    joined = {name: np.concatenate([columns[name] for _, columns in parts]) for name in schema}
    table = pl.DataFrame(
        pl.Series(name, a.tolist() if a.dtype == object else a, nan_to_null=True).cast(schema[name])
        for name, a in joined.items()
    )
    ids = ids.cast(pl.Enum(ids.unique().sort())) if enum else ids
    return table.insert_column(0, ids.gather(np.arange(len(ids), dtype=np.uint32).repeat(lengths)))
