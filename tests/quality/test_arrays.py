"""Outages, copied days, register curves, spot currents and feed-in meters, on one area's arrays."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from small_fleet import SmallFleet
from support import START, long_table

from taiqu.core.area import Curves
from taiqu.core.calendar import Span
from taiqu.core.grid import grid_of
from taiqu.jobs.load import area_load, copied_load
from taiqu.quality import area_from_frames
from taiqu.quality.detectors import copied_days, lasting
from taiqu.quality.outage import outage

FLEET = SmallFleet(areas=1)
GRID = grid_of(Span(START.date(), FLEET.today), 60)


def dark_hours(kw, *frames, **channels):
    area = area_from_frames(long_table(["a0h"], 60, kw=kw, **channels), FLEET.meters[:1], *frames)
    return np.flatnonzero(outage(area, GRID)).tolist()


def test_a_head_meter_alone_shows_an_outage_unless_something_contradicts_it():
    kw = FLEET.kw[0].copy()
    kw[34:38] = 0
    assert dark_hours(kw) == [34, 35, 36, 37]
    assert not dark_hours(kw, amps=FLEET.kw[0] / 0.22)
    assert not dark_hours(kw, FLEET.register_curves.filter(meter="a0h"))


def test_zeros_on_sunny_middays_are_no_outage():
    often, fading = FLEET.kw[0].copy(), FLEET.kw[0].copy()
    often[34:37] = often[84:86] = often[157:159] = 0
    fading[32:40] = 0.9, 0.3, 0, 0, 0, 0, 0.2, 0.8
    assert not dark_hours(often) and not dark_hours(fading)


def test_a_dead_head_beside_a_working_generator_is_no_outage():
    solar = np.tile(5 * np.sin((np.arange(24) - 6) * np.pi / 12).clip(0).round(3), 10)
    kw = np.vstack([FLEET.kw[0], solar])
    kw[0, 48:72] = 0
    meters = pl.DataFrame({"meter": ["h", "pv"], "role": ["head", "generator"]})
    assert not outage(area_from_frames(long_table(["h", "pv"], 60, kw=kw), meters), GRID).any()


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.dictionaries(st.integers(0, 9), st.integers(0, 9), max_size=4), st.booleans())
def test_copied_days_agree_with_comparing_every_pair(copies, with_gap):
    days = FLEET.kw[0].reshape(10, 24).copy()
    days[:, 5] = np.nan if with_gap else days[:, 5]
    for target, source in copies.items():
        days[target] = days[source]
    slow = [
        any(np.array_equal(day, other, True) for other in days[:n]) for n, day in enumerate(days)
    ]
    assert copied_days(Curves("kw", GRID, np.arange(1), days.reshape(1, -1)))[0].tolist() == slow


def test_a_regular_load_is_no_copy():
    lights = np.tile(np.arange(24) > 18, 10) * np.repeat([2, 2, 3, 4, 5, 6, 7, 8, 9, 1.0], 24)
    periodic = np.tile(FLEET.kw[0, :24], 10)
    assert not copied_days(Curves("kw", GRID, np.arange(2), np.vstack([lights, periodic]))).any()


@pytest.mark.parametrize(("rows", "copied"), [([0], [7]), ([1, 2, 3], [])])
def test_the_load_is_a_copy_where_the_head_meters_day_is(rows, copied):
    kw = FLEET.kw.copy()
    kw[rows, 168:192] = kw[rows, :24]
    area = area_from_frames(long_table(FLEET.ids, 60, kw=kw), FLEET.meters)
    assert np.flatnonzero(copied_load(area)).tolist() == copied
    np.testing.assert_array_equal(area.power()[0].values, kw)


def test_register_curves_give_power_and_spread_nothing_over_a_gap():
    registers = FLEET.register_curves.with_columns(
        export_kwh=0.001 * pl.int_range(241).over("meter")
    )
    registers[30, "import_kwh"], registers[50, "import_kwh"] = 0, None
    own_curve = FLEET.readings.filter(meter="a0y").with_columns(pl.col("kw") + 0.01)[48:]
    (power,) = area_from_frames(own_curve, FLEET.meters, registers).power()
    kw = FLEET.kw - 0.001 * FLEET.ratios
    kw[0, [29, 30, 49, 50]], kw[2, 48:] = np.nan, FLEET.kw[2, 48:] + 0.01
    np.testing.assert_allclose(power.values, kw, atol=1e-4)


def test_spot_currents_are_kept_and_leave_no_gaps():
    minutes = np.random.default_rng(0).integers(0, 50, 20) + np.arange(20) * 720 + 300
    times = [START + timedelta(minutes=int(minute)) for minute in minutes]
    spot = pl.DataFrame({"meter": "a0x", "time": times, "amps": 5.0, "amps_n": 9.0})
    area = area_from_frames(spot, FLEET.meters, FLEET.registers)
    (neutral,) = area.channel("amps_n")
    assert np.nansum(neutral.values) == 180
    assert not (area.expected(neutral) & np.isnan(neutral.values)).any()
    assert not area.problems


@pytest.mark.parametrize("register", ["import_kwh", "export_kwh"])
def test_feed_in_is_export_on_whichever_register_it_is_counted(register):
    fed_kwh = np.linspace(10, 20, 10)
    total = np.r_[0, fed_kwh.cumsum()]
    registers = FLEET.registers.with_columns(export_kwh=0.0)
    registers[np.arange(11), "import_kwh"] = registers["import_kwh"][:11] - total / 40
    gate = long_table(
        ["pv"], 1440, **{"import_kwh": [0] * 11, "export_kwh": [0] * 11, register: total}
    )
    roles = ["台区总表", "用户表", "用户表", "用户表", "发电上网关口"]
    meters = pl.DataFrame(
        {"meter": [*FLEET.ids, "pv"], "role": roles, "multiplier": [40, 1, 1, 1, 1]}
    )
    area = area_from_frames(None, meters, pl.concat([registers, gate]))
    np.testing.assert_allclose(area.exported.daily_kwh[-1], fed_kwh)
    assert not area.imported.daily_kwh[-1].any()
    assert any(p.code == "feed_in_swapped" for p in area.problems) == (register == "import_kwh")


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.integers(0, 40), st.integers(1, 130), st.integers(0, 40), st.integers(-1, 1))
def test_a_spell_is_found_wherever_it_starts(before, length, after, more):
    state = np.repeat([False, True, False], [before, length + more, after])[None]
    found = lasting(state, np.zeros(state.shape, bool), length)
    np.testing.assert_array_equal(found, state & (more >= 0))


@pytest.mark.parametrize(
    ("shown_kw", "witnesses", "is_load"),
    [
        (lambda kw: 0 * kw, "registers", False),
        (lambda kw: 0 * kw, "customers", False),
        (lambda kw: 0 * kw, "none", True),
        (lambda kw: kw / 40, "registers", False),
        (lambda kw: kw / 40, "customers", True),  # The diagnosis says which of the two is wrong.
        (lambda kw: 0 * kw + 3.3, "none", False),
    ],
)
def test_a_head_curve_that_is_contradicted_is_not_the_load(shown_kw, witnesses, is_load):
    kw = FLEET.kw[: 4 if witnesses == "customers" else 1].copy()
    kw[0, 48:72] = shown_kw(kw[0, 48:72])
    registers = FLEET.registers if witnesses == "registers" else None
    area = area_from_frames(long_table(FLEET.ids[: len(kw)], 60, kw=kw), FLEET.meters, registers)
    expected = np.where((GRID.day != 2) | is_load, kw[0], np.nan)
    np.testing.assert_array_equal(area_load(area)[1], expected)
