"""Each column's number format and width in a workbook."""

import unicodedata
from collections.abc import Sequence

import polars as pl

from taiqu.reporting.columns import AS_GIVEN, precision, stamp_format
from taiqu.reporting.workbook.xlsx import ColumnFormat

WIDTH_SAMPLE_ROWS = 200
MOST_WIDTH = 70  # In characters.
PAPER_WIDTHS = {
    "name": 14,
    "office": 12,
    "cause": 12,
    "address": 22,
    "evidence": 32,
    "action": 22,
    "shortlist": 22,
}


def column_formats(
    rows: pl.DataFrame, headings: Sequence[str], on_paper: bool = False
) -> list[ColumnFormat]:
    """A table's columns for a workbook. On paper they are narrow, and long text wraps."""
    formats = []
    for series, heading in zip(rows.head(WIDTH_SAMPLE_ROWS), headings, strict=True):
        name, kind = series.name, series.dtype
        if kind.is_numeric():
            digits, percent = precision(name, kind)
            decimals = "." + "0" * (digits if percent else max(digits, 2)) if digits else ""
            number_format = f"0{decimals}%" if percent else f"#,##0{decimals}"
            if name in AS_GIVEN:
                number_format = "General"
            width = len(f"{series.abs().max() or 0!s}".partition(".")[0]) * 4 // 3 + (
                4 if digits else 1
            )
        elif kind.is_temporal():
            stamp = stamp_format(name, kind).replace("%Y-%m", "yyyy-mm").replace("%d", "dd")
            number_format = stamp.replace("%H:%M", "hh:mm")
            width = len(number_format)
        else:
            number_format = "@"
            width = max(map(_width, series.cast(pl.String).drop_nulls()), default=10)
        most = PAPER_WIDTHS.get(name, MOST_WIDTH) if on_paper else MOST_WIDTH
        longest_word = min(max(map(_width, heading.split())) + 1, 14)
        shown = max(min(width, most), longest_word, _width(heading) // 2 + 2)  # On two lines.
        formats.append(ColumnFormat(heading, number_format, shown + 2, on_paper and width > most))
    return formats


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in text)
