"""Find each meter's step from its stamps."""

import numpy as np

from taiqu.core.arrays import MINUTE_US, Floats, Ints
from taiqu.core.grid import STEPS_MINUTES

OFF_GRID_SHARE = 0.02  # So few odd stamps do not make a meter's step finer.
NEW_STEP_WAITS = 24  # So many equal waits in a row do, however long the rest is.
COMMON_STEPS_MINUTES = np.array([1, 2, 3, 5, 10, 15, 20, 30, 60])
FINE_MINUTES = 5  # Drifting stamps can pass for a step under this.
FEWEST_WAITS = 3  # With fewer waits of one step, a meter is too sparse to show its step.


def steps_of(rows: Ints, micros: Ints, count: int) -> Ints:
    """Each meter's step in minutes: the longest that divides nearly all its waits between values.

    Rows are sorted by meter and time. A meter whose step changes gets the finer one.
    """
    waits = np.diff(micros)
    bounds = np.searchsorted(rows, np.arange(count + 1))
    waits[bounds[(bounds > 0) & (bounds < len(rows))] - 1] = 0  # From one meter to the next.
    # Equal waits in a row count as one run, which leaves little to do for a regular meter.
    changes = np.flatnonzero(np.r_[len(waits) > 0, waits[1:] != waits[:-1]])
    owner, minutes = rows[changes], (waits[changes] + MINUTE_US // 2) // MINUTE_US
    lengths = np.diff(changes, append=len(waits)) * (minutes > 0)
    total = np.bincount(owner, lengths, count)
    steps, pending = np.ones(count, np.int64), total > 0
    for step in reversed(STEPS_MINUTES):
        if not pending.any():
            break
        odd_runs = lengths * (minutes // step * step != minutes)
        odd, changed = (
            np.bincount(owner, each, count) for each in (odd_runs, odd_runs >= NEW_STEP_WAITS)
        )
        # An odd stamp spoils the waits on both its sides.
        fits = (
            pending & (odd <= 2 * np.floor(OFF_GRID_SHARE * total)) & (odd < total) & (changed == 0)
        )
        steps[fits], pending[fits] = step, False
    steps[total == 0] = 60

    single_steps = np.bincount(owner, lengths * (minutes == steps[owner]), count)
    doubtful = (steps < FINE_MINUTES) & (2 * single_steps < total)
    for row in np.flatnonzero(doubtful):
        steps[row] = _drifting_step(waits[bounds[row] : bounds[row + 1] - 1] / MINUTE_US)
    sure = doubtful | (single_steps >= FEWEST_WAITS)
    for row in np.flatnonzero(~sure & (np.diff(bounds) > 0)):
        past_hour = (micros[bounds[row]] + MINUTE_US // 2) // MINUTE_US % 60
        for hint in (steps[sure].min(initial=60), past_hour):
            if (finer := np.gcd(steps[row], hint)) >= FINE_MINUTES:
                steps[row] = finer
    return steps


def _drifting_step(waits_minutes: Floats) -> int:
    """The common step nearest to the shortest of the frequent waits."""
    waits = waits_minutes[waits_minutes >= 0.5]
    usual = np.median(waits[waits <= 1.5 * np.quantile(waits, 0.2)])
    return int(COMMON_STEPS_MINUTES[np.abs(np.log(COMMON_STEPS_MINUTES / usual)).argmin()])
