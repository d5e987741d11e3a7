"""Each meter's daily energy, from its own registers and curves and from nothing else.

An estimate that drew on the head meter would hide the very loss that is being measured.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from taiqu.core.area import Area, Energy
from taiqu.core.arrays import Floats, Ints, Mask, ranges, ratio
from taiqu.core.fill import by_rules, like_day_weights
from taiqu.jobs.loss.memo import once_per_area
from taiqu.quality.detectors import copied_days

SOURCES = ("register", "curve", "split", "estimated", "missing")  # From best to worst.
REGISTER, CURVE, SPLIT, ESTIMATED, MISSING = range(len(SOURCES))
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
    exports = _ever_read(area, area.exported)
    noise_share = LEAST_REVERSE_SHARE * _ever_read(area, area.imported)
    for curves in area.power():
        reverse = np.flatnonzero(~exports[curves.rows] & (curves.values < 0).any(axis=1))
        kw, rows = curves.values[reverse], curves.rows[reverse]
        back, forth = np.fmax(-kw, 0).sum(axis=1), np.fmax(kw, 0).sum(axis=1)
        exports[rows] = back > noise_share[rows] * (back + forth)
    listed = area.meters.listed
    return MeterDays(
        _flow(area, area.imported, 1, listed),
        _flow(area, area.exported, -1, listed & exports[:, None]),
    )


def _ever_read(area: Area, energy: Energy | None) -> Mask:
    total_kwh = energy.total_kwh if energy else np.zeros((len(area.meters), 0))
    return ~np.isnan(total_kwh).all(axis=1)


def _flow(area: Area, energy: Energy | None, sign: int, due: Mask) -> Flow:
    kwh = np.where(due, energy.daily_kwh if energy else np.nan, 0.0)
    source, first, end = np.zeros((3, *due.shape), np.int16)
    flow = Flow(kwh, np.zeros(due.shape), source, first, end)
    if len(rows := np.flatnonzero(np.isnan(kwh).any(axis=1))):
        _estimate(flow, rows, area, energy, sign, due[rows])
    return flow


def _estimate(
    flow: Flow, rows: Ints, area: Area, energy: Energy | None, sign: int, due: Mask
) -> None:
    """Fill in the days of these meters that their registers do not give."""
    unread = np.isnan(flow.kwh[rows])
    measured, kwh, whole = _from_curves(area, rows, sign, unread | ~due)
    kwh = np.where(unread, kwh, np.where(due, flow.kwh[rows], np.nan))
    weights = like_day_weights(area.days)
    kwh = _like_days(kwh, weights)
    source = np.where(whole, CURVE, ESTIMATED)
    if energy:
        first, end, between_kwh = _brackets(energy, rows)
        split = unread & ~np.isnan(between_kwh)
        kwh[split] = _shared(between_kwh, first, end, measured, kwh, split)
        kwh = _like_days(kwh, weights)  # A meter that is read monthly has only split days to go by.
        source[split] = SPLIT
        flow.first[rows], flow.end[rows] = first, end
    missing = np.isnan(kwh)
    source[missing], kwh[missing] = MISSING, 0
    flow.kwh[rows] = np.where(unread, kwh, flow.kwh[rows])
    flow.estimated_kwh[rows] = unread * np.minimum(np.abs(kwh - measured), kwh)
    flow.source[rows] = unread * source


def _from_curves(area: Area, rows: Ints, sign: int, wanted: Mask) -> tuple[Floats, Floats, Mask]:
    """[row, day]: the measured kWh, that with its gaps filled, and whether it had no gap.

    Only the `wanted` days are looked at.
    """
    shape = wanted.shape
    measured, filled, whole = np.zeros(shape), np.full(shape, np.nan), np.zeros(shape, bool)
    for curves in area.power():
        own = np.searchsorted(curves.rows, rows).clip(max=len(curves.rows) - 1)
        if not len(at := np.flatnonzero(curves.rows[own] == rows)):
            continue
        grid, kw = curves.grid, curves.values[own[at]]
        # A day that the collection system copied from another was not measured.
        if (copied := copied_days(curves)[own[at]]).any():
            kw[copied[:, grid.day]] = np.nan
        mended = by_rules(kw, grid, area.days, wanted[at])
        row, day = np.nonzero(wanted[at])
        lengths = np.diff(grid.edges)[day]
        if len(day) < wanted[at].size:
            cells = ranges(row * len(grid) + grid.edges[day], lengths)
            kw, mended = kw.take(cells), mended.take(cells)
        parts = (np.isnan(kw), np.fmax(sign * kw, 0), np.maximum(sign * mended, 0))
        gaps, read_kw, mended_kw = (
            np.add.reduceat(part.ravel(), lengths.cumsum() - lengths, dtype=float) for part in parts
        )
        days = at[row], day
        measured[days], whole[days] = read_kw * grid.step_hours, gaps == 0
        filled[days] = np.where(gaps < lengths, mended_kw * grid.step_hours, np.nan)
    return measured, filled, whole


def _like_days(kwh: Floats, weights: Floats) -> Floats:
    if (known := ~np.isnan(kwh)).all():
        return kwh
    return np.where(known, kwh, ratio(np.where(known, kwh, 0) @ weights, known @ weights))


def _brackets(energy: Energy, rows: Ints) -> tuple[Ints, Ints, Floats]:
    """[row, day]: the nearest read midnights before and after, and the kWh between them."""
    total, segment = energy.total_kwh[rows], energy.segment[rows]
    read, midnight = ~np.isnan(total), np.arange(total.shape[1])
    first = np.maximum.accumulate(np.where(read, midnight, 0), axis=1)[:, :-1]
    backwards = np.where(read, midnight, midnight[-1])[:, ::-1]
    end = np.minimum.accumulate(backwards, axis=1)[:, -2::-1]
    row = np.arange(len(rows))[:, None]
    same_meter = segment[row, first] == segment[row, end]
    return first, end, np.where(same_meter, total[row, end] - total[row, first], np.nan)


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
