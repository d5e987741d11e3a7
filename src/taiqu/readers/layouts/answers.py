"""What the field found for each case: a plain table, or the worklist sheet filled in."""

from collections.abc import Iterator

import polars as pl

from taiqu.core.messages import Message
from taiqu.core.tables import SCHEMAS, TEXT, conform
from taiqu.readers.faults import problem
from taiqu.readers.glossary import term_of
from taiqu.readers.ids import clean_ids
from taiqu.readers.piece import Piece
from taiqu.readers.sheet import ROW
from taiqu.readers.table import Table


def holds_answers(table: Table) -> bool:
    return bool(table.columns.get("case") and table.columns.get("outcome"))


def read(table: Table) -> Iterator[Piece]:
    """Only the rows that have an outcome."""
    given = {str(column.name): column for column in table.columns.each(*SCHEMAS["answers"])}
    for place, raw in table.sheet.chunks([column.index for column in given.values()], ()):
        rows = raw.select(
            ROW, **{n: pl.col(c.key).cast(TEXT).str.strip_chars() for n, c in given.items()}
        ).filter(pl.col("outcome") != "", pl.col("case") != "")
        outcomes = {cell: term_of("outcomes", cell) for cell in rows["outcome"].unique()}
        rows = rows.with_columns(
            clean_ids(rows["case"], place, given["case"].header),
            pl.col("outcome").replace_strict(outcomes, return_dtype=TEXT),
        )
        if "fixed_on" in given:
            rows = rows.with_columns(
                fixed_on=table.parsed_stamps(rows["fixed_on"])["time"].dt.date()
            )
        if len(bad := rows.filter(pl.col("outcome").is_null())):
            about = {"row": bad[ROW][0], "column": given["outcome"].header}
            cause = Message("read.bad_outcome", file=place, **about)
            yield problem("unreadable", len(bad), cause=cause)
        yield Piece("answers", conform(rows.drop_nulls("outcome").drop(ROW), SCHEMAS["answers"]))
