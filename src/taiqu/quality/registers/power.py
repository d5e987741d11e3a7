"""Power from registers that are read through the day (示值曲线)."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from taiqu.core.area import Area, Curves
from taiqu.core.arrays import HOUR, MINUTE, Floats, Ints
from taiqu.core.grid import Grid
from taiqu.quality.intervals import steps_of
from taiqu.quality.registers.energy import CheckedReadings

FEWEST_INTERVALS = 11  # A meter needs so many readings within an hour of the one before.
SLACK_SHARE = 0.1  # Of a step: how far from a grid time a reading may be stamped.


def with_register_power(
    area: Area, imported: CheckedReadings | None, exported: CheckedReadings | None
) -> Area:
    """The area with a `kw` curve for each such meter that has no power curve of its own.

    Each value is the rise between two neighbouring readings. Where either is absent there is a
    gap: no rise is spread over several intervals.
    """
    if imported is None:
        return area
    rows, waits = imported.rows, np.diff(imported.times)
    brief = (rows[1:] == rows[:-1]) & (waits > MINUTE / 2) & (waits <= HOUR * (1 + SLACK_SHARE))
    wanted = np.bincount(rows[1:][brief], minlength=len(area.meters)) >= FEWEST_INTERVALS
    for curves in area.power() if wanted.any() else ():
        wanted[curves.rows] = False
    if not wanted.any():
        return area
    picks = wanted[rows]
    steps = steps_of(rows[picks], imported.times[picks].view(np.int64), len(area.meters))
    curves = list(area.curves)
    for step in np.unique(steps[wanted]).tolist():
        grid, members = area.grid(step), np.flatnonzero(wanted & (steps == step))
        kwh = _rises(imported, members, grid)
        if exported:
            sent_kwh = _rises(exported, members, grid)
            kwh -= np.where(np.isnan(sent_kwh).all(axis=1, keepdims=True), 0, sent_kwh)
        # Rounding takes off the noise of subtracting two large readings.
        kw = (kwh.round(8) * area.meters.multiplier[members][:, grid.day] / grid.step_hours).round(
            8
        )
        curves = _merged(curves, Curves("kw", grid, members, kw))
    times = imported.times[picks]
    return replace(
        area,
        curves=tuple(curves),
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
        rows = np.r_[old.rows, new.rows]
        order = np.argsort(rows)
        rejected = None
        if old.rejected is not None:
            rejected = np.vstack([old.rejected, np.full(new.values.shape, np.nan)])[order]
        new = Curves(
            "kw", new.grid, rows[order], np.vstack([old.values, new.values])[order], rejected
        )
    power[new.grid.step_minutes] = new
    return [power[step] for step in sorted(power)] + others
