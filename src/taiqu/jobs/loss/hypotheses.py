"""Every way to explain what is left of an area's loss, with its odds against no fault at all."""

from dataclasses import dataclass
from functools import cache
from math import log

import numpy as np

from taiqu.core.arrays import Floats, Mask, ratio
from taiqu.jobs.loss.daily import Fit, Term, fading
from taiqu.jobs.loss.hours import TINY
from taiqu.jobs.loss.intraday import DILUTION, Gains, agreement
from taiqu.jobs.loss.ledger import Ledger
from taiqu.jobs.loss.spells import description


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
FAR_END_SPREAD, LEAST_RATE, MOST_RATE = 0.7, 0.015, 0.12
FAR_END_LEFT = 0.5  # The most of it that the curves' own fit may miss.
FAR_END_STEP = 0.2
FAR_END_SCORES = np.arange(2.2, 6, FAR_END_STEP)[:, None, None]  # The daily model has nearer ones.
HEAD_FAULT = Prior(TINY, 0.01, 0.001)  # An older one is told by the loss's level instead.
HEAD_GAINS = (-0.9, 0.1, 2.0)  # The lowest a, the least in size, and the highest.
UNSEEN = Prior(0.3, 0.03, 0.02)  # An older one is any wandering of the loss.
STOPPED_ODDS = 0.05  # Against an empty home, for a meter that has gone to zero.
STOPPED_SPREAD = 0.35  # Of the use that it hides, around its earlier use.
ZERO_SHARE = 0.02
CLOCK_ODDS, LATE_READ_ODDS, ODD_DAY_ODDS = 0.5, 0.002, 0.01  # The last two are per day.
HABIT_SPREAD = 0.1  # A sound customer's use shifts by about this share.
HABIT_DAYS = 3  # Its whims last about so long.
LOAD_MEMORY = 0.5
SIZE_COST = 2  # The log odds that a coefficient of unknown size costs.
SPELL_LOG_ODDS = -15  # Below this, a set of days is not worth weighing with care.
VARIANCES = np.r_[
    0, 2.0 ** np.arange(-1, 16)
]  # Tried for an added noise, in units of the plain one.
CUSTOMERS, HEAD = slice(-1), slice(-1, None)  # Of the rows.


@dataclass(frozen=True, eq=False)
class Option:
    log_odds: float
    term: Term


class Hypotheses:
    """`sets` is [set, day]: the steps from each day on, and then any other sets of days."""

    def __init__(self, ledger: Ledger, fit: Fit, sets: Floats, curves: Gains | None) -> None:
        self._ledger, self._fit, self._sets = ledger, fit, sets
        self._rows = rows = np.vstack([ledger.net_kwh * ~ledger.drifts, ledger.sold_kwh])
        self._products = (rows * fit.weighted) @ sets.T
        self._information = fit.information(rows, sets)
        self._curves = curves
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
                odds += np.nan_to_num(match)
            found[cause] = odds
        unread = 2 * (self._ledger.read @ self._sets.T) <= self._sets.sum(axis=1)
        unknown = unread | (self._shares[:-1] == 0)
        return {cause: np.where(unknown, -np.inf, odds) for cause, odds in found.items()}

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
            odds, term = _unseen(fit, cause, days, shape, 0, typical_kwh)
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


def stopped(ledger: Ledger, fit: Fit) -> list[Option]:
    """For each meter that has gone to zero: has the loss risen by what it used to show?"""
    options = []
    for row, days, usual_kwh in zero_runs(ledger):
        odds, term = _unseen(fit, "meter_stopped", days, usual_kwh, 1, STOPPED_SPREAD, row)
        options.append(Option(odds + log(STOPPED_ODDS), term))
    return options


def zero_runs(ledger: Ledger) -> list[tuple[int, Mask, Floats]]:
    """Each customer whose use has ended: the days since, and its usual kWh on those days."""
    kwh, found = ledger.gross_kwh * ledger.read, []
    active = kwh > ZERO_SHARE * ratio(kwh.sum(axis=1), (kwh > 0).sum(axis=1), 0)[:, None]
    since = ~np.logical_or.accumulate(active[:, ::-1], axis=1)[:, ::-1]
    for row in np.flatnonzero((since & ledger.read).any(axis=1) & active.any(axis=1)):
        usual_kwh = ledger.net_kwh[row, active[row]][-21:].mean()
        found.append((int(row), since[row], usual_kwh * since[row]))
    return found


def clock(ledger: Ledger, fit: Fit) -> Option:
    """Meters that are read at different times move some of midnight's load between the days."""
    count = len(ledger)
    moved = np.eye(count, count + 1, 1) - np.eye(count, count + 1)
    shapes, odds = np.zeros((0, count)), log(CLOCK_ODDS / len(VARIANCES))
    if ledger.hours:  # Their common delay moves the whole load; their own delays, each one's.
        load_kw, squares = ledger.hours.midnight
        moved *= np.sqrt(0.1 + 0.9 * squares / (squares.mean() + TINY))
        shapes, odds = np.diff(load_kw)[None], odds - SIZE_COST
    gains, *_ = _with_noise(fit, moved, shapes.sum(axis=0))
    noise = VARIANCES[gains.argmax()] * moved @ moved.T
    term = Term("clock_offset", np.ones(count, bool), shapes, noise=noise)
    return Option(log_sum(gains[not len(shapes) :]) + odds, term)


def one_offs(fit: Fit) -> list[Option]:
    """A single late reading, and a single odd day."""
    eye, options = np.eye(len(fit.weighted)), []
    for cause, shapes, odds in (
        ("clock_offset", np.diff(eye, axis=0), LATE_READ_ODDS),
        ("odd_day", eye, ODD_DAY_ODDS),
    ):
        information = np.einsum("sd,sd->s", shapes @ fit.precision, shapes) + TINY
        gains = fit.gain((shapes @ fit.weighted) ** 2 / information) - SIZE_COST
        best = shapes[gains.argmax()]
        options.append(Option(log_sum(gains) + log(odds), Term(cause, best != 0, best[None])))
    return options


def _unseen(
    fit: Fit,
    cause: str,
    days: Mask,
    shape: Floats | None,
    usual: float,
    spread: float,
    row: int | None = None,
) -> tuple[float, Term]:
    """A load with a level of about `usual` times `shape`, and unknown ups and downs of its own."""
    factor = np.zeros((len(days), int(days.sum())))
    factor[days] = _fading_root(len(days))[: len(factor.T), : len(factor.T)]
    gains, level, error = _with_noise(fit, factor, 0.0 * days if shape is None else shape)
    if shape is not None:
        width = np.hypot(spread, error)
        gains = (
            gains
            + np.log(np.sqrt(2 * np.pi) * error)
            + log_student(level - usual, width, 2 + 4 * usual)
        )
    noise = VARIANCES[gains.argmax()] * factor @ factor.T
    shapes = np.zeros((0, len(days))) if shape is None else shape[None]
    odds = log_sum(gains[1:] if shape is None else gains) - log(len(VARIANCES))
    return odds, Term(cause, days, shapes, row, noise)


def _with_noise(fit: Fit, factor: Floats, shape: Floats) -> tuple[Floats, Floats, Floats]:
    """With each of `VARIANCES` times `factor @ factor.T` added to the covariance: the log
    likelihood gained, and the coefficient of `shape` with its standard error."""
    roots, axes = np.linalg.eigh(factor.T @ fit.precision @ factor)
    pulled = fit.precision @ shape
    loss, own = (axes.T @ (factor.T @ values) for values in (fit.weighted, pulled))
    widened = 1 + np.outer(VARIANCES, roots.clip(0))
    shrink = VARIANCES[:, None] / widened
    product = shape @ fit.weighted - shrink @ (loss * own)
    information = np.maximum(shape @ pulled - shrink @ own**2, TINY)
    explained = shrink @ loss**2 + product**2 / information
    error = np.sqrt(np.maximum(fit.squares - explained, TINY) / fit.freedom / information)
    return fit.gain(explained) - np.log(widened).sum(axis=1) / 2, product / information, error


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


def log_plausible(rate: Floats) -> Floats:
    """How likely a technical loss rate is, up to a factor: a few per cent, and seldom below 0."""
    return -2 * np.log1p(((rate - 0.03) / 0.06) ** 2) - 3 * np.clip(-rate / 0.005, 0, 1)


def log_student(value: Floats, spread: Floats, freedom: float = 4) -> Floats:
    """Student's log density. Its constant, nearly the same for any freedom, is taken as 0.37."""
    return np.log(0.37 / spread) - (freedom + 1) / 2 * np.log1p((value / spread) ** 2 / freedom)


def log_sum(logs: Floats) -> float:
    top = logs.max(initial=-1 / TINY)
    return float(top + np.log(np.exp(logs - top).sum() + TINY))


@cache
def _fading_root(count: int) -> Floats:
    return np.linalg.cholesky(fading(count, LOAD_MEMORY))
