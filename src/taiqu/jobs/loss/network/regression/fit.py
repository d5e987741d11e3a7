"""An area's loss as a regression on its meters' readings and on terms for the technical loss.

    loss = Σ gainᵢ × readingᵢ + head's gain × the whole load + Σ coefficient × term + noise

The terms have normal priors and are integrated out. The gains have the prior in `gains`. The
noise is that in `noise`, and is fitted by reweighting.
"""

from dataclasses import dataclass, replace

import numpy as np

from taiqu.core.arrays import Floats, ratio
from taiqu.jobs.loss.network.regression.balance import Balance, BalanceFit
from taiqu.jobs.loss.network.regression.checks import confirmed, gain_changes
from taiqu.jobs.loss.network.regression.design import Design, single
from taiqu.jobs.loss.network.regression.gains import SWEEPS, Gains, fit_gains
from taiqu.stats.matrices import inverse_root

ROUGH_TERMS, ROUGH_SWEEPS = (40, 80), 2
MOST_CHANGES = 6
CHANGE_Z, DOUBT_Z = 5.5, 3.5  # A change of gain is taken for real, or leaves the gain in doubt.
# The share that occurs of the most bias that rounding can cause: an idle meter rounds nothing.
ROUNDING_MEAN, ROUNDING_SD = 0.6, 0.3
# The share of the residual that is other noise in the readings, such as that of instant values.
READING_NOISE_MEAN, READING_NOISE_SD = 0.15, 0.35
NOISE_BIAS_SD = 0.7  # How that noise's bias differs between meters, as a share of itself.
NOISY_BIAS = 0.012  # With a larger median bias the readings are too noisy to balance.
MOST_INFLATION = 4
JITTER = 2e-6  # Covers the rounding in a Gram matrix of 32-bit floats.


@dataclass(frozen=True, eq=False)
class _Round:
    """One fit with fixed weights."""

    rough: bool  # Whether it has only the largest terms.
    precision: Floats  # The likelihood of the gains, with the terms integrated out.
    shift: Floats
    gains: Gains
    sites: Floats | None
    mean: Floats  # The posterior of the gains.
    root: Floats  # Times its transpose, their covariance.
    coefficients: Floats  # Of the terms, less their prior means.
    prior_sd: Floats  # Of the terms, for the next round.
    residual: Floats  # [wavelet]
    variance: Floats
    noise_bias: Floats  # [customer]: as fitted.
    inflation: Floats  # [customer]: what the other unknowns multiply its gain's variance by.
    spare: float  # The share of the degrees of freedom that the fit leaves.


def fit_balance(balance: Balance) -> BalanceFit:
    """Estimate every meter's gain. A meter whose gain changes gets a regressor for each spell."""
    design, changes = Design(balance), 0
    state = _roughly_fitted(design, None)
    while True:
        times, z = gain_changes(design, state.residual, state.variance)
        if z.max() >= CHANGE_Z and changes < MOST_CHANGES:
            design.split(int(z.argmax()), int(times[z.argmax()]))
            state, changes = _roughly_fitted(design, replace(state, sites=None)), changes + 1
        elif state.rough:
            state = _refitted(design, state)
        else:
            return _result(design, state, z)


def _roughly_fitted(design: Design, last: _Round | None) -> _Round:
    """Two rounds with few terms, which are enough to weigh the wavelets and to find a change."""
    return _refitted(design, _refitted(design, last, ROUGH_TERMS[0]), ROUGH_TERMS[1])


def _weights(design: Design, last: _Round | None) -> tuple[Floats, Floats, Floats]:
    """Each wavelet's variance and slope, and each gain's variance if all else were known."""
    residual, spare = (last.residual, last.spare) if last else (design.loss, 1)
    variance, slope = design.noise.variance(np.square(residual, dtype=float) / spare)
    spread = ratio(np.ones(design.customers), design.leverage @ single(1 / variance), 0)
    # The sandwich estimate of how much less certain a robust fit is than its weights say.
    weight = single(spread) @ design.leverage / variance + 1e-30
    meat = weight @ (np.square(residual) / variance) / spare
    sandwich = max(meat * weight.sum() / (weight @ slope) ** 2, 0.5)
    return variance * sandwich, slope, spread * sandwich


def _biases(design: Design, variance: Floats, slope: Floats, spread: Floats) -> Floats:
    """[2, customer]: the bias of each gain from rounding, and from other noise.

    Noise in a reading enters the loss with a minus sign, so its meter seems to read high. The
    second bias is as if all of the residual were noise in proportion to the readings.
    """
    rounding = design.balance.resolution**2 * (design.rounding @ (slope / variance))
    return -(spread * [rounding, slope.sum() * design.noise_shares]).clip(max=1)


def _refitted(design: Design, last: _Round | None, most_terms: int | None = None) -> _Round:
    """Weigh the wavelets by the last round's residuals, and fit again."""
    variance, slope, spread = _weights(design, last)
    inflation = last.inflation if last else 1
    rounding_bias, noise_bias = _biases(design, variance, slope, spread * inflation)
    prior_sd = last.prior_sd if last else design.prior_sd
    terms = design.informative(prior_sd, variance, most_terms or len(prior_sd))
    wavelets = np.vstack([design.metered, design.regressors[terms], design.loss])
    weighted = wavelets * single(variance**-0.5)
    gram = (weighted @ weighted.T).astype(float)
    gram.flat[:: len(gram) + 1] *= 1 + JITTER

    # The loss's row gives way to one more term: the share of `noise_bias` that is real.
    customers, count = slice(design.customers), len(design.owner)
    bias = ROUNDING_MEAN * rounding_bias + READING_NOISE_MEAN * noise_bias
    moment = gram[-1] - bias @ gram[customers]
    gram[-1] = gram[:, -1] = noise_bias @ gram[customers]
    gram[-1, -1], moment[-1] = noise_bias @ gram[-1, customers], noise_bias @ moment[customers]
    prior_sd = np.append(prior_sd[terms], READING_NOISE_SD)

    term_root = inverse_root(gram[count:, count:] + np.diag(prior_sd**-2))
    overlap, explained = term_root.T @ gram[count:, :count], moment[count:] @ term_root
    precision = gram[:count, :count] - overlap.T @ overlap
    shift = moment[:count] - explained @ overlap
    parts = [ROUNDING_SD * rounding_bias, design.balance.allowance]
    if last:
        parts[1] = parts[1] * design.line_scale(last.coefficients)
        parts.append(NOISE_BIAS_SD * last.noise_bias)
    allowance = np.append(np.square(parts).sum(axis=0), 0)[design.owner]
    is_head, sites = design.owner == design.customers, last.sites if last else None
    sweeps = ROUGH_SWEEPS if most_terms else SWEEPS
    gains, sites = fit_gains(precision, shift, is_head, allowance, sites, sweeps)
    root = inverse_root(precision + np.diag(sites[0]))
    mean = root @ ((shift + sites[1]) @ root)
    coefficients = term_root @ (explained - overlap @ mean)

    # What the gains leave unknown adds to the terms' posterior variance.
    through_gains = single(term_root) @ (single(overlap) @ single(root))
    informed = 1 - (_row_squares(term_root) + _row_squares(through_gains)) / prior_sd**2
    used = informed.sum() + (1 - _row_squares(root) * sites[0]).sum()
    fitted = np.concatenate([mean, coefficients[:-1], [-1]])
    fitted[customers] += bias + coefficients[-1] * noise_bias
    of_all_terms = np.zeros((2, len(design.prior_sd)))
    of_all_terms[:, terms] = coefficients[:-1], informed[:-1]
    return _Round(
        bool(most_terms),
        precision,
        shift,
        gains,
        sites,
        mean,
        root,
        of_all_terms[0],
        design.adapted_sd(*of_all_terms),
        single(-fitted) @ wavelets,
        variance,
        (READING_NOISE_MEAN + coefficients[-1]) * noise_bias,
        ratio(gains.variance[customers], spread, 1).clip(1, MOST_INFLATION),
        max(1 - used / len(variance), 0.1),
    )


def _row_squares(matrix: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->i", matrix, matrix))


def _result(design: Design, state: _Round, change_z: Floats) -> BalanceFit:
    gains, dispersion = state.gains, state.gains.dispersion()
    if dispersion > 1:
        likelihood = (state.precision / dispersion, state.shift / dispersion)
        gains, _ = fit_gains(*likelihood, gains.is_head, gains.allowance, state.sites)
    gains = confirmed(design, gains, state.residual, state.variance)
    # The loss is in the head's own units, which its error scales.
    scale, customers = max(1 + state.mean[design.customers], 0.1), slice(design.customers)
    estimate, variance = gains.estimate / scale, gains.variance / scale**2
    head_size = np.abs(design.series[gains.is_head]).sum(axis=1)
    head_gain = max(state.mean[gains.is_head] @ head_size / head_size.sum(), -0.9)

    line = design.balance.line
    coefficients = np.split(design.prior_mean + state.coefficients, design.edges[1:-1])
    line_kw = sum(c @ term.values for c, term in zip(coefficients, line, strict=False))
    excess_kw = design.balance.loss - line_kw
    excess_kw[design.times] -= single(state.mean) @ design.series
    usual = design.series.mean(axis=1, dtype=float)
    sd_kw = np.sqrt(dispersion) * np.linalg.norm(usual @ state.root)
    return BalanceFit(
        replace(gains, estimate=estimate, variance=variance)[customers],
        np.where(design.since > 0, design.times[design.since], 0)[customers],
        change_z[customers] < DOUBT_Z,
        float(np.median(-state.noise_bias)) > NOISY_BIAS,
        ((line_kw + head_gain * line[0].values[0]) / (1 + head_gain)).clip(0),
        excess_kw / (1 + head_gain),
        float(np.hypot(sd_kw, state.noise_bias @ usual[customers] / 2)) / (1 + head_gain),
    )
