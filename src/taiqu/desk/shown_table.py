"""A table of one area as a workbook. The page holds it whole, so it sends the rows on show."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl
from pydantic import BaseModel

from taiqu.reporting.workbook.formats import column_formats
from taiqu.reporting.workbook.xlsx import Sheet, write_xlsx


class ShownColumn(BaseModel):
    name: str
    heading: str
    values: list[int | None] | list[float | None] | list[str | None]


def write_shown(columns: Sequence[ShownColumn], sheet: str, path: Path) -> None:
    rows = pl.DataFrame({column.name: column.values for column in columns})
    formats = column_formats(rows, [column.heading for column in columns])
    write_xlsx(path, [Sheet(sheet, rows, formats)])
