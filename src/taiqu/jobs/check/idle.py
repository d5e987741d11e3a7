"""Meters that show no use: dead, stopped, or on empty premises."""

import numpy as np

from taiqu.core.area import Problem
from taiqu.core.arrays import Floats, Mask, runs
from taiqu.jobs.check.inspection import Inspection
from taiqu.quality.daily import rough_loss_kwh
from taiqu.quality.detectors import lasting
from taiqu.stats.robust import robust_scale

SOME_KWH = 1.0  # A day's use that neither rounding nor standby explains.
LARGE_KW = 5  # Premises that draw this much on average are seldom switched off altogether.
BEFORE_DAYS = 14
DARK_DAYS = 3  # Snow can stop a solar plant for less.
MANY_SPELLS = 3  # A meter with so many idle spells is often switched off.
FEWEST_DAYS = 3  # For less, the loss may rise by a small customer's use by chance.


def idle_problems(inspection: Inspection, curve_idle: Mask) -> list[Problem]:
    """`curve_idle` is [meter, day]: days on which the curve mostly shows no power."""
    area, register_kwh = inspection.area, inspection.register_kwh
    still = register_kwh == 0
    for step, dark in list(inspection.outages.items())[:1]:
        grid = area.grid(step)
        still &= 2 * grid.daily_sum(dark) < grid.per_day
    if not curve_idle.any() and not still.any():
        return []
    curve_kwh, unread = inspection.curve_kwh, np.isnan(register_kwh)
    last_digit_kwh = 0.01 * area.meters.multiplier
    flowing = np.abs(curve_kwh) > np.maximum(SOME_KWH, 2 * last_digit_kwh)
    stopped = lasting(still & flowing, unread, 2)
    dead = curve_idle & (np.abs(register_kwh) > SOME_KWH) & (np.abs(curve_kwh) < SOME_KWH / 10)

    kwh = np.where(unread, curve_kwh, register_kwh)
    idle = (curve_idle | (still & np.isnan(curve_kwh))) & ~dead & area.meters.listed
    idle = lasting(idle, np.isnan(kwh), 1)
    vacant, loss_kwh = np.zeros(idle.shape, bool), rough_loss_kwh(area, kwh)
    rows, starts, ends = runs(idle)
    spells = np.bincount(rows)
    for row, start, end in zip(rows, starts, ends, strict=True):
        if _faulty(inspection, row, start, end, kwh[row], loss_kwh, spells[row] >= MANY_SPELLS):
            (dead if curve_idle[row, start:end].any() else stopped)[row, start:end] = True
        elif end - start >= inspection.settings.vacancy_days:
            vacant[row, start:end] = True
    return [
        *inspection.in_days("dead_meter", dead),
        *inspection.in_days("register_stopped", stopped),
        *inspection.in_days("vacancy", vacant),
    ]


def _faulty(
    inspection: Inspection,
    row: int,
    start: int,
    end: int,
    kwh: Floats,
    loss_kwh: Floats,
    often_idle: bool,
) -> bool:
    """When a meter stops, the loss rises by what it used. When a home empties, it does not."""
    role, before = inspection.area.meters.role[row], slice(max(start - BEFORE_DAYS, 0), start)
    if role == "head":
        return True
    used_kwh = _known(kwh[before])
    if not len(used_kwh):  # Less than a whole day was read before it.
        used_kwh = _opening_kwh(inspection, row, before)
    usual_kwh = np.abs(used_kwh).mean() if len(used_kwh) else 0
    if usual_kwh < SOME_KWH:
        return False
    if role == "generator":
        return end - start >= DARK_DAYS
    earlier, later = _known(loss_kwh[before]), _known(loss_kwh[start:end])[:BEFORE_DAYS]
    large = usual_kwh >= 24 * LARGE_KW
    if len(earlier) < 2 or not len(later):
        return large and not often_idle
    if len(later) < FEWEST_DAYS and not large:
        return False
    least_kwh, most_kwh = sorted((usual_kwh, np.abs(used_kwh[-3:]).mean()))
    # Another cause is at work if the loss rose earlier, or varies by more than this meter uses.
    lasting_kwh = np.median(later) - np.median(earlier)
    sudden_kwh = np.median(later[:3]) - earlier[-3:].mean()
    return bool(
        min(lasting_kwh, sudden_kwh) > max(0.4 * least_kwh, 2 * float(robust_scale(earlier)))
        and max(lasting_kwh, sudden_kwh) < 1.6 * most_kwh
        and earlier[-3:].max() - np.median(earlier) < most_kwh
        and robust_scale(later) < 0.7 * most_kwh
    )


def _opening_kwh(inspection: Inspection, row: int, before: slice) -> Floats:
    """The meter's first readings, up to the day on which it fell idle, as kWh a day."""
    for curves in inspection.power:
        if row in curves.rows:
            days = curves.grid.index(slice(before.start, before.stop + 1))
            kw = _known(curves.values[np.searchsorted(curves.rows, row), days])
            return 24 * kw[np.abs(kw) > 0.01 * np.abs(kw).max(initial=0)]
    return np.zeros(0)


def _known(values: Floats) -> Floats:
    return values[~np.isnan(values)]
