"""An area's loss as a regression on its meters' readings and on terms for the technical loss.

    loss = Σ gainᵢ readingᵢ + head's gain × the whole load + Σ coefficient × term + noise

The terms have normal priors and are integrated out; the gains have the prior in `errors`; the
noise is that of `noise`, and is fitted by reweighting.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from taiqu.core.arrays import Floats, Ints, Mask, ratio
from taiqu.jobs.loss.network.errors import Gains, fit_gains, inverse
from taiqu.jobs.loss.network.line_loss import Terms
from taiqu.jobs.loss.network.noise import NoiseModel, block_means, haar

ROUNDS = 3
MOST_CHANGES = 6
CHANGE_Z, DOUBT_Z = 6.0, 4.0  # A change of gain is taken for real, or leaves the gain in doubt.
CHANGE_POINTS = 64
# The share of the residual that is noise in the customers' readings, for each kind of noise.
READING_NOISE_MEAN, READING_NOISE_SD = 0.15, 0.35
FINEST_SHARE = 1e-4  # No balance is taken for more exact than this share of its load.


@dataclass(frozen=True, eq=False)
class Balance:
    """Series [time] or [customer, time], in one unit of power or energy, without gaps."""

    loss: Floats
    readings: Floats
    terms: Sequence[Terms]  # The first is the line loss as a whole.
    allowance: Floats  # [customer]: the standard deviation of line loss that can pass for gain.
    resolution: Floats  # [customer]: the least step of its readings.
    gap_variance: Floats  # Of the estimates among the readings.
    season: Ints  # The hour of the day, or the day of the week.


@dataclass(frozen=True, eq=False)
class BalanceFit:
    gains: Gains  # [customer], relative to the sound meters, each since its last change.
    since: Ints  # [customer]: the time of that change, or 0.
    steady: Mask  # [customer]: no sign of a later change.
    head_gain: float
    coefficients: list[Floats]  # For each of the terms.
    metering: Floats  # [time]: the loss that the meters' errors make.
    metering_sd: float  # Of its mean.


def resolution(readings: Floats) -> Floats:
    """Each row's least step, as far as a low quantile of its changes shows it."""
    steps = np.abs(np.diff(readings))
    steps = np.sort(np.where(steps > 1e-6, steps, np.inf), axis=1)
    low = steps[np.arange(len(steps)), np.isfinite(steps).sum(axis=1) // 20]
    return np.where(np.isfinite(low), low, 0)


def fit_balance(balance: Balance) -> BalanceFit:
    """Estimate every meter's gain. A meter whose gain changes gets a regressor for each spell."""
    problem = _Problem(balance)
    state = problem.solve(None)
    for _ in range(ROUNDS - 1):
        state = problem.solve(state)
    time, z = problem.changes(state)
    for _ in range(MOST_CHANGES):
        if z.max() < CHANGE_Z:
            break
        problem.split(int(z.argmax()), int(time[z.argmax()]))
        state = problem.solve(replace(state, sites=None))
        state = problem.solve(problem.solve(state))
        time, z = problem.changes(state)
    return problem.result(state, z)


@dataclass(frozen=True, eq=False)
class _State:
    """One round's fit. Residuals and variances are of wavelet coefficients."""

    gains: Gains
    sites: Floats | None
    mean: Floats
    covariance: Floats
    precision: Floats
    shift: Floats
    coefficients: Floats
    prior_sd: Floats
    residual: Floats
    variance: Floats
    spare: float  # The share of the degrees of freedom that the fit leaves.


class _Problem:
    """The regression in wavelets. Gain columns are the customers, the head, then earlier spells."""

    def __init__(self, balance: Balance) -> None:
        self.balance, terms = balance, balance.terms
        self.customers, line = len(balance.readings), terms[0].values[0]
        self.series = np.vstack([balance.readings, balance.readings.sum(axis=0) + line])
        self.owner = np.arange(len(self.series))
        self.since = np.zeros(len(self.series), int)
        self.edges = np.cumsum([0, *(len(term.values) for term in terms)])
        self.prior_mean = np.concatenate([np.broadcast_to(t.mean, len(t.values)) for t in terms])
        self.prior_sd = np.concatenate([np.broadcast_to(t.sd, len(t.values)) for t in terms])
        nuisance = np.vstack([term.values for term in terms])
        self.target = np.concatenate(haar(balance.loss - self.prior_mean @ nuisance))
        self.nuisance = np.vstack(haar(nuisance.T.copy()))
        self.metered = np.vstack(haar(self.series.T.copy()))
        self.noise = NoiseModel(
            block_means(np.abs(line / np.abs(line).mean()) ** 1.5),
            block_means(balance.gap_variance),
            (FINEST_SHARE * np.abs(balance.readings).sum(axis=0).mean()) ** 2,
        )
        self.time = np.concatenate(block_means(np.arange(len(line), dtype=float)))
        noise = np.array([balance.resolution**2, np.square(balance.readings).mean(axis=1)])
        self.noise_shares = ratio(noise, noise.sum(axis=1, keepdims=True), 0)

    def solve(self, last: _State | None) -> _State:
        """Weigh the coefficients by the last round's residuals, and fit again."""
        residual, spare = (last.residual, last.spare) if last else (self.target, 1)
        variance, slope = self.noise.variance(residual**2 / spare)
        leverage = np.square(self.metered[:, : self.customers])
        information = leverage.T @ (1 / variance)
        # The sandwich estimate of how much less certain the fit is than its weights say.
        weight = leverage @ ratio(np.ones(self.customers), information, 0) / variance
        sandwich = weight @ (residual**2 / variance) / spare * weight.sum() / (weight @ slope) ** 2
        variance = variance * max(sandwich, 0.5)

        # Noise in a reading enters the loss with a minus sign, so its meter seems to read high.
        bias = -len(variance) * ratio(self.noise_shares, information, 0).T
        attenuation = self.metered[:, : self.customers] @ bias
        target = self.target - READING_NOISE_MEAN * attenuation.sum(axis=1)
        design = np.hstack([self.metered, self.nuisance, attenuation])
        prior_sd = np.r_[last.prior_sd if last else self.prior_sd, [READING_NOISE_SD] * 2]

        design *= variance[:, None] ** -0.5
        gram, moment = design.T @ design, (target * variance**-0.5) @ design
        count = self.metered.shape[1]
        conditional = inverse(gram[count:, count:] + np.diag(prior_sd**-2))
        lean = conditional @ gram[count:, :count]
        precision = gram[:count, :count] - gram[:count, count:] @ lean
        shift = moment[:count] - moment[count:] @ lean
        gains, sites = self._gains(precision, shift, last.sites if last else None)
        covariance = inverse(precision + np.diag(sites[0]))
        mean = covariance @ (shift + sites[1])
        coefficients = conditional @ moment[count:] - lean @ mean
        spread = np.diag(conditional) + np.einsum("ij,ij->i", lean @ covariance, lean)
        informed = 1 - spread / prior_sd**2
        used = informed.sum() + (1 - np.diag(covariance) * sites[0]).sum()
        return _State(
            gains,
            sites,
            mean,
            covariance,
            precision,
            shift,
            coefficients[:-2],
            self._adapted(coefficients, informed),
            target - design @ np.r_[mean, coefficients] * variance**0.5,
            variance,
            max(1 - used / len(target), 0.1),
        )

    def _gains(
        self, precision: Floats, shift: Floats, sites: Floats | None
    ) -> tuple[Gains, Floats]:
        allowance = np.r_[self.balance.allowance, 0][self.owner] ** 2
        return fit_gains(precision, shift, self.owner == self.customers, allowance, sites)

    def _adapted(self, coefficients: Floats, informed: Floats) -> Floats:
        """The terms' prior standard deviations, by MacKay's rule where they may adapt."""
        prior_sd = self.prior_sd.astype(float)
        for term, first, end in zip(self.balance.terms, self.edges, self.edges[1:], strict=False):
            if term.adapts:
                squares = np.square(coefficients[first:end] / prior_sd[first:end]).sum()
                prior_sd[first:end] *= np.sqrt((squares + 1) / (informed[first:end].sum() + 1))
        return prior_sd

    def changes(self, state: _State) -> tuple[Ints, Floats]:
        """For each gain, the time at which it most likely changed, and the score test's |z|."""
        length = self.series.shape[1]
        part = (self.time * CHANGE_POINTS / length).astype(int)
        order = np.argsort(part, kind="stable")
        starts = np.unique(np.searchsorted(part[order], part[order]))
        weighted = (self.metered / state.variance[:, None])[order]
        scores = weighted * state.residual[order, None]
        score, meat, information = (
            np.add.reduceat(values, starts).cumsum(axis=0)
            for values in (scores, scores**2, weighted * self.metered[order])
        )
        before = ratio(information, information[-1], 0)
        variance = (1 - before) ** 2 * meat + before**2 * (meat[-1] - meat)
        z = ratio(np.abs(score - before * score[-1]), np.sqrt(variance.clip(0)), 0)[:-1]
        z *= (before[:-1] > 0.01) & (before[:-1] < 0.99)
        times = part[order][starts][1:] * length // CHANGE_POINTS
        return times[z.argmax(axis=0)], z.max(axis=0)

    def split(self, column: int, time: int) -> None:
        """Give the readings before `time` a gain of their own."""
        earlier = self.series[column] * (np.arange(self.series.shape[1]) < time)
        self.series[column] -= earlier
        self.series = np.vstack([self.series, earlier])
        self.owner = np.r_[self.owner, self.owner[column]]
        self.since = np.r_[self.since, self.since[column]]
        self.since[column] = max(time, self.since[column])
        coefficients = np.concatenate(haar(earlier))
        self.metered[:, column] -= coefficients
        self.metered = np.column_stack([self.metered, coefficients])

    def result(self, state: _State, change_z: Floats) -> BalanceFit:
        dispersion = state.gains.dispersion()
        gains, _ = self._gains(state.precision / dispersion, state.shift / dispersion, state.sites)
        # A load with no meter can resemble a customer by its hours. Then few seasons carry the
        # evidence, and the variance clustered by season is larger than the plain one.
        scores = self.metered * (state.residual / state.variance)[:, None]
        season = self.balance.season[self.time.astype(int)]
        sums = (season == np.arange(season.max() + 1)[:, None]) @ scores
        clustering = ratio(np.square(sums).sum(axis=0), np.square(scores).sum(axis=0), 1)
        clustering = (clustering - np.sqrt(2 / len(sums))).clip(1)  # Less its own noise.
        head = slice(self.customers, self.customers + 1)
        scale = max(1 + state.mean[head].item(), 0.1)  # The loss is in the head's own units.
        gains = replace(
            gains, estimate=gains.estimate / scale, variance=gains.variance * clustering / scale**2
        )
        usual = self.series.mean(axis=1)
        return BalanceFit(
            gains[: self.customers],
            self.since[: self.customers],
            change_z[: self.customers] < DOUBT_Z,
            scale - 1,
            np.split(self.prior_mean + state.coefficients, self.edges[1:-1]),
            state.mean @ self.series,
            float(np.sqrt(dispersion * usual @ state.covariance @ usual)),
        )
