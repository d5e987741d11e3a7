"""The first pass over an input: its plain tables go to disk, with a list of the meters in them."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import polars.selectors as cs

from taiqu.core.arrays import Ints
from taiqu.core.messages import InputError, Message
from taiqu.core.questions import Question, QuestionError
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
from taiqu.engine.store.packed import Packed
from taiqu.readers import read_file, read_frame
from taiqu.readers.headers.glossary import REGISTERS
from taiqu.readers.ids import in_runs
from taiqu.readers.piece import SECONDARY, SIDE_UNKNOWN, InputPart, Piece
from taiqu.readers.questions import UnrecognisedError, UnrelatedError

KEYS = {"area": TEXT, "meter": TEXT}
PLAIN_REASONS = ("read.no_table", "read.temporary", "read.own_report", "read.skipped")


@dataclass(frozen=True)
class Account:
    """What became of one file, sheet or zip member."""

    place: str
    tables: list[str] = field(default_factory=list)
    rows_used: int = 0
    rows_set_aside: int = 0
    reason: str | None = None  # Why it was passed over, as a message's record.
    at_fault: bool = False
    unasked: bool = False  # Whether there is a question about it that was not put.
    brief: bool = False  # Whether its name is all that the summary needs to give.

    @staticmethod
    def of_refusal(place: str, error: InputError) -> "Account":
        unasked = isinstance(error, UnrecognisedError)
        return Account(
            place,
            reason=(
                Message("read.unrecognised", file=place) if unasked else error.message
            ).record(),
            at_fault=not unasked and not isinstance(error, UnrelatedError),
            unasked=unasked,
            brief=error.message.code in PLAIN_REASONS,
        )


@dataclass(frozen=True, eq=False)
class Intake:
    """One source as read. Piece n is `n.parquet`. A dated table's is `Packed`, and its runs have
    a `key` to the ids in `n.keys.parquet`."""

    source: Source
    options: ReadingOptions
    work: Path

    @cached_property
    def folder(self) -> Path:
        read_as = (code_digest(), self._file_options.model_dump())
        return self.work / "intake" / digest(self.source.name, self.source.sha256, read_as)

    @cached_property
    def about(self) -> dict[str, Any]:
        """The reader's `notes`, whether the headers were `chinese`, the `pieces` and `accounts`."""
        return read_json(self.folder / "about.json")

    @property
    def pieces(self) -> list[dict[str, Any]]:
        """Each one's `table`, `rows`, `columns`, `zone`, and whether it is `valued`; in a dated
        table also a hash of its `keys`, and whether it is `scaled`, or may need a multiplier."""
        return self.about["pieces"]

    @cached_property
    def accounts(self) -> list[Account]:
        return [Account(**account) for account in self.about["accounts"]]

    def numbers(self, *tables: str) -> list[int]:
        return [n for n, piece in enumerate(self.pieces) if piece["table"] in tables]

    def rows(self, number: int) -> Path:
        return self.folder / f"{number}.parquet"

    def keys(self, number: int) -> Path:
        return self.folder / f"{number}.keys.parquet"

    def frames(self, table: str) -> Iterator[pl.DataFrame]:
        return (scan(self.rows(number)).collect() for number in self.numbers(table))

    def read(self, ask_all: bool = False) -> list[Question]:
        """Fill the folder, unless there are questions. `ask_all` also asks about unrecognised
        tables, which are otherwise passed over."""
        content, name, options = self.source.content, self.source.name, self._file_options
        if isinstance(content, Path):
            parts = read_file(content, options, name)
        else:
            parts = iter([InputPart([name], read_frame(content, name, options))])
        with suppress(QuestionError), building(self.folder) as scratch:
            writer = _PartWriter(scratch, ask_all)
            for part in parts:
                writer.add(part)
            if writer.questions:
                raise QuestionError(*writer.questions)
            write_json(scratch / "about.json", writer.about())
        return writer.questions

    @cached_property
    def _file_options(self) -> ReadingOptions:
        """Without the answers for other files, so that those do not make it be read again."""
        if self.source.name.lower().endswith((".csv", ".parquet")):
            entries = self.options.entries_for(self.source.name)
            return self.options.model_copy(update={"file": dict(entries)})
        return self.options


class _PartWriter:
    """A part that fails leaves nothing behind but its account."""

    def __init__(self, folder: Path, ask_all: bool) -> None:
        self.questions: list[Question] = []
        self._folder, self._ask_all, self._chinese = folder, ask_all, False
        self._pieces: list[dict[str, Any]] = []
        self._notes: dict[str, None] = {}
        self._accounts: list[Account] = []

    def about(self) -> dict[str, Any]:
        return {
            "pieces": self._pieces,
            "notes": list(self._notes),
            "chinese": self._chinese,
            "accounts": list(map(asdict, self._accounts)),
        }

    def add(self, part: InputPart) -> None:
        first = len(self._pieces)
        try:
            self._accounts += self._written(part)
        except InputError as error:
            for number in range(first, len(self._pieces)):
                for path in self._folder.glob(f"{number}.*"):
                    path.unlink()
            del self._pieces[first:]
            needless = isinstance(error, UnrecognisedError) and not self._ask_all
            if isinstance(error, QuestionError) and not needless:
                self.questions += error.questions
            self._accounts += [Account.of_refusal(place, error) for place in part.places]

    def _written(self, part: InputPart) -> list[Account]:
        notes: list[Message] = []
        tables: dict[str, None] = {}
        counts: dict[str, tuple[int, int]] = {}
        chinese, cause = False, None
        for piece in _contained(part):
            notes += piece.notes
            counts |= piece.row_counts
            if len(piece.frame):
                self._pieces.append(_write(piece, self._folder, len(self._pieces)))
                if piece.table == "problems":
                    cause = cause or piece.frame["message_record"][0]
                else:
                    tables[piece.table], chinese = None, chinese or piece.chinese
        if tables:
            self._notes |= dict.fromkeys(note.record() for note in notes)
            self._chinese |= chinese
        accounts = []
        for place in part.places:
            used, set_aside = counts.get(place, (0, 0))
            if tables:
                accounts.append(Account(place, list(tables), used, set_aside))
            else:
                reason = cause or Message("read.nothing_used", file=place).record()
                accounts.append(Account(place, rows_set_aside=used + set_aside, reason=reason))
        return accounts


def _contained(part: InputPart) -> Iterator[Piece]:
    """Whatever goes wrong in reading one part is that part's fault. Its cells stay unquoted."""
    try:
        yield from part.pieces
    except (InputError, MemoryError):
        raise
    except (Exception, pl.exceptions.PanicException) as error:
        cause = type(error).__name__
        raise InputError(Message("read.damaged", file=part.places[0], cause=cause)) from error


def _write(piece: Piece, folder: Path, number: int) -> dict[str, Any]:
    table, frame = piece.table, piece.frame
    zone = getattr(frame.schema.get("time"), "time_zone", None)
    about = {"table": table, "rows": len(frame), "columns": frame.columns, "zone": zone}
    about["valued"] = any(column.count() for column in frame.select(cs.float()))
    frame = frame.with_columns(pl.col(pl.Datetime).cast(TIME))  # Zoned stamps become UTC.
    path = folder / f"{number}.parquet"
    if table not in WHEN:
        frame.write_parquet(path, compression="lz4", statistics=False)
        return about
    keys, key = _keys(frame)
    values = frame.drop(*KEYS, WHEN[table], strict=False)
    Packed.of(values, frame[WHEN[table]], keys.select("key"), key).write(path, compressed=False)
    marks = {SIDE_UNKNOWN, SECONDARY, *(REGISTERS if table == "registers" else ())}
    keys = keys.with_columns(scaled=(scaled := not marks.isdisjoint(frame.columns)))
    keys.write_parquet(folder / f"{number}.keys.parquet")
    return about | {"keys": digest(rows_digest(keys.drop("key"))), "scaled": scaled}


def _keys(frame: pl.DataFrame) -> tuple[pl.DataFrame, Ints]:
    """The distinct (area, meter) pairs, each with its number as `key`, and each row's number."""
    if not KEYS.keys() & frame.columns:
        frame = frame.with_columns(area=pl.lit(None, TEXT))
    names = [name for name in KEYS if name in frame.columns]
    heads, lengths = frame.select(names), None
    if all(map(in_runs, heads)):  # Then only the first row of each run is looked up.
        ends = (ids.rle().struct.field("len").cum_sum().cast(pl.Int64).to_numpy() for ids in heads)
        bounds = np.unique(np.concatenate([[0], *ends]))
        heads, lengths = heads[bounds[:-1]], np.diff(bounds)
    keys = heads.unique(maintain_order=True).with_row_index("key")
    keyed = heads.join(keys, on=names, how="left", nulls_equal=True, maintain_order="left")
    key = keyed["key"].cast(pl.Int64).to_numpy()
    return conform(keys, KEYS), key if lengths is None else key.repeat(lengths)
