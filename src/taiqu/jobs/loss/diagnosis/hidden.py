"""Explanations that bring noise of their own: loads that no meter shows, and mistimed readings."""

from dataclasses import replace
from functools import cache
from math import log

import numpy as np

from taiqu.core.arrays import Floats, Mask, ratio
from taiqu.jobs.loss.diagnosis.daily import Fit, Term, fading
from taiqu.jobs.loss.diagnosis.hours import TINY
from taiqu.jobs.loss.diagnosis.ledger import Ledger
from taiqu.jobs.loss.diagnosis.odds import Option, log_student, log_sum

STOPPED_ODDS = 0.05  # Against an empty home, for a meter that has gone to zero.
STOPPED_SPREAD = 0.35  # Of the use that it hides, around its earlier use.
ZERO_SHARE = 0.02
CLOCK_ODDS, LATE_READ_ODDS, ODD_DAY_ODDS = 0.5, 0.002, 0.01  # The last two are per day.
LOAD_MEMORY = 0.5
SIZE_COST = 2  # The log odds that a coefficient of unknown size costs.
# Tried for an added noise, in units of the plain one.
VARIANCES = np.r_[0, 2.0 ** np.arange(-1, 16)]
# Against a meter's fault, the odds of a hidden load that resembles its customer: a second
# workshop, say. They are higher for a second roof, since all solar panels look alike.
LOOKALIKE_ODDS, SOLAR_LOOKALIKE_ODDS = 0.1, 5.0
OWN_SPREAD = 0.08  # Such a load still differs from day to day by this share of itself.
ORDINARY_NOISE = 0.003  # A sound area's noise is below this share of its supply.
STOP_DAY_ODDS = 80  # How much likelier a hidden load is on the day that a meter goes to zero.


def stopped(ledger: Ledger, fit: Fit) -> list[Option]:
    """For each meter that has gone to zero: has the loss risen by what it used to show?"""
    options = []
    for row, days, usual_kwh in _zero_runs(ledger):
        odds, term = hidden_load(fit, "meter_stopped", days, usual_kwh, 1, STOPPED_SPREAD, row)
        options.append(Option(odds + log(STOPPED_ODDS), term))
    return options


def _zero_runs(ledger: Ledger) -> list[tuple[int, Mask, Floats]]:
    """Each customer whose use has ended: the days since, and its usual kWh on those days."""
    kwh, found = ledger.gross_kwh * ledger.read, []
    active = kwh > ZERO_SHARE * ratio(kwh.sum(axis=1), (kwh > 0).sum(axis=1), 0)[:, None]
    since = ~np.logical_or.accumulate(active[:, ::-1], axis=1)[:, ::-1]
    for row in np.flatnonzero((since & ledger.read).any(axis=1) & active.any(axis=1)):
        usual_kwh = ledger.net_kwh[row, active[row]][-21:].mean()
        found.append((int(row), since[row], usual_kwh * since[row]))
    return found


def lookalikes(
    ledger: Ledger, fit: Fit, fault: Option, habit_odds: float, stops: list[Option]
) -> list[Option]:
    """A meter's fault matches the loss exactly; a load that only resembles its customer leaves
    noise of its own. `fit` has the fault as its last term."""
    days, kwh = fault.term.days, fit.effects[-1, fault.term.days].mean()
    shape = fault.term.shapes[0]
    solar = shape.sum() < 0
    if days.all():  # No other days show what the noise would be without it.
        left_kwh = (ledger.loss_kwh - fit.effects.sum(axis=0) - fit.baseline_kwh).std()
        ordinary_kwh = ORDINARY_NOISE * ledger.supply_kwh.mean()
        noisy = left_kwh > max(OWN_SPREAD * abs(kwh) / 2, ordinary_kwh)
        term = Term("unseen", days, shape[None])
        return (
            [Option(fault.log_odds, term)]
            if (noisy or solar) and fault.term.cause != "wrong_area"
            else []
        )
    factor = _load_factor(days)
    gains, *_ = _with_noise(fit, factor, np.zeros(len(days)))
    quiet_kwh = np.sqrt(np.square(fit.weighted / (np.diag(fit.precision) + TINY))[~days].mean())
    gains[np.sqrt(VARIANCES) * quiet_kwh < OWN_SPREAD * abs(kwh) * (not solar)] = -np.inf
    prior = SOLAR_LOOKALIKE_ODDS if solar else LOOKALIKE_ODDS
    odds = fault.log_odds - habit_odds + log_sum(gains) + log(prior / len(VARIANCES))
    varying = (shape - shape[days].mean()) * days
    noise = VARIANCES[gains.argmax()] * factor @ factor.T
    term = Term("unseen", days, np.array([1.0 * days, varying]), noise=noise)
    options = [Option(odds, term)]
    for stop in stops:
        if (stop.term.days == days).all():
            usual_kwh = stop.term.shapes[0]
            size = log_student(np.array(kwh / usual_kwh[-1] - 1), np.array(2 * STOPPED_SPREAD))
            own = replace(stop.term, shapes=np.array([usual_kwh, varying]), noise=noise)
            options.append(Option(odds + log(STOP_DAY_ODDS) + float(size), own))
    return options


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


def hidden_load(
    fit: Fit,
    cause: str,
    days: Mask,
    shape: Floats | None,
    usual: float,
    spread: float,
    row: int | None = None,
) -> tuple[float, Term]:
    """A load with a level of about `usual` times `shape`, and unknown ups and downs of its own."""
    factor = _load_factor(days)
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


def _load_factor(days: Mask) -> Floats:
    """[day, day of the set]: a root of the covariance of a load that is there on these days."""
    factor = np.zeros((len(days), int(days.sum())))
    factor[days] = _fading_root(len(days))[: len(factor.T), : len(factor.T)]
    return factor


@cache
def _fading_root(count: int) -> Floats:
    return np.linalg.cholesky(fading(count, LOAD_MEMORY))
