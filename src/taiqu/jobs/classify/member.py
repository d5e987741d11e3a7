"""One online classifier: linear discriminant analysis with heavy tails and a fading memory."""

import numpy as np

from taiqu.core.arrays import Floats, Ints, Mask

TAIL_DEGREES = 8
SHRINKAGE = 0.1  # Of the covariance, towards a multiple of the identity.
DAY_TYPE_PRIOR_DAYS = 0.5  # Draws an area's working-day and rest-day curves to its overall one.
SPREAD_PRIOR_DAYS = 5  # Draws an area's own scatter towards the office's.
SCATTER_KEPT = 0.98  # From one day to the next.
LEAST_VARIANCE = 1e-6
LEAST_LOG_ODDS = -60  # Less would underflow in 32 bits, which is slow.


class Discriminant:
    """Sees some of the day's hours. Curves are [area, hour], with a row of NaN for no curve."""

    def __init__(self, areas: int, hours: Ints, half_life_days: float) -> None:
        self.hours, self._keep = hours, 0.5 ** (1 / half_life_days)
        self._sums, self._days = np.zeros((2, areas, len(hours))), np.zeros((2, areas, 1))
        self._scatter, self._scatter_days = np.zeros((len(hours), len(hours))), 0.0
        self._spread_sums, self._spread_days = np.zeros(areas), np.zeros(areas)

    @property
    def known(self) -> Mask:
        return self._days[0, :, 0] + self._days[1, :, 0] > 0

    def _means(self, working: bool) -> Floats:
        kind, days = int(working), self._days[0] + self._days[1]
        overall = (self._sums[0] + self._sums[1]) / np.where(days > 0, days, 1)
        prior_days = DAY_TYPE_PRIOR_DAYS * days / (days + 3)
        prior_days += ~self.known[:, None]
        return (self._sums[kind] + prior_days * overall) / (self._days[kind] + prior_days)

    def _whitening(self) -> Floats:
        covariance = self._scatter / (self._scatter_days or 1)
        floor = SHRINKAGE * covariance.diagonal().mean() + LEAST_VARIANCE
        return np.linalg.inv(np.linalg.cholesky(covariance + floor * np.eye(len(self.hours)))).T

    def _spreads(self) -> Floats:
        """Each area's usual squared distance per hour."""
        usual = self._spread_sums.sum() / (self._spread_days.sum() or 1) or 1
        sums = self._spread_sums + SPREAD_PRIOR_DAYS * usual
        return sums / (self._spread_days + SPREAD_PRIOR_DAYS)

    def _common(self, curves: Floats, means: Floats) -> Floats:
        """The day's shift of the whole office. Sorted values make it independent of the labels."""
        both = self.known & ~np.isnan(curves[:, 0])
        if both.sum() < 2:
            return np.zeros(len(self.hours))
        return np.median(np.sort(curves[both].T) - np.sort(means[both].T), axis=1)

    def scores(self, curves: Floats, others: Floats, working: bool) -> tuple[Floats, Floats]:
        """[curve, area] for the areas' curves and then `others`: probabilities, and distances.

        A distance is 1 for a curve that is as far from the area's mean as its own usually are.
        """
        means, whitening, spreads = self._means(working), self._whitening(), self._spreads()
        common = self._common(curves[:, self.hours], means)
        points = (np.r_[curves, others][:, self.hours] - common) @ whitening
        centres, count = means @ whitening, len(self.hours)
        # |p - c|² is p² - 2 p·c + c², so one product gives every pair's.
        left = np.c_[points, (points**2).sum(axis=1), np.ones(len(points))]
        right = np.c_[-2 * centres, np.ones(len(centres)), (centres**2).sum(axis=1)]
        distances = np.maximum(left @ (right.T / (count * spreads)), 0, dtype=np.float32)
        logs = np.log(1 + distances * (count / TAIL_DEGREES))
        logs *= -(TAIL_DEGREES + count) / 2
        logs += np.where(self.known, -count / 2 * np.log(spreads), -np.inf).astype(np.float32)
        logs -= logs.max(axis=1, keepdims=True)
        chances = np.exp(np.maximum(logs, LEAST_LOG_ODDS, out=logs), out=logs)
        chances *= 1 / chances.sum(axis=1, keepdims=True)
        return chances, distances

    def learn(self, curves: Floats, working: bool) -> None:
        curves, means = curves[:, self.hours], self._means(working)
        curves = curves - self._common(curves, means)
        given = ~np.isnan(curves[:, 0])
        tested, weights = given & self.known, given.astype(float)
        residuals = (curves - means)[tested]
        if self._scatter_days:
            squares = ((residuals @ self._whitening()) ** 2).mean(axis=1)
            if self._spread_days.any():  # An odd day, such as one with an outage, counts less.
                weights[tested] = 3 / np.maximum(squares / self._spreads()[tested], 3)
            self._spread_sums[tested] *= self._keep
            self._spread_sums[tested] += squares * weights[tested]
            self._spread_days[tested] = self._keep * self._spread_days[tested] + 1
        self._scatter = SCATTER_KEPT * self._scatter + residuals.T * weights[tested] @ residuals
        self._scatter_days = SCATTER_KEPT * self._scatter_days + tested.sum()
        kept = np.where(given, self._keep, 1)[:, None]
        self._sums *= kept
        self._days *= kept
        self._sums[int(working)] += weights[:, None] * np.where(given[:, None], curves, 0)
        self._days[int(working), :, 0] += weights
