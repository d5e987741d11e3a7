"""Meters that fill only every second or fourth column of a day row."""

import numpy as np
import polars as pl

from taiqu.core.arrays import Floats, Ints
from taiqu.readers.headers.column import Column
from taiqu.readers.questions import column_choices
from taiqu.readers.table.rows import Table

POINTS_OF_FLAG = {1: 96, 2: 48, 3: 24, 254: 288, 255: 1440, 96: 96, 48: 48, 24: 24, 288: 288}
FEWEST_VALUES = 6  # So many on one stride do not fall there by chance.


def spread(
    table: Table, rows: pl.DataFrame, days: Floats, per_day: int, flag: Column | None
) -> tuple[Floats, Ints]:
    """The days with each flagged row's points at their times, and each row's stride or 0.

    Some sites pack a coarse meter's points into the first columns.
    """
    days, strides = np.require(days, requirements=["C", "W"]), np.zeros(len(days), np.int64)
    if flag is None:
        return days, strides
    codes = rows[flag.key].cast(pl.String).str.strip_chars().cast(pl.Float64, strict=False)
    for code in codes.drop_nulls().unique().sort():
        points = POINTS_OF_FLAG.get(code)
        if points is None or points == per_day:
            continue  # The values will tell: sites flag hourly meters as 1, too.
        if per_day % points:
            choices, about = (
                column_choices(flag.header, ["ignore"]),
                {"value": f"{code:g}", "count": per_day},
            )
            raise table.question("bad_points", choices, flag, points=points, **about)
        stride, flagged = per_day // points, np.flatnonzero(codes.eq_missing(code).to_numpy())
        known = ~np.isnan(days[flagged])
        between = known.sum(axis=1) > known[:, ::stride].sum(axis=1)
        packed = flagged[between & ~known[:, points:].any(axis=1)]
        values, days[packed] = days[packed, :points], np.nan
        days[packed, :per_day:stride] = values
        fits = _fits(~np.isnan(days[flagged, :per_day]), stride)
        strides[flagged[fits]] = stride
    return days, strides


def strides_of(days: Floats, flagged: Ints, owners: pl.DataFrame, step_minutes: int) -> Ints:
    """Each row's columns per value: as flagged, as its values show, or as its meter's others do."""
    known = ~np.isnan(days)
    adjacent = (known[:, 1:] & known[:, :-1]).any(axis=1)
    strides = np.where(flagged > 0, flagged, adjacent)
    open_rows = np.flatnonzero(strides == 0)
    if not len(open_rows):
        return strides
    known = known[open_rows]
    enough = known.sum(axis=1) >= FEWEST_VALUES
    for stride in (s for s in range(1, 61) if 60 % (s * step_minutes) == 0):
        strides[open_rows[enough & _fits(known, stride)]] = stride
    usual = pl.when(pl.col("stride") > 0).then("stride").min().over(owners.columns)
    guessed = owners.with_columns(stride=strides).select(usual.fill_null(1)).to_series().to_numpy()
    for stride in np.unique(guessed[open_rows]):
        thin = ~enough & (guessed[open_rows] == stride) & _fits(known, stride)
        strides[open_rows[thin]] = stride
    return np.maximum(strides, 1)


def _fits(known: np.ndarray, stride: int) -> np.ndarray:
    """Whether a row's values all have the same place within each run of `stride` columns."""
    return known.reshape(len(known), known.shape[1] // stride, stride).any(axis=1).sum(axis=1) <= 1
