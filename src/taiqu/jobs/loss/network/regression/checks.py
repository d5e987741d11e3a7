"""Tests on a fitted balance: whether a gain has changed, and whether a suspect's is real."""

from dataclasses import replace

import numpy as np

from taiqu.core.arrays import Floats, Ints, ratio
from taiqu.jobs.loss.network.regression.design import Design, single
from taiqu.jobs.loss.network.regression.gains import Gains
from taiqu.jobs.loss.network.regression.noise import haar

CHANGE_POINTS = 64  # The times that are tried.
SUSPECT_Z = 3.0
FINE_LEVELS = 3  # Of wavelets: up to four hours.
HAUSMAN = 2.0  # A squared difference of up to this many variances is chance.


def gain_changes(design: Design, residual: Floats, noise: Floats) -> tuple[Ints, Floats]:
    """For each gain, the time at which it most likely changed, and the score test's |z|.

    `residual` and its variance `noise` are [wavelet].
    """
    times = np.linspace(0, design.series.shape[1], CHANGE_POINTS + 1)[1:].round().astype(int)
    earlier = single(design.centres[:, None] < times)
    weighted = design.metered * single(1 / noise)
    scores = weighted * residual
    score, meat, information = (
        (values @ earlier).T.astype(float)
        for values in (scores, np.square(scores), weighted * design.metered)
    )
    share = ratio(information, information[-1], 0)
    variance = (1 - share) ** 2 * meat + share**2 * (meat[-1] - meat)
    z = ratio(np.abs(score - share * score[-1]), np.sqrt(variance.clip(0)), 0)
    z *= (share > 0.01) & (share < 0.99)
    return times[z.argmax(axis=0)], z.max(axis=0)


def confirmed(design: Design, gains: Gains, residual: Floats, noise: Floats) -> Gains:
    """The gains, each suspect's drawn to what the safer parts of its readings alone say.

    A load with no meter may keep a customer's hours, but it cannot share the customer's
    departures from them. Noise or a wrong clock biases a meter's gain, but not over
    several hours. Each is Hausman's test, with that part as the instrument.
    """
    estimate, variance = gains.estimate.copy(), gains.variance.copy()
    suspects = np.abs(gains.estimate) > SUSPECT_Z * gains.sd
    fine = sum(len(level) for level in design.noise.growth[:-1][:FINE_LEVELS])
    for row in np.flatnonzero(suspects[: design.customers]).tolist():
        whole = design.metered[row]
        departures = haar(_departures(design, row))
        parts = np.array([whole, departures, whole * (np.arange(len(whole)) >= fine)])
        weighted = parts / noise
        overlap = (weighted @ whole).clip(1e-9)
        slopes = weighted @ residual / overlap
        variances = (weighted * parts).sum(axis=1) / overlap**2
        difference, added = slopes - slopes[0], (variances - variances[0]).clip(0)
        trust = 1 - (HAUSMAN * added / (difference**2 + 1e-18)).clip(max=1)
        mildest = np.abs(estimate[row] + trust * difference).argmin()
        estimate[row] += (trust * difference)[mildest]
        variance[row] += (trust * added)[mildest]
    return replace(gains, estimate=estimate, variance=variance)


def _departures(design: Design, row: int) -> Floats:
    """A customer's readings less its mean by season, scaled to each cycle's level."""
    series = design.series[row]
    season, cycle = design.balance.season[design.times], design.balance.cycle[design.times]
    spell = np.arange(len(series)) >= max(design.since[row], np.argmax(series != 0))
    usual = ratio(np.bincount(season, series), np.bincount(season, spell), 0)[season] * spell
    level = ratio(np.bincount(cycle, series * usual), np.bincount(cycle, usual**2), 0)
    return np.asarray(series - level[cycle] * usual)
