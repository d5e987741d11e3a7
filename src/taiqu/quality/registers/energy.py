"""From raw register readings to checked energy at each midnight."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from taiqu.core.area import Area, Energy, Problem
from taiqu.core.arrays import MINUTE, Floats, Ints, Times
from taiqu.core.grid import midnights
from taiqu.core.settings.check import CheckSettings
from taiqu.quality.records import by_day
from taiqu.quality.registers.faults import (
    ROUNDING_KWH,
    SMALLEST_RUNAWAY_KWH,
    RegisterSeries,
    RunawayLimits,
    per_day,
)
from taiqu.quality.registers.midnight import at_midnights
from taiqu.quality.values import ceiling_kw, is_sentinel

DIRECT_METER_KW = 70  # Three phases of 100 A: any meter might pass this much.


@dataclass(frozen=True, eq=False)
class CheckedReadings:
    """One direction's readings without their glitches and rollovers, sorted by meter and time."""

    rows: Ints
    times: Times
    kwh: Floats  # Before the multiplier.
    segments: Ints  # The energy between two readings is known if their segment is the same.


def checked_readings(
    area: Area,
    channel: str,
    settings: CheckSettings,
    sentinels: Sequence[float],
    problems: list[Problem],
) -> CheckedReadings | None:
    """The area's `import_kwh` or `export_kwh`, if it has any. Faults are added to `problems`."""
    rows, times, kwh = area.registers.rows, area.registers.times, getattr(area.registers, channel)
    if not (given := ~np.isnan(kwh)).any():
        return None
    sentinel = is_sentinel(kwh, sentinels)
    impossible = ((kwh < 0) | (kwh == np.inf)) & ~sentinel
    for code, bad in (("sentinel", sentinel), ("impossible_value", impossible)):
        if bad.any():
            where = (
                area.meters.ids,
                rows[bad],
                times[bad],
                midnights(area.days.span, area.timezone),
            )
            problems += by_day(code, *where, channel=channel, value=kwh[bad])
    if not (usable := given & ~sentinel & ~impossible).all():
        rows, times, kwh = rows[usable], times[usable], kwh[usable]
    return CheckedReadings(*_without_faults(area, rows, times, kwh, settings, problems))


def energy_of(
    area: Area,
    readings: CheckedReadings | None,
    sign: int,
    settings: CheckSettings,
    problems: list[Problem],
) -> Energy | None:
    """The totals at each midnight. `sign` is 1 for import and -1 for export."""
    if readings is None:
        return None
    rows, kwh, segments = readings.rows, readings.kwh, readings.segments
    edges = midnights(area.days.span, area.timezone)
    picks, day, gained_kwh, off_midnight = at_midnights(
        area, edges, rows, readings.times, sign, settings.register_slack_minutes
    )
    problems += off_midnight
    total_kwh = np.full((len(area.meters), len(edges)), np.nan)
    segment = np.zeros(total_kwh.shape, np.int64)
    cells = rows[picks] * len(edges) + day
    total_kwh.ravel()[cells] = kwh[picks] - gained_kwh
    if segments.any():
        segment.ravel()[cells] = segments[picks]
        np.maximum.accumulate(segment, axis=1, out=segment)
    return _primary(total_kwh, segment, area.meters.multiplier)


def _without_faults(
    area: Area,
    rows: Ints,
    times: Times,
    kwh: Floats,
    settings: CheckSettings,
    problems: list[Problem],
) -> tuple[Ints, Times, Floats, Ints]:
    """Only a meter whose register falls or leaps is looked at on its own."""
    segments = np.zeros(len(rows), np.int64)
    steps, same = np.diff(kwh), rows[1:] == rows[:-1]
    multiplier = np.fmax.reduce(area.meters.multiplier, axis=1, initial=1e-3)
    odd = (steps < -ROUNDING_KWH) | ((steps != 0) & ((times[1:] == times[:-1]) | (kwh[:-1] == 0)))
    if (large := same & (steps * multiplier[rows[1:]] > SMALLEST_RUNAWAY_KWH)).any():
        least = np.full(len(area.meters), np.inf)
        np.minimum.at(least, rows[1:], np.where(same & (steps > 0), per_day(times, kwh), np.inf))
        odd |= large & (steps > settings.runaway_factor * least[rows[1:]])
    if not (odd := odd & same).any():
        return rows, times, kwh, segments

    ceiling_kwh = _ceilings_kwh(area, rows, times, kwh, multiplier, settings)
    keep, times, kwh = np.ones(len(rows), bool), times.copy(), kwh.copy()
    for row in np.unique(rows[1:][odd]):
        start, end = np.searchsorted(rows, (row, row + 1))
        series = RegisterSeries(times[start:end], kwh[start:end])
        scale = multiplier[row]
        read = series.read(
            RunawayLimits(
                settings.runaway_factor, SMALLEST_RUNAWAY_KWH / scale, ceiling_kwh[row] / scale
            )
        )
        kept = slice(start, start + len(read[0]))
        times[kept], kwh[kept], segments[kept] = read
        keep[kept.stop : end] = False
        problems += [
            Problem(code, str(area.meters.ids[row]), first, max(last, first + MINUTE), 1, values)
            for code, first, last, values in series.events
        ]
    return rows[keep], times[keep], kwh[keep], segments[keep]


def _ceilings_kwh(
    area: Area, rows: Ints, times: Times, kwh: Floats, multiplier: Floats, settings: CheckSettings
) -> Floats:
    """[meter]: the most that a day could bring. No customer takes twice the head meter's most."""
    heads, most_kwh = area.meters.role == "head", 24 * ceiling_kw(area, settings)
    of_head = heads[rows[1:]] & (rows[1:] == rows[:-1])
    head_kwh = (per_day(times, kwh) * multiplier[rows[1:]])[of_head].max(initial=0)
    ceiling_kwh = np.where(heads, most_kwh, min(2 * head_kwh or np.inf, most_kwh))
    return np.maximum(ceiling_kwh, 24 * DIRECT_METER_KW)


def _primary(total_kwh: Floats, segment: Ints, multiplier: Floats) -> Energy:
    """Each day's advance times that day's multiplier. Between two readings that straddle a change
    of multiplier, the energy is unknown."""
    primary_kwh = total_kwh * multiplier[:, :1]
    dated = (multiplier != multiplier[:, :1]).any(axis=1) & ~np.isnan(multiplier).all(axis=1)
    for row in np.flatnonzero(dated):
        if not len(read := np.flatnonzero(~np.isnan(total_kwh[row]))):
            continue
        ratios = multiplier[row]
        era = np.r_[0, np.cumsum(ratios[1:] != ratios[:-1])]
        steps_kwh = np.diff(total_kwh[row, read]) * ratios[read[:-1]]
        unknown = (era[read[:-1]] != era[read[1:] - 1]) | np.isnan(steps_kwh)
        primary_kwh[row, read] = np.r_[0, np.where(unknown, 0, steps_kwh).cumsum()]
        segment[row] += np.bincount(read[1:], unknown, segment.shape[1]).cumsum().astype(int)
    return Energy(primary_kwh, segment)
