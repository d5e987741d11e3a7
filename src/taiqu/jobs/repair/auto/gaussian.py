"""A panel's Gaussian estimate: profile, then peers, then an autoregression on what they leave."""

from dataclasses import dataclass

import numpy as np

from taiqu.core.arrays import Floats, Ints, Mask
from taiqu.core.calendar import Days
from taiqu.core.grid import Grid
from taiqu.jobs.repair.auto.autoregression import Autoregression
from taiqu.jobs.repair.auto.peers import Peers
from taiqu.jobs.repair.auto.profile import DailyProfile, profile

CLOSELY_TIED = 0.6  # The share of a series' slow swings that its peers explain.
PASSES = 4


@dataclass(frozen=True, eq=False)
class GaussianEstimate:
    """Arrays are [series, time] unless said otherwise, and equal the readings where those exist."""

    profile: DailyProfile
    from_self: Floats  # From the series' own readings only.
    from_peers: Floats  # From its profile and its peers, also where there are readings.
    best: Floats
    autoregression: Floats  # `Autoregression.summary` of `best - from_peers`.
    peers: Peers


def estimate(
    values: Floats, known: Floats, meter: Ints, volts: Mask, excluded: Mask, grid: Grid, days: Days
) -> GaussianEstimate:
    """From standardised series that are 0 where `known` is."""
    usual = profile(values, known, grid, days, meter)
    departures = (values - usual.mean) * known
    of_departures = Autoregression.of(departures, known)
    filled = of_departures.filled(departures)
    peers, from_peers = Peers.of(filled, excluded, grid.step_hours, np.arange(len(values)))
    rest = (departures - from_peers) * known
    of_rest = of_departures.refitted(rest, known)
    from_peers = usual.mean + from_peers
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
        rest = (levels - shared) * seen
        of_rest = of_rest.refitted(rest, seen) if number else Autoregression.of(rest, seen)
        from_peers[tied], summary[tied] = shared, of_rest.summary
        best[tied] = shared + of_rest.filled(rest)
    return GaussianEstimate(usual, usual.mean + filled, from_peers, best, summary, peers)
