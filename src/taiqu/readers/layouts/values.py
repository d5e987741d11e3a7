"""What the layouts of values share: their owner, their channels, and the multiplier."""

from collections.abc import Sequence

import polars as pl

from taiqu.readers.faults import shown
from taiqu.readers.headers.column import Column
from taiqu.readers.headers.glossary import Meaning
from taiqu.readers.numbers import is_sentinel
from taiqu.readers.piece import EXPORT_KW, SECONDARY, SIDE_UNKNOWN, Piece
from taiqu.readers.table.rows import Table

NAMED_COLUMNS = 6


def listed(columns: Sequence[Column]) -> str:
    headers = [shown(column.header) for column in columns if column.header]
    return ", ".join(headers[:NAMED_COLUMNS]) + ", …" * (len(headers) > NAMED_COLUMNS)


def owned(table: Table, rows: pl.DataFrame) -> pl.DataFrame:
    """A table with no ids is one area's head meter, named after the file."""
    return rows if table.columns.ids else rows.with_columns(area=pl.lit(table.sheet.name))


def owners(table: Table) -> list[str]:
    return list(table.columns.ids) or ["area"]


def channel_of(meaning: Meaning) -> str:
    """Energy per interval becomes mean power."""
    if meaning.name in ("kw_out", "kwh_out"):
        return EXPORT_KW
    return str(meaning.name).removesuffix("h") + meaning.phase


def readings(table: Table, rows: pl.DataFrame, plain: bool = False) -> Piece:
    """A multiplier beside the values is there because they still need it."""
    side = table.options.side
    if side == "primary" or (plain and side is None):
        return Piece("readings", rows)
    mark = SECONDARY if side or table.listing.has_ratio else SIDE_UNKNOWN
    return Piece("readings", rows.with_columns(pl.lit(True).alias(mark)))


def without_sentinels(table: Table, value: pl.Expr) -> pl.Expr:
    """For tables that keep no raw values."""
    return pl.when(~is_sentinel(value, table.options.sentinels)).then(value)
