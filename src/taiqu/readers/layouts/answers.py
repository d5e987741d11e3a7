"""What the field found for each case: a plain table, or the worklist sheet filled in."""

from collections.abc import Iterator

import polars as pl

from taiqu.core.tables import SCHEMAS, TEXT, conform
from taiqu.readers.headers.glossary import plain_word
from taiqu.readers.ids import usable_ids
from taiqu.readers.piece import Piece
from taiqu.readers.questions import unrelated
from taiqu.readers.sheet import ROW
from taiqu.readers.table.columns import Columns
from taiqu.readers.table.rows import Table


def holds_answers(columns: Columns) -> bool:
    return bool(columns.get("case") and columns.get("outcome"))


def read(table: Table) -> Iterator[Piece]:
    """Only the rows that are filled in."""
    given = {str(column.name): column for column in table.columns.each(*SCHEMAS["answers"])}
    texts = {
        n: pl.col(c.key).cast(TEXT).str.strip_chars().replace("", None) for n, c in given.items()
    }
    written = pl.any_horizontal(
        pl.col(name).is_not_null() for name in ("outcome", "fixed_on", "note") if name in given
    )
    chunks, filled_in = table.sheet.chunks([column.index for column in given.values()], ()), 0
    for chunk, (table.place, raw) in enumerate(chunks):
        rows = raw.with_columns(**texts).filter(written)
        outcomes = {cell: plain_word("outcomes", cell) for cell in rows["outcome"].drop_nulls()}
        rows = rows.with_columns(
            usable_ids(rows["case"]),
            pl.col("outcome").replace_strict(outcomes, default=None, return_dtype=TEXT),
            *(
                [table.dates(rows, given["fixed_on"]).alias("fixed_on")]
                if "fixed_on" in given
                else []
            ),
        )
        for name, cause in (("case", "no_id"), ("outcome", "bad_outcome")):
            lacking = rows.filter(pl.col(name).is_null()).select(ROW)
            table.faults.add(
                cause, table.place, lacking.with_columns(column=pl.lit(given[name].header))
            )
        answers = rows.drop_nulls(["case", "outcome"])
        table.count(chunk, len(answers), len(rows) - len(answers))
        filled_in += len(rows)
        yield Piece("answers", conform(answers, SCHEMAS["answers"]).select(*SCHEMAS["answers"]))
    if not filled_in:
        raise unrelated("no_answers", table.sheet.place)
