"""The analyst's rule: next month will be as the last one was."""

import numpy as np

from taiqu.core.settings import Settings
from taiqu.core.step import Model
from taiqu.jobs.outlook.cases import Cases
from taiqu.jobs.outlook.chances import Chances, Guess
from taiqu.jobs.outlook.methods import Prediction

USUAL_CHANGE = 0.02


def _guess(cases: Cases) -> Guess:
    reach = np.full(len(cases), USUAL_CHANGE)
    return Guess(cases.latest_rate, reach, reach)


def fit(cases: Cases, settings: Settings) -> Model:
    return Chances.learned(_guess(cases).misses(cases.true_rate), cases).stored()


def predict(cases: Cases, model: Model) -> Prediction:
    guess, chances = _guess(cases), Chances.of(model)
    rates, classes = chances.rates(guess), chances.classes(guess, cases)
    return Prediction("last-month", rates, classes, cases.last_class)
