"""The first pass over an input: its plain tables go to disk, with a list of the meters in them."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from taiqu.core.messages import InputError, Message
from taiqu.core.settings import ReadingOptions
from taiqu.core.tables import TEXT, TIME, WHEN, conform
from taiqu.fleet.cache import building, code_digest, digest, read_json, scan, write_json
from taiqu.fleet.sources import Source
from taiqu.readers import read_file, read_frame
from taiqu.readers.piece import SIDE_UNKNOWN

KEYS = {"area": TEXT, "meter": TEXT}


@dataclass(frozen=True)
class Intake:
    """One source as read. Piece n is `n.parquet`; a dated table's ids are in `n.keys.parquet`."""

    name: str
    folder: Path
    pieces: list[dict[str, Any]]  # Each has its `table`, `rows`, `columns` and `zone`.
    notes: list[str]  # Message records.
    chinese: bool

    def numbers(self, *tables: str) -> list[int]:
        return [n for n, piece in enumerate(self.pieces) if piece["table"] in tables]

    def rows(self, number: int) -> Path:
        return self.folder / f"{number}.parquet"

    def keys(self, number: int) -> Path:
        return self.folder / f"{number}.keys.parquet"

    def frames(self, table: str) -> Iterator[pl.DataFrame]:
        return (scan(self.rows(number)).collect() for number in self.numbers(table))


def intake_folder(source: Source, options: ReadingOptions, work: Path) -> Path:
    return work / "intake" / digest(code_digest(), source.name, source.sha256, options.model_dump())


def stored_intake(name: str, folder: Path) -> Intake:
    return Intake(name, folder, **read_json(folder / "about.json"))


def take_in(source: Source, options: ReadingOptions, folder: Path) -> None:
    if isinstance(source.content, Path):
        pieces = read_file(source.content, options)
    else:
        pieces = read_frame(source.content, source.name, options)
    about: dict[str, Any] = {"pieces": [], "notes": [], "chinese": False}
    with building(folder) as scratch:
        intake = Intake(source.name, scratch, **about)
        for piece in pieces:
            about["notes"] += [
                n for note in piece.notes if (n := note.record()) not in intake.notes
            ]
            about["chinese"] |= piece.chinese
            if len(piece.frame):
                intake.pieces.append(_write(piece.table, piece.frame, intake, len(intake.pieces)))
        if source.named and not intake.pieces:
            raise InputError(Message("fleet.no_table", file=source.name))
        write_json(scratch / "about.json", about)


def _write(table: str, frame: pl.DataFrame, intake: Intake, number: int) -> dict[str, Any]:
    zone = getattr(frame.schema.get("time"), "time_zone", None)
    about = {"table": table, "rows": len(frame), "columns": frame.columns, "zone": zone}
    frame = frame.with_columns(pl.col(pl.Datetime).cast(TIME))  # Zoned stamps become UTC.
    if table in WHEN:
        keys, frame = _split_keys(frame)
        scaled = table == "registers" or SIDE_UNKNOWN in frame.columns
        keys.with_columns(scaled=scaled).write_parquet(intake.keys(number))
    frame.write_parquet(intake.rows(number), compression="lz4", statistics=False)
    return about


def _split_keys(frame: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The distinct (area, meter) pairs, and the rows with each pair's number in their place."""
    names = [name for name in KEYS if name in frame.columns]
    if not names:
        return conform(pl.DataFrame({"key": [0]}, {"key": pl.UInt32}), KEYS), frame.with_columns(
            key=pl.lit(0, pl.UInt32)
        )
    ids = pl.col(names)
    # A meter's rows mostly follow one another, so only the first of each run is looked up.
    changes = pl.any_horizontal(ids.ne_missing(ids.shift())) | (pl.int_range(pl.len()) == 0)
    starts = frame.select(changes.arg_true()).to_series()
    heads = frame.select(ids)[starts]
    keys = heads.unique(maintain_order=True).with_row_index("key")
    found = heads.join(keys, on=names, how="left", nulls_equal=True, maintain_order="left")
    key = np.repeat(found["key"].to_numpy(), np.diff(starts.to_numpy(), append=len(frame)))
    return conform(keys, KEYS), frame.drop(names).with_columns(key=key)
