"""Numbers that collection systems write where they have no value."""

import polars as pl

# The largest 16-bit and 32-bit integers, and the missing-value codes of China's weather service.
CODES = (32700, 32744, 32766, 32767, 32768, 65535, 2**31 - 1, 2**31, 2**32 - 1)


def is_placeholder(value: pl.Expr, fewest_digits: int) -> pl.Expr:
    """Whether a value looks like one: a code, or all nines or eights, as -999, 999.9 or 88888888.

    A true value can look so too, so callers also require that it is far from the others.
    """
    size = value.abs()
    above = 10.0 ** (size + 1e-6).log10().ceil().clip(fewest_digits)
    nines = (above - size).round(5).is_in([1.0, 0.1, 0.01, 0.001, 0.0001])
    eights = (size.floor() == (above * 8 / 9).floor()) & (above > 1000)
    return nines | eights | size.is_in([float(code) for code in CODES])
