"""Ids are text, exactly as issued."""

import numpy as np
import polars as pl

from taiqu.readers.headers.glossary import CELLS
from taiqu.readers.stamps import FEW_ROWS

TOTAL = "\0total"  # Stands for the label of a totals row.
RUINED = "\0ruined"  # Stands for an id that a spreadsheet has rounded, such as 3.33E+21.
MARKS = (TOTAL, RUINED)


def clean_ids(cells: pl.Series, totals: bool = True) -> pl.Series:
    """Without the padding and quotes that exports add to keep a spreadsheet's hands off them."""
    if cells.dtype.is_float():
        rounded = cells.fill_nan(None).abs() >= (10**15 if cells.dtype == pl.Float64 else 2**24)
        cells = cells.fill_nan(None).cast(pl.Float64).cast(pl.String)
        cells = cells.set(rounded.fill_null(False), "1E+99")
    cells = cells.cast(pl.String)
    distinct = cells
    if len(cells) > FEW_ROWS:
        hashes = cells.hash().to_numpy()
        distinct = cells.filter(np.r_[True, hashes[1:] != hashes[:-1]])
    if _are_clean(distinct):
        return cells
    distinct = distinct.unique().drop_nulls()
    text = distinct.str.normalize("NFC").str.strip_chars().str.strip_chars("\0\ufeff")
    text = text.str.replace(r"""^=?"\s*(.*?)\s*"$|^'(\w+)$|^(\d+)\.0$""", "$1$2$3")
    grouped = text.str.contains(r"^[1-9]\d{0,2}([,\s]\d{3}){2,}$")  # As if it were an amount.
    text = text.str.replace_all(r"\D", "").zip_with(grouped, text)
    text = text.set(text.str.contains(r"^\d([.,]\d+[eE]\+?|[eE]\+)\d+$|^#+$"), RUINED)
    text = text.set(text.is_in(["", "-", "--", "NULL", "null", "#N/A", "#REF!"]), None)
    text = text.set(is_total(text) & totals, TOTAL)
    return cells if text.equals(distinct) else cells.replace(distinct, text)


def _are_clean(ids: pl.Series) -> bool:
    if len(ids) > FEW_ROWS and ids.head(1).cast(pl.UInt64, strict=False).count():
        ids = ids.filter(ids.cast(pl.UInt64, strict=False).is_null())  # Quicker than matching.
    return ids.str.contains("^[A-Za-z_-]*[0-9][0-9A-Za-z_-]*$").all()


def usable_ids(cells: pl.Series) -> pl.Series:
    """For ids that a row can do without: null where ruined."""
    return clean_ids(cells, totals=False).replace(RUINED, None)


def has_marks(ids: pl.Series) -> bool:
    return any((ids == mark).any() for mark in MARKS)


def in_runs(ids: pl.Series) -> bool:
    """Whether an id mostly repeats the one above, as it does unless a file is in order of time."""
    top = ids.head(1000)
    return 2 * len(top.rle()) <= len(top)


def is_total(cells: pl.Series) -> pl.Series:
    words = "|".join(CELLS["total"])
    text = cells.cast(pl.String).str.replace_all(r"[\s:：]", "")
    return text.str.contains(f"(?i)^({words.replace(' ', '')})$|[合小总]计$").fill_null(False)
