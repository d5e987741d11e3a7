import numpy as np
from pytest import approx

from taiqu.evaluate.metrics import backtest_table, bias, coverage, mae, mape, rmse

TRUTH, ESTIMATE = np.array([0.0, -3, 5, np.nan]), np.array([1.0, -1, 3, 7])


def test_scores_are_defined_at_zero_and_negative_truth():
    assert mae(TRUTH, ESTIMATE) == approx(5 / 3)
    assert rmse(TRUTH, ESTIMATE) == approx(3**0.5)
    assert mape(TRUTH, ESTIMATE) == approx((1 / (0.8 / 3) + 2 / 3 + 2 / 5) / 3)
    assert bias(TRUTH, ESTIMATE) == approx(1 / 8)
    assert coverage(TRUTH, ESTIMATE - 1, ESTIMATE + 1) == approx(1 / 3)


def test_a_score_of_nothing_is_empty():
    assert np.isnan(mae(np.array([np.nan]), np.array([1.0])))
    assert np.isnan(mape(np.zeros(3), np.ones(3)))
    assert np.isnan(bias(np.zeros(3), np.ones(3)))


def test_the_table_has_a_row_per_metric_with_its_unit():
    scores = {("auto", "day_1"): {"mae": 1, "covered": 0.8, "count": 5}}
    assert backtest_table("forecast", scores, {"mae": "kW"}).rows() == [
        ("forecast", "auto", "day_1", "mae", 1, "kW"),
        ("forecast", "auto", "day_1", "covered", 0.8, "fraction"),
        ("forecast", "auto", "day_1", "count", 5, None),
    ]
