"""How a column is shown, in the page and in workbooks alike."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import polars as pl

from taiqu.reporting.figures.charts import CLASS_COLOURS, Json
from taiqu.reporting.words import CODED, Wording
from taiqu.reporting.workbook.xlsx import ColumnFormat

RATE = re.compile(r"(loss_rate|read_success|outlook_rate)(_p10|_p90|_before)?$")
SHARE = re.compile(r"^(p|chance)_|^(confidence|probability)$|_share$")
FINE = ("grey_grade", "pearson", "entropy_weight", "correlation", "value")
WHOLE = ("capacity_kva", "customers", "multiplier")
PROSE = ("evidence", "action", "reason", "message", "shortlist", "note")
CHOICES = ("loss_class", "cause", "check", "warning", "code", "role", "source", "metric", "pattern")
WIDTH_SAMPLE_ROWS = 200
MOST_WIDTH = 70  # In characters.
PAPER_WIDTHS = {
    "name": 14,
    "office": 12,
    "cause": 12,
    "evidence": 32,
    "action": 22,
    "shortlist": 22,
}


def precision(name: str, kind: pl.DataType) -> tuple[int, bool]:
    """A number's decimal places, and whether it is a fraction to show in per cent."""
    if RATE.search(name):
        return 2, True
    if SHARE.search(name):
        return 0, True
    if kind.is_integer() or name in WHOLE:
        return 0, False
    return (3 if name in FINE else 2 if name.startswith(("import_", "export_")) else 1), False


def spelled(name: str, value: float | None) -> str:
    """A figure of that column, for a line of text."""
    if value is None:
        return "–"
    digits, percent = precision(name, pl.Int64() if isinstance(value, int) else pl.Float64())
    return f"{value:z,.{digits}{'%' if percent else 'f'}}"


def worded(rows: pl.DataFrame, words: Wording) -> pl.DataFrame:
    """With codes in the reader's language."""
    for name in CODED.keys() & rows.columns:
        if codes := rows[name].unique().drop_nulls().to_list():
            terms = {code: words.term(name, code) for code in codes}
            rows = rows.with_columns(rows[name].replace(terms))
    return rows


def page_columns(rows: pl.DataFrame, words: Wording) -> list[Json]:
    """A table for the page's script."""
    colours = {words.term("loss_class", code): colour for code, colour in CLASS_COLOURS.items()}
    columns = []
    for series in rows:
        name, kind = series.name, series.dtype
        column: Json = {"name": name, "heading": words.heading(name)}
        values: list[Any]
        if kind.is_numeric():
            digits, percent = precision(name, kind)
            column |= {"digits": digits, "percent": percent}
            if kind.is_float():
                rounded = series.cast(pl.Float64).round(digits + 2 * percent) + 0.0  # Not -0.0.
                series = rounded.set(~rounded.is_finite().fill_null(True), None)
            values = series.to_list()
        elif kind.is_temporal():
            values = series.dt.to_string(_stamp(name, kind)).to_list()
        elif name in CODED:
            terms = {code: code and words.term(name, code) for code in series.unique()}
            values = [terms[code] for code in series]
        else:
            values = series.cast(pl.String).to_list()
        column |= {"values": values, "prose": name in PROSE, "choice": name in CHOICES}
        columns.append(column | ({"colours": colours} if CODED.get(name) == "class" else {}))
    return columns


def _stamp(name: str, kind: pl.DataType) -> str:
    return "%Y-%m" if name == "month" else "%Y-%m-%d" if kind == pl.Date else "%Y-%m-%d %H:%M"


def column_formats(
    rows: pl.DataFrame, headings: Sequence[str], on_paper: bool = False
) -> list[ColumnFormat]:
    """A table's columns for a workbook. On paper they are narrow, and long text wraps."""
    fields = []
    for series, heading in zip(rows.head(WIDTH_SAMPLE_ROWS), headings, strict=True):
        name, kind = series.name, series.dtype
        if kind.is_numeric():
            digits, percent = precision(name, kind)
            decimals = "." + "0" * (digits if percent else max(digits, 2)) if digits else ""
            number_format = f"0{decimals}%" if percent else f"#,##0{decimals}"
            width = len(f"{series.abs().max() or 0!s}".partition(".")[0]) * 4 // 3 + (
                4 if digits else 1
            )
        elif kind.is_temporal():
            stamp = _stamp(name, kind).replace("%Y-%m", "yyyy-mm").replace("%d", "dd")
            number_format = stamp.replace("%H:%M", "hh:mm")
            width = len(number_format)
        else:
            number_format = "@"
            width = max(map(_width, series.cast(pl.String).drop_nulls()), default=10)
        most = PAPER_WIDTHS.get(name, MOST_WIDTH) if on_paper else MOST_WIDTH
        longest_word = min(max(map(_width, heading.split())) + 1, 14)
        shown = max(min(width, most), longest_word, _width(heading) // 2 + 2)  # On two lines.
        fields.append(ColumnFormat(heading, number_format, shown + 2, on_paper and width > most))
    return fields


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in text)
