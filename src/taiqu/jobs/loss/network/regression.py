"""An area's loss as a regression on its meters' readings and on terms for the technical loss.

    loss = Σ gainᵢ × readingᵢ + head's gain × the whole load + Σ coefficient × term + noise

The terms have normal priors and are integrated out. The gains have the prior in `errors`. The
noise is that in `noise`, and is fitted by reweighting.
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
SUSPECT_Z = 3.0
ROUNDING_MEAN, ROUNDING_SD = 0.6, 0.3  # Of the bias that it can cause: no load is not rounded.
READING_NOISE_MEAN, READING_NOISE_SD = 0.15, 0.35  # Its share of the residual, rounding apart.
FINEST_SHARE = 1e-4  # No balance is taken for more exact than this share of its load.
JITTER = 2e-6  # Covers the rounding in a Gram matrix of 32-bit floats.


@dataclass(frozen=True, eq=False)
class Balance:
    """Series [time] or [customer, time], in kW, without gaps."""

    loss: Floats
    readings: Floats
    terms: Sequence[Terms]  # The first is the line loss as a whole.
    allowance: Floats  # [customer]: the standard deviation of line loss that can pass for gain.
    resolution: Floats  # [customer]: the least step of its readings.
    gap_variance: Floats  # Of the estimates among the readings.
    season: Ints  # Alike for times at which a routine is alike, such as working days' noons.
    cycle: Ints  # The day or the week, through which a routine keeps its level.


@dataclass(frozen=True, eq=False)
class BalanceFit:
    gains: Gains  # [customer]: relative to the sound meters, each since its last change.
    since: Ints  # [customer]: the time of that change, or 0.
    steady: Mask  # [customer]: no sign of a later change.
    head_gain: float  # Shown / true - 1, over the whole time.
    coefficients: list[Floats]  # For each of the terms.
    metering: Floats  # [time]: the loss that the meters' errors make.
    metering_sd: float  # Of its mean.


def fit_balance(balance: Balance) -> BalanceFit:
    """Estimate every meter's gain. A meter whose gain changes gets a regressor for each spell."""
    regression = _Regression(balance)
    state = regression.solved(None)
    times, z = regression.changes(state)
    for _ in range(MOST_CHANGES):
        if z.max() < CHANGE_Z:
            break
        regression.split(int(z.argmax()), int(times[z.argmax()]))
        state = regression.solved(replace(state, sites=None))
        times, z = regression.changes(state)
    return regression.result(state, z)


def resolution(readings: Floats) -> Floats:
    """Each row's least step, as far as a low quantile of its changes shows it.

    >>> resolution(np.array([[0.0, 0.5, 0.5, 2.0, 1.5], [1.0, 1.0, 1.0, 1.0, 1.0]]))
    array([0.5, 0. ])
    """
    steps = np.abs(np.diff(readings))
    steps = np.sort(np.where(steps > 1e-4, steps, np.inf), axis=1)
    low = steps[np.arange(len(steps)), np.isfinite(steps).sum(axis=1) // 20]
    return np.where(np.isfinite(low), low, 0)


@dataclass(frozen=True, eq=False)
class _Round:
    """One fit with fixed weights."""

    precision: Floats  # The likelihood of the gains, with the terms integrated out.
    shift: Floats
    gains: Gains
    sites: Floats | None
    mean: Floats  # The posterior of the gains.
    covariance: Floats
    coefficients: Floats  # Of the terms, less their prior means.
    prior_sd: Floats  # Of the terms, for the next round.
    residual: Floats  # [wavelet]
    variance: Floats
    spare: float  # The share of the degrees of freedom that the fit leaves.


class _Regression:
    """The regression in wavelets. Gains are the customers', the head's, then earlier spells'."""

    def __init__(self, balance: Balance) -> None:
        self.balance, terms, readings = balance, balance.terms, balance.readings
        self.customers, line = len(readings), terms[0].values[0]
        self.series = np.vstack([readings, readings.sum(axis=0) + line], dtype=np.float32)
        self.owner = np.arange(len(self.series))  # [gain]: its meter.
        self.since = np.zeros(len(self.series), int)
        self.edges = np.cumsum([0, *(len(term.values) for term in terms)])
        self.prior_mean = np.concatenate([np.broadcast_to(t.mean, len(t.values)) for t in terms])
        self.prior_sd = np.concatenate([np.broadcast_to(t.sd, len(t.values)) for t in terms])
        expected = sum(term.mean * term.values.sum(axis=0) for term in terms if term.mean)
        rows = [self.series, *(term.values for term in terms), balance.loss - expected]
        # [gain, then term, then the loss; wavelet]
        self.design = np.hstack(haar(np.vstack(rows, dtype=np.float32)))
        self.time = np.concatenate(block_means(np.arange(len(line), dtype=float)))

        through = np.abs(readings).sum(axis=0, dtype=float)
        self.noise = NoiseModel(
            block_means(np.abs(line / np.abs(line).mean(dtype=float)) ** 1.5),
            block_means(balance.gap_variance),
            (FINEST_SHARE * through.mean()) ** 2,
        )
        # A rounding error enters two intervals with opposite signs, so it fades with the level.
        sizes = [len(level) for level in self.noise.growth]
        self.rounding = np.repeat(3 / 2.0 ** np.arange(len(sizes)), sizes) / 12
        self.leverage = np.square(self.design[: self.customers])
        self.leverage[:, -sizes[-1] :] = 0  # The readings' means are confounded with the terms.
        squares = np.einsum("mt,mt->m", readings, readings)
        self.noise_shares = squares / squares.sum()

    @property
    def metered(self) -> Floats:
        return self.design[: len(self.owner)]

    def solved(self, state: _Round | None) -> _Round:
        for _ in range(ROUNDS):
            state = self._refitted(state)
        assert state
        return state

    def _weights(self, residual: Floats, spare: float) -> tuple[Floats, Floats, Floats]:
        """Each wavelet's variance; and each gain's bias from rounding, and from other noise.

        Noise in a reading enters the loss with a minus sign, so its meter seems to read high. The
        second bias is as if all of the residual were noise in proportion to the readings.
        """
        variance, slope = self.noise.variance(np.square(residual, dtype=float) / spare)
        spread = ratio(np.ones(self.customers), self.leverage @ _single(1 / variance), 0)
        # The sandwich estimate of how much less certain a robust fit is than its weights say.
        weight = _single(spread) @ self.leverage / variance + 1e-30
        meat = weight @ (np.square(residual) / variance) / spare
        sandwich = max(meat * weight.sum() / (weight @ slope) ** 2, 0.5)
        rounding = self.balance.resolution**2 * (self.rounding @ (slope / variance))
        biases = spread * [rounding, len(variance) * self.noise_shares]
        return variance * sandwich, *-biases.clip(max=1)

    def _refitted(self, last: _Round | None) -> _Round:
        residual, spare = (last.residual, last.spare) if last else (self.design[-1], 1)
        variance, rounding_bias, noise_bias = self._weights(residual, spare)
        weighted = self.design * _single(variance**-0.5)
        gram = (weighted @ weighted.T).astype(float)
        gram.flat[:: len(gram) + 1] *= 1 + JITTER

        # The loss's row gives way to one more term: the share of `noise_bias` that is real.
        customers, count = slice(self.customers), len(self.owner)
        bias = ROUNDING_MEAN * rounding_bias + READING_NOISE_MEAN * noise_bias
        moment = gram[-1] - bias @ gram[customers]
        gram[-1] = gram[:, -1] = noise_bias @ gram[customers]
        gram[-1, -1], moment[-1] = noise_bias @ gram[-1, customers], noise_bias @ moment[customers]
        prior_sd = np.append(last.prior_sd if last else self.prior_sd, READING_NOISE_SD)

        conditional = inverse(gram[count:, count:] + np.diag(prior_sd**-2))
        lean = conditional @ gram[count:, :count]
        precision = gram[:count, :count] - gram[:count, count:] @ lean
        shift = moment[:count] - moment[count:] @ lean
        allowance = np.append(self.balance.allowance**2 + (ROUNDING_SD * rounding_bias) ** 2, 0)[
            self.owner
        ]
        is_head, sites = self.owner == self.customers, last.sites if last else None
        gains, sites = fit_gains(precision, shift, is_head, allowance, sites)
        covariance = inverse(precision + np.diag(sites[0]))
        mean = covariance @ (shift + sites[1])
        coefficients = conditional @ moment[count:] - lean @ mean

        spread = np.diag(conditional) + np.einsum("ij,ij->i", lean @ covariance, lean)
        informed = 1 - spread / prior_sd**2
        used = informed.sum() + (1 - np.diag(covariance) * sites[0]).sum()
        fitted = np.concatenate([mean, coefficients[:-1], [-1]])
        fitted[customers] += bias + coefficients[-1] * noise_bias
        return _Round(
            precision,
            shift,
            gains,
            sites,
            mean,
            covariance,
            coefficients[:-1],
            self._adapted(coefficients, informed),
            _single(-fitted) @ self.design,
            variance,
            max(1 - used / len(variance), 0.1),
        )

    def _adapted(self, coefficients: Floats, informed: Floats) -> Floats:
        """The terms' prior standard deviations, by MacKay's rule where they may adapt."""
        prior_sd = self.prior_sd.astype(float)
        for term, first, end in zip(self.balance.terms, self.edges, self.edges[1:], strict=False):
            if term.adapts:
                squares = np.square(coefficients[first:end] / prior_sd[first:end]).sum()
                prior_sd[first:end] *= np.sqrt((squares + 1) / (informed[first:end].sum() + 1))
        return prior_sd

    def changes(self, state: _Round) -> tuple[Ints, Floats]:
        """For each gain, the time at which it most likely changed, and the score test's |z|."""
        times = np.linspace(0, self.series.shape[1], CHANGE_POINTS + 1)[1:].round().astype(int)
        earlier = _single(self.time[:, None] < times)
        weighted = self.metered * _single(1 / state.variance)
        scores = weighted * state.residual
        score, meat, information = (
            (values @ earlier).T.astype(float)
            for values in (scores, np.square(scores), weighted * self.metered)
        )
        share = ratio(information, information[-1], 0)
        variance = (1 - share) ** 2 * meat + share**2 * (meat[-1] - meat)
        z = ratio(np.abs(score - share * score[-1]), np.sqrt(variance.clip(0)), 0)
        z *= (share > 0.01) & (share < 0.99)
        return times[z.argmax(axis=0)], z.max(axis=0)

    def split(self, gain: int, time: int) -> None:
        """Give the readings before `time` a gain of their own."""
        earlier = self.series[gain] * (np.arange(self.series.shape[1]) < time)
        wavelets = np.concatenate(haar(earlier))
        self.series[gain] -= earlier
        self.design[gain] -= wavelets
        self.design = np.insert(self.design, len(self.owner), wavelets, axis=0)
        self.series = np.vstack([self.series, earlier])
        self.owner = np.append(self.owner, self.owner[gain])
        self.since = np.append(self.since, self.since[gain])
        self.since[gain] = max(time, self.since[gain])

    def _checked(self, gains: Gains, state: _Round) -> Gains:
        """The gains, with each suspect's evidence from its routine discounted if that stands alone.

        A load with no meter may keep a customer's hours, but it cannot share the customer's
        departures from them. So a gain is estimated from the routine and from the departures
        apart, and the routine's variance is raised by as much as the two disagree.
        """
        estimate, variance, season = (
            gains.estimate.copy(),
            gains.variance.copy(),
            self.balance.season,
        )
        suspects = (np.abs(gains.estimate) > SUSPECT_Z * gains.sd)[: self.customers]
        for row in np.flatnonzero(suspects):
            series = self.series[row]
            spell = np.arange(len(series)) >= max(self.since[row], np.argmax(series != 0))
            usual = ratio(np.bincount(season, series), np.bincount(season, spell), 0)
            usual, cycle = usual[season] * spell, self.balance.cycle
            level = ratio(np.bincount(cycle, series * usual), np.bincount(cycle, usual**2), 0)
            own = np.concatenate(haar(series - level[cycle] * usual))
            weighted = own / state.variance
            residual = state.residual + (state.mean[row] - estimate[row]) * self.design[row]
            overlap = weighted @ self.design[row]
            if overlap <= 0:
                variance[row] += estimate[row] ** 2
                continue
            own_variance = max(weighted @ own / overlap**2, 1.02 * variance[row])
            departure = weighted @ residual / overlap
            routine_variance = 1 / (1 / variance[row] - 1 / own_variance)
            apart = departure * (1 + routine_variance / own_variance)
            routine_variance = max(routine_variance, apart**2 / 2 - own_variance)
            share = own_variance / (own_variance + routine_variance)
            estimate[row] += departure - share * apart
            variance[row] = share * routine_variance
        return replace(gains, estimate=estimate, variance=variance)

    def result(self, state: _Round, change_z: Floats) -> BalanceFit:
        gains, dispersion = state.gains, state.gains.dispersion()
        if dispersion > 1:
            likelihood = (state.precision / dispersion, state.shift / dispersion)
            gains, _ = fit_gains(*likelihood, gains.is_head, gains.allowance, state.sites)
        gains = self._checked(gains, state)
        scale = max(1 + state.mean[self.customers], 0.1)  # The loss is in the head's own units.
        gains = replace(gains, estimate=gains.estimate / scale, variance=gains.variance / scale**2)
        usual, customers = self.series.mean(axis=1, dtype=float), slice(self.customers)
        head_size = np.abs(self.series[gains.is_head]).sum(axis=1)
        return BalanceFit(
            gains[customers],
            self.since[customers],
            change_z[customers] < DOUBT_Z,
            float(state.mean[gains.is_head] @ head_size / head_size.sum()),
            np.split(self.prior_mean + state.coefficients, self.edges[1:-1]),
            _single(state.mean) @ self.series,
            float(np.sqrt(dispersion * usual @ state.covariance @ usual)),
        )


def _single(values: Floats | Mask) -> Floats:
    """As 32-bit floats, so that a product with the design does not widen it."""
    return values.astype(np.float32)
