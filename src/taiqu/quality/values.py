"""Turn sentinels and impossible values in curves into gaps, and keep what they were."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from taiqu.core.area import Area, Curves
from taiqu.core.arrays import Floats, Mask
from taiqu.core.grid import restep
from taiqu.core.settings.check import CheckSettings
from taiqu.core.tables import quantity_of
from taiqu.quality.detectors import lost_phase
from taiqu.quality.outage import LIVE_VOLTS, outage

AMPS_PER_KW = 1000 / 220
MOST_VOLTS = 500
# Past the fixed limits a value must also be far from the meter's own median, so that a wrong
# capacity, or a meter on a higher voltage, loses nothing.
TIMES_MEDIAN = {"kw": 50, "kvar": 50, "amps": 50, "volts": 2}


def is_sentinel(values: Floats, sentinels: Sequence[float]) -> Mask:
    matches = np.zeros(values.shape, bool)
    for sentinel in sentinels:
        matches |= np.abs(values - sentinel) <= 1e-7 * abs(sentinel)  # It may have been 32-bit.
    return matches


def ceiling_kw(area: Area, settings: CheckSettings) -> float:
    """The most power that the area could carry."""
    if area.capacity_kva > 0:
        return settings.impossible_load_ratio * area.capacity_kva
    return settings.largest_area_kw


def valid_curves(
    area: Area, settings: CheckSettings, sentinels: Sequence[float]
) -> tuple[Curves, ...]:
    area = replace(
        area, curves=tuple(_possible(area, each, settings, sentinels) for each in area.curves)
    )
    return tuple(_without_false_zeros(area, each, settings) for each in area.curves)


def highest_phase(area: Area, curves: Curves) -> Floats:
    """[row, time]: the largest size of this quantity on any of the meter's phases."""
    highest = np.abs(curves.values)
    phases = [quantity_of(curves.channel) + phase for phase in ("_a", "_b", "_c")]
    for other in area.curves:
        if other is not curves and other.channel in phases:
            _, rows, other_rows = np.intersect1d(curves.rows, other.rows, True, return_indices=True)
            sizes = restep(np.abs(other.values[other_rows]), other.grid, curves.grid)
            highest[rows] = np.fmax(highest[rows], sizes)
    return highest


def lost_voltage(area: Area, curves: Curves, settings: CheckSettings) -> Mask:
    """[row, time]: a phase that is down while another is up. A customer's phase that is never
    up is the empty column of a single-phase meter."""
    if "_" not in curves.channel:
        return np.zeros(curves.values.shape, bool)
    highest, length = (
        highest_phase(area, curves),
        settings.lost_phase_hours / curves.grid.step_hours,
    )
    lost = lost_phase(curves.values, highest, settings.lost_phase_share, LIVE_VOLTS, length)
    wired = (area.meters.role[curves.rows] == "head") | (curves.values > LIVE_VOLTS).any(axis=1)
    return lost & wired[:, None]


def _possible(
    area: Area, curves: Curves, settings: CheckSettings, sentinels: Sequence[float]
) -> Curves:
    quantity, values = quantity_of(curves.channel), curves.values
    limit = ceiling_kw(area, settings) * (AMPS_PER_KW if quantity == "amps" else 1)
    low, high = (0, MOST_VOLTS) if quantity == "volts" else (-limit, limit)
    least, most = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
    smallest = min((abs(sentinel) for sentinel in sentinels), default=np.inf)
    rows = np.flatnonzero(
        (least < low) | (most > high) | (np.fmax(most, -least) >= 0.99 * smallest)
    )
    if not len(rows):
        return curves
    bad = np.zeros(values.shape, bool)
    for row in rows:
        sentinel, sizes = is_sentinel(values[row], sentinels), np.abs(values[row])
        usable = sizes[~sentinel & np.isfinite(sizes) & (sizes > 0)]
        usual = np.quantile(usable, 0.5, method="lower") if len(usable) else 0
        bad[row] = sentinel | ((sizes > high) & (sizes > TIMES_MEDIAN[quantity] * usual))
        if quantity == "volts":
            bad[row] |= values[row] < 0
    return _without(curves, bad)


def _without_false_zeros(area: Area, curves: Curves, settings: CheckSettings) -> Curves:
    """Zero volts stand for a missing value, except in an outage or on a lost phase."""
    if quantity_of(curves.channel) != "volts" or not (zero := curves.values == 0).any():
        return curves
    real = outage(area, curves.grid, partly=True) | lost_voltage(area, curves, settings)
    return _without(curves, zero & ~real)


def _without(curves: Curves, bad: Mask) -> Curves:
    if not bad.any():
        return curves
    rejected = np.where(bad, curves.values, np.nan if curves.rejected is None else curves.rejected)
    return replace(curves, values=np.where(bad, np.nan, curves.values), rejected=rejected)
