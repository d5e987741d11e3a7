"""Weather against what is possible on Earth."""

import polars as pl
import polars.selectors as cs

from taiqu.quality.limits.placeholders import is_placeholder

TEMPERATURE_C = (-70, 60)
LIMITS = {
    "temp_c": TEMPERATURE_C,
    "temp_max_c": TEMPERATURE_C,
    "temp_min_c": TEMPERATURE_C,
    "humidity_pct": (0, 105),  # Sensors overshoot in fog.
    "wind_ms": (0, 90),
    "rain_mm": (-0.1, 2000),  # Some services write a trace of rain as a little below 0.
}
TEMPERATURE_LEAP_C = 25  # Beyond nearly all of a file's other temperatures.
TIMES_HIGH = 3
WRONG_UNIT_SHARE = 0.2


def impossible_weather(rows: pl.DataFrame) -> pl.DataFrame:
    """For each column of numbers, whether the cell cannot be true.

    A column with many values out of range, other than placeholders, is in another unit, such as
    tenths of a degree. Then none of it is believed.
    """
    return pl.DataFrame([_impossible(column) for column in rows.select(cs.float())])


def _impossible(cells: pl.Series) -> pl.Series:
    values, (low, high) = cells.cast(pl.Float64).round(4), LIMITS.get(cells.name, (-1e30, 1e30))
    value = pl.col(cells.name)
    # 999990 to 999999 are all codes of China's weather service.
    coded = is_placeholder(value, fewest_digits=2) | value.is_between(999_000, 1e6)
    placeholder = values.is_in(values.unique().to_frame().filter(coded).to_series().implode())
    others = values.filter(~placeholder & values.is_not_nan())
    if (~others.is_between(low, high)).sum() > WRONG_UNIT_SHARE * len(others):
        return cells.is_not_null()
    if (low, high) == TEMPERATURE_C and len(others):
        coldest, hottest = (others.quantile(share, "nearest") or 0 for share in (0.02, 0.98))
        low, high = max(low, coldest - TEMPERATURE_LEAP_C), min(high, hottest + TEMPERATURE_LEAP_C)
    impossible = ~values.is_between(low, high) & values.is_not_nan()
    if placeholder.any():
        usual = max(others.abs().quantile(0.99) or 0, 100)
        impossible |= placeholder & (values.abs() > TIMES_HIGH * usual)
    return impossible.fill_null(False)
