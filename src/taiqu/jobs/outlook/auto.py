"""The default: each area's baseline and lasting excess, corrected by trees learned on the fleet."""

import json
from typing import Self

import numpy as np

from taiqu.core.arrays import Floats
from taiqu.core.step import Model
from taiqu.jobs.outlook.calibration import Calibration, RoughForecast
from taiqu.jobs.outlook.cases import AreaMonths, OutlookMethod, RateForecast
from taiqu.jobs.outlook.features import RateFeatures, baseline, features
from taiqu.stats.boosting import fit_trees, predict_trees

FILE = "load_power.json"
LOAD_POWERS = (0.5, -0.5, 0.0, 0.8)  # Line loss rises with load; meters' own use does not.
LEAST_CASES = 300  # For trees.
CHECK_EVERY = 5  # One case in so many is kept from the trees, to calibrate on.
LEAST_REACH = 0.2  # In spreads.
UNTRAINED_REACH = 1.5
RECENT_WEIGHT = 0.8  # Of the last week's rate, where there are daily figures.
TREES = {
    "middle": (
        {"objective": "huber", "alpha": 0.3, "learning_rate": 0.5, "boost_from_average": False},
        120,
    ),
    "below": ({"objective": "quantile", "alpha": 0.1, "learning_rate": 0.25}, 30),
    "above": ({"objective": "quantile", "alpha": 0.9, "learning_rate": 0.25}, 30),
}
COMMON = {"num_leaves": 20, "min_data_in_leaf": 60, "feature_fraction": 0.6, "max_bin": 63}


class AutoOutlook(OutlookMethod):
    def fit(self, cases: AreaMonths) -> Self:
        rated = cases[~np.isnan(cases.true_rate)]
        checked = np.arange(len(rated)) % CHECK_EVERY == 0
        few = rated[checked]
        power = min(LOAD_POWERS, key=lambda p: np.abs(baseline(few, p)[1] - few.true_rate).sum())
        model = {FILE: json.dumps(power).encode()}
        if len(rated) >= LEAST_CASES:
            training, rated = rated[~checked], few
            model |= _trees(features(training, power), training.true_rate, self.settings.seed)
        errors = _rough(rated, model).errors(rated.true_rate)
        self.model = model | Calibration.learned(errors, cases).stored()
        return self

    def predict(self, cases: AreaMonths) -> RateForecast:
        rough = _with_last_week(_rough(cases, self.model), cases).with_known_days(cases)
        return Calibration.of(self.model).apply(rough, cases)


def _trees(inputs: RateFeatures, true_rate: Floats, seed: int) -> dict[str, bytes]:
    target = (true_rate - inputs.start) / inputs.spread
    # Weighted back towards errors of the rate itself, but not so far that a few odd areas rule.
    weights = (inputs.spread / np.median(inputs.spread)).clip(max=5)
    files = {}
    for name, (objective, rounds) in TREES.items():
        parameters = COMMON | objective | {"seed": seed}
        files[f"{name}.txt"] = fit_trees(inputs.columns, target, parameters, rounds, weights)
        if name == "middle":
            target = target - predict_trees(files["middle.txt"], inputs.columns)
    return files


def _rough(cases: AreaMonths, model: Model) -> RoughForecast:
    inputs = features(cases, json.loads(model[FILE]))
    if "middle.txt" not in model or not len(cases):
        return RoughForecast(inputs.start, *[UNTRAINED_REACH * inputs.spread] * 2)
    middle, low, high = (predict_trees(model[f"{name}.txt"], inputs.columns) for name in TREES)
    below, above = (inputs.spread * reach.clip(LEAST_REACH) for reach in (-low, high))
    return RoughForecast(inputs.start + inputs.spread * middle, below, above)


def _with_last_week(rough: RoughForecast, cases: AreaMonths) -> RoughForecast:
    """Moves most of the way to the last week's rate. The band reaches over both."""
    change = np.nan_to_num(cases.recent_rate - rough.rate)
    to_months, to_week = -RECENT_WEIGHT * change, (1 - RECENT_WEIGHT) * change
    below = rough.below - np.minimum(to_months, to_week)
    above = rough.above + np.maximum(to_months, to_week)
    return RoughForecast(rough.rate - to_months, below, above)
