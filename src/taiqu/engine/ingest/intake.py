"""The first pass over an input: its plain tables go to disk, with a list of the meters in them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from taiqu.core.arrays import Ints
from taiqu.core.messages import InputError, Message
from taiqu.core.settings import ReadingOptions
from taiqu.core.tables import TEXT, TIME, WHEN, conform
from taiqu.engine.cache import (
    building,
    code_digest,
    digest,
    read_json,
    rows_digest,
    scan,
    write_json,
)
from taiqu.engine.ingest.sources import Source
from taiqu.engine.store.packed import Packed, narrowed
from taiqu.readers import read_file, read_frame
from taiqu.readers.ids import in_runs
from taiqu.readers.piece import SIDE_UNKNOWN, Piece

KEYS = {"area": TEXT, "meter": TEXT}


@dataclass(frozen=True, eq=False)
class Intake:
    """One source as read. Piece n is `n.parquet`. A dated table's is `Packed`, and its runs have
    a `key` to the ids in `n.keys.parquet`."""

    source: Source
    options: ReadingOptions
    work: Path

    @cached_property
    def folder(self) -> Path:
        read_as = (code_digest(), self.options.model_dump())
        return self.work / "intake" / digest(self.source.name, self.source.sha256, read_as)

    @cached_property
    def about(self) -> dict[str, Any]:
        """The reader's `notes`, whether the headers were `chinese`, and the `pieces`."""
        return read_json(self.folder / "about.json")

    @property
    def pieces(self) -> list[dict[str, Any]]:
        """Each one's `table`, `rows`, `columns`, `zone`, and a hash of its `keys`."""
        return self.about["pieces"]

    def numbers(self, *tables: str) -> list[int]:
        return [n for n, piece in enumerate(self.pieces) if piece["table"] in tables]

    def rows(self, number: int) -> Path:
        return self.folder / f"{number}.parquet"

    def keys(self, number: int) -> Path:
        return self.folder / f"{number}.keys.parquet"

    def frames(self, table: str) -> Iterator[pl.DataFrame]:
        return (scan(self.rows(number)).collect() for number in self.numbers(table))

    def read(self) -> None:
        content, name = self.source.content, self.source.name
        if isinstance(content, Path):
            pieces = read_file(content, self.options)
        else:
            pieces = read_frame(content, name, self.options)
        written: list[dict[str, Any]] = []
        notes: dict[str, None] = {}
        chinese = False
        with building(self.folder) as scratch:
            for piece in pieces:
                notes |= dict.fromkeys(note.record() for note in piece.notes)
                chinese |= piece.chinese
                if len(piece.frame):
                    written.append(_write(piece, scratch, len(written)))
            if self.source.named and not written:
                raise InputError(Message("fleet.no_table", file=name))
            about = {"pieces": written, "notes": list(notes), "chinese": chinese}
            write_json(scratch / "about.json", about)


def _write(piece: Piece, folder: Path, number: int) -> dict[str, Any]:
    table, frame = piece.table, piece.frame
    zone = getattr(frame.schema.get("time"), "time_zone", None)
    about = {"table": table, "rows": len(frame), "columns": frame.columns, "zone": zone}
    frame = frame.with_columns(pl.col(pl.Datetime).cast(TIME))  # Zoned stamps become UTC.
    path = folder / f"{number}.parquet"
    if table not in WHEN:
        frame.write_parquet(path, compression="lz4", statistics=False)
        return about
    keys, key = _keys(frame)
    values = narrowed(frame.drop(*KEYS, WHEN[table], strict=False))
    Packed.of(values, frame[WHEN[table]], keys.select("key"), key).write(path)
    keys = keys.with_columns(scaled=table == "registers" or SIDE_UNKNOWN in frame.columns)
    keys.write_parquet(folder / f"{number}.keys.parquet")
    return about | {"keys": digest(rows_digest(keys.drop("key")))}


def _keys(frame: pl.DataFrame) -> tuple[pl.DataFrame, Ints]:
    """The distinct (area, meter) pairs, each with its number as `key`, and each row's number."""
    if not KEYS.keys() & frame.columns:
        frame = frame.with_columns(area=pl.lit(None, TEXT))
    names = [name for name in KEYS if name in frame.columns]
    heads, lengths = frame.select(names), None
    if all(map(in_runs, heads)):  # Then only the first row of each run is looked up.
        ends = (ids.rle().struct.field("len").cum_sum().to_numpy() for ids in heads)
        bounds = np.unique(np.concatenate([[0], *ends]))
        heads, lengths = heads[bounds[:-1]], np.diff(bounds)
    keys = heads.unique(maintain_order=True).with_row_index("key")
    found = heads.join(keys, on=names, how="left", nulls_equal=True, maintain_order="left")
    key = found["key"].to_numpy()
    return conform(keys, KEYS), key if lengths is None else key.repeat(lengths)
