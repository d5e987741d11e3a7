"""Propose the days of a fault that comes and goes. `hypotheses` weighs them like any others."""

from math import comb, log

import numpy as np

from taiqu.core.arrays import Floats, Mask, ratio
from taiqu.jobs.loss.diagnosis.daily import DailyModel, Fit, Term
from taiqu.jobs.loss.diagnosis.hours import TINY
from taiqu.jobs.loss.diagnosis.intraday import Gains

ROUNDS = 5
EXCESS_SHARE = 0.3  # A day belongs to a fault if it has this much of the fault's usual excess.
GAINS = (0.3, 20)
EARLY_LOG_ODDS = -2.5  # Of a faulty day before the fault has shown itself twice.
LEAST_SCORE = 2.8  # Without curves, some use must fall this clearly as the loss rises.
CANDIDATES, FINALISTS = 16, 3


def description(days: Mask) -> float:
    """The log count of sets like this one: by its switches, or day by day from its first."""
    count, left = len(days), len(days) - int(days.argmax())
    by_switches = log(comb(count, int(np.count_nonzero(np.diff(days)))))
    return log(count) + min(by_switches, log(left * comb(left, int(days.sum()))))


def high_days(model: DailyModel, terms: list[Term], fit: Fit) -> Mask:
    """The days on which the loss stands above a baseline that is fitted to the others."""
    high = fit.weighted > 0
    for _ in range(2):
        apart = model.fit(terms, ignored=high)
        excess = apart.weighted / (np.diag(apart.precision) + TINY**2)
        high = excess > EXCESS_SHARE * abs(np.median(excess[high])) if high.any() else high
    return high


def slow_days(kwh: Floats, habits: Floats, fit: Fit, curves: Gains | None) -> tuple[Mask, float]:
    """The days on which some one meter looks slow, and the log likelihood that they gain.

    For the customers who use least when the loss is high: a day joins a customer's set if the loss
    is high, the meter's use is low, and the loss follows its curve. Its gain is then fitted again.
    """
    diagonal = np.diag(fit.precision) + TINY**2
    excess, use = _standard(fit.weighted / diagonal), _standard(habits)
    scores = use @ excess / np.sqrt(len(excess))
    if not curves and scores.min(initial=0) > -LEAST_SCORE:
        return np.zeros(len(excess), bool), 0
    rows = np.argsort(scores, kind="stable")[:CANDIDATES]
    kwh, habits, days = kwh[rows], habits[rows], excess > use[rows] + 0.5
    score, curvature = (
        (curves.score[rows], curves.information[rows]) if curves else (0 * kwh, 0 * kwh)
    )
    for remaining in reversed(range(ROUNDS)):
        shape = kwh * days
        pulled = shape @ fit.precision
        product, information = shape @ fit.weighted, (pulled * shape).sum(axis=1) + TINY
        gain = (product / information).clip(*GAINS)
        explained = gain * (2 * product - gain * information)
        variance = np.maximum(fit.squares - explained, TINY)[:, None] / fit.freedom
        gain, drop = gain[:, None], np.log1p(gain)[:, None]
        by_curve = gain * (score - gain * curvature / 2)
        if not remaining:
            break
        pull = fit.weighted - gain * (pulled - shape * diagonal)
        by_loss = gain * kwh * (pull - gain * kwh * diagonal / 2) / variance
        true = habits + drop * days
        above = habits - true.mean(axis=1, keepdims=True)
        by_habit = -drop * (above + drop / 2) / (true.var(axis=1, keepdims=True) + 0.01)
        early = days.cumsum(axis=1) + np.roll(days, -1, axis=1) < 2
        days = (by_loss + by_curve + by_habit + EARLY_LOG_ODDS * early > 0) & (kwh != 0)
    steadier = ratio(habits.var(axis=1), (habits + drop * days).var(axis=1) + 0.01).clip(TINY)
    gained = fit.gain(explained) + (by_curve * days).sum(axis=1) + 2 * np.log(steadier)
    finalists = np.argsort(-gained, kind="stable")[:FINALISTS]
    net = [gained[row] - description(days[row]) for row in finalists]
    return days[finalists[np.argmax(net)]], float(max(net))


def _standard(values: Floats) -> Floats:
    centred = values - values.mean(axis=-1, keepdims=True)
    return centred / (centred.std(axis=-1, keepdims=True) + TINY)
