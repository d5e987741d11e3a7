"""The days around a period from which its gaps are estimated."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from taiqu.core.area import Area, Curves, Energy
from taiqu.core.arrays import Floats, Mask
from taiqu.core.calendar import Span
from taiqu.core.grid import grid_of

# A context has three times its period's days, within these bounds.
FEWEST_DAYS, MOST_OTHER_DAYS = 14, 21
FEWEST_CELLS = 130_000  # A small area has few peers to go by, and more days cost it little.
FEWEST_READ_DAYS = 7  # Of each series that is filled, if it has so many.


def widened(days: slice, length: int, total: int) -> slice:
    """Grown on both sides to at least this length, within `total` days."""
    more = max(length - (days.stop - days.start), 0)
    stop = min(max(days.stop + more // 2, length), total)
    return slice(max(min(days.start, stop - length), 0), stop)


def context_days(
    area: Area, period: slice, wanted: Sequence[Mask], readings: Sequence[Floats]
) -> slice:
    """The days that `auto` learns from. Its cost follows their number.

    For each of `area.curves`, `wanted` has the [row, day] to fill and `readings` their counts.
    """
    total, length = len(area.days), period.stop - period.start
    daily_cells = sum(curves.values.size for curves in area.curves) // total
    length = min(3 * length, length + MOST_OTHER_DAYS)
    days = widened(period, max(length, FEWEST_DAYS, FEWEST_CELLS // max(daily_cells, 1)), total)
    start, stop = days.start, days.stop
    for curves, to_fill, counts in zip(area.curves, wanted, readings, strict=True):
        if not to_fill.any():
            continue
        filled, counts = np.flatnonzero(to_fill.any(axis=0)), counts[to_fill.any(axis=1)]
        start, stop = min(start, filled[0]), max(stop, filled[-1] + 1)
        needed = np.minimum(counts.sum(axis=1), FEWEST_READ_DAYS * curves.grid.per_day)
        enough = (counts[:, :stop][:, ::-1].cumsum(axis=1) >= needed[:, None]).all(axis=0)
        if not enough.any():
            return slice(0, total)
        start = min(start, stop - 1 - enough.argmax())
    return slice(int(start), int(stop))


def cropped(area: Area, days: slice) -> Area:
    """The area's curves, archive and checked registers on these days, as views."""
    if days == slice(0, len(area.days)):
        return area
    span = Span(*area.days.dates[[days.start, days.stop - 1]].tolist())
    curves = []
    for whole in area.curves:
        grid = grid_of(span, whole.grid.step_minutes, area.timezone)
        curves.append(
            Curves(whole.channel, grid, whole.rows, whole.values[:, whole.grid.index(days)])
        )
    midnights = np.s_[:, days.start : days.stop + 1]
    imported, exported = (
        energy and Energy(energy.total_kwh[midnights], energy.segment[midnights])
        for energy in (area.imported, area.exported)
    )
    listed, multiplier = area.meters.listed[:, days], area.meters.multiplier[:, days]
    return replace(
        area,
        days=area.days.calendar.days(span),
        meters=replace(area.meters, listed=listed, multiplier=multiplier),
        curves=tuple(curves),
        imported=imported,
        exported=exported,
    )
