from datetime import date, datetime, timedelta

import numpy as np
import polars as pl

from taiqu.core.calendar import Span
from taiqu.core.grid import grid_of
from taiqu.core.weather import Weather

START = datetime(2025, 1, 6)
WEEK = Span(date(2025, 1, 6), date(2025, 1, 12))


def weather(hours, **columns):
    return Weather.from_table(
        pl.DataFrame({"time": [START + timedelta(hours=h) for h in hours], **columns})
    )


def test_hourly_rows_are_read_in_the_middle_of_each_interval():
    values = weather([0, 1, 2], temp_c=[0.0, 4.0, 8.0]).on("temp_c", grid_of(WEEK, 30))
    np.testing.assert_array_equal(values[:7], [1, 3, 5, 7, 8, 8, np.nan])


def test_a_daily_row_covers_its_whole_day_and_no_more():
    values = weather([0, 24], temp_c=[0.0, 24.0]).on("temp_c", grid_of(WEEK, 60))
    np.testing.assert_array_equal(values[[0, 11, 12, 35, 47, 48]], [0, 0, 0.5, 23.5, 24, np.nan])


def test_a_long_hole_stays_unknown():
    values = weather([0, 1, 2, 150, 151], temp_c=[1.0] * 5).on("temp_c", grid_of(WEEK, 60))
    assert np.isnan(values[3:149]).all()


def test_days_take_the_mean_temperature_and_the_total_rain():
    found = weather(range(0, 54, 6), temp_c=[1.0, 2, 3, 6, 5, 5, 5, 5, 9], rain_mm=[1.0] * 9)
    np.testing.assert_array_equal(found.daily("temp_c", WEEK, None)[:3], [3, 5, np.nan])
    np.testing.assert_array_equal(found.daily("rain_mm", WEEK, None)[:2], [4, 4])
    assert np.isnan(found.daily("wind_ms", WEEK, None)).all()
