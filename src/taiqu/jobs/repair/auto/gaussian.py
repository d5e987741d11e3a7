"""A panel's Gaussian estimate: profile, then peers, then an autoregression on what they leave."""

from dataclasses import dataclass

import numpy as np

from taiqu.core.arrays import Floats, Ints, Mask
from taiqu.core.calendar import Days
from taiqu.core.grid import Grid
from taiqu.jobs.repair.auto.peers import Peers
from taiqu.jobs.repair.auto.profile import Profile, profile
from taiqu.jobs.repair.auto.serial import Conditional

CLOSELY_TIED = 0.6  # The share of a series' slow swings that its peers explain.
PASSES = 3


@dataclass(frozen=True, eq=False)
class Gaussian:
    """Arrays are [series, time] unless said otherwise, and equal the readings where those exist."""

    profile: Profile
    alone: Floats  # From the series' own readings only.
    told: Floats  # From its profile and its peers, also where there are readings.
    best: Floats
    serial: Floats  # [series, fact]: `Conditional.character` of `best - told`.
    peers: Peers


def estimate(
    values: Floats, known: Floats, meter: Ints, barred: Mask, grid: Grid, days: Days
) -> Gaussian:
    """From standardised series that are 0 where `known` is."""
    usual = profile(values, known, meter, grid, days)
    departures = (values - usual.mean) * known
    own = Conditional.of(departures, known)
    filled = own.filled(departures)
    peers, told = Peers.of(filled, barred, grid.step_hours)
    rest = (departures - told) * known
    after = own.refitted(rest, known)
    told = usual.mean + told
    best, serial = told + after.filled(rest), after.character

    # Voltages on one feeder move as one. A profile each would blur that, so they are regressed
    # as they are, and passed round so that peers with gaps of their own catch up.
    tied = np.flatnonzero((peers.explained[:, 0] > CLOSELY_TIED) & (known.min(axis=1) == 0))
    for _ in range(PASSES * bool(len(tied))):
        shared = Peers.of(best, barred, grid.step_hours)[1][tied]
        shared += profile(
            (values[tied] - shared) * known[tied], known[tied], meter[tied], grid, days
        ).mean
        rest = (values[tied] - shared) * known[tied]
        after = Conditional.of(rest, known[tied])
        told[tied], best[tied], serial[tied] = shared, shared + after.filled(rest), after.character
    return Gaussian(usual, usual.mean + filled, told, best, serial, peers)
