"""How a column is shown, in the page and in workbooks alike."""

import re

import polars as pl

from taiqu.reporting.words import CODED, Wording

RATE = re.compile(r"(_rate|^read_success|^error)(_p10|_p90|_before|_after|_to_date)?$")
SHARE = re.compile(r"^(p|chance|imbalance)_|(confidence|probability|_share)$")
FINE = ("grey_grade", "pearson", "entropy_weight", "correlation", "value", "correction_factor")
TWO_PLACES = ("import_", "export_", "register_", "change_on_")
AS_GIVEN = ("capacity_kva", "customers", "multiplier", "multiplier_before")  # No trailing zeros.


def precision(name: str, kind: pl.DataType) -> tuple[int, bool]:
    """A number's decimal places, and whether it is a fraction to show in per cent."""
    if RATE.search(name):
        return 2, True
    if SHARE.search(name):  # A confidence of 99.5% must not read as certain.
        return int(name == "confidence"), True
    if kind.is_integer():
        return 0, False
    return (3 if name in (*FINE, *AS_GIVEN) else 2 if name.startswith(TWO_PLACES) else 1), False


def spelled(name: str, value: float | None) -> str:
    """A figure of that column, for a line of text."""
    if value is None:
        return "–"
    if name in AS_GIVEN:
        return f"{value:,g}"
    digits, percent = precision(name, pl.Int64() if isinstance(value, int) else pl.Float64())
    return f"{value:z,.{digits}{'%' if percent else 'f'}}"


def stamp_format(name: str, kind: pl.DataType) -> str:
    return "%Y-%m" if name == "month" else "%Y-%m-%d" if kind == pl.Date else "%Y-%m-%d %H:%M"


def worded(rows: pl.DataFrame, words: Wording) -> pl.DataFrame:
    """With codes in the reader's language."""
    for name in CODED.keys() & rows.columns:
        if codes := rows[name].unique().drop_nulls().to_list():
            terms = {code: words.term(name, code) for code in codes}
            column = rows[name]
            rows = rows.with_columns(column.replace_strict(terms, return_dtype=column.dtype))
    return rows
