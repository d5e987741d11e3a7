"""Cells as numbers, and the arithmetic that must leave a sentinel recognisable."""

from collections.abc import Sequence
from functools import reduce
from operator import or_

import polars as pl

from taiqu.readers.headers.glossary import CELLS, Unit, unit_of

_NUMBER = r"^([-+]?[\d.,' ]*\d[.,]?(?:e[-+]?\d+)?)\s*(.*)$"
# Spellings that only one decimal mark can explain.
_COMMA_SHOWN = r"(^|[^\d.,])(\d+,(\d\d?|\d{4,})|(0|\d{4,}),\d+|\d+(\.\d{3})+,\d+)($|[^\d.,])"
_POINT_SHOWN = r"\.\d+($|[^\d.,])|\d,\d{3},\d{3}"
_THOUSANDS_POINTS = r"^\s*-?[1-9]\d{0,2}(\.\d{3})+\s*$"


def tidy(cells: pl.Series) -> pl.Series:
    """Text in its plainest form, for comparing with known words."""
    text = cells.cast(pl.String).str.normalize("NFKC").str.to_lowercase()
    return text.str.strip_chars(" \t\r\n\0\"'=\ufeff")


def is_blank(tidied: pl.Series) -> pl.Series:
    return (tidied.is_in(CELLS["missing"]) | tidied.str.contains("^f{4,}$")).fill_null(True)


def decimal_shown(cells: pl.Series) -> str | None:
    """The decimal mark that most of these cells prove, if any does."""
    points = cells.str.contains(_POINT_SHOWN)
    commas = cells.str.contains(",", literal=True).any() and cells.str.contains(_COMMA_SHOWN).sum()
    if commas and commas > (points & ~cells.str.contains(_THOUSANDS_POINTS)).sum():
        return ","
    return "." if points.any() else None


def parse_numbers(cells: pl.Series, decimal: str, unit: Unit | None) -> pl.Series:
    """Null where a cell is no number. A unit in a cell is converted to the column's `unit`."""
    text = tidy(cells).str.replace("\u2212", "-").str.replace(r"^\((.+)\)$|^([\d.,]+)-$", "-$1$2")
    digits, suffix = text.str.extract_groups(_NUMBER).struct.unnest()
    group, point = ("[.' ]", ",") if decimal == "," else ("[,' ]", r"\.")
    valid = digits.str.contains(rf"^[-+]?(\d*|\d{{1,3}}({group}\d{{3}})+)({point}\d*)?(e.*)?$")
    values = digits.str.replace_all(group, "").str.replace(",", ".").cast(pl.Float64, strict=False)
    factors = {text: _factor(text, unit) for text in suffix.drop_nulls().unique()}
    scale = suffix.replace_strict(factors, default=None, return_dtype=pl.Float64) if factors else 1
    return (values * scale).set(~valid.fill_null(False), None)


def parse_ratios(cells: pl.Series) -> pl.Series:
    """A transformer's ratio, written as 400/5."""
    parts = tidy(cells).str.extract_groups(r"^([\d.]+)[av]?[/:]([\d.]+)[av]?$").struct.unnest()
    above, below = parts.cast(pl.Float64, strict=False)
    return above / below


def last_digit(values: pl.Series) -> float:
    """The worth of the last digit that these numbers use: 1 at most, and 0.0001 at least."""
    steps = (1, 0.1, 0.01, 0.001)
    fitting = (s for s in steps if ((values / s - (values / s).round()).abs() < 1e-4).all())
    return next(fitting, 1e-4)


def is_sentinel(value: pl.Expr, sentinels: Sequence[float]) -> pl.Expr:
    """Also after a stay in 32 bits."""
    tests = ((value - sentinel).abs() <= 1e-7 * abs(sentinel) for sentinel in sentinels)
    return reduce(or_, tests, value.is_nan())


def unless_sentinel(raw: pl.Expr, converted: pl.Expr, sentinels: Sequence[float]) -> pl.Expr:
    return pl.when(is_sentinel(raw, sentinels)).then(raw).otherwise(converted)


def _factor(suffix: str, unit: Unit | None) -> float | None:
    if not suffix:
        return 1.0
    stated = unit_of(suffix)
    if stated is None or unit is None:
        return None
    if unit.kind == "fraction" and stated.kind == "pct":
        return 0.01
    same_scale = (stated.kind, stated.offset) == (unit.kind, unit.offset)
    return stated.factor / unit.factor if same_scale else None
