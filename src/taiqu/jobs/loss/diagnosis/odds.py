"""Explanations are compared by their log odds against no fault at all."""

from dataclasses import dataclass

import numpy as np

from taiqu.core.arrays import Floats
from taiqu.jobs.loss.diagnosis.daily import Term
from taiqu.jobs.loss.diagnosis.hours import TINY


@dataclass(frozen=True, eq=False)
class Option:
    log_odds: float
    term: Term


def log_plausible(rate: Floats) -> Floats:
    """How likely a technical loss rate is, up to a factor: a few per cent, and seldom below 0."""
    return -2 * np.log1p(((rate - 0.03) / 0.06) ** 2) - 3 * np.clip(-rate / 0.005, 0, 1)


def log_student(value: Floats, spread: Floats, freedom: float = 4) -> Floats:
    """Student's log density. Its constant, nearly the same for any freedom, is taken as 0.37."""
    return np.log(0.37 / spread) - (freedom + 1) / 2 * np.log1p((value / spread) ** 2 / freedom)


def log_sum(logs: Floats) -> float:
    top = logs.max(initial=-1 / TINY)
    return float(top + np.log(np.exp(logs - top).sum() + TINY))
