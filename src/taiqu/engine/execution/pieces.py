"""A piece is a folder with one step's tables for one batch and some days."""

import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import NamedTuple

import polars as pl

from taiqu.core.calendar import Span
from taiqu.core.tables import Tables
from taiqu.engine.cache import building, digest, read_json, write_json
from taiqu.engine.failures import Failures
from taiqu.engine.results.outward import IDS_AS_TEXT, outward, write_table
from taiqu.engine.results.parts import Part

ABOUT = "about.json"


class Piece(NamedTuple):
    name: str
    days: Span
    made_through: date  # The last day of the data that it was made from.
    tables: Mapping[str, tuple[int, str]]  # Each one's rows, and a hash of its schema.
    failures: Failures
    segments: Sequence["Piece"]  # For a segmented step, these hold the tables.

    @property
    def names(self) -> list[str]:
        return [self.name, *(segment.name for segment in self.segments)]

    def parts(self, folder: Path, slots: range) -> Iterator[tuple[str, Part]]:
        """Each table's name and files."""
        for piece in (self, *self.segments):
            for table, (rows, schema) in piece.tables.items():
                path = f"{folder}/{piece.name}/{table}.parquet"
                yield table, Part(path, sys.intern(schema), rows, slots, piece.days)


def read_piece(folder: Path, name: str) -> Piece | None:
    """None if it, or a segment of it, was never finished."""
    try:
        about = read_json(folder / name / ABOUT)
    except FileNotFoundError:
        return None
    first, last, made_through = map(date.fromisoformat, about["days"])
    segments = [piece for each in about["segments"] if (piece := read_piece(folder, each))]
    if len(segments) < len(about["segments"]):
        return None
    return Piece(
        name, Span(first, last), made_through, about["tables"], about["failures"], segments
    )


def write_piece(
    path: Path,
    days: Span,
    made_through: date,
    parts: Sequence[Tables],
    failures: Failures,
    timezone: str | None,
    segments: Collection[str] = (),
) -> None:
    """`parts` are the tables of the whole batch, or of those shares of it that did not fail."""
    with building(path) as folder:
        tables = {}
        for name in dict.fromkeys(name for part in parts for name in part):
            table, *more = (part[name] for part in parts if name in part)
            if more:  # Each has its own Enums.
                texts = (each.with_columns(IDS_AS_TEXT) for each in (table, *more))
                table = pl.concat(texts, how="diagonal_relaxed")
            schema = write_table(outward(table, timezone), folder / f"{name}.parquet")
            tables[name] = len(table), digest(str(schema))
        about = {"tables": tables, "failures": failures, "segments": list(segments)}
        write_json(folder / ABOUT, about | {"days": (days.first, days.last, made_through)})
