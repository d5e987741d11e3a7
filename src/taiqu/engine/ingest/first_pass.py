"""The first pass over an input: its plain tables go to disk, with a list of the meters in them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import reduce
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from taiqu.core.arrays import Ints
from taiqu.core.messages import InputError, Message
from taiqu.core.questions import Question, QuestionError
from taiqu.core.tables import TEXT, TIME, WHEN, conform
from taiqu.engine.hashed import hashes_of
from taiqu.engine.ingest.accounts import Account, Contents
from taiqu.engine.store.packed import LATEST, Packed, changes
from taiqu.quality.limits.weather import impossible_weather
from taiqu.readers.ahead import ahead
from taiqu.readers.faults import ProblemRow, problem_pieces
from taiqu.readers.headers.glossary import REGISTERS
from taiqu.readers.ids import in_runs
from taiqu.readers.piece import PIECE_ROWS, SECONDARY, SIDE_UNKNOWN, InputPart, Piece
from taiqu.readers.questions import UnrecognisedError

KEYS = {"area": TEXT, "meter": TEXT}
SOURCE = "#source"  # The number of a row's source within its intake.
MEASURED = ("readings", "registers", "daily", "monthly")
LEAST_ROWS = PIECE_ROWS // 2  # Smaller pieces of one table and columns are written together.
BY_TIME_FACTOR = 7  # Rows in order of time make longer runs if more are sorted together.
FEW_FRAMES = 8  # More are copied into one, since each costs every later step a call.
MIXER = 0x9E3779B97F4A7C15  # An odd number whose bits look random, to combine hashes.

# By table and columns: frames that are not written yet, each with the number of its source.
Held = dict[tuple[Any, ...], list[tuple[int, pl.DataFrame]]]


def rows_file(folder: Path, number: int) -> Path:
    """A piece. A dated table's is `Packed`, and its runs have a `key`, which counts on
    from the table's piece before."""
    return folder / f"{number}.parquet"


def keys_file(folder: Path, number: int) -> Path:
    """A line for each `key` of a dated piece: its `area`, `meter` and `SOURCE`."""
    return folder / f"{number}.keys.parquet"


class PieceWriter:
    """A part that fails leaves nothing behind but its account."""

    def __init__(self, folder: Path, ask_all: bool) -> None:
        self.questions: list[Question] = []
        self._folder, self._ask_all = folder, ask_all
        self._pieces: list[dict[str, Any]] = []
        self._held: Held = defaultdict(list)

    def add(self, source: int, parts: Iterable[InputPart]) -> Contents:
        contents = Contents()
        for part in parts:
            first = len(self._pieces)
            try:
                contents.add(self._read(source, part))
            except InputError as error:
                self._remove_from(first)
                needless = isinstance(error, UnrecognisedError) and not self._ask_all
                if isinstance(error, QuestionError) and not needless:
                    self.questions += error.questions
                contents.accounts += [Account.of_refusal(place, error) for place in part.places]
            self._write_held(self._held, LEAST_ROWS)
        return contents

    def finish(self) -> list[dict[str, Any]]:
        """Gives the facts of each piece."""
        self._write_held(self._held, 0)
        return self._pieces

    def _read(self, source: int, part: InputPart) -> Contents:
        contents = Contents()
        held: Held = defaultdict(list)
        notes: list[Message] = []
        counts: dict[str, tuple[int, int]] = {}
        cause = None
        pieces = ahead(_contained(part), lambda piece: len(piece.frame) >= LEAST_ROWS)
        for piece in chain.from_iterable(map(_possible, pieces)):
            notes += piece.notes
            counts |= piece.row_counts
            if len(frame := piece.frame):
                contents.add(_contents(piece))
                frame = _in_utc(frame)
                held[piece.table, *frame.schema.items()].append((source, frame))
                self._write_held(held, LEAST_ROWS)
                if piece.table == "problems":
                    cause = cause or frame["message_record"][0]
        for kind, frames in held.items():
            self._held[kind] += frames
        if tables := [table for table in contents.rows if table != "problems"]:
            contents.notes = [note.record() for note in notes]
        for place in part.places:
            used, set_aside = counts.get(place, (0, 0))
            if tables:
                contents.accounts.append(Account(place, tables, used, set_aside))
            else:
                reason = cause or Message("read.nothing_used", file=place).record()
                contents.accounts.append(Account(place, [], 0, used + set_aside, reason))
        return contents

    def _write_held(self, held: Held, least_rows: int) -> None:
        for kind in list(held):
            sources, frames = zip(*held[kind], strict=True)
            count = sum(lengths := list(map(len, frames)))
            enough = count >= BY_TIME_FACTOR * least_rows
            if enough or (count >= least_rows and not _is_by_time(kind[0], held[kind])):
                del held[kind]
                rows = pl.concat(frames, rechunk=len(frames) > FEW_FRAMES)
                source = np.array(sources, np.uint16).repeat(lengths)
                self._pieces.append(self._write(kind[0], rows, source))

    def _write(self, table: str, rows: pl.DataFrame, source: Ints) -> dict[str, Any]:
        path = rows_file(self._folder, number := len(self._pieces))
        if table not in WHEN:
            rows = rows.hstack([pl.Series(SOURCE, source)])
            rows.write_parquet(path, compression="lz4", statistics=False)
            return {"table": table}
        first_key = sum(piece["keys"] for piece in self._pieces if piece["table"] == table)
        packed, keys = _packed(rows, source, WHEN[table], first_key)
        packed.write(path, compressed=False)
        keys.write_parquet(keys_file(self._folder, number), compression_level=1, statistics=False)
        return {
            "table": table,
            "keys": len(keys),
            "rows": len(rows),
            "runs": len(packed.runs),
            "columns": packed.values.columns,
            "last_day": str(packed.runs.select(LATEST.max()).item())[:10],
            "scaled": _is_scaled(table, rows),
        }

    def _remove_from(self, first: int) -> None:
        for number in range(first, len(self._pieces)):
            for path in self._folder.glob(f"{number}.*"):
                path.unlink()
        del self._pieces[first:]


def _contained(part: InputPart) -> Iterator[Piece]:
    """Whatever goes wrong in reading one part is that part's fault. Its cells stay unquoted."""
    try:
        yield from part.pieces
    except (InputError, MemoryError):
        raise
    except (Exception, pl.exceptions.PanicException) as error:
        cause = type(error).__name__
        raise InputError(Message("read.damaged", file=part.places[0], cause=cause)) from error


def _possible(piece: Piece) -> Iterator[Piece]:
    """Weather loses its impossible values, with a problem for each column that had any."""
    if piece.table != "weather" or piece.frame.is_empty():
        yield piece
        return
    rows, problems = piece.frame, []
    for bad in impossible_weather(rows):
        if bad.any():
            stamps, raw = rows["time"].cast(TIME).filter(bad), rows[bad.name].filter(bad)
            whole = len(raw) == rows[bad.name].count()
            message = Message(
                "problem.impossible_weather_column" if whole else "problem.impossible_weather",
                count=len(raw),
                column=bad.name,
                value=raw[raw.abs().arg_max() or 0],
            )
            first, last = stamps.sort()[[0, -1]]
            problems.append(
                ProblemRow("impossible_weather", message, len(raw), start=first, end=last)
            )
            rows = rows.with_columns(rows[bad.name].set(bad, None))
    yield replace(piece, frame=rows)
    yield from problem_pieces(problems)


def _is_by_time(table: str, held: list[tuple[int, pl.DataFrame]]) -> bool:
    """Whether these are one file's rows for several times, with the owner changing row by row."""
    (first_source, first), (last_source, last) = held[0], held[-1]
    if table not in WHEN or first_source != last_source:
        return False
    by_owner = all(in_runs(first[name]) for name in KEYS if name in first.columns)
    return not by_owner and first[WHEN[table]][0] != last[WHEN[table]][-1]


def _contents(piece: Piece) -> Contents:
    table, frame, schema = piece.table, piece.frame, piece.frame.schema
    return Contents(
        rows={table: len(frame)},
        channels=frame.columns if table == "readings" else [],
        zones=[getattr(schema["time"], "time_zone", None)] if "time" in schema else [],
        chinese=piece.chinese and table != "problems",
        valued=table in MEASURED
        and any(frame[name].count() for name, kind in schema.items() if kind.is_float()),
        scaled=_is_scaled(table, frame),
    )


def _is_scaled(table: str, frame: pl.DataFrame) -> bool:
    """Whether its values may need a multiplier."""
    marks = {SIDE_UNKNOWN, SECONDARY, *(REGISTERS if table == "registers" else ())}
    return not marks.isdisjoint(frame.columns)


def _in_utc(frame: pl.DataFrame) -> pl.DataFrame:
    zoned = [n for n, kind in frame.schema.items() if kind == pl.Datetime and kind != TIME]
    return frame.cast(dict.fromkeys(zoned, TIME)) if zoned else frame


def _packed(
    rows: pl.DataFrame, source: Ints, when: str, first_key: int
) -> tuple[Packed, pl.DataFrame]:
    """The rows as runs, and the keys. A meter whose rows come in several blocks has several."""
    ids = [rows[name] for name in KEYS if name in rows.columns]
    values, stamps = rows.drop(*KEYS, when, strict=False), rows[when]
    parts = [hashes_of(column) for column in ids]
    if source[0] != source[-1] or not ids:
        parts.append(hashes_of(pl.Series(source)))
    owner = reduce(lambda a, b: a * np.uint64(MIXER) + b, parts)
    if (order := _order_by_owner(owner)) is not None:
        values, stamps, owner = values.rechunk()[order], stamps.rechunk()[order], owner[order]
    packed = Packed.of(values, stamps, pl.Series("key", owner))
    opens = changes(packed.runs["key"].to_numpy())
    runs = packed.runs.with_columns(key=np.cumsum(opens) + (first_key - 1))
    firsts = packed.starts[opens] if order is None else order[packed.starts[opens]]
    keys = pl.DataFrame([*(column[firsts] for column in ids), pl.Series(SOURCE, source[firsts])])
    return Packed(runs, values), conform(keys, KEYS)


def _order_by_owner(hashes: Ints) -> Ints | None:
    """For rows in order of time, one that brings each owner's together. Else None."""
    blocks = np.count_nonzero(changes(hashes))
    if 4 * blocks <= len(hashes):
        return None
    # Sorting numbers that end in the row's own is several times faster than an argsort.
    bits = len(hashes).bit_length()
    keyed = hashes >> bits << bits
    keyed |= np.arange(len(hashes), dtype=np.uint32)
    keyed.sort()
    if 2 * np.count_nonzero(changes(keyed >> bits)) > blocks:
        return None
    return keyed.astype(np.uint32) & (2**bits - 1)
