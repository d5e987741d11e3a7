"""Meters' errors from a normal likelihood, given that most meters are sound.

A meter's gain is true / shown - 1: the share of its reading that turns up as loss. Its prior is a
mixture of three normals about zero: sound, out of tolerance, and grossly wrong.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from taiqu.core.arrays import Floats, Mask
from taiqu.stats.matrices import inverse_root

# Assumed, not measured in the field. Rows are each component's share and its standard deviation.
CUSTOMER_PRIOR = np.array([[0.97, 0.027, 0.003], [0.004, 0.08, 0.7]])
HEAD_PRIOR = np.array([[0.8, 0.17, 0.03], [0.004, 0.02, 0.4]])  # It has current transformers.
FIRST_SD = 0.02  # Of the normal prior from which expectation propagation starts.
SWEEPS, DAMPING = 4, 0.3
DISPERSIONS = 2 ** np.arange(0, 8, 0.25)
DISPERSION_LOG_SD = 0.7  # The prior on the factor by which a likelihood is overconfident.
QUANTILE_STEPS = 17


@dataclass(frozen=True, eq=False)
class Gains:
    """What the data alone say of each meter's gain, with the other meters integrated out.

    >>> estimate, sd = np.array([0.0, 0.1, 0.1]), np.array([0.005, 0.01, 0.1])
    >>> gains = Gains(estimate, sd**2, allowance=np.zeros(3), is_head=np.zeros(3, bool))
    >>> gains.error_quantile(0.5).round(2) + 0
    array([ 0.  , -0.09,  0.  ])
    >>> gains.probability_beyond(0.02).round(2)
    array([0.  , 1.  , 0.02])
    """

    estimate: Floats
    variance: Floats
    allowance: Floats  # The variance of the line loss that can pass for the meter's gain.
    is_head: Mask

    def __getitem__(self, rows: Mask | slice) -> "Gains":
        parts = (self.estimate, self.variance, self.allowance, self.is_head)
        return Gains(*(part[rows] for part in parts))  # type: ignore[arg-type]

    @property
    def sd(self) -> Floats:
        """Of the likelihood, with the allowance."""
        return np.sqrt(self.variance + self.allowance)

    def error_quantile(self, level: Floats | float) -> Floats:
        """A posterior quantile of each meter's error, shown / true - 1. `level` may be [n, 1]."""
        weights, means, sd = self._posterior()
        if np.ndim(level):
            weights, means, sd = weights[:, None], means[:, None], sd[:, None]
        # A mixture's quantile lies between those of its components.
        bounds = means - ndtri(level) * sd
        low, width = bounds.min(axis=0), np.ptp(bounds, axis=0)
        for _ in range(QUANTILE_STEPS):
            middle = low + (width := width / 2)
            above = (weights * ndtr((means - middle) / sd)).sum(axis=0) > level
            low = np.where(above, middle, low)
        return np.asarray(1 / (1 + low + width / 2) - 1)

    def probability_beyond(self, tolerance: float) -> Floats:
        """The posterior probability that each meter's error is beyond ± `tolerance`."""
        weights, means, sd = self._posterior()
        return np.asarray((weights * (1 - _share_within(means, sd, tolerance))).sum(axis=0))

    def likelihood_within(self, tolerance: float) -> Floats:
        """The probability of an error within ± `tolerance`, without presuming a meter sound."""
        return _share_within(self.estimate, self.sd, tolerance)

    def moments(self) -> tuple[Floats, Floats]:
        """The posterior mean and variance of each gain plus the line loss that passes for it."""
        weights, means, sd = self._posterior(apparent=True)
        mean = (weights * means).sum(axis=0)
        return mean, (weights * (sd**2 + (means - mean) ** 2)).sum(axis=0)

    def dispersion(self) -> float:
        """The factor, 1 or more, by which the estimates scatter more than their variances say."""
        shares, prior = self._prior()
        total = prior + self.allowance + DISPERSIONS[:, None, None] * self.variance
        densities = shares * np.exp(-0.5 * self.estimate**2 / total) / np.sqrt(total)
        logs = np.log(densities.sum(axis=1) + 1e-300).sum(axis=1)
        return float(
            DISPERSIONS[(logs - (np.log(DISPERSIONS) / DISPERSION_LOG_SD) ** 2 / 2).argmax()]
        )

    def _prior(self) -> tuple[Floats, Floats]:
        """[component, meter]: shares and variances."""
        shares, sd = np.where(self.is_head, HEAD_PRIOR[..., None], CUSTOMER_PRIOR[..., None])
        return shares, sd**2

    def _posterior(self, apparent: bool = False) -> tuple[Floats, Floats, Floats]:
        """[component, meter]: the weights, means and standard deviations of a mixture."""
        shares, prior = self._prior()
        total = prior + self.allowance + self.variance
        logs = np.log(shares) - 0.5 * (np.log(total) + self.estimate**2 / total)
        weights = np.exp(logs - logs.max(axis=0))
        signal = prior + self.allowance if apparent else prior
        noise = self.variance if apparent else self.variance + self.allowance
        means, variances = signal / total * self.estimate, signal / total * noise
        return weights / weights.sum(axis=0), means, np.sqrt(variances)


def _share_within(mean: Floats, sd: Floats, tolerance: float) -> Floats:
    low, high = 1 / (1 + tolerance) - 1, 1 / (1 - tolerance) - 1
    return np.asarray(ndtr((high - mean) / sd) - ndtr((low - mean) / sd))


def fit_gains(
    precision: Floats,
    shift: Floats,
    is_head: Mask,
    allowance: Floats,
    sites: Floats | None = None,
    sweeps: int = SWEEPS,
) -> tuple[Gains, Floats]:
    """Combine a likelihood exp(shift·g - g·precision·g / 2) with the mixture prior on gains g.

    This is expectation propagation: each meter's prior is replaced in turn by the normal (a site)
    that gives its posterior the right mean and variance.

    Parameters
    ----------
    allowance : [meter], the variance of line loss that could pass for the meter's gain.
    sites : [2, meter], precisions and shifts from an earlier call, to go on from.

    Returns
    -------
    The gains, and the sites.
    """
    if sites is None:
        sites = np.array([np.full(len(shift), FIRST_SD**-2), np.zeros(len(shift))])
    for _ in range(sweeps):
        root = inverse_root(precision + np.diag(sites[0]))
        mean, variance = root @ ((shift + sites[1]) @ root), np.einsum("ij,ij->i", root, root)
        cavity = np.maximum(1 / variance - sites[0], 1e-3)
        gains = Gains((mean / variance - sites[1]) / cavity, 1 / cavity, allowance, is_head)
        mean, variance = gains.moments()
        site_precision = np.maximum(1 / variance - cavity, 1)
        site_shift = mean * (site_precision + cavity) - gains.estimate * cavity
        sites = DAMPING * sites + (1 - DAMPING) * np.array([site_precision, site_shift])
    return gains, sites
