"""Which segments of a period have settled, and may stay as they were first made."""

import hashlib
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from taiqu.core.area import Area
from taiqu.core.calendar import Span
from taiqu.core.grid import midnights
from taiqu.core.step import Context, Segmented


def maturity(segment: Span, window: Span, step: Segmented) -> int:
    """How many of the step's `later_days` the segment has reached. At 0 it is made each night."""
    if len(window) < step.least_days:
        return 0
    return bisect_right(step.later_days, (window.last - segment.last).days)


def fingerprints(
    areas: Sequence[Area], segments: Sequence[Span], step: Segmented, context: Context
) -> list[str]:
    """For each segment, a hash of what these areas have on its days."""
    hashes = [hashlib.sha256() for _ in segments]
    for area in areas:
        whole, daily = _whole(area), [*_daily(area), *step.states(area, context)]
        edges = midnights(area.days.span, area.timezone)
        for segment, each in zip(segments, hashes, strict=True):
            days = area.days.index(segment)
            ends = np.clip([area.first_time, area.last_time], edges[days.start], edges[days.stop])
            each.update(whole + ends.tobytes())
            for values in daily:
                each.update(values[..., days].tobytes())
    return [each.hexdigest() for each in hashes]


def _whole(area: Area) -> bytes:
    """What decides which rows the area has."""
    named = [area.id, *area.meters.ids.tolist(), *area.meters.role.tolist()]
    named += [f"{curves.channel} {curves.grid.step_minutes}" for curves in area.curves]
    rows = [values.tobytes() for curves in area.curves for values in (curves.rows, curves.spot)]
    return hashlib.sha256("\n".join(named).encode() + b"".join(rows)).digest()


def _daily(area: Area) -> Iterator[NDArray[Any]]:
    yield area.meters.listed
    for curves in area.curves:
        yield curves.day_hashes
        yield _rejected_hashes(curves.rejected, curves.grid.day, len(area.days))


def _rejected_hashes(rejected: NDArray[Any] | None, day: NDArray[Any], days: int) -> NDArray[Any]:
    """[day]: the same on a day with no rejected value, whether or not other days have any."""
    hashes = np.zeros(days, np.uint64)
    if rejected is not None:
        row, time = np.divmod(np.flatnonzero(~np.isnan(rejected)), len(day))
        place = row * 1440 + time - np.searchsorted(day, day[time])
        bits = rejected[row, time].view(np.uint64)
        np.add.at(hashes, day[time], (bits ^ (bits >> 32)) * (2 * place + 1).astype(np.uint64))
    return hashes
