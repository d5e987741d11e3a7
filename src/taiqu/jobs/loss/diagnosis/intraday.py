"""Whose curve the loss follows within each day.

Line loss is a quadratic form in the customers' loads, so a sound customer at the far end also
moves it. A ridge regression on those squares takes that out first. Each day's own level is left
to the registers, so the two kinds of evidence can be added.
"""

from dataclasses import dataclass

import numpy as np

from taiqu.core.arrays import Floats, ratio
from taiqu.jobs.loss.diagnosis.hours import TINY, Hours

# Prior spreads of a customer's terms, as shares of the loss that the area's mean load would bring.
CROSS_SPREAD, SQUARE_SPREAD = 0.06, 0.5
GAIN_ERROR = 0.03  # Instant values and slipped clocks bias a coefficient by about this much.
SCORE_PER_DAY = 8  # The most that one day can add to a squared score.
DILUTION = 0.3  # They also blur a real one, by up to about this share.
MEDIAN_CHI_SQUARE = 0.455
LEAST_PEERS = 6
FOREIGN_INFLATION = 2.0


@dataclass(frozen=True, eq=False)
class Gains:
    """The loss's coefficient on each row's load over each set of days: [row, set]."""

    value: Floats
    variance: Floats
    score: Floats  # [row, day]: the log likelihood's slope in the coefficient, on one day.
    information: Floats  # And its curvature.


def agreement(value: Floats, variance: Floats, gain: Floats | float) -> Floats:
    """The log likelihood ratio of a coefficient from curves, for a true `gain` against none."""
    wider = variance + (DILUTION * gain) ** 2
    return (value**2 / variance - (value - gain) ** 2 / wider + np.log(variance / wider)) / 2


class Intraday:
    """Rows are the customers, and last their sum."""

    def __init__(self, hours: Hours) -> None:
        self._weight, self._days = hours.weight, len(hours.weight)
        self._daily_squares = hours.daily_squares
        self._loss, self._kw = self._within(hours.loss_kw).ravel(), self._within(hours.kw)
        clock = np.broadcast_to(
            np.eye(len(hours.hour))[:, None], (len(hours.hour), *hours.weight.shape)
        )
        terms = np.concatenate([hours.shared, hours.own, hours.kw[-1:], clock], dtype=np.float32)
        terms = self._within(terms).reshape(len(terms), -1).astype(float)

        mean_kw = np.abs(hours.kw[-1]).mean() + TINY
        spreads = np.repeat([CROSS_SPREAD, SQUARE_SPREAD], len(hours.own) // 2) / mean_kw
        gram = terms @ terms.T
        variance = self._loss.var() + TINY
        for _ in range(2):  # The first fit only sizes the noise.
            ridge = np.diag(gram) * 1e-6 + TINY
            ridge[2 : 2 + len(spreads)] += variance / spreads**2
            self._root = np.linalg.inv(np.linalg.cholesky(gram + np.diag(ridge)))
            fitted = (self._root.T @ (self._root @ (terms @ self._loss))) @ terms
            variance = np.square(self._loss - fitted).mean() + TINY
        self._basis = (self._root @ terms).astype(np.float32)
        by_day = self._basis.reshape(len(terms), self._days, -1).transpose(1, 2, 0)
        self._explained = self._kw.transpose(1, 0, 2) @ by_day  # [day, row, term]
        self._squares = np.square(self._kw).sum(axis=2, dtype=float)
        self._step_information = self._information(np.triu(np.ones((self._days, self._days))))

    def gains(self, sets: Floats, known: Floats) -> Gains:
        """`sets` is [set, day], and starts with the steps from each day on. `known` is [row, day]:
        the coefficients of faults that are already accounted for."""
        rest = self._rest(known)
        daily = np.einsum("rdh,dh->rd", self._kw, rest.reshape(self._days, -1))
        products = daily @ sets.T
        information = np.hstack([self._step_information, self._information(sets[self._days :])])
        value, variance = ratio(products, information, 0), rest.var() + TINY
        # Errors are not independent. Most meters are sound, so their scores show by how much.
        inflation = np.full(len(sets), _inflation(rest))
        if len(active := np.flatnonzero(information[:-1, 0] > 0)) >= LEAST_PEERS:
            scores = np.median((value * products)[active], axis=0) / variance
            inflation = np.maximum(inflation, scores / MEDIAN_CHI_SQUARE)
        # Days that disagree widen the error too, and a match that rests on few days counts less.
        squares = self._squares
        whole, peaked = squares @ sets.T, squares**2 @ sets.T
        slope = ratio(products, whole, 0)
        scatter = daily**2 @ sets.T - slope * (2 * (daily * squares) @ sets.T - slope * peaked)
        error = np.maximum(variance * inflation, ratio(scatter, whole, 0))
        error = ratio(error, information, 1 / TINY) + GAIN_ERROR**2
        error += value**2 * ratio(peaked, whole**2, 1) / SCORE_PER_DAY
        unit, kept = variance * inflation[0], ratio(information[:, :1], whole[:, :1], 0)
        return Gains(value, error, daily / unit, squares * kept / unit)

    def residual(self, known: Floats) -> Floats:
        """[2, day, hour]: the loss that nothing here explains times its precision, and that
        precision. A load from another area can be tested against them."""
        rest = self._rest(known)
        root = np.sqrt(self._weight)
        scale = (rest.var() + TINY) * max(_inflation(rest), FOREIGN_INFLATION)
        return np.array([rest.reshape(root.shape) * root, self._weight], np.float32) / np.float32(
            scale
        )

    def technical(self) -> Floats:
        """[day]: the fitted line loss in kW, kept clear of the likeliest fault."""
        steps = np.triu(np.ones((self._days, self._days)))
        gains = self.gains(steps, np.zeros(self._squares.shape))
        scores = gains.value**2 * self._step_information
        row, day = np.unravel_index(scores.argmax(), scores.shape)
        fault = (gains.value[row, day] * steps[day, :, None] * self._kw[row]).ravel()
        coefficients = self._root.T @ (self._basis @ (self._loss - fault))
        return coefficients[: len(self._daily_squares)] @ self._daily_squares

    def _within(self, values: Floats) -> Floats:
        """[..., day, hour] less each day's mean, and weighted."""
        shares = ratio(self._weight, self._weight.sum(axis=1, keepdims=True), 0).astype(np.float32)
        means = np.einsum("...dh,dh->...d", values, shares)
        return (values - means[..., None]) * np.sqrt(self._weight, dtype=np.float32)

    def _rest(self, known: Floats) -> Floats:
        loss = (self._loss - np.einsum("rd,rdh->dh", known, self._kw).ravel()).astype(np.float32)
        return loss - (self._basis @ loss) @ self._basis

    def _information(self, sets: Floats) -> Floats:
        """[row, set]: how much of a row's load on those days the technical terms cannot mimic."""
        explained = np.tensordot(sets.astype(np.float32), self._explained, 1)
        total = self._squares @ sets.T
        return np.maximum(total - np.einsum("srt,srt->rs", explained, explained), 1e-4 * total)


def _inflation(rest: Floats) -> float:
    """How many hours in a row carry as much news as one independent hour."""
    memory = np.clip(rest[1:] @ rest[:-1] / (rest @ rest + TINY), 0, 0.8)
    return float((1 + memory) / (1 - memory))
