"""An area's daily loss as technical loss, noise, and the terms that were found in it.

The technical loss is a regression on the load and its square, with a small random effect for each
customer's place on the feeder. The size of the noise is unknown and is integrated out.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from taiqu.core.arrays import Floats, Mask, ratio
from taiqu.jobs.loss.diagnosis.hours import TINY
from taiqu.jobs.loss.diagnosis.ledger import Ledger

PLACE_VARIANCE = 3.0  # Of the customers' random effects together, in units of the plain noise.
PLACE_SPREAD = 2.0  # The widest that they can vary, as a multiple of the area's loss rate.
LEAST_RATE, MOST_RATE = 0.015, 0.12  # Technical loss is taken to lie between these.
DRIFT_MEMORY = 0.9  # From one day to the next, in the error of a silent meter's estimate.
FINEST_SHARE = 1e-4  # No balance is taken for more exact than this share of its supply.


@dataclass(frozen=True, eq=False)
class Term:
    """One reason for the loss to leave its baseline."""

    cause: str
    days: Mask
    shapes: Floats  # [shape, day]: regressors. The first is the effect; others only go with it.
    row: int | None = None  # The customer, or one past the last for the head meter.
    noise: Floats | None = None  # [day, day]: what it adds to the covariance.


@dataclass(frozen=True, eq=False)
class Fit:
    precision: Floats  # [day, day], with all regressors projected out.
    weighted: Floats  # The precision times the loss.
    squares: float  # The weighted sum of squared residuals.
    freedom: int
    sizes: list[float]  # Each term's coefficient.
    effects: Floats  # [term, day], in kWh.
    baseline_kwh: Floats

    def gain(self, explained: Floats) -> Floats:
        """The log likelihood that is gained by explaining so much of `squares`."""
        return -0.5 * self.freedom * np.log(np.maximum(1 - explained / self.squares, TINY))

    def information(self, rows: Floats, sets: Floats) -> Floats:
        """[row, set]: z'Pz for each row on each set of days, which start with the steps."""
        count = len(self.precision)
        later = np.tril(2 * self.precision, -1) + np.diag(np.diag(self.precision))
        steps = (rows * (rows @ later)) @ sets[:count].T
        others = [((rows * s) @ self.precision * rows) @ s for s in sets[count:]]
        whole = (rows**2 * np.diag(self.precision)) @ sets.T
        return np.maximum(np.column_stack([steps, *others]), TINY * whole + TINY**2)


@cache
def fading(count: int, memory: float) -> Floats:
    """[day, day]: the correlation of a series that keeps this share of itself each day."""
    return memory ** np.abs(np.subtract.outer(np.arange(count), np.arange(count)))


class DailyModel:
    def __init__(self, ledger: Ledger, technical: Floats | None) -> None:
        self._loss_kwh = ledger.loss_kwh
        through_kwh = ledger.sold_kwh + 2 * ledger.fed_in_kwh
        load = through_kwh / (through_kwh.mean() + TINY)
        shapes = [np.ones(len(load)), load, load**2, ledger.swing, technical]
        if ledger.fed_in_kwh.any():
            shapes += [ledger.fed_in_kwh, ledger.fed_in_kwh**2]
        self.shapes = _independent(np.array([s for s in shapes if s is not None]))
        # Of each customer's effect, only what the plain regression cannot follow is kept.
        effects = ledger.gross_kwh * load
        apart = effects - (effects @ self.shapes.T) @ self.shapes
        self._place_size = (np.square(apart).sum() + 1e-6 * np.square(effects).sum()) / len(load)
        self._places = apart.T @ apart / (self._place_size + TINY)
        self._supply_kwh = ledger.supply_kwh.mean()
        self._floor = (FINEST_SHARE * ledger.supply_kwh.mean()) ** 2
        self._noise = np.diag(0.5 + 0.5 * load**2)
        if len(doubted := np.flatnonzero(ledger.doubt_kwh.any(axis=1))):
            doubt, drifts = ledger.doubt_kwh[doubted], ledger.drifts[doubted]
            drift = (doubt * drifts).T @ (doubt * drifts) * fading(len(load), DRIFT_MEMORY)
            self._noise += (np.diag(np.square(doubt).sum(axis=0)) + drift) / self._unit()

    def fit(self, terms: Sequence[Term], ignored: Mask | None = None) -> Fit:
        """The customers' effects make up most of the noise, as far as line loss can reach."""
        fit = self._fit(terms, ignored, PLACE_VARIANCE)
        rest_kwh = self._loss_kwh - fit.effects.sum(axis=0)
        variance = np.square(rest_kwh - (self.shapes @ rest_kwh) @ self.shapes).mean() + TINY
        rate = np.clip(rest_kwh.mean() / self._supply_kwh, LEAST_RATE, MOST_RATE)
        share = (PLACE_SPREAD * rate) ** 2 * self._place_size / variance
        if share > PLACE_VARIANCE / (1 + PLACE_VARIANCE) or not self._place_size:
            return fit
        return self._fit(terms, ignored, share / (1 - share))

    def _fit(self, terms: Sequence[Term], ignored: Mask | None, place_variance: float) -> Fit:
        places = place_variance * self._places
        covariance = self._noise + places + sum(t.noise for t in terms if t.noise is not None)
        if ignored is not None:
            covariance = covariance + np.diag(ignored * 1e6)
        shapes = np.concatenate([self.shapes, *(term.shapes for term in terms)])
        inverse = np.linalg.inv(covariance)
        weighted = shapes @ inverse
        gram = weighted @ shapes.T
        solver = np.linalg.solve(gram + np.diag(np.diag(gram) * 1e-11 + TINY**3), weighted)
        coefficients = solver @ self._loss_kwh
        residual = self._loss_kwh - coefficients @ shapes
        pull, own = inverse @ residual, len(self.shapes)
        firsts = np.cumsum([own, *(len(term.shapes) for term in terms)])
        effects = np.zeros((len(terms), len(pull)))
        for effect, term, first in zip(effects, terms, firsts, strict=False):
            effect += coefficients[first : first + len(term.shapes)] @ term.shapes
            effect += 0 if term.noise is None else term.noise @ pull
        freedom = max(len(pull) - len(shapes), 1)
        return Fit(
            precision=inverse - weighted.T @ solver,
            weighted=pull,
            squares=float(residual @ pull + freedom * self._floor + TINY),
            freedom=freedom,
            sizes=[
                float(coefficients[first]) if len(term.shapes) else 0.0
                for term, first in zip(terms, firsts, strict=False)
            ],
            effects=effects,
            baseline_kwh=coefficients[:own] @ self.shapes + places @ pull,
        )

    def _unit(self) -> float:
        """The plain noise's variance, from the smaller of the loss's steps from day to day."""
        residual = self._loss_kwh - (self.shapes @ self._loss_kwh) @ self.shapes
        steps = np.sort(np.abs(np.diff(residual)))
        return float(
            (2.2 * steps[len(steps) // 4]) ** 2 / (1 + PLACE_VARIANCE) + self._floor + TINY
        )


def _independent(shapes: Floats) -> Floats:
    """Orthonormal rows that span the same series."""
    scaled = ratio(shapes, np.linalg.norm(shapes, axis=1, keepdims=True), 0)
    _, lengths, rows = np.linalg.svd(scaled, full_matrices=False)
    return rows[lengths > 1e-7]
