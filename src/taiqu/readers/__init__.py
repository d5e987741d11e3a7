"""Files and frames to pieces of the plain tables."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from taiqu.core.messages import InputError, Message
from taiqu.core.settings import ReadingOptions
from taiqu.core.tables import CHANNELS, SCHEMAS
from taiqu.readers.piece import Piece

SUFFIXES = frozenset({".parquet", ".csv"})
MARKS = {
    "readings": set(CHANNELS),
    "registers": {"import_kwh", "export_kwh"},
    "monthly": {"month"},
    "daily": {"date"},
    "weather": {"time"},
    "meters": {"meter"},
    "areas": {"area"},
}


def is_table_file(path: Path) -> bool:
    """Whether a folder scan should try this file."""
    return path.suffix.lower() in SUFFIXES


def read_file(path: Path, options: ReadingOptions) -> Iterator[Piece]:
    """No pieces from a file of another kind, such as notes; InputError for a faulty table."""
    frame = (
        pl.read_parquet(path)
        if path.suffix == ".parquet"
        else pl.read_csv(path, try_parse_dates=True)
    )
    return read_frame(frame, path.stem, options)


def read_frame(frame: Any, name: str, options: ReadingOptions) -> Iterator[Piece]:
    """From a polars or pandas frame."""
    frame = (
        frame.lazy().collect()
        if isinstance(frame, pl.DataFrame | pl.LazyFrame)
        else pl.from_pandas(frame)
    )
    table = next((table for table, marks in MARKS.items() if marks & set(frame.columns)), None)
    if table is None:
        raise InputError(Message("fleet.no_table", file=name))
    if table in ("readings", "daily", "monthly") and not {"area", "meter"} & set(frame.columns):
        frame = frame.with_columns(area=pl.lit(name))
    kinds = dict(SCHEMAS[table])
    if table in ("readings", "weather"):
        kinds |= {c: pl.Float64() for c, kind in frame.schema.items() if kind.is_numeric()} | kinds
    yield Piece(table, frame.select(pl.col(c).cast(kinds[c]) for c in frame.columns if c in kinds))
