"""Rows and cells that cannot be read. They are reported and left out, and the rest is used."""

import re
from collections.abc import Hashable, Iterable, Iterator
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import polars as pl

from taiqu.core.messages import Message
from taiqu.core.tables import PROBLEMS, TIME
from taiqu.readers.ids import MARKS
from taiqu.readers.piece import Piece
from taiqu.readers.sheet import ROW

NAMED_ROWS = 20  # Of one fault in one chunk. Further rows are only counted.


class ProblemRow(NamedTuple):
    code: str
    message: Message
    rows: int = 1
    area: str | None = None
    meter: str | None = None
    start: datetime | None = None
    end: datetime | None = None


class Faults:
    """What is found is keyed by its place, since each pass over a sheet meets it again."""

    def __init__(self, personal: bool = False) -> None:
        self._personal = personal  # Whether a stray cell might be a name or an address.
        self._problems: dict[Hashable, list[ProblemRow]] = {}

    def add(self, cause: str, place: str, rows: pl.DataFrame, code: str = "unreadable") -> None:
        """`rows` has `ROW`, the values that `read.CAUSE` is worded with, and any ids."""
        problems = []
        for number, row in enumerate(rows.head(NAMED_ROWS + 1).iter_rows(named=True)):
            area, meter = (_usable_id(row.pop(name, None)) for name in ("area", "meter"))
            if "value" in row:
                row["value"] = self._shown(row["value"])
            message = Message(f"read.{cause}", file=place, row=row.pop(ROW), **row)
            if number < NAMED_ROWS:
                problems.append(ProblemRow(code, message, area=area, meter=meter))
            else:
                count = len(rows) - NAMED_ROWS
                problems.append(
                    ProblemRow(code, Message("read.more_rows", count=count, cause=message), count)
                )
        if problems:
            self._problems[code, problems[0]] = problems

    def add_whole(self, message: Message) -> None:
        """A fault of whole columns, and not of any row."""
        self._problems[message] = [ProblemRow("unreadable", message)]

    def add_lost_meters(self, place: str, rows: pl.DataFrame) -> None:
        """Archive lines with an `area` and no usable meter id. A stand-in id names their place.

        Lines with a `time` are lost only for those days, and one more either side.
        """
        day = pl.col("time").dt.date().cast(TIME) if "time" in rows.columns else pl.lit(None, TIME)
        lost = rows.remove(pl.col("area").is_in(MARKS)).drop_nulls("area").with_columns(day=day)
        lost = lost.group_by("area", maintain_order=True).agg(
            pl.first(ROW), pl.len(), pl.min("day") - timedelta(1), end=pl.max("day") + timedelta(1)
        )
        for area, row, count, *days in lost.iter_rows():
            message = Message("read.meter_lost", file=place, row=row)
            self._problems[message] = [
                ProblemRow("meter_lost", message, count, area, f"?{place}:{row}", *days)
            ]

    def first(self) -> Message | None:
        return next((rows[0].message for rows in self._problems.values()), None)

    def pieces(self) -> Iterator[Piece]:
        yield from problem_pieces(row for rows in self._problems.values() for row in rows)

    def _shown(self, cell: Any) -> str:
        return "…" if self._personal and re.search(r"[^\W\d]{2}", str(cell or "")) else shown(cell)


def lost_meter_reason(meter: str) -> Message | None:
    """For a stand-in id from `Faults.add_lost_meters`."""
    if place := re.fullmatch(r"\?(.+):(\d+)", meter):
        return Message("read.meter_lost", file=place[1], row=int(place[2]))
    return None


def estimates_problem(count: int, meter: str | None = None) -> ProblemRow:
    message = Message("read.estimated_values", count=count)
    return ProblemRow("estimated_values", message, count, meter=meter)


def problem_pieces(problems: Iterable[ProblemRow]) -> Iterator[Piece]:
    rows = [p._asdict() | {"count": p.rows, "message_record": p.message.record()} for p in problems]
    if rows:
        columns = (name for name in PROBLEMS if name != "file")
        yield Piece(
            "problems",
            pl.DataFrame([pl.Series(n, [row[n] for row in rows], PROBLEMS[n]) for n in columns]),
        )


def shown(cell: Any) -> str:
    """A cell, short enough for a one-line message."""
    return "" if cell is None else " ".join(str(cell).split())[:40]


def _usable_id(text: str | None) -> str | None:
    return None if text in MARKS else text
