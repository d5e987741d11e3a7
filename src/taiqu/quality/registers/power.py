"""Power from registers that are read through the day (示值曲线)."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from taiqu.core.area import Area, Curves
from taiqu.core.arrays import MINUTE, MINUTE_US, Floats, Ints
from taiqu.core.grid import Grid
from taiqu.quality.intervals import steps_of
from taiqu.quality.registers.energy import CheckedReadings

FEWEST_INTERVALS = 11  # A meter needs so many readings within an hour of the one before.
SLACK_SHARE = 0.1  # Of a step: how far from a grid time a reading may be stamped.


def with_register_power(
    area: Area, imported: CheckedReadings | None, exported: CheckedReadings | None
) -> Area:
    """The area with `kw` for each such meter, on the days for which it has no power curve.

    Each value is the rise between two neighbouring readings. Where either is absent there is a
    gap: no rise is spread over several intervals.
    """
    if imported is None:
        return area
    rows, minutes = imported.rows, np.diff(imported.times).astype(np.int64) / MINUTE_US
    brief = (rows[1:] == rows[:-1]) & (minutes > 0.5) & (minutes <= 60 * (1 + SLACK_SHARE))
    if not brief.any():
        return area
    wanted = np.bincount(rows[1:][brief], minlength=len(area.meters)) >= FEWEST_INTERVALS
    empty_days = np.ones(area.meters.listed.shape, bool)
    for curves in area.power() if wanted.any() else ():
        empty_days[curves.rows] = curves.grid.daily_sum(~np.isnan(curves.values)) == 0
    if not (wanted := wanted & empty_days.any(axis=1)).any():
        return area
    picks = wanted[rows]
    steps = steps_of(rows[picks], imported.times[picks].view(np.int64), len(area.meters))
    merged = list(area.curves)
    for step in np.unique(steps[wanted]).tolist():
        # A meter's power is in one `Curves`, so registers can only add to a `kw` at their step.
        joins = np.count_nonzero(~empty_days, axis=1) == 0
        for curves in area.channel("kw"):
            joins[curves.rows] = curves.grid.step_minutes == step
        grid, members = area.grid(step), np.flatnonzero(wanted & joins & (steps == step))
        kwh = _rises(imported, members, grid)
        if exported:
            sent_kwh = _rises(exported, members, grid)
            kwh -= np.where(np.isnan(sent_kwh).all(axis=1, keepdims=True), 0, sent_kwh)
        multiplier = grid.by_interval(np.where(empty_days, area.meters.multiplier, np.nan)[members])
        kw = kwh.round(8) * multiplier / grid.step_hours  # Subtracting large readings leaves noise.
        if len(members):
            merged = _merged(merged, Curves("kw", grid, members, kw.round(8)))
    times = imported.times[picks]
    return replace(
        area,
        curves=tuple(merged),
        first_time=np.fmin(area.first_time, times.min()),
        last_time=np.fmax(area.last_time, times.max() - MINUTE),
    )


def _rises(readings: CheckedReadings, members: Ints, grid: Grid) -> Floats:
    """[member, time]: the rise over each interval, before the multiplier."""
    place = (readings.times - grid.times[0]) / (grid.step_minutes * MINUTE)
    bound = np.rint(place).astype(int)
    used = np.isin(readings.rows, members) & (np.abs(place - bound) <= SLACK_SHARE)
    used &= (bound >= 0) & (bound <= len(grid))
    kwh, segment = np.full((2, len(members), len(grid) + 1), np.nan)
    cells = np.searchsorted(members, readings.rows[used]), bound[used]
    kwh[cells], segment[cells] = readings.kwh[used], readings.segments[used]
    return np.where(np.diff(segment) == 0, np.diff(kwh), np.nan)


def _merged(curves: Sequence[Curves], new: Curves) -> list[Curves]:
    """One `Curves` for each channel and step, with `kw` first and its finest step first."""
    others = [each for each in curves if each.channel != "kw"]
    power = {each.grid.step_minutes: each for each in curves if each.channel == "kw"}
    if old := power.get(new.grid.step_minutes):
        rows = np.union1d(old.rows, new.rows)
        values, rejected = np.full((2, len(rows), len(new.grid)), np.nan)
        old_at, new_at = np.searchsorted(rows, old.rows), np.searchsorted(rows, new.rows)
        values[old_at], rejected[old_at] = (
            old.values,
            np.nan if old.rejected is None else old.rejected,
        )
        values[new_at] = np.where(np.isnan(values[new_at]), new.values, values[new_at])
        values[~np.isnan(rejected)] = np.nan
        new = Curves("kw", new.grid, rows, values, None if old.rejected is None else rejected)
    power[new.grid.step_minutes] = new
    return [power[step] for step in sorted(power)] + others
