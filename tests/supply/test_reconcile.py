from datetime import date

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from taiqu.core.calendar import Calendar
from taiqu.jobs.supply.history import SupplyHistory, timeline_of
from taiqu.jobs.supply.reconcile import MEASURED, SPLIT, reconcile_days, rounded_kwh

TIMELINE = timeline_of(Calendar(), date(2025, 6, 1), 48, 1)


@given(st.integers(0, 999), st.sampled_from([0, 0.3, 0.95]), st.sampled_from([-50, 0, 80]))
def test_known_days_stay_and_split_months_add_up(seed, known_share, least_kwh):
    rng, count = np.random.default_rng(seed), len(TIMELINE.days)
    true_kwh, estimate_kwh = rng.uniform(least_kwh, 100, (2, count))
    true_kwh[TIMELINE.month == 5] = estimate_kwh[TIMELINE.month == 6] = 0
    month_kwh = np.r_[TIMELINE.monthly_sum(true_kwh)[:-1], np.nan]
    known, nothing = rng.random(count) < known_share, np.full(count, np.nan)
    day_kwh = np.where(known, true_kwh, np.nan)
    history = SupplyHistory(
        "a", TIMELINE, day_kwh, np.zeros(count, bool), month_kwh, nothing, nothing
    )
    reconciled = reconcile_days(history, estimate_kwh)
    assert_array_equal(reconciled.source == MEASURED, known)
    assert_array_equal(reconciled.day_kwh[known], true_kwh[known])
    split = TIMELINE.monthly_sum(reconciled.source == SPLIT) > 0
    assert split.sum() > 20
    assert_allclose(TIMELINE.monthly_sum(reconciled.day_kwh)[split], month_kwh[split], atol=1e-8)
    assert least_kwh < 0 or reconciled.day_kwh.min() >= 0

    rounded = rounded_kwh(history, reconciled.day_kwh)
    assert_array_equal(rounded[known], true_kwh[known])
    assert_allclose(*map(TIMELINE.monthly_sum, (rounded, reconciled.day_kwh)), atol=1e-8)
    assert np.abs(rounded - reconciled.day_kwh).max() <= 0.001 * np.abs(reconciled.day_kwh).max()
    assert least_kwh < 0 or rounded.min() >= 0
    assert known_share > 0.5 or (rounded == rounded.astype(np.float32))[~known].mean() > 0.9
