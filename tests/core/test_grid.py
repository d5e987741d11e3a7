from datetime import date, datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from taiqu.core.arrays import ranges, runs
from taiqu.core.calendar import Span
from taiqu.core.grid import STEPS_MINUTES, grid_of, midnights, restep

TWO_DAYS = Span(date(2025, 1, 6), date(2025, 1, 7))


@pytest.mark.parametrize(("day", "intervals"), [(date(2025, 3, 30), 92), (date(2025, 10, 26), 100)])
def test_a_clock_change_makes_a_short_or_long_day(day, intervals):
    grid = grid_of(Span(day, day).widened(1, 1), 15, "Europe/Berlin")
    assert grid.daily_sum(np.ones(len(grid))).tolist() == [96, intervals, 96]
    noons = grid.times[grid.slot == 48].astype("datetime64[h]").astype(int) % 24
    assert noons.tolist() == ([11, 10, 10] if intervals == 92 else [10, 11, 11])
    clock = grid.slot.astype(float)
    assert (grid.from_days(grid.to_days(clock)) == clock).all()


def test_a_day_whose_midnight_is_skipped_starts_an_hour_later():
    day = date(2018, 11, 4)
    assert midnights(Span(day, day), "America/Sao_Paulo").tolist() == [
        datetime(2018, 11, 4, 3),
        datetime(2018, 11, 5, 2),
    ]


@given(st.sampled_from(STEPS_MINUTES), st.sampled_from(STEPS_MINUTES), st.integers(0, 99))
def test_changing_the_step_keeps_each_days_energy(source_minutes, target_minutes, seed):
    source, target = grid_of(TWO_DAYS, source_minutes), grid_of(TWO_DAYS, target_minutes)
    kw = np.random.default_rng(seed).random((2, len(source)))
    np.testing.assert_allclose(
        target.daily_sum(restep(kw, source, target)) * target.step_hours,
        source.daily_sum(kw) * source.step_hours,
    )


@given(st.lists(st.lists(st.booleans(), min_size=7, max_size=7), min_size=1, max_size=4))
def test_runs_cover_exactly_the_mask(cells):
    mask = np.array(cells)
    rows, starts, ends = runs(mask)
    assert ranges(rows * 7 + starts, ends - starts).tolist() == np.flatnonzero(mask).tolist()
    assert not ((rows[1:] == rows[:-1]) & (starts[1:] == ends[:-1])).any()
