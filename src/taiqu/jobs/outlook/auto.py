"""The default: each area's baseline and lasting excess, corrected by trees learned on the fleet."""

import json
from functools import lru_cache

import lightgbm
import numpy as np

from taiqu.core.arrays import Floats
from taiqu.core.settings import Settings
from taiqu.core.step import Model
from taiqu.jobs.outlook.cases import Cases
from taiqu.jobs.outlook.chances import Chances, Guess
from taiqu.jobs.outlook.features import Features, baseline, features
from taiqu.jobs.outlook.methods import Prediction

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
COMMON = {
    "num_leaves": 20,
    "min_data_in_leaf": 60,
    "feature_fraction": 0.6,
    "max_bin": 63,
    "num_threads": 1,
    "deterministic": True,
    "force_col_wise": True,
    "verbose": -1,
}


def fit(cases: Cases, settings: Settings) -> Model:
    rated = cases[~np.isnan(cases.true_rate)]
    checked = np.arange(len(rated)) % CHECK_EVERY == 0
    few = rated[checked]
    power = min(LOAD_POWERS, key=lambda p: np.abs(baseline(few, p)[1] - few.true_rate).sum())
    model = {FILE: json.dumps(power).encode()}
    if len(rated) >= LEAST_CASES:
        taught, rated = rated[~checked], few
        model |= _trees(features(taught, power), taught.true_rate, settings.seed)
    return model | Chances.learned(_guess(rated, model).misses(rated.true_rate), cases).stored()


def _trees(found: Features, true_rate: Floats, seed: int) -> dict[str, bytes]:
    target = (true_rate - found.start) / found.spread
    # Weighted back towards errors of the rate itself, but not so far that a few wild areas rule.
    weights = (found.spread / np.median(found.spread)).clip(max=5)
    rows = lightgbm.Dataset(found.columns, target, weight=weights, params=COMMON | {"seed": seed})
    files = {}
    for name, (own, rounds) in TREES.items():
        trees = lightgbm.train(COMMON | own | {"seed": seed}, rows, rounds)
        files[f"{name}.txt"] = trees.model_to_string().encode()
        if name == "middle":
            rows.set_label(target - trees.predict(found.columns, num_threads=1))
    return files


@lru_cache(maxsize=len(TREES))
def _booster(text: bytes) -> lightgbm.Booster:
    return lightgbm.Booster(model_str=text.decode())


def _guess(cases: Cases, model: Model) -> Guess:
    found = features(cases, json.loads(model[FILE]))
    if "middle.txt" not in model or not len(cases):
        return Guess(found.start, *[UNTRAINED_REACH * found.spread] * 2)
    middle, low, high = (
        np.asarray(_booster(model[f"{name}.txt"]).predict(found.columns, num_threads=1))
        for name in TREES
    )
    below, above = (found.spread * reach.clip(LEAST_REACH) for reach in (-low, high))
    return Guess(found.start + found.spread * middle, below, above)


def _with_days(guess: Guess, cases: Cases) -> Guess:
    """The last week tells of the days to come; the month's own known days are simply so."""
    news = np.nan_to_num(cases.recent_rate - guess.rate)
    to_months, to_week = -RECENT_WEIGHT * news, (1 - RECENT_WEIGHT) * news
    below = guess.below - np.minimum(to_months, to_week)
    above = guess.above + np.maximum(to_months, to_week)
    rest = 1 - cases.known_share
    rate = rest * (guess.rate - to_months) + cases.known_share * np.nan_to_num(cases.known_rate)
    return Guess(rate, rest * below, rest * above)


def predict(cases: Cases, model: Model) -> Prediction:
    guess, chances = _with_days(_guess(cases, model), cases), Chances.of(model)
    return Prediction("auto", chances.rates(guess), chances.classes(guess, cases))
