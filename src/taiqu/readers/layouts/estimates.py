"""Values that their file marks as estimated never count as measured."""

import re
from collections.abc import Iterable, Iterator, Sequence

import polars as pl

from taiqu.readers.faults import estimates_problem, problem_pieces
from taiqu.readers.headers.column import Column
from taiqu.readers.headers.glossary import CELLS, folded
from taiqu.readers.numbers import tidy
from taiqu.readers.piece import Piece
from taiqu.readers.questions import unrelated
from taiqu.readers.stamps import by_distinct
from taiqu.readers.table.rows import Table


def refuse_forecasts(table: Table) -> None:
    """Our forecasts have quantiles. So have our repaired readings, but with a source."""
    headers = [folded(header) for header in table.sheet.headers]
    for header in headers:
        if (quantile := re.fullmatch(r"(.+)_p[19]0", header)) and quantile[1] in headers:
            sourced = f"{quantile[1]}_source" in headers
            if not sourced:
                raise unrelated("forecast", table.sheet.place, column=header)


class Estimates:
    def __init__(self, table: Table, values: Sequence[Column]) -> None:
        columns, self._count = table.columns, 0
        by_header = {folded(column.header): column for column in columns.all}
        shared = columns.get("estimated", "source")
        self._marks = {}
        for value in values:
            source = by_header.get(f"{folded(value.header)}_source")
            if value.name in ("supply_kwh", "sales_kwh"):
                source = source or columns.get(f"estimated_{value.name}")
            if mark := source or shared:
                self._marks[value.key] = mark
        self.labels = list(dict.fromkeys(self._marks.values()))

    def blanked(self, chunks: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        for rows in chunks:
            for key, mark in self._marks.items():
                estimated = _is_estimated(mark, rows[mark.key]) & rows[key].is_not_null()
                self._count += int(estimated.sum())
                rows = rows.with_columns(pl.when(~estimated).then(pl.col(key)))
            yield rows

    def pieces(self) -> Iterator[Piece]:
        if self._count:
            yield from problem_pieces([estimates_problem(self._count)])


def _is_estimated(mark: Column, cells: pl.Series) -> pl.Series:
    if mark.name in ("estimated_supply_kwh", "estimated_sales_kwh"):
        return ~cells.cast(pl.String).str.contains(r"^[\s0.,]*$").fill_null(True)

    def judge(distinct: pl.Series) -> pl.DataFrame:
        words = tidy(distinct)
        if mark.name is None:  # Our own `kw_source`.
            return (words != "measured").fill_null(False).to_frame()
        return (
            words.is_in(CELLS["yes" if mark.name == "estimated" else "estimated"])
            .fill_null(False)
            .to_frame()
        )

    return by_distinct(cells.cast(pl.String), judge).to_series()
