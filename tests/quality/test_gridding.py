from datetime import date
from functools import partial

import numpy as np
import polars as pl
import pytest
from hypothesis import event, given, settings
from hypothesis import strategies as st

from taiqu.core.calendar import Span
from taiqu.core.grid import grid_of
from taiqu.quality.gridding import to_curves, to_regular_curves
from taiqu.quality.intervals import steps_of
from taiqu.quality.stamp_runs import Runs

SPAN = Span(date(2025, 1, 6), date(2025, 1, 9))
ORIGIN_US = np.datetime64(SPAN.first, "us").astype(np.int64)


def gridded(*meters):
    """Each meter is (minutes from the start, values). Gives curves by step, and problem counts."""
    rows = np.concatenate([np.full(len(minutes), row) for row, (minutes, _) in enumerate(meters)])
    minutes, values = (np.concatenate(each).astype(float) for each in zip(*meters, strict=True))
    micros = ORIGIN_US + np.rint(minutes * 60e6).astype(np.int64)
    ids = np.array([f"m{row}" for row in range(len(meters))])
    curves, problems = to_curves("kw", rows, micros, values, ids, partial(grid_of, SPAN))
    counts = {}
    for problem in problems:
        counts[problem.code] = counts.get(problem.code, 0) + problem.count
    return {each.grid.step_minutes: each for each in curves}, counts


def regular(step, count, first=0):
    return first + step * np.arange(count), np.arange(count) + 1.0


@pytest.mark.parametrize("step", [1, 5, 15, 30, 45, 60])
def test_a_regular_meter_keeps_its_step_and_values(step):
    curves, problems = gridded(regular(step, 50))
    assert list(curves) == [step] and not problems
    assert curves[step].values[0, :50].tolist() == list(range(1, 51))
    assert np.isnan(curves[step].values[0, 50:]).all()


def test_steps_mix_within_an_area():
    curves, _ = gridded(regular(60, 4), regular(15, 96), regular(60, 24))
    assert {step: each.rows.tolist() for step, each in curves.items()} == {15: [1], 60: [0, 2]}


@pytest.mark.parametrize(("step", "jitter"), [(15, 0.7), (15, 3), (60, 8), (5, 0.9), (30, 5)])
def test_stamps_that_jitter_find_their_grid(step, jitter):
    minutes, values = regular(step, 80, first=step)
    random = np.random.default_rng(step)
    kept = random.random(80) > 0.2
    minutes = minutes + random.uniform(-jitter, jitter, 80)
    curves, problems = gridded((minutes[kept], values[kept]))
    np.testing.assert_array_equal(curves[step].values[0, 1:81], np.where(kept, values, np.nan))
    assert set(problems) == ({"off_grid"} if jitter > 1 else set())


def test_a_clock_that_creeps_loses_no_value():
    minutes, values = regular(15, 300)
    curves, problems = gridded((minutes * 1.001, values))
    assert curves[15].values[0, :300].tolist() == values.tolist()
    assert problems == {"off_grid": 233}  # From the 67th stamp on, it is a minute late.


@pytest.mark.parametrize(("first", "column"), [(7, 0), (30, 0), (50, 1)])
def test_an_offset_grid_moves_as_one(first, column):
    minutes, values = regular(60, 48, first)
    curves, problems = gridded((minutes + np.tile([-0.3, 0.3], 24), values))
    assert curves[60].values[0, column : column + 48].tolist() == values.tolist()
    assert problems == {"off_grid": 48}


def test_equal_rows_merge_and_different_ones_leave_a_gap():
    curves, problems = gridded(([0, 15, 15, 30, 30, 45], [1, 2, 2, 3, 4, 5]))
    np.testing.assert_array_equal(curves[15].values[0, :4], [1, 2, np.nan, 5])
    assert problems == {"conflicting_rows": 1}


def test_a_stray_reading_between_regular_ones_is_reported():
    minutes, values = regular(15, 200)
    curves, problems = gridded((np.insert(minutes, 5, 66), np.insert(values, 5, 99)))
    assert curves[15].values[0, :200].tolist() == values.tolist()
    assert problems == {"extra_readings": 1}


def test_a_meter_whose_step_changes_keeps_every_value():
    minutes = np.r_[np.arange(0, 2880, 60), np.arange(2880, 4320, 15)]
    curves, problems = gridded((minutes, minutes))
    assert curves[15].values[0, minutes // 15].tolist() == minutes.tolist() and not problems


@pytest.mark.parametrize("minutes", [[15], [75, 135, 255], [45, 90], [0, 1440]])
def test_a_sparse_meter_takes_its_neighbours_step(minutes):
    curves, problems = gridded(regular(15, 96), (minutes, minutes))
    assert curves[15].values[1, np.array(minutes) // 15].tolist() == minutes and not problems


def test_a_lone_value_stays_at_its_time():
    curves, problems = gridded(([615], [2.5]))
    assert curves[15].values[0, 41] == 2.5 and not problems


def test_a_stamp_just_before_the_end_does_not_fill_the_last_gap():
    minutes, values = regular(15, 383)
    curves, problems = gridded((np.r_[minutes, 5759.9], np.r_[values, 7]))
    assert np.isnan(curves[15].values[0, -1]) and problems == {"extra_readings": 1}


@given(
    st.lists(st.lists(st.integers(0, 5759 * 60), min_size=1, max_size=40), min_size=1, max_size=3)
)
def test_each_value_is_placed_unaltered_or_reported(seconds):
    meters = [
        (np.sort(each) / 60, np.arange(len(each)) + 100.0 * n) for n, each in enumerate(seconds)
    ]
    curves, problems = gridded(*meters)
    placed = [v for each in curves.values() for v in each.values[~np.isnan(each.values)]]
    given_values = {v for _, values in meters for v in values}
    assert len(set(placed)) == len(placed) and set(placed) <= given_values
    accounted = problems.get("extra_readings", 0) + 2 * problems.get("conflicting_rows", 0)
    assert len(given_values) - len(placed) <= accounted


def test_a_new_finer_step_counts_from_its_first_day():
    minutes = np.r_[np.arange(0, 1440 * 120, 60), 1440 * 120 + np.arange(0, 720, 15)]
    assert steps_of(np.zeros(len(minutes), int), minutes * 60_000_000, 1).tolist() == [15]


STRETCH = st.tuples(
    st.sampled_from([15, 15, 15, 30, 60, 0, -15]), st.integers(1, 12), st.integers(0, 3)
)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    st.lists(st.lists(STRETCH, max_size=4), min_size=1, max_size=3), st.integers(-6, 2), st.data()
)
def test_runs_give_the_curves_that_their_rows_give(meters, first_slot, data):
    """A stretch is a step in minutes, a number of rows, and the empty slots after it."""
    lines, rows = [], []
    for meter, stretches in enumerate(meters):
        minute = 15 * first_slot
        for step, count, skipped in [(15, 14, 0), *stretches]:
            lines.append((meter, ORIGIN_US + minute * 60_000_000, step * 60_000_000, count))
            rows += [(meter, lines[-1][1] + place * lines[-1][2]) for place in range(count)]
            minute += step * (count - 1) + 15 * (1 + skipped)
    values = np.arange(len(rows), dtype=float)
    values[data.draw(st.lists(st.integers(0, len(rows) - 1), max_size=9))] = np.nan
    listing = pl.DataFrame({"series": range(len(meters)), "number": range(len(meters))})
    runs = Runs.of(
        pl.DataFrame(lines, ["series", "first", "step_us", "rows"], orient="row"), listing
    )
    runs = runs.of_meters(0, len(meters)).within(ORIGIN_US, ORIGIN_US + 86_400_000_000)
    kept = sorted((*row, n) for n, row in enumerate(rows) if 0 <= row[1] - ORIGIN_US < 864e8)
    assert list(zip(*runs.rows(), strict=True)) == kept

    (meter, micros, picks), grid_at = runs.rows(), partial(grid_of, SPAN)
    slow, problems = to_curves("kw", meter, micros, values[picks], np.array(list("abc")), grid_at)
    for fast in to_regular_curves({"kw": values}, runs, grid_at).values():
        assert not problems
        assert [(each.grid, each.rows.tolist()) for each in fast] == [
            (each.grid, each.rows.tolist()) for each in slow
        ]
        np.testing.assert_array_equal([c.values for c in fast], [c.values for c in slow])
        event("gridded from runs")
