"""Each meter's daily energy, from its own registers and curves and from nothing else.

An estimate that drew on the head meter would hide the very loss that is being measured.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from taiqu.core.area import Area, Energy
from taiqu.core.arrays import Floats, Ints, Mask, ranges, ratio
from taiqu.core.fill import by_rules, like_day_weights
from taiqu.core.memo import once_per_area
from taiqu.quality.detectors import copied_days

SOURCES = ("register", "curve", "split", "estimated", "missing")  # From best to worst.
REGISTER, CURVE, SPLIT, ESTIMATED, MISSING = range(len(SOURCES))
KWH_DIGITS = 6  # Drops the float error of differencing large registers.
# Beside an import register alone, a smaller share of reverse flow in a curve is its noise.
LEAST_REVERSE_SHARE = 0.01


@dataclass(frozen=True, eq=False)
class Flow:
    """One direction's energy, [meter, day]. It is 0 where a meter is unlisted or `MISSING`."""

    kwh: Floats
    estimated_kwh: Floats
    source: Ints
    # For a split day, the days `first:end` between its two register readings.
    first: Ints
    end: Ints


@dataclass(frozen=True, eq=False)
class MeterDays:
    imported: Flow
    exported: Flow

    @cached_property
    def estimated_kwh(self) -> Floats:
        return self.imported.estimated_kwh + self.exported.estimated_kwh

    @cached_property
    def source(self) -> Ints:
        return np.maximum(self.imported.source, self.exported.source)


@once_per_area
def meter_days(area: Area) -> MeterDays:
    """Both directions are worked out together, as [direction, meter, day] with import first."""
    listed, shape = area.meters.listed, (2, len(area.meters), len(area.days) + 1)
    registers = Energy(np.full(shape, np.nan), np.zeros(shape, np.int64))
    for direction, energy in enumerate((area.imported, area.exported)):
        if energy:
            registers.total_kwh[direction] = energy.total_kwh
            registers.segment[direction] = energy.segment
    due = np.array([listed, listed & _exports(area, registers)[:, None]])
    kwh = np.where(due, registers.daily_kwh, 0.0)
    source, first, end = np.zeros((3, *due.shape), np.int16)
    both = Flow(kwh, np.zeros(due.shape), source, first, end)
    if (rows := np.any(np.isnan(kwh), axis=2)).any():
        _estimate(both, rows, area, registers, due[rows])
    parts = (kwh, both.estimated_kwh, source, first, end)
    return MeterDays(*(Flow(*flow) for flow in zip(*parts, strict=True)))


def _exports(area: Area, registers: Energy) -> Mask:
    """[meter]: those with an export register, or with reverse flow in their curve."""
    imports, exports = np.any(~np.isnan(registers.total_kwh), axis=2)
    for curves in area.power():
        if exports[curves.rows].all():
            continue
        reverse = np.flatnonzero(~exports[curves.rows] & (curves.values < 0).any(axis=1))
        kw, rows = curves.values[reverse], curves.rows[reverse]
        back, forth = np.fmax(-kw, 0).sum(axis=1), np.fmax(kw, 0).sum(axis=1)
        exports[rows] = back > LEAST_REVERSE_SHARE * imports[rows] * (back + forth)
    return np.asarray(exports)


def _estimate(flow: Flow, rows: Mask, area: Area, registers: Energy, due: Mask) -> None:
    """Fill in the days that the registers do not give. `rows` is [direction, meter]."""
    read_kwh = flow.kwh[rows]
    unread, wanted = np.isnan(read_kwh), np.zeros(flow.kwh.shape, bool)
    wanted[rows] = unread | ~due
    measured, filled, whole = _from_curves(area, wanted[0] | wanted[1])
    measured, whole = measured[rows], whole[rows]
    kwh = np.where(unread, filled[rows], np.where(due, read_kwh, np.nan))
    weights = like_day_weights(area.days)
    kwh = _like_days(kwh, weights)
    source = np.where(whole, CURVE, ESTIMATED)
    first, end, between_kwh = _brackets(registers.total_kwh[rows], registers.segment[rows])
    if (split := unread & ~np.isnan(between_kwh)).any():
        kwh[split] = _shared(between_kwh, first, end, measured, kwh, split)
        kwh = _like_days(kwh, weights)  # A meter that is read monthly has only split days to go by.
        source[split] = SPLIT
        flow.first[rows], flow.end[rows] = first, end
    missing = np.isnan(kwh)
    source[missing], kwh[missing] = MISSING, 0
    flow.kwh[rows] = np.where(unread, kwh, read_kwh)
    flow.estimated_kwh[rows] = unread * np.minimum(np.abs(kwh - measured), kwh)
    flow.source[rows] = unread * source


def _from_curves(area: Area, wanted: Mask) -> tuple[Floats, Floats, Mask]:
    """[direction, meter, day]: the measured kWh, that with its gaps filled, and whether it had no
    gap. Only the `wanted` days, [meter, day], are looked at."""
    shape = (2, *wanted.shape)
    measured, filled, whole = np.zeros(shape), np.full(shape, np.nan), np.zeros(shape, bool)
    for curves in area.power():
        if not len(own := np.flatnonzero(wanted[curves.rows].any(axis=1))):
            continue
        grid, kw, rows = curves.grid, curves.values[own], curves.rows[own]
        # A day that the collection system copied from another was not measured.
        if (copied := copied_days(curves)[own]).any():
            kw[grid.by_interval(copied)] = np.nan
        mended = by_rules(kw, grid, area.days, wanted[rows])
        row, day = np.nonzero(wanted[rows])
        lengths = np.diff(grid.edges)[day]
        if len(day) < len(own) * len(area.days):
            cells = ranges(row * len(grid) + grid.edges[day], lengths)
            kw, mended = kw.take(cells), mended.take(cells)
        kw, mended, starts = kw.ravel(), mended.ravel(), lengths.cumsum() - lengths
        gaps = np.add.reduceat(np.isnan(kw), starts, dtype=np.int64)
        whole[:, rows[row], day] = gaps == 0
        for direction, sign in enumerate((1, -1)):
            read_kwh, mended_kwh = (
                np.add.reduceat(np.fmax(sign * each, 0), starts, dtype=float) * grid.step_hours
                for each in (kw, mended)
            )
            measured[direction, rows[row], day] = read_kwh
            filled[direction, rows[row], day] = np.where(gaps < lengths, mended_kwh, np.nan)
    return measured, filled, whole


def _like_days(kwh: Floats, weights: Floats) -> Floats:
    if (known := ~np.isnan(kwh)).all():
        return kwh
    return np.where(known, kwh, ratio(np.where(known, kwh, 0) @ weights, known @ weights))


def _brackets(total_kwh: Floats, segment: Ints) -> tuple[Ints, Ints, Floats]:
    """[row, day]: the nearest read midnights before and after, and the kWh between them."""
    read, midnight = ~np.isnan(total_kwh), np.arange(total_kwh.shape[1])
    first = np.maximum.accumulate(np.where(read, midnight, 0), axis=1)[:, :-1]
    backwards = np.where(read, midnight, midnight[-1])[:, ::-1]
    end = np.minimum.accumulate(backwards, axis=1)[:, -2::-1]
    offsets = np.arange(0, total_kwh.size, len(midnight))[:, None]
    before, after = offsets + first, offsets + end
    between_kwh = total_kwh.take(after) - total_kwh.take(before)
    return first, end, np.where(segment.take(before) == segment.take(after), between_kwh, np.nan)


def _shared(
    between_kwh: Floats, first: Ints, end: Ints, measured: Floats, kwh: Floats, split: Mask
) -> Floats:
    """For each `split` day, its share of a register difference.

    Only the estimates are scaled, if that can make up the difference; else the curve's shape
    serves, or equal shares.
    """
    kwh = np.where(np.isnan(kwh), 0, kwh)
    running = np.zeros((2, len(kwh), kwh.shape[1] + 1))
    np.cumsum([measured, kwh - measured], axis=2, out=running[..., 1:])
    row, first, end = np.nonzero(split)[0], first[split], end[split]
    between_kwh, measured, kwh = between_kwh[split], measured[split], kwh[split]
    all_measured, all_guessed = (running[:, row, end] - running[:, row, first]).round(9)
    scale = ratio(between_kwh - all_measured, all_guessed)
    by_shape = kwh * ratio(between_kwh, all_measured + all_guessed)
    shares = np.where(scale >= 0, measured + scale * (kwh - measured), by_shape)
    return np.where(np.isnan(shares), between_kwh / (end - first), shares)
