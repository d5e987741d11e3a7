"""The noise in a balance, by time scale and by moment.

Rounding cancels between adjacent intervals, while a load that has no meter lasts for hours and
comes in bursts. In Haar wavelets both are nearly independent, with a variance for each level that
swells and fades through time. The values near each coefficient tell its variance.
"""

from dataclasses import dataclass

import numpy as np

from taiqu.core.arrays import Floats

COARSEST_COUNT = 8  # The last level keeps 8 to 15 block means.
FLOORS = np.array([0.1, 0.3, 1, 3, 10])  # Candidates for the noise that does not grow with load.
MANY = 100  # Coefficients that are enough to fit a level's floor and its tails.
FEW = 40  # Too few for a median.
NORMAL_MEDIAN = 0.455  # Of a squared standard normal.
LOG_OFFSET, NORMAL_LOG_VARIANCE = 0.02, 2.75  # The variance of log(z² + 0.02) for normal z.
FREEDOM = (0.5, 3.0, 30.0)  # The least, the default and the most, of Student's distribution.
LEAST_GROWTH = 0.7  # Of the variance from one coarse level to the next.


def haar(values: Floats) -> Floats:
    """The orthonormal Haar transform along the last axis: level after level, the finest first.

    The last level has the sums of the coarsest blocks. An odd value at the start of a level is
    left out of the coarser ones.

    >>> haar(np.ones(16)).round(2).tolist() == 8 * [0] + 8 * [1.41]
    True
    """
    levels, sizes = [], []
    while (length := values.shape[-1]) >= 2 * COARSEST_COUNT:
        first, second = values[..., length % 2 :: 2], values[..., length % 2 + 1 :: 2]
        levels.append(first - second)
        sizes.append(2 ** len(levels))
        values = first + second
    scales = np.array([*sizes, 2 ** len(levels)], values.dtype) ** -0.5
    wavelets = np.concatenate([*levels, values], axis=-1)
    wavelets *= scales.repeat([level.shape[-1] for level in (*levels, values)])
    return wavelets


def block_means(values: Floats) -> list[Floats]:
    """The mean of the values that lie under each coefficient of `haar`."""
    levels = []
    while len(values) >= 2 * COARSEST_COUNT:
        values = (values[len(values) % 2 :: 2] + values[len(values) % 2 + 1 :: 2]) / 2
        levels.append(values)
    return [*levels, values]


@dataclass(frozen=True, eq=False)
class NoiseModel:
    """Each is a list of levels, as from `block_means`."""

    growth: list[Floats]  # How the variance grows with load, about 1 on average.
    known_variance: list[Floats]  # That of the estimates which fill gaps.
    least_variance: float

    def variance(self, squares: Floats) -> tuple[Floats, Floats]:
        """Each coefficient's variance given all squared residuals, and the slope of its influence.

        The slope is d(residual / variance) / d(residual) times the variance: 1 for normal noise,
        and less where a large residual is discounted.
        """
        variances: list[Floats] = []
        slopes, finer = [], np.zeros(0)
        scale, freedom = 0.0, FREEDOM[1]
        squares = squares + self.least_variance
        for growth, known in zip(self.growth, self.known_variance, strict=True):
            level, squares = squares[: len(growth)], squares[len(growth) :]
            shape = growth + (_floor(level, growth) if len(level) > MANY else 1)
            typical = np.partition(level / shape, len(level) // 2)[len(level) // 2] / NORMAL_MEDIAN
            few = len(level) < FEW and bool(variances)
            scale = max(typical, (level / shape).mean(), LEAST_GROWTH * scale) if few else typical
            expected = scale * shape + known
            relative = level / expected
            if len(level) > MANY:
                freedom = _freedom(relative)
            nearby, count = _nearby(relative, finer)
            prior = freedom * (1 if few else _student_scale(nearby, count, freedom))
            variances.append(expected * (prior + nearby) / (freedom + count))
            slopes.append(1 - 2 * relative / (prior + nearby))
            finer = relative
        return np.concatenate(variances), np.concatenate(slopes)


def _floor(squares: Floats, growth: Floats) -> float:
    """The likeliest of `FLOORS`, for Laplace noise."""
    shapes = growth + FLOORS[:, None]
    costs = 2 * len(growth) * np.log(np.sqrt(squares / shapes).sum(axis=1)) + np.log(shapes).sum(
        axis=1
    )
    return float(FLOORS[costs.argmin()])


def _freedom(relative: Floats) -> float:
    """Student's degrees of freedom, from how much more the log of the squares varies than usual."""
    excess = np.log(relative + LOG_OFFSET).var() - NORMAL_LOG_VARIANCE
    return float(max(2 / max(excess, 2 / FREEDOM[2]), FREEDOM[0]))


def _nearby(relative: Floats, finer: Floats) -> tuple[Floats, int]:
    """A weighted sum of each square, its two neighbours and its two halves; and their weight."""
    padded = np.concatenate([relative[:1], relative, relative[-1:]])
    total = relative + (padded[:-2] + padded[2:]) / 2
    if len(finer) < 2 * len(relative):
        return total, 2
    return total + (finer[len(finer) % 2 :: 2] + finer[len(finer) % 2 + 1 :: 2]) / 2, 3


def _student_scale(nearby: Floats, count: int, freedom: float) -> float:
    """A few accelerated EM steps towards the likeliest squared scale."""
    scale, factor = 1.0, (freedom + count) / count / len(nearby)
    for _ in range(3):
        scale *= float(factor * (nearby / (freedom * scale + nearby)).sum()) ** 2
    return scale
