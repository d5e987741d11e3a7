"""The regressors of a balance, in wavelets."""

import numpy as np

from taiqu.core.arrays import Floats, Mask, ratio
from taiqu.jobs.loss.network.regression.balance import Balance, Terms
from taiqu.jobs.loss.network.regression.noise import NoiseModel, block_means, haar

LEVEL_SD, EFFECT_SD = 0.04, 0.01  # Of an unmetered load, as shares of the metered one.
LINE_SCALES = (0.4, 3.0)  # How far the fitted line loss may rescale the priors.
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
            Terms(single(effect == np.unique(effect)[:, None]), 0, EFFECT_SD * load_kw, True),
        ]
        self.edges = np.cumsum([0, *(len(term.values) for term in terms)])
        self.prior_mean = np.concatenate([np.full(len(t.values), t.mean) for t in terms])
        self.prior_sd = np.concatenate([np.broadcast_to(t.sd, len(t.values)) for t in terms])
        self.line_sizes = np.concatenate([term.values.mean(axis=1) for term in balance.line])
        expected = sum(term.mean * term.values.sum(axis=0) for term in terms if term.mean)
        rows = [*(term.values for term in terms), balance.loss - expected]
        design = np.vstack([self.series, *(row[..., kept] for row in rows)], dtype=np.float32)
        self.wavelets = np.hstack(haar(design))  # [gains, then terms, then the loss; wavelet]
        self.centres = np.concatenate(block_means(np.arange(len(line), dtype=float)))  # In time.

        through = np.abs(readings).sum(axis=0, dtype=float)
        self.noise = NoiseModel(
            block_means(np.abs(line / np.abs(line).mean(dtype=float)) ** 1.5),
            block_means(balance.gap_variance[kept]),
            (FINEST_SHARE * through.mean()) ** 2,
        )
        # A rounding error enters two intervals with opposite signs, so it fades with the level.
        sizes = [len(level) for level in self.noise.growth]
        self.rounding = np.repeat(3 / 2.0 ** np.arange(len(sizes)), sizes) / 12
        self.leverage = np.square(self.wavelets[: self.customers])
        self.leverage[:, -sizes[-1] :] = 0  # The readings' means are confounded with the terms.
        squares = np.einsum("mt,mt->m", readings, readings)
        self.noise_shares = squares / squares.sum()

    @property
    def metered(self) -> Floats:
        return self.wavelets[: len(self.owner)]

    def line_scale(self, coefficients: Floats) -> float:
        """The fitted line loss over the first guess at it."""
        sizes, count = self.line_sizes, len(self.line_sizes)
        fitted = (self.prior_mean[:count] + coefficients[:count]) @ sizes
        return float(np.clip(fitted / (sizes[0] + 1e-12), *LINE_SCALES))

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
        wavelets = np.concatenate(haar(earlier))
        self.series[gain] -= earlier
        self.wavelets[gain] -= wavelets
        self.wavelets = np.insert(self.wavelets, len(self.owner), wavelets, axis=0)
        self.series = np.vstack([self.series, earlier])
        self.owner = np.append(self.owner, self.owner[gain])
        self.since = np.append(self.since, self.since[gain])
        self.since[gain] = max(time, self.since[gain])
