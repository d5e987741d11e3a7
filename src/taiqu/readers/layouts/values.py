"""What the layouts of values share: their owner, their channels, and the multiplier."""

from collections.abc import Sequence

import polars as pl

from taiqu.core.tables import quantity_of
from taiqu.readers.columns import Column
from taiqu.readers.faults import shown
from taiqu.readers.glossary import OUTWARD, Meaning
from taiqu.readers.numbers import is_sentinel, tidy, unless_sentinel
from taiqu.readers.piece import EXPORT_KW, SIDE_UNKNOWN, Piece
from taiqu.readers.table import Table

NAMED_COLUMNS = 6
ENERGIES = ("kwh", "kwh_out")
NEUTRAL = "_n"
_PHASES = {
    "_a": ("a", "1", "l1", "u"),
    "_b": ("b", "2", "l2", "v"),
    "_c": ("c", "3", "l3", "w"),
    NEUTRAL: ("n", "0", "零", "零线", "零序", "中性线"),
    "": ("", "abc", "总", "合", "三", "单", "total", "all", "-"),
}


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
    return (
        EXPORT_KW
        if meaning.name in OUTWARD.values()
        else str(meaning.name).removesuffix("h") + meaning.phase
    )


def phases_of(table: Table, column: Column, cells: pl.Series) -> dict[str | None, str]:
    """Each different cell of a phase column as `_a`, `_b`, `_c`, `NEUTRAL`, or empty for all."""
    distinct = cells.unique().sort()
    words = tidy(distinct).fill_null("").str.replace_all(r"相|phase| |\.0$", "")
    found = {}
    for cell, word in zip(distinct, words, strict=True):
        phases = [phase for phase, spellings in _PHASES.items() if word in spellings]
        if not phases:
            raise table.refusal("bad_code", column=column.header, value=shown(cell))
        found[cell] = phases[0]
    return found


def multiplies(table: Table) -> bool:
    """A multiplier beside the values is there because they still need it."""
    return table.listing.factor("kw") is not None and table.options.side != "primary"


def on_primary_side(table: Table, value: pl.Expr, channel: str) -> pl.Expr:
    factor = table.listing.factor(quantity_of(channel))
    if factor is None or not multiplies(table):
        return value
    table.note("multiplied")
    return unless_sentinel(value, value * factor, table.options.sentinels)


def readings(table: Table, rows: pl.DataFrame, plain: bool = False) -> Piece:
    settled = plain or table.listing.factor("kw") is not None
    return Piece(
        "readings", rows if settled else rows.with_columns(pl.lit(True).alias(SIDE_UNKNOWN))
    )


def without_sentinels(table: Table, value: pl.Expr) -> pl.Expr:
    """For tables that keep no raw values."""
    return pl.when(~is_sentinel(value, table.options.sentinels)).then(value)
