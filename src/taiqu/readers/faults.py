"""Rows and cells that cannot be read. A few are reported and left out; more stop the run."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from taiqu.core.messages import InputError, Message
from taiqu.core.tables import PROBLEMS, conform
from taiqu.readers.piece import Piece

TOLERATED_SHARE = 0.05


class Faults:
    def __init__(self) -> None:
        self._found: dict[Message, int] = {}  # Keyed by cause, since each pass meets them again.

    def add(self, cause: Message, count: int, among: int) -> None:
        """`cause` describes the first of `count` faulty rows or cells."""
        if count > TOLERATED_SHARE * among:
            raise InputError(cause)
        self._found[cause] = count

    def pieces(self) -> Iterator[Piece]:
        for cause, count in self._found.items():
            yield problem("unreadable", count, cause=cause)


def problem(code: str, count: int, meter: str | None = None, **values: Any) -> Piece:
    """A row of the problems table, worded by `read.CODE`."""
    record = Message(f"read.{code}", count=count, **values).record()
    row = {"code": [code], "meter": [meter], "count": [count], "message_record": [record]}
    return Piece("problems", conform(pl.DataFrame(row), PROBLEMS).drop("file"))


def shown(cell: Any) -> str:
    """A cell, short enough for a one-line message."""
    return "" if cell is None else " ".join(str(cell).split())[:40]
