"""Homes built up from single appliances, and their voltages: more varied than a fleet's.

The weights that ship with `repair` are trained on these, so each area draws its own mix of
thermostats, timers and habits.
"""

import numpy as np

from taiqu.core.arrays import Floats, Ints, Mask
from taiqu.core.grid import Grid
from taiqu.simulate.noise import bell_curve, smooth_noise

# What occupants switch on: uses a day, typical hours and typical kW.
USES = ((4, 0.07, 2.0), (1.2, 0.5, 1.8), (3, 1.8, 0.15), (2, 0.3, 0.5))
TIMER_GROUPS = 4  # A utility switches many homes' heaters by the same few signals.


def _pulses(grid: Grid, homes: int, home: Ints, start: Floats, hours: Floats, kw: Floats) -> Floats:
    """[home, time]: the interval means of loads that run for so long from an hour of the grid."""
    width, changes = len(grid) + 2, np.zeros(homes * (len(grid) + 2))
    home, start, hours, kw = (x.ravel() for x in np.broadcast_arrays(home, start, hours, kw))
    for hour, change in ((start, kw), (start + hours, -kw)):
        part, step = np.modf((hour / grid.step_hours).clip(0, len(grid)))
        place = home * width + step.astype(int)
        changes += np.bincount(place, change * (1 - part), len(changes))
        changes += np.bincount(place + 1, change * part, len(changes))
    return changes.reshape(homes, width).cumsum(axis=1)[:, :-2].clip(0)


def _thermostats(
    random: np.random.Generator, grid: Grid, kw: Floats, duty: Floats, cycle_hours: float
) -> Floats:
    """Loads of `kw` [home] that cycle, and are on for the share `duty` [home, time]."""
    home, cycles = np.arange(len(kw))[:, None], int(3 * len(grid) * grid.step_hours / cycle_hours)
    period = cycle_hours * random.uniform(0.5, 2, home.shape)
    period = period * np.exp(random.uniform(0.03, 0.5, home.shape) * random.normal(size=cycles))
    start = period.cumsum(axis=1) - 2 * period
    share = duty[home, (start / grid.step_hours).astype(int).clip(0, len(grid) - 1)]
    share = (share * random.lognormal(0, 0.15, share.shape)).clip(0, 1)
    return _pulses(grid, len(kw), home, start, period * share, kw[:, None])


def _timers(random: np.random.Generator, grid: Grid, kw: Floats, need: Floats) -> Floats:
    """Heaters of `kw` [home] that start at a set time, and run as long as `need` [home, day]."""
    homes, days = need.shape
    group, day = random.integers(TIMER_GROUPS, size=homes), np.arange(days)
    shifts = random.normal(0, random.choice([0, 0.1, 0.7]), (TIMER_GROUPS, days))
    start = 24 * day + (random.normal(0, 3, (TIMER_GROUPS, 1)) + shifts)[group]
    start += random.choice([0, 0, 1], (homes, 1)) * random.normal(0, 3, (homes, 1))
    hours = need * random.uniform(0.7, 4, (homes, 1))
    hours *= np.exp(random.uniform(0.05, 0.5, (homes, 1)) * random.normal(size=need.shape))
    return _pulses(grid, homes, np.arange(homes)[:, None], start, hours, kw[:, None])


def _occupants(random: np.random.Generator, grid: Grid, present: Floats, working: Mask) -> Floats:
    """What people switch on, each home at its own hours. `present` is [home, day]."""
    homes, hour = len(present), np.arange(grid.per_day) * grid.step_hours
    habit = np.full((homes, 2, grid.per_day), 0.04)
    for at, width in ((7.5, 0.7), (12, 1.5), (15, 3), (19, 1.5), (21.5, 1)):
        centre = random.normal(at, 0.8, (homes, 1, 1)) + random.normal(0, 0.5, (homes, 2, 1))
        habit += random.gamma(1.5, size=(homes, 1, 1)) * bell_curve(hour - centre, 0, width)
    habit /= habit.sum(axis=2, keepdims=True)
    chance = habit[:, working[grid.day].astype(int), grid.slot] * present[:, grid.day]
    chance *= np.exp(0.6 * smooth_noise(random, chance.shape, grid.per_day // 6))
    kw = np.zeros(chance.shape)
    for uses, hours, size_kw in USES:
        often, long, large = random.lognormal(0, 0.5, (3, homes))
        home, step = np.nonzero(random.random(chance.shape) < uses * often[:, None] * chance)
        start = (step + random.random(len(step))) * grid.step_hours
        lasts = hours * long[home] * random.lognormal(0, 0.6, len(step))
        sizes = size_kw * large[home] * random.lognormal(0, 0.3, len(step))
        kw += _pulses(grid, homes, home, start, lasts, sizes)
    return kw


def homes_kw(random: np.random.Generator, grid: Grid, working: Mask, homes: int) -> Floats:
    """[home, time]. `working` has a value for each day."""
    days, heated = len(working), random.choice([0.05, 0.3, 0.6])

    def rated(share: float, kw: float) -> Floats:
        return (random.random(homes) < share) * random.lognormal(np.log(kw), 0.5, homes)

    def drift(rows: int, steps: int, size: float) -> Floats:
        return np.exp(size * smooth_noise(random, (rows, len(grid)), steps))

    away = smooth_noise(random, (homes, days), 4) > 1.7
    present = np.exp(0.25 * smooth_noise(random, (homes, days), 2)) * ~away
    cold = drift(1, 4 * grid.per_day, 0.25) * drift(homes, grid.per_day, 0.1)
    cold *= 1 + random.uniform(0, 0.5, (homes, 1)) * np.cos(2 * np.pi * grid.slot / grid.per_day)
    allowed = smooth_noise(random, (TIMER_GROUPS, grid.per_day), grid.per_day // 12) < 1
    allowed = allowed[random.integers(TIMER_GROUPS, size=homes)][:, grid.slot]

    kw = rated(1, 0.08)[:, None] * drift(homes, grid.per_day // 4, 0.2) * drift(homes, 1, 0.05)
    kw += _occupants(random, grid, present, working)
    kw += _thermostats(random, grid, rated(1, 0.1), np.full(kw.shape, 0.4), 1)
    duty = cold * random.uniform(0.15, 0.7, (homes, 1))
    kw += _thermostats(random, grid, rated(heated, 2.5), duty, 1.5) * allowed * cold**0.2
    kw += rated(heated / 3, 1)[:, None] * cold * drift(homes, grid.per_day // 8, 0.3)
    kw += _timers(random, grid, rated(heated, 3.5), present + 0.3)
    for _ in range(2):
        kw += _timers(random, grid, rated(heated / 3, 5), 1.5 * cold[:, grid.edges[:-1]])
    return kw.round(random.choice([2, 3]))


def supply_volts(random: np.random.Generator, grid: Grid, kw: Floats) -> Floats:
    """[home, time]: a wandering supply with tap changes, less the drops that these loads cause."""
    homes, angle = len(kw), 2 * np.pi * grid.slot / grid.per_day
    shared = random.uniform(0, 3) * np.cos(angle - 1) + random.normal() * np.cos(2 * angle)
    for steps in (1, 3, grid.per_day // 8, grid.per_day, 5 * grid.per_day):
        shared = shared + random.lognormal(-0.8, 0.8) * smooth_noise(random, (len(grid),), steps)
    taps = np.rint(0.6 * smooth_noise(random, (len(grid),), grid.per_day // 2))
    shared += random.choice([0, 2.5]) * taps
    phases = np.array([smooth_noise(random, (3, len(grid)), steps) for steps in (2, grid.per_day)])
    volts = 230 + shared + random.lognormal(-1.8, 0.8) * phases.sum(axis=0)[np.arange(homes) % 3]
    volts += random.lognormal(-2.3, 0.7) * random.normal(size=kw.shape)
    volts -= random.lognormal(-1.2, 0.8) * random.random((homes, 1)) * (kw + kw.mean(axis=0))
    return volts.round(random.choice([0, 1, 1, 2]))
