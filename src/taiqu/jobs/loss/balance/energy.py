"""Each meter's daily energy, from its own registers and curves and from nothing else.

An estimate that drew on the head meter would hide the very loss that is being measured.
"""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from taiqu.core.area import Area, Energy
from taiqu.core.arrays import Floats, Ints, Mask, ratio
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


_weights = lru_cache(maxsize=8)(like_day_weights)


@once_per_area
def meter_days(area: Area) -> MeterDays:
    exports = _ever_read(area, area.exported)
    noise_share = LEAST_REVERSE_SHARE * _ever_read(area, area.imported)
    for curves in area.power():
        reverse = np.flatnonzero((curves.values < 0).any(axis=1))
        kw, rows = np.nan_to_num(curves.values[reverse]), curves.rows[reverse]
        exports[rows] |= -kw.clip(max=0).sum(axis=1) > noise_share[rows] * np.abs(kw).sum(axis=1)
    listed = area.meters.listed
    return MeterDays(
        _flow(area, area.imported, 1, listed),
        _flow(area, area.exported, -1, listed & exports[:, None]),
    )


def _ever_read(area: Area, energy: Energy | None) -> Mask:
    total_kwh = energy.total_kwh if energy else np.zeros((len(area.meters), 0))
    return np.count_nonzero(~np.isnan(total_kwh), axis=1) > 0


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
    measured, kwh, whole = _from_curves(area, rows, sign)
    kwh = np.where(unread, kwh, np.where(due, flow.kwh[rows], np.nan))
    weights = _weights(area.days)
    kwh = _like_days(kwh, weights)
    source = np.where(whole, CURVE, ESTIMATED)
    if energy:
        first, end, between_kwh = _brackets(energy, rows)
        split = unread & ~np.isnan(between_kwh)
        kwh = np.where(split, _shared(between_kwh, first, end, measured, kwh), kwh)
        kwh = _like_days(kwh, weights)  # A meter that is read monthly has only split days to go by.
        source[split] = SPLIT
        flow.first[rows], flow.end[rows] = first, end
    source[np.isnan(kwh)] = MISSING
    kwh = np.nan_to_num(kwh)
    flow.kwh[rows] = np.where(unread, kwh, flow.kwh[rows])
    flow.estimated_kwh[rows] = unread * np.minimum(np.abs(kwh - measured), kwh)
    flow.source[rows] = unread * source


def _from_curves(area: Area, rows: Ints, sign: int) -> tuple[Floats, Floats, Mask]:
    """[row, day]: the measured kWh, that with its gaps filled, and whether it had no gap."""
    shape = (len(rows), len(area.days))
    measured, filled, whole = np.zeros(shape), np.full(shape, np.nan), np.zeros(shape, bool)
    for curves in area.power():
        _, own, at = np.intersect1d(curves.rows, rows, assume_unique=True, return_indices=True)
        grid, kw = curves.grid, curves.values[own]
        if len(own):  # A day that the collection system copied from another was not measured.
            copied = copied_days(replace(curves, rows=curves.rows[own], values=kw))
            kw = np.where(copied[:, grid.day], np.nan, kw)
        gaps = grid.daily_sum(np.isnan(kw))
        measured[at] = grid.daily_sum(np.fmax(sign * kw, 0)) * grid.step_hours
        mended = np.maximum(sign * by_rules(kw, grid, area.days), 0)
        some = gaps < np.diff(grid.edges)
        filled[at] = np.where(some, grid.daily_sum(mended) * grid.step_hours, np.nan)
        whole[at] = gaps == 0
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


def _shared(between_kwh: Floats, first: Ints, end: Ints, measured: Floats, kwh: Floats) -> Floats:
    """A register difference shared among its days. Only the estimates are scaled, if that can
    make it up; else the curve's shape serves, or equal shares."""
    row = np.arange(len(kwh))[:, None]

    def over_bracket(values: Floats) -> Floats:
        running = np.zeros((len(values), values.shape[1] + 1))
        np.cumsum(values, axis=1, out=running[:, 1:])
        return (running[row, end] - running[row, first]).round(9)

    kwh = np.nan_to_num(kwh)
    guessed, rest_kwh = kwh - measured, between_kwh - over_bracket(measured)
    scale = ratio(rest_kwh, over_bracket(guessed))
    shares = np.where(
        scale >= 0, measured + scale * guessed, kwh * ratio(between_kwh, over_bracket(kwh))
    )
    return np.where(np.isnan(shares), between_kwh / (end - first), shares)
