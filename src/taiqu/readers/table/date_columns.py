"""Dates that stand in a sheet's headers or its title, and not in a column of their own."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from taiqu.core.messages import Message
from taiqu.readers.headers.column import Column
from taiqu.readers.headers.glossary import METERED, TOTALS, folded, hints_at
from taiqu.readers.sheet import (
    OVERFLOW,
    ROW,
    SOURCE_ROWS,
    TOP_ROWS,
    Chunk,
    InputSheet,
    date_headers,
)
from taiqu.readers.table.columns import Columns

MONTH_LABEL = re.compile(r".*月|\d{6}|\d{4}\D\d\d?|[a-z]+\D\d{4}")
_TITLE_DATE = re.compile(
    r"(?<!\d)20\d\d(?:[-/.]\d\d?(?:[-/.]\d\d?)?|年\d\d?月(?:\d\d?日)?|[01]\d(?:[0-3]\d)?)(?!\d)"
)
_PRINTED = (
    r"(导出|打印|制表|填报|生成|查询时间|export|print|created|generated)\D{0,12}[\d\-/.年月日: ]+"
)
_TITLE_QUANTITY = (
    r"线损率|供电量|售电量|(?:[正反]向)?(?:有功)?总?(?:电能)?(?:示值|示数|表码|用?电量)"
)
_ENGLISH = {"月份": "month", "日期": "day", "数值": "value"}


def title_date(titles: str) -> str | None:
    """The one date in a title that is not that of its printing."""
    dates = set(_TITLE_DATE.findall(re.sub(_PRINTED, "", folded(titles))))
    return dates.pop() if len(dates) == 1 else None


def dates_as_rows(columns: Columns) -> InputSheet | None:
    """A column per day or month becomes a row for each."""
    if not (labels := _labels(columns)) or (0 in labels and not columns.ids):
        return None
    sheet, stack = columns.sheet, _Stack(columns, labels)
    titled = re.search(_TITLE_QUANTITY, sheet.titles)
    added = ["月份" if MONTH_LABEL.fullmatch(stack.dates[0]) else "日期"]
    added += [quantity or (titled[0] if titled else "数值") for quantity in stack.quantities]
    headers = [column.header for column in stack.kept]
    headers += added if columns.chinese else [_ENGLISH.get(header, header) for header in added]
    top = sheet.sample.head(max(4, 4 * TOP_ROWS // len(stack.dates))).cast(pl.String)
    sample = stack.stacked(sheet.place, top, range(len(headers))).drop(SOURCE_ROWS)
    notes = (*sheet.notes, Message("read.dates_as_rows", count=len(stack.dates)))
    return replace(sheet, headers=headers, chunks=stack.chunks, sample=sample, notes=notes)


class _Stack:
    """The new columns are those `kept`, then the date, and then one for each of `quantities`."""

    def __init__(self, columns: Columns, labels: dict[int, tuple[str, str]]) -> None:
        self._sheet = columns.sheet
        self._keys = {label: str(index) for index, label in reversed(labels.items())}
        self._completed_by_rows = bool(columns.get("month", "year"))
        self.dates = list(dict.fromkeys(date for date, _ in labels.values()))
        self.quantities = list(dict.fromkeys(quantity for _, quantity in labels.values()))
        self.kept = [c for c in columns.all if c.index not in labels and _describes(c, columns)]

    def chunks(self, wanted: Collection[int], numbers: Collection[int]) -> Iterator[Chunk]:
        wanted = {*wanted, *numbers}
        cells = list(self._keys.values()) if max(wanted, default=0) > len(self.kept) else []
        kept = [column.index for n, column in enumerate(self.kept) if n in wanted or n == 0]
        indexes = list(map(int, cells))
        for place, rows in self._sheet.chunks([*kept, *indexes], indexes if numbers else ()):
            mixed = len({rows.schema[key] for key in cells}) > 1
            rows = rows.cast(dict.fromkeys(cells, pl.String)) if mixed else rows
            if cells:  # A footer, which no stamp will give away.
                prose = pl.col(str(kept[0])).cast(pl.String).str.contains("[:：`]")
                rows = rows.remove(prose, pl.all_horizontal(pl.col(cells).is_null()))
            yield place, self.stacked(place, rows, wanted)

    def stacked(self, place: str, rows: pl.DataFrame, wanted: Collection[int]) -> pl.DataFrame:
        row, date = np.divmod(np.arange(len(rows) * len(self.dates)), len(self.dates))
        kept = {str(n): column.key for n, column in enumerate(self.kept) if n in wanted or n == 0}
        titles = "" if self._completed_by_rows else self._sheet.titles_by_place.get(place, "")
        dates = pl.Series(str(len(self.kept)), [_completed(text, titles) for text in self.dates])
        long = rows.select(pl.col(f"^({ROW}|{OVERFLOW})$"), **kept)[row]
        long = long.with_columns(dates[date], pl.lit(1 / len(dates)).alias(SOURCE_ROWS))
        for number, quantity in enumerate(self.quantities, len(self.kept) + 1):
            if number in wanted:
                keys = [self._keys.get((text, quantity)) for text in self.dates]
                blank = rows[next(filter(None, keys))].clear(len(rows))
                cells = pl.concat([rows[key] if key else blank for key in keys], rechunk=True)
                long = long.with_columns(cells[date * len(rows) + row].alias(str(number)))
        return long


def _labels(columns: Columns) -> dict[int, tuple[str, str]]:
    """By column: its date, and what it holds if the header says."""
    days = [column for column in columns.all if column.header.isdecimal()]
    of_month = 28 <= len(days) <= 31 and all(int(c.header) == n for n, c in enumerate(days, 1))
    titled = title_date(columns.sheet.titles)
    if of_month and (columns.get("month") or (titled and MONTH_LABEL.fullmatch(titled))):
        return {column.index: (f"{column.header}日", "") for column in days}
    return {n: (m["date"], m["rest"]) for n, m in date_headers(columns.sheet.headers).items()}


def _describes(column: Column, columns: Columns) -> bool:
    """A total of the row's days, or the day of the export, belongs to none of its dates."""
    if column.index == 0 and not columns.ids:  # It may be the id.
        return True
    if column.name is None:
        return not columns.is_numeric(column) or hints_at("multiplier", column.header)
    return column.name not in (*METERED, *TOTALS, "date", "time", "start", "end")


def _completed(date: str, titles: str) -> str:
    """With what a header such as 3月1日 or 1日 leaves to the title."""
    titled = re.search(r"(20\d\d)[年/.-](\d\d?)?", re.sub(_PRINTED, "", folded(titles)))
    if titled is None or re.search(r"\d{4}", date):
        return date
    return f"{titled[1]}年{date}" if "月" in date else f"{titled[1]}年{titled[2]}月{date}"
