"""From a forecast rate to its band and the chance of each class, by how past forecasts missed."""

import json
from dataclasses import dataclass

import numpy as np

from taiqu.core.arrays import Floats, Ints
from taiqu.core.step import Model
from taiqu.jobs.outlook.cases import UNCOMPUTABLE, Cases

FILE = "chances.json"
LEVELS = np.r_[0.001, 0.003, np.arange(1, 100) / 100, 0.997, 0.999]
# Student's t with two degrees of freedom, with P10 and P90 at -1 and 1: loss has heavy tails.
ASSUMED_MISSES = (2 * LEVELS - 1) / np.sqrt(2 * LEVELS * (1 - LEVELS)) / 1.886
ASSUMED_MISSES_WEIGHT = 30  # In cases.
BLANK_MONTHS = 4
# By how many of the three months before the last had no rate; then the same if the last had none.
ASSUMED_BLANK = np.array([0.01, 0.1, 0.2, 0.3, 0.4, 0.6, 0.7, 0.8])
ASSUMED_BLANK_WEIGHT = 10


@dataclass(frozen=True, eq=False)
class Guess:
    """A rate with rough distances to its P10 and P90, which `Chances` calibrates."""

    rate: Floats
    below: Floats
    above: Floats

    def misses(self, rates: Floats) -> Floats:
        return (rates - self.rate) / np.where(rates < self.rate, self.below, self.above)

    def missed_by(self, miss: float) -> Floats:
        return self.rate + miss * (self.below if miss < 0 else self.above)


@dataclass(frozen=True, eq=False)
class Chances:
    misses: Floats  # At `LEVELS`.
    blank: Floats  # The chance of no rate, by `_blank_record`.

    @staticmethod
    def learned(misses: Floats, cases: Cases) -> "Chances":
        """`misses` are of cases that the forecaster was not trained on."""
        misses, table = misses[~np.isnan(misses)], ASSUMED_MISSES
        if len(misses):
            trust = len(misses) / (len(misses) + ASSUMED_MISSES_WEIGHT)
            table = trust * np.quantile(misses, LEVELS) + (1 - trust) * table
        record, kinds = _blank_record(cases), len(ASSUMED_BLANK)
        blanks = np.bincount(record, cases.true_class == UNCOMPUTABLE, kinds)
        counts = np.bincount(record, minlength=kinds) + ASSUMED_BLANK_WEIGHT
        return Chances(table, (blanks + ASSUMED_BLANK_WEIGHT * ASSUMED_BLANK) / counts)

    def stored(self) -> dict[str, bytes]:
        return {FILE: json.dumps([self.misses.tolist(), self.blank.tolist()]).encode()}

    @staticmethod
    def of(model: Model) -> "Chances":
        return Chances(*map(np.array, json.loads(model[FILE])))

    def rates(self, guess: Guess) -> Floats:
        """[3, case]: the forecast, its P10 and its P90."""
        low, high = np.interp([0.1, 0.9], LEVELS, self.misses)
        return np.array([guess.rate, guess.missed_by(min(low, 0)), guess.missed_by(max(high, 0))])

    def classes(self, guess: Guess, cases: Cases) -> Floats:
        """[case, class]"""
        negative, not_high = (
            np.interp(guess.misses(x), self.misses, LEVELS) for x in cases.limits.T
        )
        blank = self.blank[_blank_record(cases)] * (cases.known_share == 0)
        return np.c_[
            np.c_[not_high - negative, 1 - not_high, negative] * (1 - blank)[:, None], blank
        ]


def _blank_record(cases: Cases) -> Ints:
    blank = (np.isnan(cases.rates) & cases.in_service)[:, -BLANK_MONTHS:]
    return BLANK_MONTHS * blank[:, -1] + blank[:, :-1].sum(axis=1)
