"""Parquet files and the caller's frames, whose columns already have types."""

from collections.abc import Collection, Iterator
from itertools import pairwise
from typing import Any

import polars as pl

from taiqu.core.messages import InputError, Message
from taiqu.readers.piece import PIECE_ROWS
from taiqu.readers.sheet import ROW, TOP_ROWS, InputSheet

FIRST_ROWS = 200_000
FEW_COLUMNS = 8  # Wider tables come in fewer rows at a time.


def typed_sheet(rows: pl.LazyFrame, place: str, name: str) -> InputSheet:
    schema = rows.collect_schema()
    headers = [header for header, kind in schema.items() if _is_cell(kind)]
    if not headers:
        raise InputError(Message("read.empty", file=place))
    rows = rows.select(headers).rename({header: str(n) for n, header in enumerate(headers)})
    count = rows.select(pl.len()).collect().item()
    if count * len(headers) <= PIECE_ROWS:  # Each pass would decode it again.
        rows = rows.collect().lazy()

    def chunks(
        columns: Collection[int], numbers: Collection[int]
    ) -> Iterator[tuple[str, pl.DataFrame]]:
        wanted = list(map(str, sorted({*columns, *numbers})))
        size = PIECE_ROWS * FEW_COLUMNS // max(len(wanted), FEW_COLUMNS)
        # The first chunk is smaller, since layouts read it again to look at the values.
        starts = [0, *range(min(size, FIRST_ROWS), count, size), count] if count else []
        for start, end in pairwise(starts):
            chunk = rows.slice(start, end - start).select(wanted).collect()
            yield place, chunk.with_row_index(ROW, start + 1)

    return InputSheet(place, name, headers, chunks, rows.head(4 * TOP_ROWS).collect())


def frame_of(frame: Any) -> pl.DataFrame:
    """From polars or pandas. A pandas index counts as columns, if it is named or holds times."""
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return frame.lazy().collect()
    if frame.index.dtype.kind == "M" and frame.index.name is None:
        frame = frame.rename_axis("time")
    names = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(names) if names else frame
    # Column by column, since `from_pandas` needs pyarrow and refuses columns of mixed types.
    return pl.DataFrame([_series(str(name), column) for name, column in frame.items()])


def _series(name: str, column: Any) -> pl.Series:
    if zone := getattr(column.dtype, "tz", None):
        if not hasattr(zone, "key"):  # A bare offset: its text keeps the local day.
            return _series(name, column.astype("string"))
        instants = pl.Series(name, column.dt.tz_convert(None).to_numpy("datetime64[us]"))
        return instants.dt.replace_time_zone("UTC").dt.convert_time_zone(zone.key)
    if column.dtype.kind == "M":
        return pl.Series(name, column.to_numpy("datetime64[us]"))
    if column.dtype.kind == "f":
        return pl.Series(name, column.to_numpy(float, na_value=float("nan")))
    if column.dtype.kind in "iu" and not column.hasnans:
        return pl.Series(name, column.to_numpy())
    return pl.Series(
        name, column.astype("string").to_numpy(object, na_value=None).tolist(), pl.String
    )


def _is_cell(kind: pl.DataType) -> bool:
    return not kind.is_nested() and kind not in (pl.Binary, pl.Object, pl.Duration)
