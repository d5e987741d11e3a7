import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from taiqu.jobs.supply.auto.noise import MEMORY_DAYS, DayNoise, carried, mean_share
from taiqu.stats.ridge import Posterior


def lasting(days):
    return np.exp(-np.abs(days[:, None] - days) / MEMORY_DAYS)


@given(st.sets(st.integers(0, 60), min_size=1, max_size=25), st.integers(0, 99))
def test_day_noise_equals_the_dense_covariance_with_any_holes(chosen, seed):
    rng, days = np.random.default_rng(seed), np.array(sorted(chosen))
    own, values = rng.uniform(0.1, 3, len(days)), rng.normal(size=len(days))
    inverse = np.linalg.inv(0.7 * lasting(days) + np.diag(own))
    noise = DayNoise(days, 0.7, own)
    whitener = noise.whiten(np.eye(len(days)))
    assert_allclose(whitener.T @ whitener, inverse, atol=1e-10)
    assert_allclose(noise.solve(values), inverse @ values, atol=1e-10)
    assert_allclose(noise.precision(), np.diag(inverse))


@pytest.mark.parametrize("count", [3, 12])
def test_posterior_equals_the_textbook_in_both_spaces(count):
    rng = np.random.default_rng(0)
    rows, values, new = rng.normal(size=(count, 6)), rng.normal(size=count), rng.normal(size=(2, 6))
    covariance = np.linalg.inv(rows.T @ rows + np.eye(6))
    posterior = Posterior.given(rows, values)
    assert_allclose(posterior.mean, covariance @ rows.T @ values)
    assert_allclose(posterior.information, np.eye(6) - covariance)
    assert_allclose(posterior.variance_reduction, 1 - np.diag(covariance))
    assert_allclose(posterior.variance(new), np.diag(new @ covariance @ new.T))


def test_carried_and_mean_share_follow_the_same_fading():
    days, pulls = np.arange(90), np.random.default_rng(0).normal(size=90)
    assert_allclose(carried(pulls), lasting(days) @ pulls, atol=0.005)
    assert mean_share(np.array(30.0)) == pytest.approx(lasting(days[:30]).mean(), rel=0.02)
