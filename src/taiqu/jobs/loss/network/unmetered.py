"""A load that has no meter: whether the balance shows one, and near which meters it lies."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from taiqu.core.arrays import Floats, Ints
from taiqu.jobs.loss.network.regression.balance import BalanceFit
from taiqu.stats.bands import NORMAL_P90
from taiqu.stats.matrices import symmetric_inverse

LEAST_SHARE = 0.005  # Of the load. A smaller excess is no finding.
LINE_SD = 0.15  # Of the line loss from voltages, as a share of itself.
METER_SD_KW = 0.0005  # Of a meter's own use, from one make to another.
SHRINKAGE = 0.01  # Of the voltages' covariance, towards its mean diagonal.
NEAR_Z = 6.0
NEAR_COUNT = 3


@dataclass(frozen=True)
class UnmeteredLoad:
    """Loss that is not technical and follows no meter, and is there from the start to the end."""

    kwh_per_day: float
    kwh_per_day_p10: float
    kwh_per_day_p90: float
    probability: float
    near: tuple[str, ...] = ()  # The nearest meter first; empty if the voltages do not tell.


def lasting_excess(fit: BalanceFit, load_kw: float, customers: int) -> UnmeteredLoad | None:
    """None unless a load is likelier than not, in the first third of the time and in the last."""
    excess_kw = fit.excess_kw[~np.isnan(fit.excess_kw)]
    mean_kw, least_kw = float(excess_kw.mean()), LEAST_SHARE * load_kw
    first_kw, _, last_kw = (part.mean() for part in np.array_split(excess_kw, 3))
    if min(first_kw, last_kw) < max(least_kw, mean_kw / 3):
        return None
    parts_kw = (fit.excess_sd_kw, LINE_SD * fit.line_kw.mean(), METER_SD_KW * customers)
    sd_kw = float(np.linalg.norm(parts_kw))
    low_kw, high_kw = max(mean_kw - NORMAL_P90 * sd_kw, 0), mean_kw + NORMAL_P90 * sd_kw
    probability = float(ndtr((mean_kw - least_kw) / sd_kw))
    return UnmeteredLoad(24 * mean_kw, 24 * low_kw, 24 * high_kw, probability)


def nearest_meters(excess_kw: Floats, residual_drop: Floats, resistance: Floats) -> Ints:
    """The customers beside which an unmetered load most likely lies, the likeliest first.

    A load beside customer k lowers each voltage i by R[i, k] a kW. So the voltages' slopes on the
    load are matched with each column of R, by generalised least squares. There are none if the
    voltages do not clearly answer to the load, as when it is at the transformer itself.

    Parameters
    ----------
    excess_kw : [time], the loss that is neither technical nor due to meters' errors; NaN in gaps.
    residual_drop : [customer, time], the voltage drops that the metered loads do not explain.
    resistance : [customer, customer], 1 / kW.

    >>> random, distance = np.random.default_rng(0), np.arange(1, 7) / 1000
    >>> resistance, load = np.minimum.outer(distance, distance), random.gamma(1, 1, 500)
    >>> drop = np.outer(resistance[2], load - 1) + random.normal(0, 0.0005, (6, 500))
    >>> nearest_meters(load, drop, resistance)[0]
    np.int64(2)
    """
    read = ~np.isnan(excess_kw)
    load, drop = excess_kw[read] - excess_kw[read].mean(), residual_drop[:, read]
    slopes = drop @ load / (load @ load + 1e-12)
    noise = drop - np.outer(slopes, load)
    covariance = noise @ noise.T / len(load)
    covariance += (SHRINKAGE * np.diag(covariance).mean() + 1e-12) * np.eye(len(drop))
    weighted = resistance @ symmetric_inverse(covariance)
    lengths = np.sqrt(np.einsum("ij,ij->i", weighted, resistance) + 1e-12)
    z = weighted @ slopes / lengths * np.linalg.norm(load)
    best = np.argsort(-z, kind="stable")[:NEAR_COUNT]
    return best[z[best] > NEAR_Z]
