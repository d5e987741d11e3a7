"""Spells in which a transformer or a customer's voltage was past an operating limit."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from taiqu.core.area import Area, Curves
from taiqu.core.arrays import MINUTE, Floats, Ints, Mask, Texts, ranges, ratio, runs
from taiqu.core.grid import Grid, restep
from taiqu.core.settings.network import NetworkSettings
from taiqu.core.stacking import Columns
from taiqu.core.tables import NUMBER, TEXT, TIME
from taiqu.jobs.loss.network.curves import LEVEL_SPREAD, PHASE_SUFFIXES, PHASES, usual_level

SCHEMA = {
    "meter": TEXT,
    "check": TEXT,
    "start": TIME,
    "end": TIME,
    "hours": NUMBER,
    "worst": NUMBER,
    "limit": NUMBER,
    "role": TEXT,
    "phase": TEXT,
}
CHINESE_VOLTS, EUROPEAN_VOLTS = (198.0, 235.4), (207.0, 253.0)  # GB/T 12325 and EN 50160.
LIVE_SHARE = 0.5  # Below this share of the lowest limit there is no supply.
RATED_VOLTS = 400  # Between a transformer's phases.


@dataclass(frozen=True, eq=False)
class Check:
    """One limit, and the series [series, time] that must keep to it."""

    name: str
    grid: Grid
    rows: Ints  # [series]: into the area's meters.
    values: Floats
    limit: float
    sign: int = 1  # -1 for a lower limit.
    phases: tuple[str, ...] | None = None  # [series]


def voltage_limits(settings: NetworkSettings, country: str | None) -> tuple[float, float]:
    """The lowest and the highest phase voltage that are allowed."""
    return settings.volts_limits or (CHINESE_VOLTS if country == "CN" else EUROPEAN_VOLTS)


def rated_amps(capacity_kva: float) -> float:
    """The rated current of each phase of a three-phase 400 V transformer: S / (√3 U).

    >>> rated_amps(100)
    144.3
    """
    return round(1000 * capacity_kva / (3**0.5 * RATED_VOLTS), 1)


def imbalance(phases: Floats) -> Floats:
    """(largest - smallest) / largest, over the first axis.

    >>> imbalance(np.array([[100.0], [80.0], [60.0]]))
    array([0.4])
    """
    return ratio(np.ptp(phases, axis=0), phases.max(axis=0))


def meter_curves(area: Area, found: list[Curves], row: int) -> tuple[Grid, Floats] | None:
    """A meter's curves on their coarsest grid: [curve, time], NaN while it is not listed."""
    if not (own := [curves for curves in found if row in curves.rows]):
        return None
    grid = max((curves.grid for curves in own), key=lambda grid: grid.step_minutes)
    values = np.vstack([restep(c.values[c.rows == row], c.grid, grid) for c in own])
    return grid, np.where(area.meters.listed[row, grid.day], values, np.nan)


def phase_curves(area: Area, quantity: str, row: int) -> tuple[Grid, Floats] | None:
    """[phase, time], if the meter reports all three."""
    found = meter_curves(area, _phased(area, quantity), row)
    return found if found and len(found[1]) == len(PHASES) else None


def _phased(area: Area, quantity: str) -> list[Curves]:
    return [curves for suffix in PHASE_SUFFIXES for curves in area.channel(quantity + suffix)]


def _kva(area: Area, row: int) -> tuple[Grid, Floats] | None:
    """[1, time]: apparent power, negative in reverse; active power if reactive is not known."""
    if not (active := meter_curves(area, area.power(), row)):
        return None
    (grid, kw), kvar = active, np.zeros(1)
    if reactive := meter_curves(area, area.channel("kvar"), row) or meter_curves(
        area, _phased(area, "kvar"), row
    ):
        kvar = np.nan_to_num(restep(reactive[1].sum(axis=0), reactive[0], grid))
    return grid, np.copysign(np.hypot(kw, kvar), kw)


def head_checks(area: Area, row: int, settings: NetworkSettings) -> Iterator[Check]:
    """The load and the currents of one head meter."""
    kva, rows = _kva(area, row), np.array([row])
    if kva and area.capacity_kva > 0:
        grid, share = kva[0], kva[1] / area.capacity_kva
        yield Check("heavy_load", grid, rows, np.abs(share), settings.heavy_load_share)
        yield Check("overload", grid, rows, np.abs(share), settings.overload_share)
        yield Check("reverse_overload", grid, rows, -share, settings.overload_share)

    if not (currents := phase_curves(area, "amps", row)):
        return
    grid, amps = currents[0], np.abs(currents[1])
    load, full = amps.sum(axis=0), np.nanmax(amps.sum(axis=0), initial=0)
    if area.capacity_kva > 0:
        limit = round(settings.overload_share * rated_amps(area.capacity_kva), 1)
        yield Check("phase_overcurrent", grid, rows.repeat(len(PHASES)), amps, limit, phases=PHASES)
        if kva:
            load, full = restep(np.abs(kva[1][0]), kva[0], grid), area.capacity_kva
    values = np.where(load > settings.imbalance_load_share * full, imbalance(amps), np.nan)
    yield Check("current_imbalance", grid, rows, values[None], settings.imbalance_limit)


def voltage_checks(area: Area, limits: tuple[float, float]) -> Iterator[Check]:
    """Each head's and customer's highest and lowest phase, outages apart."""
    phased, wanted = _phased(area, "volts"), area.meters.role != "generator"
    for found in (phased, area.channel("volts")):
        steps = np.zeros(len(wanted), int)  # Each meter's coarsest.
        for curves in found:
            steps[curves.rows] = np.maximum(steps[curves.rows], curves.grid.step_minutes)
        for step in np.unique(steps[wanted & (steps > 0)]).tolist():
            rows = np.flatnonzero(wanted & (steps == step))
            yield from _voltage_checks(area, found, rows, area.grid(step), limits)
        wanted = wanted & (steps == 0)


def _voltage_checks(
    area: Area, found: list[Curves], rows: Ints, grid: Grid, limits: tuple[float, float]
) -> Iterator[Check]:
    highest, lowest = np.full((2, len(rows), len(grid)), np.nan)
    for curves in found:
        _, own, at = np.intersect1d(curves.rows, rows, assume_unique=True, return_indices=True)
        volts = restep(curves.values[own], curves.grid, grid)
        highest[at], lowest[at] = np.fmax(highest[at], volts), np.fmin(lowest[at], volts)
    off = ~(highest > LIVE_SHARE * limits[0]) | ~grid.by_interval(area.meters.listed[rows])
    highest[off] = lowest[off] = np.nan
    usual = usual_level(highest) / np.mean(limits)
    for level in (1, 3**0.5):  # To neutral, or between phases.
        if (chosen := np.abs(usual / level - 1) < LEVEL_SPREAD).any():
            low, high = (round(level * limit, 1) for limit in limits)
            yield Check("over_voltage", grid, rows[chosen], highest[chosen], high)
            yield Check("under_voltage", grid, rows[chosen], lowest[chosen], low, sign=-1)


def spells(area: Area, check: Check, days: slice, least_hours: float) -> Columns:
    """The unbroken spells past the limit that start on these days.

    A gap ends a spell. One of more than a day is cut where months start, so that each month has
    its part.
    """
    grid, signed = check.grid, check.sign * check.values
    beyond: Mask = signed > check.sign * check.limit
    series, starts, ends = runs(beyond)
    long_enough = (ends - starts) * grid.step_hours >= least_hours
    months = area.days.dates.astype("datetime64[M]")
    cuts = grid.edges[1:-1][months[1:] != months[:-1]]
    first, last = np.searchsorted(cuts, starts, "right"), np.searchsorted(cuts, ends)
    count = np.where(ends - starts > grid.per_day, last - first + 1, 1)
    series, starts, ends = (values.repeat(count) for values in (series, starts, ends))
    later = np.flatnonzero(ranges(np.zeros_like(count), count))  # The parts after a cut.
    starts[later] = ends[later - 1] = cuts[ranges(first, count)[later] - 1]

    worst = np.maximum.reduceat(signed[beyond], np.cumsum(ends - starts) - (ends - starts))
    hours, period = (ends - starts) * grid.step_hours, grid.index(days)
    kept = long_enough.repeat(count) & (starts >= period.start) & (starts < period.stop)
    series, starts, ends = series[kept], starts[kept], ends[kept]
    phases: Texts = np.array(check.phases or [""] * len(check.rows))
    return {
        "meter": area.meters.ids[check.rows[series]],
        "check": np.full(len(starts), check.name),
        "start": grid.times[starts],
        "end": grid.times[ends - 1] + grid.step_minutes * MINUTE,
        "hours": hours[kept],
        "worst": (check.sign * worst[kept]).astype(float).round(3),
        "limit": np.full(len(starts), float(check.limit)),
        "role": area.meters.role[check.rows[series]],
        "phase": phases[series],
    }
