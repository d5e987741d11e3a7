import numpy as np
import pytest
from numpy.testing import assert_array_equal

from taiqu.stats.boosting import REPEATABLE, fit_trees, predict_trees


@pytest.mark.parametrize("rounds", [5, 500], ids=["small", "over a megabyte"])
def test_the_trees_are_those_of_lightgbms_own_package(rounds):
    import lightgbm

    random = np.random.default_rng(0)
    rows, weights = random.normal(size=(1000, 3)).astype(np.float32), random.random(1000)
    target = rows[:, 0] * rows[:, 1] + random.normal(size=1000)
    rows[::7, 1] = np.nan
    parameters = {"objective": "huber", "extra_trees": True, "min_data_in_leaf": 5, "seed": 3}
    model = fit_trees(np.asfortranarray(rows), target, parameters, rounds, weights)
    assert (len(model) > 2**20) == (rounds > 5)
    data = lightgbm.Dataset(rows, target, weight=weights)
    theirs = lightgbm.train(REPEATABLE | parameters, data, rounds)
    assert_array_equal(predict_trees(model, rows), theirs.predict(rows))
    assert_array_equal(predict_trees(theirs.model_to_string().encode(), rows), theirs.predict(rows))


def test_the_librarys_errors_are_raised():
    with pytest.raises(ValueError, match="Unknown objective"):
        fit_trees(np.zeros((50, 1)), np.zeros(50), {"objective": "no-such"}, 1)
