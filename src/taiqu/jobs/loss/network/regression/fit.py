"""An area's loss as a regression on its meters' readings and on terms for the technical loss.

    loss = Σ gainᵢ × readingᵢ + head's gain × the whole load + Σ coefficient × term + noise

The terms have normal priors and are integrated out. The gains have the prior in `gains`. The
noise is that in `noise`, and is fitted by reweighting.
"""

from dataclasses import dataclass, replace

import numpy as np

from taiqu.core.arrays import Floats, Ints, Mask, ratio
from taiqu.jobs.loss.network.regression.balance import Balance, BalanceFit, Terms
from taiqu.jobs.loss.network.regression.gains import Gains, fit_gains
from taiqu.jobs.loss.network.regression.noise import NoiseModel, block_means, haar
from taiqu.stats.matrices import symmetric_inverse

ROUNDS = 3
MOST_INFLATION = 4
FINE_LEVELS = 3
LINE_SCALES = (0.4, 3.0)
LEVEL_SD, EFFECT_SD = 0.04, 0.01  # Of an unmetered load, as shares of the metered one.
MOST_CHANGES = 6
CHANGE_Z, DOUBT_Z = 5.5, 3.5  # A change of gain is taken for real, or leaves the gain in doubt.
CHANGE_POINTS = 64
SUSPECT_Z = 3.0
HAUSMAN = 2.0  # A squared difference of up to this many variances is chance.
ROUNDING_MEAN, ROUNDING_SD = 0.6, 0.3  # Of the bias that it can cause: no load is not rounded.
READING_NOISE_MEAN, READING_NOISE_SD = 0.15, 0.35  # Its share of the residual, rounding apart.
NOISE_BIAS_SD = 0.7  # How that bias differs between meters, as a share of itself.
NOISY_BIAS = 0.012
FINEST_SHARE = 1e-4  # No balance is taken for more exact than this share of its load.
JITTER = 2e-6  # Covers the rounding in a Gram matrix of 32-bit floats.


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
    noise_bias: Floats  # [customer]: as fitted.
    inflation: Floats  # [customer]: what the other unknowns multiply its gain's variance by.
    spare: float  # The share of the degrees of freedom that the fit leaves.


class _Regression:
    """The regression in wavelets. Gains are the customers', the head's, then earlier spells'."""

    def __init__(self, balance: Balance) -> None:
        self.balance, read = balance, ~np.isnan(balance.loss)
        self.times = np.flatnonzero(read)
        kept = slice(None) if read.all() else read
        readings, line = balance.readings[:, kept], balance.line[0].values[0, kept]
        self.customers = len(readings)
        self.series = np.vstack([readings, readings.sum(axis=0) + line], dtype=np.float32)
        self.owner = np.arange(len(self.series))  # [gain]: its meter.
        self.since = np.zeros(len(self.series), int)

        load_kw, effect = float(np.abs(readings).mean(axis=1).sum()), balance.effect
        # A load with no meter may be steady, or keep the area's hours, or hours of its own.
        total, season = balance.readings.sum(axis=0), balance.season
        routine = ratio(np.bincount(season, total), np.bincount(season))[season]
        self.terms = terms = [
            *balance.line,
            Terms(np.array([np.full(len(read), load_kw), routine]), 0, LEVEL_SD),
            Terms(_single(effect == np.unique(effect)[:, None]), 0, EFFECT_SD * load_kw, True),
        ]
        self.edges = np.cumsum([0, *(len(term.values) for term in terms)])
        self.prior_mean = np.concatenate([np.full(len(t.values), t.mean) for t in terms])
        self.prior_sd = np.concatenate([np.broadcast_to(t.sd, len(t.values)) for t in terms])
        self.line_sizes = np.concatenate([term.values.mean(axis=1) for term in balance.line])
        expected = sum(term.mean * term.values.sum(axis=0) for term in terms if term.mean)
        rows = [*(term.values for term in terms), balance.loss - expected]
        design = np.vstack([self.series, *(row[..., kept] for row in rows)], dtype=np.float32)
        self.design = np.hstack(haar(design))  # [gains, then terms, then the loss; wavelet]
        self.time = np.concatenate(block_means(np.arange(len(line), dtype=float)))

        through = np.abs(readings).sum(axis=0, dtype=float)
        self.noise = NoiseModel(
            block_means(np.abs(line / np.abs(line).mean(dtype=float)) ** 1.5),
            block_means(balance.gap_variance[kept]),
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

    def _weights(self, last: _Round | None) -> tuple[Floats, Floats, Floats]:
        """Each wavelet's variance and slope, and each gain's variance if all else were known."""
        residual, spare = (last.residual, last.spare) if last else (self.design[-1], 1)
        variance, slope = self.noise.variance(np.square(residual, dtype=float) / spare)
        spread = ratio(np.ones(self.customers), self.leverage @ _single(1 / variance), 0)
        # The sandwich estimate of how much less certain a robust fit is than its weights say.
        weight = _single(spread) @ self.leverage / variance + 1e-30
        meat = weight @ (np.square(residual) / variance) / spare
        sandwich = max(meat * weight.sum() / (weight @ slope) ** 2, 0.5)
        return variance * sandwich, slope, spread * sandwich

    def _biases(self, variance: Floats, slope: Floats, spread: Floats) -> Floats:
        """[2, customer]: the bias of each gain from rounding, and from other noise.

        Noise in a reading enters the loss with a minus sign, so its meter seems to read high. The
        second bias is as if all of the residual were noise in proportion to the readings.
        """
        rounding = self.balance.resolution**2 * (self.rounding @ (slope / variance))
        return -(spread * [rounding, slope.sum() * self.noise_shares]).clip(max=1)

    def _refitted(self, last: _Round | None) -> _Round:
        variance, slope, spread = self._weights(last)
        inflation = last.inflation if last else 1
        rounding_bias, noise_bias = self._biases(variance, slope, spread * inflation)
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

        conditional = symmetric_inverse(gram[count:, count:] + np.diag(prior_sd**-2))
        lean = conditional @ gram[count:, :count]
        precision = gram[:count, :count] - gram[:count, count:] @ lean
        shift = moment[:count] - moment[count:] @ lean
        allowance = np.square(ROUNDING_SD * rounding_bias)
        allowance += np.square(
            self.balance.allowance * (self._line_scale(last.coefficients) if last else 1)
        )
        allowance += np.square(NOISE_BIAS_SD * last.noise_bias) if last else 0
        allowance = np.append(allowance, 0)[self.owner]
        is_head, sites = self.owner == self.customers, last.sites if last else None
        gains, sites = fit_gains(precision, shift, is_head, allowance, sites)
        covariance = symmetric_inverse(precision + np.diag(sites[0]))
        mean = covariance @ (shift + sites[1])
        coefficients = conditional @ moment[count:] - lean @ mean

        unknown = np.diag(conditional) + np.einsum("ij,ij->i", lean @ covariance, lean)
        informed = 1 - unknown / prior_sd**2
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
            (READING_NOISE_MEAN + coefficients[-1]) * noise_bias,
            ratio(gains.variance[customers], spread, 1).clip(1, MOST_INFLATION),
            max(1 - used / len(variance), 0.1),
        )

    def _line_scale(self, coefficients: Floats) -> float:
        """The fitted line loss over the first guess at it."""
        sizes, count = self.line_sizes, len(self.line_sizes)
        fitted = (self.prior_mean[:count] + coefficients[:count]) @ sizes
        return float(np.clip(fitted / (sizes[0] + 1e-12), *LINE_SCALES))

    def _adapted(self, coefficients: Floats, informed: Floats) -> Floats:
        """The terms' prior standard deviations, by MacKay's rule where they may adapt."""
        prior_sd = self.prior_sd.astype(float)
        for term, first, end in zip(self.terms, self.edges, self.edges[1:], strict=False):
            if term.relative:
                prior_sd[first:end] *= self._line_scale(coefficients)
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
        """The gains, each suspect's drawn to what the safer parts of its readings alone say.

        A load with no meter may keep a customer's hours, but it cannot share the customer's
        departures from them. Noise or a wrong clock biases a meter's gain, but not over
        several hours. Each is Hausman's test, with that part as the instrument.
        """
        estimate, variance = gains.estimate.copy(), gains.variance.copy()
        suspects = np.abs(gains.estimate) > SUSPECT_Z * gains.sd
        fine = sum(len(level) for level in self.noise.growth[:-1][:FINE_LEVELS])
        for row in np.flatnonzero(suspects[: self.customers]):
            whole = self.design[row]
            departures = np.concatenate(haar(self._departures(row)))
            parts = np.array([whole, departures, whole * (np.arange(len(whole)) >= fine)])
            weighted = parts / state.variance
            overlap = (weighted @ whole).clip(1e-9)
            slopes = weighted @ state.residual / overlap
            variances = (weighted * parts).sum(axis=1) / overlap**2
            difference, added = slopes - slopes[0], (variances - variances[0]).clip(0)
            trust = 1 - (HAUSMAN * added / (difference**2 + 1e-18)).clip(max=1)
            mildest = np.abs(estimate[row] + trust * difference).argmin()
            estimate[row] += (trust * difference)[mildest]
            variance[row] += (trust * added)[mildest]
        return replace(gains, estimate=estimate, variance=variance)

    def _departures(self, row: int) -> Floats:
        """A customer's readings less its mean by season, scaled to each cycle's level."""
        series = self.series[row]
        season, cycle = self.balance.season[self.times], self.balance.cycle[self.times]
        spell = np.arange(len(series)) >= max(self.since[row], np.argmax(series != 0))
        usual = ratio(np.bincount(season, series), np.bincount(season, spell), 0)[season] * spell
        level = ratio(np.bincount(cycle, series * usual), np.bincount(cycle, usual**2), 0)
        return np.asarray(series - level[cycle] * usual)

    def result(self, state: _Round, change_z: Floats) -> BalanceFit:
        gains, dispersion = state.gains, state.gains.dispersion()
        if dispersion > 1:
            likelihood = (state.precision / dispersion, state.shift / dispersion)
            gains, _ = fit_gains(*likelihood, gains.is_head, gains.allowance, state.sites)
        gains = self._checked(gains, state)
        # The loss is in the head's own units, which its error scales.
        scale, customers = max(1 + state.mean[self.customers], 0.1), slice(self.customers)
        estimate, variance = gains.estimate / scale, gains.variance / scale**2
        head_size = np.abs(self.series[gains.is_head]).sum(axis=1)
        head_gain = max(state.mean[gains.is_head] @ head_size / head_size.sum(), -0.9)

        line = self.balance.line
        coefficients = np.split(self.prior_mean + state.coefficients, self.edges[1:-1])
        line_kw = sum(c @ term.values for c, term in zip(coefficients, line, strict=False))
        excess_kw = self.balance.loss - line_kw
        excess_kw[self.times] -= _single(state.mean) @ self.series
        usual = self.series.mean(axis=1, dtype=float)
        sd_kw = np.sqrt(dispersion * usual @ state.covariance @ usual)
        return BalanceFit(
            replace(gains, estimate=estimate, variance=variance)[customers],
            np.where(self.since > 0, self.times[self.since], 0)[customers],
            change_z[customers] < DOUBT_Z,
            float(np.median(-state.noise_bias)) > NOISY_BIAS,
            ((line_kw + head_gain * line[0].values[0]) / (1 + head_gain)).clip(0),
            excess_kw / (1 + head_gain),
            float(np.hypot(sd_kw, state.noise_bias @ usual[customers] / 2)) / (1 + head_gain),
        )


def _single(values: Floats | Mask) -> Floats:
    """As 32-bit floats, so that a product with the design does not widen it."""
    return values.astype(np.float32)
