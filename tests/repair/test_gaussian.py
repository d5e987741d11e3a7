"""The estimate that `auto`'s network corrects, where a sample is short or a day is unusual."""

import numpy as np
import pytest
from repair_support import readings
from support import batch_of

from taiqu.core import fill
from taiqu.jobs.repair.auto import AutoRepair, autoregression, gaussian
from taiqu.jobs.repair.auto.features import gap_features
from taiqu.jobs.repair.gaps import training_panels


def panel_of(**channels):
    batch, context = batch_of(readings(per_day=96, **channels))
    [panel] = training_panels(batch.areas, context.settings)
    return panel, context.settings


def squared_error(estimate, truth):
    return np.square(estimate - truth).sum()


def test_a_wandering_voltage_of_four_days_is_filled_nearly_as_well_as_by_a_line():
    """For a random walk, the line is the best there is."""
    ours = line = 0
    for seed in range(4):
        rng = np.random.default_rng(seed)
        volts = 230 + rng.normal(0, 0.3, (1, 4 * 96)).cumsum(axis=1)
        panel, settings = panel_of(volts=np.where(rng.random(volts.shape) < 0.3, np.nan, volts))
        truth = volts[panel.wanted]
        ours += squared_error(AutoRepair(settings).fit([panel]).predict(panel).value, truth)
        line += squared_error(fill.linear(panel.values)[panel.wanted], truth)
    assert np.sqrt(ours / line) < 1.03


def test_scattered_gaps_do_not_put_false_lags_into_a_smooth_series():
    rng = np.random.default_rng(0)
    walks = rng.standard_t(4, (50, 600)).cumsum(axis=1)
    known = (rng.random(walks.shape) > 0.3).astype(float)
    centred = walks - walks.mean(axis=1, keepdims=True)
    ours = autoregression.Autoregression.of(centred * known, known).filled(centred * known)
    line = fill.linear(np.where(known, centred, np.nan))
    assert np.sqrt(squared_error(ours, centred) / squared_error(line, centred)) < 1.02


@pytest.mark.parametrize("followed", [0, 0.5, 1])
def test_detail_is_kept_as_far_as_the_readings_follow_it(followed):
    detail = np.tile([1.0, 0, -1.0], (1, 200))
    found = gaussian._with_shrunk_steps(detail, followed * detail, np.ones_like(detail))
    assert found[:, 20:-20] == pytest.approx(followed * detail[:, 20:-20], abs=0.01)


def test_a_gap_of_days_follows_the_level_that_all_homes_share():
    rng = np.random.default_rng(0)
    level = 1 + 0.1 * rng.normal(size=21)
    level[16:18] = 1.3
    kw = level.repeat(96) * rng.gamma(0.5, 2, (96, 21 * 24)).repeat(4, axis=1)
    given = kw.copy()
    given[:8, 16 * 96 : 18 * 96] = np.nan
    panel, _ = panel_of(kw=given)
    assert gap_features(panel).base.mean() == pytest.approx(1.3, abs=0.08)
