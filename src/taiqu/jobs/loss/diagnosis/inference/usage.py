"""Evidence from a meter's own readings: a meter that turns slow shows less than it used to."""

import numpy as np

from taiqu.core.arrays import Floats, ratio
from taiqu.jobs.loss.diagnosis.inference import priors
from taiqu.jobs.loss.diagnosis.inference.daily import DailyBalance, zero_days
from taiqu.jobs.loss.diagnosis.inference.hourly import TINY
from taiqu.jobs.loss.diagnosis.inference.model import autocorrelation

LEAST_NEIGHBOURS = 5
USE_MEMORY = 0.8  # The autocorrelation of the part of a customer's use that lasts.
LASTING_SHARE, WEEKLY_SHARE = 0.4, 0.2  # Of its variance.
NO_COMPARISON = 1e3  # The error of a shift that has no days on one side.
CHANGE_SD = 0.5  # Of the logarithm of a sound customer's use, when it does change.


class Usage:
    """Each customer's use from day to day, in logarithms."""

    def __init__(self, balance: DailyBalance) -> None:
        self._known = known = balance.read & ~zero_days(balance.gross_kwh)
        logs = self._centred(np.log(np.where(known, balance.gross_kwh, 1)))
        if len(logs) >= LEAST_NEIGHBOURS:  # Weather and holidays move all customers, some more.
            common = np.sort(logs, axis=0)[len(logs) // 2]
        else:
            common = np.zeros(len(balance))
        self.relative = self._centred(logs - common)  # [customer, day]; 0 where unknown.
        weekday = balance.dates.astype(np.int64) % 7
        covariance = LASTING_SHARE * autocorrelation(len(balance), USE_MEMORY)
        covariance += (1 - LASTING_SHARE) * np.eye(len(balance))
        covariance += WEEKLY_SHARE * np.equal.outer(weekday, weekday)
        # The customer's mean, and how strongly it follows the others, are nearly free.
        self._precision = np.linalg.inv(covariance + 1e3 + 20 * np.outer(common, common))
        # A day that is unknown takes the value of the last known one, so that it makes no step.
        latest = np.maximum.accumulate(known * np.arange(len(balance)), axis=1)
        latest = np.maximum(latest, known.argmax(axis=1)[:, None])
        filled = np.take_along_axis(self.relative, latest, axis=1)
        self._weighted = filled @ self._precision
        self._squares = (self._weighted * filled).sum(axis=1, keepdims=True)

    def _centred(self, logs: Floats) -> Floats:
        known = self._known
        return (logs - ratio((logs * known).sum(axis=1), known.sum(axis=1), 0)[:, None]) * known

    def shifts(self, sets: Floats) -> tuple[Floats, Floats]:
        """[customer, set]: the log ratio of the use on a set of days to that on the others, and
        its standard error. That is vast where there are no days to compare."""
        information = (sets @ self._precision * sets).sum(axis=1) + TINY
        products, counts = self._weighted @ sets.T, self._known.sum(axis=1, keepdims=True)
        shift, inside = products / information, self._known @ sets.T
        variance = (self._squares - products * shift).clip(0) / np.maximum(counts - 2, 1)
        error = np.sqrt(variance / information + priors.USE_SHIFT_SD**2)
        return shift, np.where((inside > 0) & (inside < counts), error, NO_COMPARISON)


def log_match(shift: Floats, error: Floats, coefficient: Floats) -> Floats:
    """The log likelihood ratio of a meter's shift, for a fault of this coefficient against none."""

    def density(value: Floats) -> Floats:
        """Student's with 5 degrees for chance, plus a wide Cauchy's for a real change of use."""
        base, wide = 1 + (value / error) ** 2 / 5, 1 + (value / CHANGE_SD) ** 2
        change = priors.USE_CHANGE_PER_DAY / ((CHANGE_SD + error) * wide)
        return 1 / (error * base * base * base) + change

    log_factor = np.log1p(coefficient)
    # With no sound days to compare, a small error cannot be told from line loss.
    too_small = (error >= NO_COMPARISON) * (priors.LEAST_OLDER_ERROR / log_factor) ** 2
    return np.log(density(shift + log_factor) / density(shift)) - too_small
