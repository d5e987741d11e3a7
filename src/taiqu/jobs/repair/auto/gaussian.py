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
PASSES = 4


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
    values: Floats, known: Floats, meter: Ints, volts: Mask, barred: Mask, grid: Grid, days: Days
) -> Gaussian:
    """From standardised series that are 0 where `known` is."""
    usual = profile(values, known, grid, days, meter)
    departures = (values - usual.mean) * known
    own = Conditional.of(departures, known)
    filled = own.filled(departures)
    peers, told = Peers.of(filled, barred, grid.step_hours, np.arange(len(values)))
    rest = (departures - told) * known
    after = own.refitted(rest, known)
    told = usual.mean + told
    best, serial = told + after.filled(rest), after.character

    # Voltages on one feeder move as one. A profile each would blur that, so they are regressed
    # as they are, and passed round so that peers with gaps of their own catch up.
    tied = np.flatnonzero(volts & (peers.explained[:, 0] > CLOSELY_TIED) & (known.min(axis=1) == 0))
    levels, seen = values[tied], known[tied]
    for number in range(PASSES if len(tied) else 0):
        shared = Peers.of(best, barred, grid.step_hours, tied)[1]
        if number == 0:
            habit = profile((levels - shared) * seen, seen, grid, days).mean
        shared += habit
        rest = (levels - shared) * seen
        after = after.refitted(rest, seen) if number else Conditional.of(rest, seen)
        told[tied], best[tied], serial[tied] = shared, shared + after.filled(rest), after.character
    return Gaussian(usual, usual.mean + filled, told, best, serial, peers)
