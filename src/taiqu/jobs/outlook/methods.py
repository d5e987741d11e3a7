"""The outlook methods by name, and the wrapper for the caller's own."""

from typing import Any, Self

import numpy as np

from taiqu.core.method import Adapter, Registry
from taiqu.jobs.outlook.calibration import Calibration, RoughForecast
from taiqu.jobs.outlook.cases import AreaMonths, RateForecast
from taiqu.jobs.outlook.last_month import evenly_banded

HELD_OUT_SHARE = 0.2


class OutlookAdapter(Adapter[AreaMonths, AreaMonths, RateForecast]):
    """`predict(cases)` returns a loss rate for each case. The latest rate stands in for NaN.

    Bands and chances come from the errors on the latest cases of a copy fitted without them.
    """

    def fit(self, cases: AreaMonths) -> Self:
        rated = cases[~np.isnan(cases.true_rate)]
        order = np.argsort(rated.month, kind="stable")
        cut = len(rated) - int(HELD_OUT_SHARE * len(rated))
        held_out = rated[order[cut:]]
        rough = self._rough(self.fitted_copy(rated[order[:cut]]), held_out)
        self.calibration = Calibration.learned(rough.errors(held_out.true_rate), cases)
        self.fitted = self.fitted_copy(rated)
        return self

    def predict(self, cases: AreaMonths) -> RateForecast:
        return self.calibration.apply(self._rough(self.fitted, cases).with_known_days(cases), cases)

    def _rough(self, estimator: Any, cases: AreaMonths) -> RoughForecast:
        answers = estimator.predict(cases.without_truth()) if len(cases) else []
        rates = self.checked(answers, (len(cases),))
        return evenly_banded(np.where(np.isnan(rates), cases.latest_rate, rates))


METHODS = Registry(
    "outlook",
    {
        "auto": "auto:AutoOutlook",
        "gan-bp": "gan_bp:GanBp",
        "bp": "gan_bp:BpOutlook",
        "last-month": "last_month:LastMonth",
    },
    OutlookAdapter,
)
