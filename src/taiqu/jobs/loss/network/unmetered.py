"""A load that has no meter: whether the balance shows one, and near which meters it lies."""

import numpy as np
from scipy.special import ndtr

from taiqu.core.arrays import Floats, Ints
from taiqu.jobs.loss.network.errors import inverse

LEAST_SHARE = 0.005  # Of the load. A smaller excess is no finding.
NEAR_Z = 4.0
NEAR_COUNT = 3


def excess_probability(excess_kw: float, sd_kw: float, load_kw: float) -> float:
    """The probability that a normal estimate of the excess loss is a load worth naming.

    >>> round(excess_probability(0.5, 0.2, 20), 2)
    0.98
    """
    return float(ndtr((excess_kw - LEAST_SHARE * load_kw) / sd_kw))


def nearest_meters(excess_kw: Floats, residual_drop: Floats) -> Ints:
    """The customers whose voltages dip most distinctly with an unmetered load, nearest first.

    By Kirchhoff's law the current that leaves a node is a weighted sum of the voltages next to
    it. So the load is regressed on all voltage drops, and the largest t values mark the place.

    Parameters
    ----------
    excess_kw : [time], the loss that is neither technical nor due to meters' errors.
    residual_drop : [customer, time], the voltage drops that the metered loads do not explain.

    >>> random = np.random.default_rng(0)
    >>> load = random.gamma(1, 1, 500)
    >>> drop = np.outer([0, 0, 1], load - 1) + random.normal(0, 0.3, (3, 500))
    >>> nearest_meters(load, drop)
    array([2])
    """
    gram = residual_drop @ residual_drop.T
    covariance = inverse(gram + (1e-3 * np.diag(gram).mean() + 1e-12) * np.eye(len(gram)))
    load = excess_kw - excess_kw.mean()
    slopes = covariance @ (residual_drop @ load)
    noise = np.square(load - slopes @ residual_drop).sum() / max(len(load) - len(gram), 1)
    z = slopes / np.sqrt(noise * np.diag(covariance) + 1e-18)
    best = np.argsort(-z, kind="stable")[:NEAR_COUNT]
    return best[z[best] > NEAR_Z]
