"""Choose the register reading that stands for each midnight."""

import numpy as np

from taiqu.core.area import Area, Problem
from taiqu.core.arrays import HOUR, MINUTE_US, Floats, Ints, Times
from taiqu.quality.records import by_day


def at_midnights(
    area: Area, edges: Times, rows: Ints, times: Times, sign: int, slack_minutes: float
) -> tuple[Ints, Ints, Floats, list[Problem]]:
    """The readings to use, their midnights, and the kWh that the register gained since then.

    A reading within the slack is taken as it is. One further off is carried to midnight along
    the meter's own curve, if that has no gap there. A meter that is always read at some other
    hour keeps that hour for its day's end. No reading is made up by interpolation.
    """
    micros, bounds = times.view(np.int64), edges.view(np.int64)
    day = np.searchsorted((bounds[:-1] + bounds[1:]) // 2, micros)  # The nearest midnight.
    late_minutes = (micros - bounds[day]) / MINUTE_US
    picks = np.flatnonzero(np.abs(late_minutes) <= 12.5 * 60)
    if not late_minutes[picks].any():
        return picks, day[picks], np.zeros(len(picks)), []
    cells = (rows * len(edges) + day)[picks]
    if (cells[1:] == cells[:-1]).any():
        order = np.lexsort((np.abs(late_minutes[picks]), cells))
        picks = picks[order[np.diff(cells[order], prepend=-1) > 0]]
    rows, times, day, late_minutes = rows[picks], times[picks], day[picks], late_minutes[picks]

    far = np.abs(late_minutes) > slack_minutes
    if not far.any():
        return picks, day, np.zeros(len(picks)), []
    gained_kwh = np.where(far, np.nan, 0)
    # Where most meters are read at another hour, carrying some would put them out of step.
    if 2 * far.sum() <= len(far):
        gained_kwh[far] = _curve_kwh(area, rows[far], edges[day[far]], times[far], sign)
    unplaced = np.bincount(rows, np.isnan(gained_kwh))
    for row in np.flatnonzero(2 * unplaced > np.bincount(rows)):
        readings = slice(*np.searchsorted(rows, (row, row + 1)))
        usual_minutes = np.quantile(late_minutes[readings], 0.5, method="lower")
        gained_kwh[readings] = np.where(
            np.abs(late_minutes[readings] - usual_minutes) <= slack_minutes, 0, np.nan
        )
    hours = (late_minutes[far] / 60).round(1)
    problems = by_day(
        "register_off_midnight", area.meters.ids, rows[far], times[far], edges, hours=hours
    )
    used = ~np.isnan(gained_kwh)
    return picks[used], day[used], gained_kwh[used], problems


def _curve_kwh(area: Area, rows: Ints, starts: Times, ends: Times, sign: int) -> Floats:
    """What each meter's curve says that its register gained; NaN across a gap."""
    gained_kwh = np.full(len(rows), np.nan)
    for curves in area.power() if len(rows) else ():
        grid = curves.grid
        knots = np.arange(len(grid) + 1) * grid.step_hours
        for row in np.intersect1d(rows, curves.rows):
            picks, kw = rows == row, curves.values[np.searchsorted(curves.rows, row)]
            hours = (np.array([starts[picks], ends[picks]]) - grid.times[0]) / HOUR
            kwh = np.nan_to_num(sign * kw).clip(0) * grid.step_hours
            kwh /= area.meters.multiplier[row, grid.day]
            gained, gaps = (
                np.diff(np.interp(hours, knots, np.r_[0, each.cumsum()], np.nan, np.nan), axis=0)[0]
                for each in (kwh, np.isnan(kw))
            )
            gained_kwh[picks] = np.where(gaps == 0, gained, np.nan)
    return gained_kwh
