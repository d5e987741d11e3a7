"""When a whole area was without supply."""

import numpy as np

from taiqu.core.area import Area, Curves
from taiqu.core.arrays import Floats, Mask, ranges, ratio, runs
from taiqu.core.grid import Grid, restep
from taiqu.core.tables import quantity_of
from taiqu.quality.detectors import NOTHING_KW

LIVE_VOLTS = 30
FEWEST_CUSTOMERS = 3  # Without the head meter, so many must show nothing.
LONGEST_LONE_HOURS = 24  # On one meter's word alone, a longer silence is a dead meter.


def outage(area: Area, grid: Grid, partly: bool = False) -> Mask:
    """[time]: intervals in which every meter that was read shows no power and no voltage.

    Zeros that come at that hour on most days, as a solar plant's do, are no outage. Nor is a
    time at which nothing was read: that is a gap. With `partly`, any part of an interval counts.
    """
    flows = area.power() or [c for c in area.curves if quantity_of(c.channel) == "amps"]
    if not flows:
        return np.zeros(len(grid), bool)
    fine = min((curves.grid for curves in flows), key=lambda grid: grid.step_minutes)
    largest = _largest(flows, fine)
    quiet = largest <= NOTHING_KW
    if not quiet.any():
        return np.zeros(len(grid), bool)
    volts = _largest([c for c in area.curves if quantity_of(c.channel) == "volts"], fine)
    heads, customers = (_witnesses(area, flows, role, fine) for role in ("head", "customer"))
    several = customers >= FEWEST_CUSTOMERS
    quiet &= (heads > 0) | several

    days_read = np.bincount(fine.slot, ~np.isnan(largest), fine.per_day)
    habit = ratio(np.bincount(fine.slot, quiet, fine.per_day), days_read, 0)[fine.slot]
    # A load that changes sign passes through zero, from no further off than its usual changes.
    changes = np.abs(np.diff(largest))
    reverses = any((curves.values < -NOTHING_KW).any() for curves in flows)
    reach = np.quantile(np.nan_to_num(changes), 0.99) if reverses else 0
    found = np.zeros(len(fine))
    for start, end in zip(*runs((quiet | np.isnan(largest))[None])[1:], strict=True):
        if not len(seen := start + np.flatnonzero(quiet[start:end])):
            continue
        # Voltages may come at a longer step, and so reach a little way into an outage.
        if (volts[seen] > LIVE_VOLTS).mean() > 0.5:
            continue
        length = seen[-1:] + 1 - seen[0]
        unpowered = (volts[seen] <= LIVE_VOLTS).any()
        sudden = not (largest[[max(start - 1, 0), min(end, len(fine) - 1)]] < reach).all()
        brief = length[0] * fine.step_hours < LONGEST_LONE_HOURS
        believable = several[seen].any() or (sudden and brief)
        if unpowered or (believable and habit[seen].mean() <= 0.5):
            found[ranges(seen[:1], length)] = 1
    share = restep(found, fine, grid)
    return share > 0 if partly else share == 1


def _largest(curves: list[Curves], grid: Grid) -> Floats:
    """[time]: the largest size that any meter shows; NaN where none was read."""
    largest = np.full(len(grid), np.nan)
    for each in curves:
        size = np.fmax(np.fmax.reduce(each.values, axis=0), -np.fmin.reduce(each.values, axis=0))
        largest = np.fmax(largest, restep(size, each.grid, grid))
    return largest


def _witnesses(area: Area, flows: list[Curves], role: str, grid: Grid) -> Floats:
    """[time]: how many meters of this role were read, of those that mostly draw power."""
    count = np.zeros(len(grid))
    for curves in flows:
        values = curves.values[area.meters.role[curves.rows] == role]
        read = ~np.isnan(values)
        active = 2 * (np.abs(values) > NOTHING_KW).sum(axis=1) >= read.sum(axis=1)
        count += restep(read[active | (role == "head")].sum(axis=0, dtype=float), curves.grid, grid)
    return count
