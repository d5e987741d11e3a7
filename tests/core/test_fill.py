from datetime import date

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from taiqu.core import fill
from taiqu.core.calendar import Calendar, Span
from taiqu.core.grid import grid_of


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers(0, 999), st.floats(0, 1), st.sampled_from([None, "Europe/Zurich"]))
def test_the_rules_are_lines_in_short_gaps_and_like_days_in_long_ones(seed, share, timezone):
    span, random = Span(date(2025, 3, 28), date(2025, 4, 1)), np.random.default_rng(seed)
    grid, days = grid_of(span, 60, timezone), Calendar().days(span)
    values = random.gamma(1, 1, (3, len(grid)))
    values[random.random(values.shape) < share] = np.nan
    long, usual = np.zeros(values.shape, bool), fill.like_day(values, grid, days)
    long[np.isnan(values)] = fill.gap_lengths(values) > fill.SHORT_GAP_HOURS
    expected = np.where(long & ~np.isnan(usual), usual, fill.linear(values))
    np.testing.assert_allclose(fill.by_rules(values, grid, days), expected)

    wanted = random.random((3, len(days))) < 0.3
    cells = grid.by_interval(wanted)
    np.testing.assert_allclose(fill.by_rules(values, grid, days, wanted)[cells], expected[cells])
