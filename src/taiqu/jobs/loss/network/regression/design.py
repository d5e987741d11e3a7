"""The regressors of a balance, in wavelets."""

import numpy as np

from taiqu.core.arrays import Floats, Ints, Mask, ratio
from taiqu.jobs.loss.network.regression.balance import Balance, Terms
from taiqu.jobs.loss.network.regression.noise import NoiseModel, block_means, haar

LEVEL_SD, EFFECT_SD = 0.04, 0.01  # Of an unmetered load, as shares of the metered one.
LINE_SCALES = (0.4, 3.0)  # How far the fitted line loss may rescale the priors.
LEAST_SIGNAL = 0.3  # Over its noise. A term with less would stay near its prior mean.
FINEST_SHARE = 1e-4  # No balance is taken for more exact than this share of its load.


def single(values: Floats | Mask) -> Floats:
    """As 32-bit floats, so that a product with the design does not widen it."""
    return values.astype(np.float32)


class Design:
    """Over the times at which the head was read.

    The gains are the customers', then the head's, then those of spells before a change.
    """

    def __init__(self, balance: Balance) -> None:
        self.balance, read = balance, ~np.isnan(balance.loss)
        self.times = np.flatnonzero(read)
        readings, line = balance.readings.take(self.times, axis=1), balance.line[0].values[0, read]
        self.customers = len(readings)
        self.series = np.vstack([readings, readings.sum(axis=0) + line], dtype=np.float32)
        self.owner = np.arange(len(self.series))  # [gain]: its meter.
        self.since = np.zeros(len(self.series), int)

        through = np.abs(readings).sum(axis=0)
        load_kw, effect = float(through.mean()), balance.effect
        # A load with no meter may be steady, or keep the area's hours, or hours of its own.
        total, season = balance.readings.sum(axis=0), balance.season
        routine = ratio(np.bincount(season, total), np.bincount(season))[season]
        self.terms = terms = [
            *balance.line,
            Terms(np.array([np.full(len(read), load_kw), routine]), 0, LEVEL_SD),
            Terms(single(effect == np.unique(effect)[:, None]), 0, EFFECT_SD * load_kw, True),
        ]
        self.edges = np.cumsum([0, *(len(term.values) for term in terms)])
        self.prior_mean = np.concatenate([np.full(len(t.values), t.mean) for t in terms])
        self.prior_sd = np.concatenate([np.broadcast_to(t.sd, len(t.values)) for t in terms])
        self.line_sizes = np.concatenate([term.values.mean(axis=1) for term in balance.line])
        expected = sum(term.mean * term.values.sum(axis=0) for term in terms if term.mean)
        rows = [*(term.values for term in terms), balance.loss - expected]
        self.metered = haar(self.series)  # [gain, wavelet]
        others = haar(np.vstack(rows, dtype=np.float32).take(self.times, axis=1))
        self.regressors, self.loss = others[:-1], others[-1]  # [term, wavelet], and [wavelet]
        self.squares = np.square(self.regressors)
        self.centres = np.concatenate(block_means(np.arange(len(line), dtype=float)))  # In time.

        self.noise = NoiseModel(
            block_means(np.abs(line / np.abs(line).mean(dtype=float)) ** 1.5),
            block_means(balance.gap_variance[read]),
            (FINEST_SHARE * load_kw) ** 2,
        )
        # A rounding error enters two intervals with opposite signs, so it fades with the level.
        sizes = [len(level) for level in self.noise.growth]
        self.rounding = np.repeat(3 / 2.0 ** np.arange(len(sizes)), sizes) / 12
        self.leverage = np.square(self.metered[: self.customers])
        self.leverage[:, -sizes[-1] :] = 0  # The readings' means are confounded with the terms.
        squares = np.vecdot(readings, readings)
        self.noise_shares = squares / squares.sum()

    def informative(self, prior_sd: Floats, variance: Floats, most: int) -> Ints:
        """Up to `most` terms, those whose prior variance stands highest above the noise."""
        signal = prior_sd**2 * (self.squares @ single(1 / variance))
        best = np.argsort(-signal, kind="stable")[:most]
        return best[signal[best] > LEAST_SIGNAL]

    def line_scale(self, coefficients: Floats) -> float:
        """The fitted line loss over the first guess at it."""
        sizes, count = self.line_sizes, len(self.line_sizes)
        fitted = (self.prior_mean[:count] + coefficients[:count]) @ sizes
        return float(min(max(fitted / (sizes[0] + 1e-12), LINE_SCALES[0]), LINE_SCALES[1]))

    def adapted_sd(self, coefficients: Floats, informed: Floats) -> Floats:
        """The terms' prior standard deviations, by MacKay's rule where they may adapt."""
        prior_sd = self.prior_sd.astype(float)
        for term, first, end in zip(self.terms, self.edges, self.edges[1:], strict=False):
            if term.relative:
                prior_sd[first:end] *= self.line_scale(coefficients)
            if term.adapts:
                squares = np.square(coefficients[first:end] / prior_sd[first:end]).sum()
                prior_sd[first:end] *= np.sqrt((squares + 1) / (informed[first:end].sum() + 1))
        return prior_sd

    def split(self, gain: int, time: int) -> None:
        """Give the readings before `time` a gain of their own."""
        earlier = self.series[gain] * (np.arange(self.series.shape[1]) < time)
        wavelets = haar(earlier)
        self.series[gain] -= earlier
        self.metered[gain] -= wavelets
        self.metered = np.vstack([self.metered, wavelets])
        self.series = np.vstack([self.series, earlier])
        self.owner = np.append(self.owner, self.owner[gain])
        self.since = np.append(self.since, self.since[gain])
        self.since[gain] = max(time, self.since[gain])
