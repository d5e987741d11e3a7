"""The analyst's rule: next month will be as the last one was."""

from dataclasses import replace
from typing import Self

import numpy as np

from taiqu.core.arrays import Floats
from taiqu.jobs.outlook.calibration import Calibration, RoughForecast
from taiqu.jobs.outlook.cases import AreaMonths, OutlookMethod, RateForecast

USUAL_CHANGE = 0.02


def evenly_banded(rates: Floats) -> RoughForecast:
    reach = np.full(len(rates), USUAL_CHANGE)
    return RoughForecast(rates, reach, reach)


class LastMonth(OutlookMethod):
    def fit(self, cases: AreaMonths) -> Self:
        errors = evenly_banded(cases.latest_rate).errors(cases.true_rate)
        self.model = Calibration.learned(errors, cases).stored()
        return self

    def predict(self, cases: AreaMonths) -> RateForecast:
        forecast = Calibration.of(self.model).apply(evenly_banded(cases.latest_rate), cases)
        return replace(forecast, classes=cases.last_class)
