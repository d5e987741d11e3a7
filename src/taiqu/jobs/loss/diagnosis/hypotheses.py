"""Scan every meter and start day for a fault, with its odds against no fault at all."""

from dataclasses import dataclass
from math import log

import numpy as np

from taiqu.core.arrays import Floats, ratio
from taiqu.jobs.loss.diagnosis.daily import LEAST_RATE, MOST_RATE, Fit, Term
from taiqu.jobs.loss.diagnosis.hidden import hidden_load
from taiqu.jobs.loss.diagnosis.hours import TINY
from taiqu.jobs.loss.diagnosis.intraday import DILUTION, Gains, agreement
from taiqu.jobs.loss.diagnosis.ledger import Ledger
from taiqu.jobs.loss.diagnosis.odds import Option, log_plausible, log_student, log_sum
from taiqu.jobs.loss.diagnosis.spells import description


@dataclass(frozen=True)
class Prior:
    """The share of areas whose fault is older than the data, starts in it, or comes and goes."""

    older: float
    starts: float
    at_times: float


# A meter that shows 1 / (1 + a) of the truth adds a times its reading to the loss.
# By cause: the range of a, and how common the fault is.
METER_FAULTS = {
    "meter_under": (0.2, 20.0, Prior(0.01, 0.015, 0.005)),
    "meter_over": (-0.85, -0.17, Prior(0.001, 0.003, 0.001)),
    "wrong_area": (-1.2, -0.95, Prior(0.02, 0.003, 0.0001)),
}
# A sound customer at the far end adds line loss that follows its readings too. Its a is about
# the area's loss rate, give or take this much in logs.
FAR_END_SPREAD = 0.7
FAR_END_LEFT = 0.5  # The most of it that the curves' own fit may miss.
FAR_END_STEP = 0.2
FAR_END_SCORES = np.arange(2.2, 6, FAR_END_STEP)[:, None, None]  # The daily model has nearer ones.
HEAD_FAULT = Prior(TINY, 0.01, 0.001)  # An older one is told by the loss's level instead.
HEAD_GAINS = (-0.9, 0.1, 2.0)  # The lowest a, the least in size, and the highest.
UNSEEN = Prior(0.3, 0.03, 0.02)  # An older one is any wandering of the loss.
HABIT_SPREAD = 0.1  # A sound customer's use shifts by about this share.
HABIT_DAYS = 3  # Its whims last about so long.
SPELL_LOG_ODDS = -15  # Below this, a set of days is not worth weighing with care.
CUSTOMERS, HEAD = slice(-1), slice(-1, None)  # Of the rows.


class Hypotheses:
    """`sets` is [set, day]: the steps from each day on, and then any other sets of days."""

    def __init__(self, ledger: Ledger, fit: Fit, sets: Floats, curves: Gains | None) -> None:
        self._ledger, self._fit, self._sets = ledger, fit, sets
        self._rows = rows = np.vstack([ledger.net_kwh * ~ledger.drifts, ledger.sold_kwh])
        self._products = (rows * fit.weighted) @ sets.T
        self._information = fit.information(rows, sets)
        self._curves = curves
        self._habit_odds: dict[str, Floats] = {}
        self._rest_kwh = ledger.loss_kwh - fit.effects.sum(axis=0)
        self._rate = self._rest_kwh.sum() / ledger.supply_kwh.sum()
        self._shares = rows @ sets.T / ledger.supply_kwh.sum()
        left = np.maximum(fit.squares - self._products**2 / self._information, TINY * fit.squares)
        self._precision = self._information * fit.freedom / left + TINY
        self._gain = self._products / self._information
        if curves:
            weight = 1 / (curves.variance + (DILUTION * curves.value) ** 2)
            self._gain += (curves.value - self._gain) * weight / (self._precision + weight)
            self._precision += weight

    def meters(self) -> dict[str, Floats]:
        """By cause, the log odds of [customer, set]."""
        count, (shift, spread) = len(self._ledger.ids), habit_shifts(self._ledger, self._sets)
        found = {}
        for cause, (low, high, prior) in METER_FAULTS.items():
            gain = self._gain[CUSTOMERS].clip(low, high)
            density = 1 / (1 + gain) ** 2 if cause == "meter_under" else 1 / (high - low)
            odds = (
                self._evidence(gain, density, CUSTOMERS)
                + self._log_prior(prior)
                - log(max(count, 1))
            )
            if cause != "wrong_area":  # The meter's own readings must have shifted to match.
                share = 1 + gain
                wider = np.sqrt(spread**2 + 1 / (self._precision[:-1] * share**2))
                match = log_student(shift + np.log(share), wider) - log_student(shift, spread)
                self._habit_odds[cause] = np.nan_to_num(match)
                odds += self._habit_odds[cause]
            found[cause] = odds
        unread = 2 * (self._ledger.read @ self._sets.T) <= self._sets.sum(axis=1)
        unknown = unread | (self._shares[:-1] == 0)
        return {cause: np.where(unknown, -np.inf, odds) for cause, odds in found.items()}

    def habit_odds(self, term: Term, chosen: int) -> float:
        """The part of a log odds from `meters` that is owed to the meter's own readings."""
        odds = self._habit_odds.get(term.cause)
        return 0 if odds is None else float(odds[term.row, chosen])

    def far_end(self, taken: list[int]) -> Option:
        """The sound customer whose load, or its square, brings the most line loss of its own."""
        fit, kwh = self._fit, self._ledger.gross_kwh
        # Squares are scaled to a slope of 1 at the loads that weigh most in them.
        squares = kwh**2 * ratio(np.square(kwh).sum(axis=1), 2 * (kwh**3).sum(axis=1), 0)[:, None]
        shapes = np.array([self._rows[:-1], squares])
        product, information = shapes @ fit.weighted, (shapes @ fit.precision * shapes).sum(axis=2)
        # Its a is a multiple of the rate that the others are left with.
        multiples = np.exp(FAR_END_SPREAD * FAR_END_SCORES)
        rates = self._rate / (1 + multiples * np.abs(self._shares[:-1, 0]))
        gains = multiples * rates.clip(LEAST_RATE, MOST_RATE)
        odds = fit.gain(gains * (2 * product - gains * information)) - FAR_END_SCORES**2 / 2
        if self._curves:
            value, variance = self._curves.value[:-1, 0], self._curves.variance[:-1, 0]
            odds += agreement(value, variance, np.minimum(FAR_END_LEFT * gains, value.clip(0)))
        odds += log(FAR_END_STEP / (2 * np.sqrt(2 * np.pi)))
        odds[..., taken] = -np.inf
        _, kind, row = np.unravel_index(odds.argmax(), odds.shape)
        term = Term("far_end", np.ones(len(kwh.T), bool), shapes[kind, row, None], int(row))
        return Option(log_sum(odds), term)

    def meter_term(self, cause: str, row: int, chosen: int) -> Term:
        days = self._sets[chosen] > 0
        return Term(cause, days, (self._rows[row] * days)[None], row)

    def head(self) -> Option:
        low, least, high = HEAD_GAINS
        gain = np.copysign(np.abs(self._gain[HEAD]).clip(least), self._gain[HEAD]).clip(low, high)
        odds = self._evidence(gain, 1.0, HEAD)[0] + self._log_prior(HEAD_FAULT)
        days, sold_kwh = self._sets[odds.argmax()] > 0, self._ledger.sold_kwh
        # The head also misreads the technical loss.
        bend = sold_kwh**2 - sold_kwh * (sold_kwh[days] ** 2).sum() / (sold_kwh[days].sum() + TINY)
        shapes = np.array([sold_kwh, bend]) * days
        return Option(log_sum(odds), Term("head_ratio", days, shapes, len(self._rows) - 1))

    def unseen(self, rivals: list[int]) -> list[Option]:
        """A load or generator past all meters: on its likeliest days, and on its rivals' days."""
        fit, sets, typical_kwh = self._fit, self._sets, 0.04 * self._ledger.supply_kwh.mean()
        prior, ones = self._log_prior(UNSEEN), np.ones((1, len(self._ledger)))
        flat = fit.gain((sets @ fit.weighted) ** 2 / fit.information(ones, sets)[0]) + prior
        flat[0] = -np.inf
        near = flat > flat.max() - 2
        options = []
        starts = {0, int(flat.argmax()), _first_unrest(self._rest_kwh), *rivals}
        likely = np.flatnonzero(flat[len(ones.T) :] > SPELL_LOG_ODDS) + len(ones.T)
        for chosen in sorted({*starts, *likely.tolist()}):
            days = sets[chosen] > 0
            cause, shape = ("unseen", 1.0 * days) if chosen else ("wander", None)
            odds, term = hidden_load(fit, cause, days, shape, 0, typical_kwh)
            # Starts that fit nearly as well add to the odds.
            spread = log(near.sum()) if near[chosen] and chosen == flat.argmax() else 0
            options.append(Option(odds + prior[chosen] + spread, term))
        return options

    def _evidence(self, gain: Floats, density: Floats | float, rows: slice) -> Floats:
        """The log Bayes factor of a coefficient near `gain`, by Laplace's approximation."""
        explained = gain * (2 * self._products[rows] - gain * self._information[rows])
        odds = self._fit.gain(explained)
        odds += np.log(np.minimum(density * np.sqrt(2 * np.pi / self._precision[rows]), 1))
        if curves := self._curves:
            odds += agreement(curves.value[rows], curves.variance[rows], gain)
        left = log_plausible(self._rate - gain * self._shares[rows])
        level = left - log_plausible(np.array(self._rate))
        # A hidden load would explain a high level just as well, so that earns a meter nothing.
        return odds + np.where(gain > 0, np.minimum(level, 0), level)

    def _log_prior(self, prior: Prior) -> Floats:
        count = self._sets.shape[1]
        others = [log(prior.at_times) - description(days > 0) for days in self._sets[count:]]
        return np.r_[log(prior.older), np.full(count - 1, log(prior.starts / count)), others]


def _first_unrest(kwh: Floats) -> int:
    """The day from which the loss's steps from day to day are larger."""
    squares = np.cumsum(np.diff(kwh) ** 2 + TINY)
    calm = np.arange(2, len(squares))
    before, rest = squares[calm - 1], len(squares) - calm
    cost = calm * np.log(before / calm) + rest * np.log((squares[-1] - before) / rest + TINY)
    return int(calm[cost.argmin()]) + 1


def habit_shifts(ledger: Ledger, sets: Floats) -> tuple[Floats, Floats]:
    """[customer, set]: the log ratio of a customer's use on those days to its use on the others,
    beside its neighbours'; and the spread that chance would give. NaN with no days to compare."""
    logs, read = ledger.habits, ledger.read & (ledger.gross_kwh > 0)
    counts = read.sum(axis=1, keepdims=True)
    inside = read @ sets.T
    thinness = ratio(counts, inside * (counts - inside))
    shift = (logs @ sets.T) * thinness
    within = np.square(logs).sum(axis=1, keepdims=True) - shift**2 / thinness
    spells = (np.diff(sets, prepend=0) > 0).sum(axis=1)
    lasting = np.minimum(sets.sum(axis=1) / spells, HABIT_DAYS)
    variance = within.clip(0) / np.maximum(counts - 2, 1) * thinness * lasting
    return shift, np.sqrt(variance + HABIT_SPREAD**2 / spells)
