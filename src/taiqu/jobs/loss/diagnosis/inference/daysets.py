"""The sets of days on which a fault is worth testing: intervals, and scattered days."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from math import comb, log
from typing import TypeAlias

import numpy as np

from taiqu.core.arrays import Floats, Ints, Mask, ratio
from taiqu.jobs.loss.diagnosis.inference.hourly import TINY, HourlySlopes
from taiqu.jobs.loss.diagnosis.inference.model import Fit

Scattered: TypeAlias = tuple[Mask, float]  # Some days, and their entry in `DaySets.log_counts`.
LEAST_GAIN = 6  # In log likelihood, for an ended interval to be tested on all meters.
LEAST_ENDED_DAYS = 3  # A fault that ends sooner cannot be told from odd days.
BEST_PER_SHAPE, BEST_OVERALL = 2, 16
ODD_FACTOR = 2.5  # Of a day's variance.
ROUNDS = 5
LEAST_LOG_COUNT = 10
COEFFICIENTS = (0.3, 20)  # Of a meter that is slow on scattered days.
EARLY_LOG_ODDS = -2.5  # Of a faulty day before the fault has shown itself twice.
LEAST_SCORE = 2.8  # Without curves, some meter's use must fall this clearly as the loss rises.
CANDIDATES, FINALISTS = 16, 3


@dataclass(frozen=True, eq=False)
class DaySets:
    """First the intervals from each day to the last, then ended intervals, then scattered days."""

    first: Ints  # [interval]
    end: Ints  # Exclusive.
    members: Floats  # [set, day], 0 or 1.
    log_counts: (
        Floats  # For each scattered set: of the sets like it, over those that it stands for.
    )

    @staticmethod
    @cache
    def steps(count: int) -> "DaySets":
        return DaySets.of(count)

    @staticmethod
    def of(
        count: int, ended: Sequence[tuple[int, int]] = (), scattered: Sequence[Scattered] = ()
    ) -> "DaySets":
        first, end = np.array([*((day, count) for day in range(count)), *ended]).T
        day, distinct = np.arange(count), {days.tobytes(): (days, n) for days, n in scattered}
        intervals = (day >= first[:, None]) & (day < end[:, None])
        members = np.vstack([intervals, *(days for days, _ in distinct.values())], dtype=float)
        return DaySets(first, end, members, np.array([n for _, n in distinct.values()]))

    def information(self, shapes: Floats, fit: Fit) -> Floats:
        """[shape, set]: z'Pz, for z a shape on a set of days and P the fit's precision."""
        precision, count = fit.precision, len(fit.precision)
        later = precision * _doubled_triangle(count)
        columns = [(shapes * (shapes @ later)) @ self.members[:count].T]
        ended = map(slice, self.first[count:].tolist(), self.end[count:].tolist())
        for days in (*ended, *(self.members[len(self.first) :] > 0)):
            own = shapes[:, days]
            columns.append(np.einsum("sd,sd->s", own @ precision[days][:, days], own))
        whole = (shapes**2 * precision.diagonal()) @ self.members.T
        return np.maximum(np.column_stack(columns), TINY * whole + TINY**2)


@cache
def _doubled_triangle(count: int) -> Floats:
    return np.tri(count) + np.tri(count, k=-1)


@cache
def _ended_intervals(count: int) -> tuple[Ints, Ints]:
    return np.triu_indices(count, LEAST_ENDED_DAYS)


def interval_squares(shapes: Floats, fit: Fit) -> Floats:
    """[shape, ended interval]: how much of the fit's squares each shape explains on its own."""
    first, end = _ended_intervals(count := len(fit.weighted))
    before = np.tri(count, k=-1) * shapes[:, None]  # [shape, end, day]
    products = before @ fit.weighted
    gram = before @ fit.precision @ before.transpose(0, 2, 1)
    own = gram.diagonal(axis1=1, axis2=2)
    own_end = own.take(end, axis=1)
    shared = gram.reshape(len(shapes), -1).take(first * count + end, axis=1)
    information = (1 + 1e-6) * own_end + own.take(first, axis=1) - 2 * shared + TINY
    return (products.take(end, axis=1) - products.take(first, axis=1)) ** 2 / information


def likely_intervals(shapes: Floats, fit: Fit) -> set[tuple[int, int]]:
    """The ended intervals on which one of the shapes explains most."""
    first, end = _ended_intervals(len(fit.weighted))
    squares = interval_squares(shapes, fit)
    best = np.argpartition(-squares, BEST_PER_SHAPE, axis=1)[:, :BEST_PER_SHAPE]
    most = squares.max(axis=0)
    chosen = np.union1d(best, np.argpartition(-most, BEST_OVERALL)[:BEST_OVERALL])
    chosen = chosen[fit.gain(most[chosen]) > LEAST_GAIN]
    return set(zip(first[chosen].tolist(), end[chosen].tolist(), strict=True))


def log_count(days: Mask) -> float:
    """The log count of sets like this one: by its switches, or day by day from its first."""
    count, left = len(days), len(days) - int(days.argmax())
    by_switches = log(comb(count, int(np.count_nonzero(np.diff(days)))))
    return log(count) + min(by_switches, log(left * comb(left, int(days.sum()))))


def is_scattered(days: Mask) -> bool:
    spells = np.count_nonzero(days[1:] > days[:-1]) + days[0]
    return bool(spells > 1 and 3 <= days.sum() <= len(days) - 3)


def high_days(fit: Fit) -> Mask:
    """The days on which the loss stands above what the other days predict, if it has two levels."""
    high = fit.weighted > 0
    for _ in range(2):
        # The fit as it would be without the high days.
        pull = np.linalg.solve(
            fit.precision[high][:, high] + TINY * np.eye(high.sum()), fit.weighted[high]
        )
        excess = (fit.weighted - fit.precision[:, high] @ pull) / fit.precision.diagonal()
        excess[high] = pull
        high = excess > 0.3 * abs(np.median(pull)) if len(pull) else high
    return high


def corrected_days(fit: Fit) -> Mask:
    """The days of the fit's last fault, with each odd day moved in or out as its sign says."""
    days, odd = fit.faults[-1].days, fit.variances.day_factors > ODD_FACTOR
    higher = fit.weighted * fit.coefficients[-1] > 0
    return np.where(odd, higher, days)


def slow_days(kwh: Floats, use: Floats, fit: Fit, hourly: HourlySlopes | None) -> list[Scattered]:
    """The days on which some one meter looks slow, if there are any.

    For the customers who use least when the loss is high, a day joins a customer's set if the loss
    is high, the meter's relative `use` is low, and the loss follows its curve. The meter's
    coefficient is then fitted again, and so on in turn.
    """
    diagonal = fit.precision.diagonal()
    excess, standard_use = _standard(fit.residual_kwh), _standard(use)
    scores = standard_use @ excess / np.sqrt(len(excess))
    if not len(kwh) or (not hourly and scores.min() > -LEAST_SCORE):
        return []
    rows = np.argsort(scores, kind="stable")[:CANDIDATES]
    kwh, use, days = kwh[rows], use[rows], excess > standard_use[rows] + 0.5
    score, curvature = (
        (hourly.score[rows], hourly.information[rows]) if hourly else (0 * kwh, 0 * kwh)
    )
    for remaining in reversed(range(ROUNDS)):
        shape = kwh * days
        pulled = shape @ fit.precision
        product, information = shape @ fit.weighted, (pulled * shape).sum(axis=1) + TINY
        coefficient = (product / information).clip(*COEFFICIENTS)
        explained = coefficient * (2 * product - coefficient * information)
        variance = np.maximum(fit.squares - explained, TINY)[:, None] / fit.freedom
        coefficient, drop = coefficient[:, None], np.log1p(coefficient)[:, None]
        by_curve = coefficient * (score - coefficient * curvature / 2)
        if not remaining:
            break
        pull = fit.weighted - coefficient * (pulled - shape * diagonal)
        by_loss = coefficient * kwh * (pull - coefficient * kwh * diagonal / 2) / variance
        true = use + drop * days
        above = use - true.mean(axis=1, keepdims=True)
        by_use = -drop * (above + drop / 2) / (true.var(axis=1, keepdims=True) + 0.01)
        early = days.cumsum(axis=1) + np.roll(days, -1, axis=1) < 2
        day_odds = by_loss + by_curve + by_use + EARLY_LOG_ODDS * early
        days = (day_odds > 0) & (kwh != 0)
    steadier = ratio(use.var(axis=1), (use + drop * days).var(axis=1) + 0.01).clip(TINY)
    gained = fit.gain(explained) + (by_curve * days).sum(axis=1) + 2 * np.log(steadier)
    # Each doubtful day might have gone the other way, so a set stands for many.
    doubt = (np.log1p(np.exp(-np.abs(day_odds))) * ~early).sum(axis=1)
    finalists = np.argsort(-gained, kind="stable")[:FINALISTS]
    costs = {row: max(log_count(days[row]) - doubt[row], LEAST_LOG_COUNT) for row in finalists}
    best = max(costs, key=lambda row: gained[row] - costs[row])
    return (
        [(days[best], costs[best])]
        if gained[best] > costs[best] and is_scattered(days[best])
        else []
    )


def _standard(values: Floats) -> Floats:
    centred = values - values.mean(axis=-1, keepdims=True)
    return centred / (centred.std(axis=-1, keepdims=True) + TINY)
