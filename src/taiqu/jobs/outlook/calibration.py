"""From a forecast rate to its band and the chance of each class, from past errors."""

import json
from dataclasses import dataclass

import numpy as np

from taiqu.core.arrays import Floats, Ints
from taiqu.core.step import Model
from taiqu.jobs.outlook.cases import UNCOMPUTABLE, AreaMonths, RateForecast

FILE = "chances.json"
LEVELS = np.r_[0.001, 0.003, np.arange(1, 100) / 100, 0.997, 0.999]
# Student's t with two degrees of freedom, with P10 and P90 at -1 and 1: loss has heavy tails.
PRIOR_ERRORS = (2 * LEVELS - 1) / np.sqrt(2 * LEVELS * (1 - LEVELS)) / 1.886
PRIOR_ERRORS_WEIGHT = 30  # In cases.
BLANK_MONTHS = 4
# By how many of the three months before the last had no rate; then the same if the last had none.
PRIOR_BLANK = np.array([0.01, 0.1, 0.2, 0.3, 0.4, 0.6, 0.7, 0.8])
PRIOR_BLANK_WEIGHT = 10


@dataclass(frozen=True, eq=False)
class RoughForecast:
    """A rate with rough distances to its P10 and P90, which `Calibration` calibrates."""

    rate: Floats
    below: Floats
    above: Floats

    def errors(self, rates: Floats) -> Floats:
        return (rates - self.rate) / np.where(rates < self.rate, self.below, self.above)

    def at_error(self, error: float) -> Floats:
        return self.rate + error * (self.below if error < 0 else self.above)

    def with_known_days(self, cases: AreaMonths) -> "RoughForecast":
        """The month's measured days count as they are; the forecast is for the rest."""
        rest = 1 - cases.known_share
        rate = rest * self.rate + cases.known_share * np.nan_to_num(cases.known_rate)
        return RoughForecast(rate, rest * self.below, rest * self.above)


@dataclass(frozen=True, eq=False)
class Calibration:
    errors: Floats  # At `LEVELS`.
    blank: Floats  # The chance of no rate, by `_blank_record`.

    @staticmethod
    def learned(errors: Floats, cases: AreaMonths) -> "Calibration":
        """`errors` are of cases that the forecaster was not trained on."""
        errors, table = errors[~np.isnan(errors)], PRIOR_ERRORS
        if len(errors):
            weight = len(errors) / (len(errors) + PRIOR_ERRORS_WEIGHT)
            table = weight * np.quantile(errors, LEVELS) + (1 - weight) * table
        record, kinds = _blank_record(cases), len(PRIOR_BLANK)
        blanks = np.bincount(record, cases.true_class == UNCOMPUTABLE, kinds)
        counts = np.bincount(record, minlength=kinds) + PRIOR_BLANK_WEIGHT
        return Calibration(table, (blanks + PRIOR_BLANK_WEIGHT * PRIOR_BLANK) / counts)

    def stored(self) -> dict[str, bytes]:
        return {FILE: json.dumps([self.errors.tolist(), self.blank.tolist()]).encode()}

    @staticmethod
    def of(model: Model) -> "Calibration":
        return Calibration(*map(np.array, json.loads(model[FILE])))

    def apply(self, rough: RoughForecast, cases: AreaMonths) -> RateForecast:
        widening = np.sqrt(1 + cases.unseen_share)  # As for a random walk.
        rough = RoughForecast(rough.rate, widening * rough.below, widening * rough.above)
        low, high = np.interp([0.1, 0.9], LEVELS, self.errors)
        rates = np.array([rough.rate, rough.at_error(min(low, 0)), rough.at_error(max(high, 0))])
        negative, not_high = (
            np.interp(rough.errors(limit), self.errors, LEVELS) for limit in cases.limits.T
        )
        rated = np.c_[not_high - negative, 1 - not_high, negative]
        blank = self.blank[_blank_record(cases)] * (cases.known_share == 0)
        return RateForecast(rates, np.c_[rated * (1 - blank)[:, None], blank])


def _blank_record(cases: AreaMonths) -> Ints:
    blank = (np.isnan(cases.rates) & cases.in_service)[:, -BLANK_MONTHS:]
    return BLANK_MONTHS * blank[:, -1] + blank[:, :-1].sum(axis=1)
