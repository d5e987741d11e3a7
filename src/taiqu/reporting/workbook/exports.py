"""Result tables as CSV or Excel files, under their own column names."""

from collections.abc import Callable
from pathlib import Path

import polars as pl
import polars.selectors as cs

from taiqu.engine.results.outward import RECORD
from taiqu.reporting.workbook import xlsx
from taiqu.reporting.workbook.formats import column_formats

MONTH = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
FORMULA = r"^\s*[=+\-@＝＋－＠]"
CONVERTED = (  # Text that a spreadsheet takes for a number, a date or a truth value.
    rf"(?i)^(?:[\d\s.,:/%()$¥￥€£e+\-年月日]|[ap]m|(?:{MONTH})[a-z]*)+$|^(?:true|false)$"
)
UNHARMED = r"^[1-9][0-9]{0,10}$"  # As a number, it still shows the same.


def export(table: pl.LazyFrame, target: Path) -> None:
    """One file, or a folder of files if one is more than Excel can open."""
    write: Callable[[pl.DataFrame, Path], None] = _csv if target.suffix == ".csv" else _xlsx
    table = table.drop(cs.ends_with(RECORD))
    count = table.select(pl.len()).collect().item()
    if count <= xlsx.SHEET_ROWS:
        write(table.collect(), target)
        return
    target.mkdir()
    for number, start in enumerate(range(0, count, xlsx.SHEET_ROWS), 1):
        part = table.slice(start, xlsx.SHEET_ROWS).collect()
        write(part, target / f"{target.stem}-{number:04}{target.suffix}")


def _csv(rows: pl.DataFrame, path: Path) -> None:
    """The byte order mark tells Chinese Excel that this is not GBK."""
    texts = rows.select(cs.string(include_categorical=True) | cs.enum()).columns
    rows = rows.with_columns(_kept_as_text(rows[name].cast(pl.String)) for name in texts)
    zoned = cs.datetime(time_zone="*").dt.to_string("%Y-%m-%d %H:%M:%S%:z")
    with path.open("wb") as file:
        rows.with_columns(zoned).write_csv(
            file,
            include_bom=True,
            line_terminator="\r\n",
            datetime_format="%Y-%m-%d %H:%M:%S",
            quote_style="non_numeric",
        )


def _kept_as_text(texts: pl.Series) -> pl.Series:
    """A leading tab does not show, and stops a spreadsheet from running or converting the text."""
    found = texts.unique().drop_nulls()
    converted = found.str.contains(CONVERTED) & found.str.contains(r"(?i)\d|true|false")
    risky = found.filter(found.str.contains(FORMULA) | converted & ~found.str.contains(UNHARMED))
    return texts.replace(risky, "\t" + risky) if len(risky) else texts


def _xlsx(rows: pl.DataFrame, path: Path) -> None:
    """Excel knows no zones, so times are on the local clock, with their offset beside them."""
    zoned = cs.datetime(time_zone="*")
    offsets = zoned.dt.to_string("%:z").name.suffix("_utc_offset")
    rows = rows.with_columns(zoned.dt.replace_time_zone(None), offsets)
    xlsx.write_xlsx(path, [xlsx.Sheet(path.stem, rows, column_formats(rows, rows.columns))])
