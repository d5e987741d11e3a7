from dataclasses import replace
from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import START, batch_of, long_table

from taiqu.core.area import Registers
from taiqu.quality.clean import clean

NAN = np.nan


def registers(values, hours=None, meter="m"):
    hours = 24 * np.arange(len(values)) if hours is None else hours
    times = [START + timedelta(hours=float(hour)) for hour in hours]
    return pl.DataFrame({"meter": meter, "time": times, "import_kwh": np.array(values, float)})


def area_of(*tables, **options):
    return batch_of(*tables, **options)[0].areas[0]


def codes(area):
    return sorted({problem.code for problem in area.problems})


def assert_daily(area, expected, row=0):
    np.testing.assert_allclose(area.imported.daily_kwh[row], expected, atol=1e-7)


@pytest.mark.parametrize(
    ("values", "daily", "found"),
    [
        ([100, 100.2, 100.6], [0.2, 0.4], []),
        ([500_000.01, 500_000.02, 500_000.04], [0.01, 0.02], []),
        ([10, 10, 10, 12], [0, 0, 2], []),
        ([0, 0, 8, 16], [0, 8, 8], []),
        ([10, 12, 11.99, 14], [2, -0.01, 2.01], []),
        ([100.2, 0, 0.3, 0.7], [NAN, 0.3, 0.4], ["meter_change"]),
        ([15, 2, 12, 22, 32], [NAN, 10, 10, 10], ["meter_change"]),
        ([9980, 9980.3, 0.2, 0.5], [0.3, NAN, 0.3], ["meter_change"]),
        ([99_990, 99_997, 4, 12], [7, 7, 8], ["register_rollover"]),
        ([500, 510, 450, 460, 470], [10, NAN, 10, 10], ["register_backward"]),
        ([500, 510, 505, 500, 495], [10, NAN, NAN, NAN], ["register_backward"]),
        ([0, 100, 101, 102], [NAN, 1, 1], ["register_glitch"]),
        ([100, 101, 102, 0], [1, 1, NAN], ["register_glitch"]),
        ([10, 18, 26, 526, 534], [8, 8, 500, 8], ["register_runaway"]),
        ([10, 18, 26, 800_026, 800_034], [8, 8, NAN, 8], ["register_runaway"]),
    ],
)
def test_daily_energy(values, daily, found):
    area = area_of(registers(values))
    assert_daily(area, daily)
    assert codes(area) == found


@pytest.mark.parametrize(
    ("values", "code"),
    [
        ([100, 100.2, 0, 100.6], "register_glitch"),
        ([100, 100.2, 0, 0, 0, 0, 100.6], "register_glitch"),
        ([100, 100.2, 5000, 100.6], "register_glitch"),
        ([100, 100.1, 100.2, 5000, 5000.1, 100.5, 100.6], "register_glitch"),
        ([100, 100.2, -9999, 100.6], "sentinel"),
        ([100, 100.2, 999999.99, 100.6], "sentinel"),
        ([100, 100.2, -3, 100.6], "impossible_value"),
    ],
)
def test_a_bad_reading_is_dropped_and_the_energy_across_it_kept(values, code):
    area = area_of(registers(values))
    total, segment = area.imported.total_kwh[0], area.imported.segment[0]
    assert total[-1] - total[0] == pytest.approx(0.6) and segment[-1] == segment[0]
    assert np.isnan(total).tolist() == [not 100 <= value < 101 for value in values]
    assert codes(area) == [code] and area.problems[0].values["value"] in values


def test_a_customer_cannot_take_far_more_than_its_head_meter():
    meters = pl.DataFrame({"meter": ["h", "m"], "area": "a", "role": ["head", "customer"]})
    head = registers([0, 400, 800, 1200], meter="h")
    assert_daily(area_of(meters, head, registers([10, 18, 9018, 9026])), [8, NAN, 8], row=1)


def test_a_pump_that_runs_on_few_days_enters_as_read():
    assert_daily(area_of(registers([10, 12, 14, 3014, 3016, 3018])), [2, 2, 3000, 2, 2])


def test_duplicates():
    equal = area_of(registers([1, 2, 2, 4], [0, 24, 24, 48]))
    assert_daily(equal, [1, 2])
    both_in_line = area_of(registers([1, 2, 3, 4], [0, 24, 24, 48]))
    assert_daily(both_in_line, [NAN, NAN])
    one_in_line = area_of(registers([1, 2, 30, 4], [0, 24, 24, 48]))
    assert_daily(one_in_line, [1, 2])
    assert [codes(equal), codes(both_in_line), codes(one_in_line)] == [[]] + [
        ["conflicting_registers"]
    ] * 2


def test_a_meter_change_with_both_readings_loses_no_energy():
    area = area_of(registers([100, 108, 0, 7], [0, 24, 24, 48]))
    assert_daily(area, [8, 7])
    assert codes(area) == ["meter_change"]


def test_readings_near_midnight_count_and_a_late_one_does_not():
    area = area_of(registers([0, 10, 20, 34, 40], [0, 23.9, 48.2, 81, 96]))
    assert_daily(area, [10, 10, NAN, NAN])
    assert codes(area) == ["register_off_midnight"]


def test_a_late_reading_is_carried_to_midnight_along_the_curve():
    late, kw = registers([0, 24, 57, 72, 96], [0, 24, 57, 72, 96]), np.ones(96)
    assert_daily(area_of(late, long_table(["m"], 60, kw=kw)), [24] * 4)
    kw[50] = NAN
    assert_daily(area_of(late, long_table(["m"], 60, kw=kw)), [24, NAN, NAN, 24])


def test_a_meter_always_read_in_the_morning_keeps_that_hour():
    area = area_of(registers([0, 10, 22, 30], [8, 32, 56.2, 80]))
    assert_daily(area, [10, 12, 8])
    assert codes(area) == ["register_off_midnight"]


def test_a_register_curve_gives_its_midnights():
    area = area_of(registers(np.arange(193) * 0.25, np.arange(193) / 4))
    assert_daily(area, [24, 24])
    assert not codes(area)


def dated(*multipliers):
    return pl.DataFrame(
        {
            "meter": "m",
            "area": "a",
            "multiplier": multipliers,
            "installed": [date(2020, 1, 1), date(2025, 1, 8)],
        }
    )


def test_each_day_takes_its_own_multiplier():
    assert_daily(area_of(dated(40, 60), registers([0, 1, 2, 3, 4])), [40, 40, 60, 60])
    assert_daily(area_of(dated(None, 60), registers([0, 1, 2, 3, 4])), [NAN, NAN, 60, 60])


def test_energy_across_an_unread_change_of_multiplier_is_unknown():
    energy = area_of(dated(40, 60), registers([0, 1, 3, 4], [0, 24, 72, 96])).imported
    assert energy.segment[0, 1] != energy.segment[0, 3]
    np.testing.assert_array_equal(energy.daily_kwh[0], [40, NAN, NAN, 60])


def test_import_and_export_are_joined_by_time():
    table = registers([0, 1, 3, 6, 10]).with_columns(export_kwh=pl.Series([None, None, 5.0, 7, 10]))
    area = area_of(table)
    assert_daily(area, [1, 2, 3, 4])
    np.testing.assert_array_equal(area.exported.daily_kwh[0], [NAN, NAN, 2, 3])


def test_a_short_day_ends_at_its_own_midnight():
    times = [datetime(2025, 3, day) for day in (29, 30, 31)]
    table = pl.DataFrame({"meter": "m", "time": times, "import_kwh": [0.0, 24, 47]})
    assert_daily(area_of(table, timezone="Europe/Berlin"), [24, 23])


@pytest.fixture(scope="module")
def twelve_days():
    batch, context = batch_of(registers(np.arange(13)))
    return batch.areas[0], context.settings


DIALS = st.sampled_from([0, 0.5, 3, 7, 40, 9998, 1e5, -9999, 1e9])


@settings(max_examples=150)
@given(st.lists(st.tuples(st.integers(0, 12), DIALS), min_size=1, max_size=14))
def test_any_dial_gives_no_negative_energy(twelve_days, readings):
    area, options = twelve_days
    days, kwh = np.array(sorted(readings, key=lambda reading: reading[0])).T
    raw = Registers(np.zeros(len(kwh), int), area.registers.times[days.astype(int)], kwh, kwh * NAN)
    energy = clean(replace(area, registers=raw), options.check, options.sentinels).imported
    total, segment = energy.total_kwh[0], energy.segment[0]
    read = ~np.isnan(total)
    assert (np.diff(total[read])[np.diff(segment[read]) == 0] >= 0).all()
    assert (np.diff(segment) >= 0).all()
