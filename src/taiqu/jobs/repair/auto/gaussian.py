"""A panel's Gaussian estimate: profile, then peers, then an autoregression on what they leave."""

from dataclasses import dataclass

import numpy as np

from taiqu.core.arrays import Floats, Ints, Mask
from taiqu.core.calendar import Days
from taiqu.core.grid import Grid
from taiqu.jobs.repair.auto.autoregression import Autoregression, GapCells, bridged
from taiqu.jobs.repair.auto.peers import Peers, moving_mean
from taiqu.jobs.repair.auto.profile import DailyProfile, profile

CLOSELY_TIED = 0.6  # The share of a series' slow swings that its peers explain.
PASSES = 4
SMOOTH_STEPS = 3


@dataclass(frozen=True, eq=False)
class GaussianEstimate:
    """Arrays are [series, time] unless said otherwise, and equal the readings where those exist."""

    profile: DailyProfile
    gaps: GapCells
    departures: Floats  # From the profile, with gaps bridged from the series' own readings.
    from_peers: Floats  # From its profile and its peers, also where there are readings.
    best: Floats
    autoregression: Floats  # `Autoregression.summary` of `best - from_peers`.
    peers: Peers


def estimate(
    values: Floats, known: Floats, meter: Ints, volts: Mask, excluded: Mask, grid: Grid, days: Days
) -> GaussianEstimate:
    """From standardised series that are 0 where `known` is."""
    usual = profile(values, known, grid, days, meter)
    if volts.any():
        usual.mean[volts] = _with_shrunk_steps(usual.mean[volts], values[volts], known[volts])
    gaps = GapCells.of(known)
    filled = bridged((values - usual.mean) * known, known, gaps)
    peers, from_peers = Peers.of(filled, excluded, grid.step_hours, np.arange(len(values)))
    from_peers += _common_level(filled, from_peers, ~(excluded | volts | volts[:, None]), grid)
    from_peers += usual.mean
    if volts.any():
        from_peers[volts] = _with_shrunk_steps(from_peers[volts], values[volts], known[volts])
    rest = (values - from_peers) * known
    of_rest = Autoregression.of(rest, known)
    best, summary = from_peers + of_rest.filled(rest), of_rest.summary

    # Voltages on one feeder move together, and separate profiles would blur that. So they are
    # regressed on each other directly, in several passes, as the peers have gaps too.
    tied = np.flatnonzero(volts & (peers.explained[:, 0] > CLOSELY_TIED) & (known.min(axis=1) == 0))
    levels, seen = values[tied], known[tied]
    for number in range(PASSES if len(tied) else 0):
        shared = Peers.of(best, excluded, grid.step_hours, tied)[1]
        if number == 0:
            offset = profile((levels - shared) * seen, seen, grid, days).mean
        shared += offset
        if number == PASSES - 1:
            shared = _with_shrunk_steps(shared, levels, seen)
        rest = (levels - shared) * seen
        of_rest = of_rest.refitted(rest, seen) if number else Autoregression.of(rest, seen)
        from_peers[tied], summary[tied] = shared, of_rest.summary
        best[tied] = shared + of_rest.filled(rest)
    return GaussianEstimate(usual, gaps, filled, from_peers, best, summary, peers)


def _common_level(departures: Floats, from_peers: Floats, peers: Mask, grid: Grid) -> Floats:
    """What the `peers` [target, source] add as a crowd: on a cold day, most homes use more.

    One series' ridge has too few days to learn that, so all series share one slope.
    """
    steps, starts = np.diff(grid.edges).astype(departures.dtype), grid.edges[:-1]
    own, explained = (np.add.reduceat(x, starts, axis=1) / steps for x in (departures, from_peers))
    rest = own - explained
    crowd = peers @ own / peers.sum(axis=1, keepdims=True, dtype=own.dtype).clip(1)
    crowd *= rest.std(axis=1, keepdims=True)
    slope = max(np.sum(crowd * rest), 0) / (np.sum(crowd * crowd) + 1e-9)
    return (slope * crowd).take(grid.day, axis=1)


def _with_shrunk_steps(estimate: Floats, values: Floats, known: Floats) -> Floats:
    """The estimate with its step-to-step detail scaled to how far the readings follow it.

    A voltage moves little in a step, so the noise in a profile of few days would rule a short gap.
    """
    smooth = moving_mean(moving_mean(estimate, SMOOTH_STEPS), SMOOTH_STEPS)
    detail = estimate - smooth
    steps = np.diff(detail) * known[:, 1:] * known[:, :-1]
    slope = np.vecdot(steps, np.diff(values - smooth)) / (np.vecdot(steps, steps) + 1e-9)
    return smooth + slope.clip(0, 1)[:, None] * detail
