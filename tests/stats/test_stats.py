import numpy as np
import polars as pl
import pytest
from scipy.stats import median_abs_deviation

from taiqu.stats.bands import band_of_sum, empirical_band, uncancelled_share
from taiqu.stats.ridge import fit_ridge, lower_inverse
from taiqu.stats.robust import known_median, robust_scale


def test_a_stack_of_ridges_equals_least_squares_with_rows_for_the_prior():
    rng = np.random.default_rng(0)
    design, target = rng.normal(size=(2, 9, 3)), rng.normal(size=(2, 9))
    weights, penalty, prior = rng.random((2, 9)), rng.random((2, 3)), rng.normal(size=3)
    fitted = fit_ridge(design, target, penalty, weights, prior)
    for k in range(2):
        roots = np.sqrt(np.r_[weights[k], penalty[k]])
        rows, values = np.r_[design[k], np.eye(3)], np.r_[target[k], prior]
        assert fitted[k] == pytest.approx(np.linalg.lstsq(rows * roots[:, None], values * roots)[0])


def test_median_and_scale_pass_over_gaps():
    values = np.random.default_rng(0).normal(size=(4, 9))
    values[0, :3], values[1, :2], values[3] = np.nan, np.nan, np.nan
    assert known_median(values)[:3] == pytest.approx(np.nanmedian(values[:3], axis=1))
    expected = median_abs_deviation(values[:3], axis=1, scale="normal", nan_policy="omit")
    assert robust_scale(values)[:3] == pytest.approx(expected, rel=1e-5)
    assert np.isnan(robust_scale(values)[3])
    assert np.isnan(robust_scale(np.zeros(0)))


def test_an_empirical_band_always_holds_its_estimate():
    assert empirical_band(np.r_[np.arange(11.0) - 4, np.nan]) == (3, 5)
    assert empirical_band(np.arange(11.0) + 1) == (0, 10)


@pytest.mark.parametrize(("correlation", "reach"), [(0, 5), (1, 7)])
def test_bands_add_in_squares_if_independent_and_in_full_if_not(correlation, reach):
    terms = pl.DataFrame({"middle": [10.0, 20], "low": [7.0, 16], "high": [13.0, 24]})
    middle, low, high = map(pl.col, terms.columns)
    share = uncancelled_share(high - low, correlation)
    p10, p90 = band_of_sum(middle.sum(), low.sum(), high.sum(), share)
    assert terms.select(p10=p10, p90=p90).row(0) == pytest.approx((30 - reach, 30 + reach))


@pytest.mark.parametrize("size", [1, 24, 101])
def test_a_triangle_is_inverted(size):
    lower = np.tril(np.random.default_rng(0).random((size, size))) + 5 * np.eye(size)
    np.testing.assert_allclose(lower_inverse(lower) @ lower, np.eye(size), atol=1e-12)
