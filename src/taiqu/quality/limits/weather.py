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
    flags = {}
    for name in rows.select(cs.float()).columns:
        value = pl.col(name).cast(pl.Float64).round(4)
        low, high = LIMITS.get(name, (-1e30, 1e30))
        # 999990 to 999999 are all codes of China's weather service.
        placeholder = is_placeholder(value, fewest_digits=2) | value.is_between(999_000, 1e6)
        others = value.filter(~placeholder & value.is_not_nan())
        far = value.abs() > TIMES_HIGH * others.abs().quantile(0.99).fill_null(0).clip(100)
        outside = ~value.is_between(low, high) & value.is_not_nan()
        if LIMITS.get(name) == TEMPERATURE_C:
            coldest, hottest = (others.quantile(share, "nearest") for share in (0.02, 0.98))
            leap = pl.max_horizontal(coldest - value, value - hottest)
            outside |= (leap > TEMPERATURE_LEAP_C) & value.is_not_nan()
        wrong_unit = (~others.is_between(low, high)).mean() > WRONG_UNIT_SHARE
        flags[name] = (outside | (placeholder & far) | wrong_unit) & value.is_not_null()
    return rows.select(**flags).fill_null(False)
