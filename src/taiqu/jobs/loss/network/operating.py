"""Spells in which a head meter showed its transformer past an operating limit."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from taiqu.core.area import Area, Curves
from taiqu.core.arrays import MINUTE, Floats, Mask, ratio, runs
from taiqu.core.grid import Grid, restep
from taiqu.core.messages import Message
from taiqu.core.settings.loss import LossSettings
from taiqu.core.settings.network import NetworkSettings
from taiqu.core.step import Batch, Context, Model, Scope, Step
from taiqu.core.tables import NUMBER, TEXT, TIME, Tables
from taiqu.jobs.loss.frames import Columns, stacked

SCHEMA = {
    "meter": TEXT,
    "check": TEXT,
    "start": TIME,
    "end": TIME,
    "hours": NUMBER,
    "worst": NUMBER,
    "limit": NUMBER,
}
CHINESE_VOLTS, EUROPEAN_VOLTS = (198.0, 235.4), (207.0, 253.0)  # GB/T 12325 and EN 50160.
RATED_SPREAD = 0.25  # A meter whose usual voltage is further from the limits is on another level.
LIVE_SHARE = 0.5  # Below this share of the lowest limit there is no supply.
PHASED = ("_a", "_b", "_c")


@dataclass(frozen=True, eq=False)
class Check:
    name: str
    grid: Grid
    values: Floats
    limit: float
    sign: int = 1  # -1 for a lower limit.
    applies: Mask | bool = True


def voltage_limits(settings: LossSettings, country: str | None) -> tuple[float, float]:
    """The lowest and the highest phase voltage that are allowed."""
    return settings.volts_limits or (CHINESE_VOLTS if country == "CN" else EUROPEAN_VOLTS)


def _own(found: list[Curves], row: int, area: Area) -> tuple[Grid, Floats] | None:
    """A meter's curves on their coarsest grid: [curve, time], NaN while it is not listed."""
    if not (own := [curves for curves in found if row in curves.rows]):
        return None
    grid = max((curves.grid for curves in own), key=lambda grid: grid.step_minutes)
    values = np.vstack([restep(c.values[c.rows == row], c.grid, grid) for c in own])
    return grid, np.where(area.meters.listed[row, grid.day], values, np.nan)


def _channels(area: Area, quantity: str, suffixes: tuple[str, ...]) -> list[Curves]:
    return [curves for suffix in suffixes for curves in area.channel(quantity + suffix)]


def _kva(area: Area, row: int) -> tuple[Grid, Floats] | None:
    """Apparent power in either direction; active power alone where reactive is not known."""
    if not (active := _own(area.power(), row, area)):
        return None
    grid, kvar = active[0], np.zeros(1)
    if reactive := _own(area.channel("kvar"), row, area) or _own(
        _channels(area, "kvar", PHASED), row, area
    ):
        kvar = np.nan_to_num(restep(reactive[1].sum(axis=0), reactive[0], grid))
    return grid, np.hypot(active[1][0], kvar)


def _checks(
    area: Area, row: int, settings: LossSettings, volts_limits: tuple[float, float]
) -> Iterator[Check]:
    kva = _kva(area, row)
    if kva and area.capacity_kva > 0:
        grid, share = kva[0], kva[1] / area.capacity_kva
        yield Check("heavy_load", grid, share, settings.heavy_load_share)
        yield Check("overload", grid, share, settings.overload_share)

    if (currents := _own(_channels(area, "amps", PHASED), row, area)) and len(currents[1]) == 3:
        grid, amps = currents[0], np.abs(currents[1])
        load, full = amps.sum(axis=0), np.nanmax(amps.sum(axis=0), initial=0)
        if kva and area.capacity_kva > 0:
            load, full = restep(kva[1], kva[0], grid), area.capacity_kva
        imbalance = ratio(np.ptp(amps, axis=0), amps.max(axis=0))
        loaded = load > settings.imbalance_load_share * full
        yield Check("current_imbalance", grid, imbalance, settings.imbalance_limit, applies=loaded)

    voltages = _own(_channels(area, "volts", PHASED), row, area) or _own(
        area.channel("volts"), row, area
    )
    if voltages and (live := voltages[1] > LIVE_SHARE * volts_limits[0]).any():
        grid, volts = voltages[0], np.where(live.any(axis=0), voltages[1], np.nan)
        usual = np.median(volts[live]) / np.mean(volts_limits)
        for level in (1, np.sqrt(3)):  # To neutral, or between phases.
            if abs(usual / level - 1) < RATED_SPREAD:
                low, high = (round(level * limit, 1) for limit in volts_limits)
                yield Check("over_voltage", grid, np.fmax.reduce(volts), high)
                yield Check("under_voltage", grid, np.fmin.reduce(volts), low, sign=-1)


def _spells(check: Check, meter: str, days: slice, least_hours: float) -> Columns:
    """A gap ends a spell. A spell belongs to the period in which it starts."""
    grid, signed = check.grid, check.sign * check.values
    beyond = (signed > check.sign * check.limit) & check.applies
    _, starts, ends = runs(beyond[None])
    worst = np.maximum.reduceat(np.where(beyond, signed, -np.inf), starts) * check.sign
    hours, period = (ends - starts) * grid.step_hours, grid.index(days)
    kept = (hours >= least_hours) & (starts >= period.start) & (starts < period.stop)
    columns = {
        "meter": np.full(len(starts), meter),
        "check": np.full(len(starts), check.name),
        "start": grid.times[starts],
        "end": grid.times[ends - 1] + grid.step_minutes * MINUTE,
        "hours": hours,
        "worst": worst.astype(float).round(3),
        "limit": np.full(len(starts), float(check.limit)),
    }
    return {name: values[kept] for name, values in columns.items()}


def _run(batch: Batch, model: Model, context: Context) -> Tables:
    settings = context.settings.loss
    volts_limits = voltage_limits(settings, context.calendar.country)
    parts = [
        (area.id, _spells(check, area.meters.ids[row], days, settings.operating_hours))
        for area in batch.areas
        for days in [area.days.index(batch.period)]
        for row in np.flatnonzero(area.meters.role == "head").tolist()
        for check in _checks(area, row, settings, volts_limits)
    ]
    return {"operating": stacked(parts, SCHEMA)}


def _lacks(context: Context) -> Message | None:
    has_curves = "readings" in context.tables and "head" in context.roles
    return None if has_curves else Message("loss.lacks")


OPERATING = Step(
    "operating",
    Scope.MONTHS,
    _run,
    publishes=("operating",),
    settings=tuple(f"loss.{name}" for name in NetworkSettings.model_fields),
    lacks=_lacks,
)
