import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from taiqu.stats.association import entropy_weights, grey_grades, pearson

NAN = np.nan


@given(st.integers(0, 1000))
def test_pearson_agrees_with_numpy_on_the_pairs_that_are_known(seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(220, 3, (4, 40))
    values[rng.random(values.shape) < 0.2] = NAN
    for row, r in zip(values[1:], pearson(values[0], values[1:]), strict=True):
        both = ~np.isnan(row + values[0])
        assert r == approx(np.corrcoef(values[0, both], row[both])[0, 1])


def test_pearson_is_undefined_for_a_constant_or_nearly_empty_series():
    series = np.array([[0.1, 0.1, 0.1], [1, 2, NAN], [NAN, NAN, NAN]])
    assert np.isnan(pearson(np.array([1.0, 2, 4]), series)).all()


def test_entropy_weights_by_hand():
    # Shares (0, 0, 0, 1) have entropy 0; (0, 0, ½, ½) have ln 2 / ln 4 = ½.
    series = np.array([[5.0, 5, 5, 9], [0, 0, 2, 2], [7, 7, 7, 7]])
    assert entropy_weights(series) == approx([2 / 3, 1 / 3, 0])
    assert entropy_weights(np.ones((2, 4))) == approx([0.5, 0.5])


def test_grey_grades_by_hand():
    # The falling series is 1, 0 and 1 away: its coefficients are ⅓, 1 and ⅓.
    series = np.array([[10.0, 20, 30], [3, 2, 1], [NAN, NAN, NAN]])
    assert grey_grades(np.array([0.0, 1, 2]), series) == approx([1, 5 / 9, NAN], nan_ok=True)
    assert grey_grades(np.array([0.0, 1, 2]), series[:1]) == approx([1])
