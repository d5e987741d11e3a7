"""Noise that is autocorrelated from day to day."""

import numpy as np

from taiqu.core.arrays import Floats, Ints

MEMORY_DAYS = 3


class DayNoise:
    """On the given days: a part that fades over `MEMORY_DAYS`, plus each day's own.

    Taking from each value what carries over from the one before leaves a tridiagonal covariance,
    so the cost is linear in the days, with any holes.
    """

    def __init__(self, days: Ints, lasting_variance: float, own_variance: Floats) -> None:
        from scipy.linalg import lapack  # Monthly totals alone do without its import.

        self.carry = carry = np.exp(-np.diff(days) / MEMORY_DAYS)
        self.diagonal = (
            own_variance
            + np.r_[
                lasting_variance, lasting_variance * (1 - carry**2) + carry**2 * own_variance[:-1]
            ]
        )
        self.beside = -carry * own_variance[:-1]
        self.lapack = lapack
        self.factor = lapack.dpbtrf([self.diagonal, np.r_[self.beside, 0]], lower=True)[0]

    def whiten(self, values: Floats) -> Floats:
        """[day, column], turned so that its noise is independent and of unit variance."""
        if values.shape[1] > 2 * len(values):  # The banded solver goes a column at a time.
            return self.whiten(np.eye(len(values))) @ values
        fresh = np.array(values, order="F")
        fresh[1:] -= self.carry[:, None] * fresh[:-1]
        return self.lapack.dtbtrs(self.factor, fresh, uplo="L", overwrite_b=True)[0]

    def solve(self, values: Floats) -> Floats:
        """The inverse covariance times `values`."""
        whitened = self.whiten(values[:, None])
        solved = self.lapack.dtbtrs(self.factor, whitened, uplo="L", trans="T")[0][:, 0]
        return solved - np.r_[self.carry * solved[1:], 0]

    def precision(self) -> Floats:
        """The diagonal of the inverse covariance: 1 / a day's variance given all the others."""
        reverse = [self.diagonal[::-1], np.r_[self.beside[::-1], 0]]
        forward = self.factor[0] ** 2
        backward = self.lapack.dpbtrf(reverse, lower=True)[0][0, ::-1] ** 2
        diagonal = 1 / (forward + backward - self.diagonal)
        with_next = -self.beside / forward[:-1] * diagonal[1:]
        return diagonal + np.r_[self.carry * (self.carry * diagonal[1:] - 2 * with_next), 0]


def carried(values: Floats) -> Floats:
    """The lasting noise's correlation matrix times `values`, which has one for every day."""
    reach = np.arange(-8 * MEMORY_DAYS, 8 * MEMORY_DAYS + 1)
    return np.convolve(values, np.exp(-np.abs(reach) / MEMORY_DAYS), "same")


def mean_share(days: Floats) -> Floats:
    """The variance of the lasting noise's mean over so many days, as a share of one day's."""
    spans = days / MEMORY_DAYS
    return 2 * (spans - 1 + np.exp(-spans)) / spans**2
