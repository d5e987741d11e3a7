"""An area's voltage drops, and the resistances that they show."""

from dataclasses import dataclass

import numpy as np

from taiqu.core.area import Area
from taiqu.core.arrays import Floats, Mask, ratio
from taiqu.core.grid import Grid
from taiqu.jobs.loss.network.curves import PHASES, Loads, means, phase_volts, sole_head
from taiqu.jobs.loss.network.lag import earlier
from taiqu.jobs.loss.network.line_loss import complete, fit_resistance
from taiqu.jobs.loss.network.phases import Wiring, wiring

MINUTES = 60  # An hour's mean of instant voltages is close to that of its load.
LEAST_SHARE = 0.5  # Of the head's hours, for a meter to count; and of the energy, by such meters.
LEAST_PHYSICAL_SHARE = 0.8  # Of that energy, by customers who lower their own voltage most.


@dataclass(frozen=True, eq=False)
class VoltageModel:
    """Arrays run over the customers."""

    grid: Grid
    resistance: Floats  # [customer, customer], 1 / kW.
    measured: Mask  # Those with voltages; the rest have the usual resistances.
    level: Floats  # [customer, hour]: the voltage over the head's mean one.
    residual: Floats  # [measured customer, hour]: the drop that metered loads do not explain.


def voltage_model(area: Area, loads: Loads) -> VoltageModel | None:
    """None unless the head and most of the load have voltages that answer to the load."""
    head, found = sole_head(area), wiring(area)
    if head is None or not found:
        return None
    grid = area.grid(int(np.lcm(loads.grid.step_minutes, MINUTES)))
    volts = phase_volts(area, grid)
    head_volts = earlier(volts[head], round(loads.lag_hours / grid.step_hours))
    if np.isnan(head_volts).all():
        return None
    nominal = np.nanmean(head_volts)
    level = _phase_mean(volts[loads.rows]) / nominal
    drop = _references(head_volts / nominal, found, len(volts))[loads.rows] - level
    drop[~grid.by_interval(area.meters.listed[loads.rows])] = np.nan
    drop[np.isin(loads.rows, found.rows[~found.belongs])] = np.nan
    known = ~np.isnan(drop)
    hours = known.any(axis=0)
    measured = known.sum(axis=1) > LEAST_SHARE * hours.sum()
    drop[~measured] = np.nan

    kw = means(loads.kw, loads.grid, grid)
    size = np.abs(kw).sum(axis=1)
    if size[measured].sum() <= LEAST_SHARE * size.sum() or hours.sum() < 2 * len(kw):
        return None
    level[~measured] = 1
    level = np.where(np.isnan(level), np.nanmean(level, axis=1, keepdims=True), level)
    resistance, residual = fit_resistance(*(a.compress(hours, axis=1) for a in (kw / level, drop)))
    resistance = complete(resistance)
    physical = np.diag(resistance) > np.abs(resistance @ size / size.sum()) * (1 - 1 / len(kw))
    if size[measured & physical].sum() < LEAST_PHYSICAL_SHARE * size[measured].sum():
        return None
    residuals = np.zeros((measured.sum(), len(grid)))
    residuals[:, hours] = residual[measured]
    return VoltageModel(grid, resistance, measured, level, residuals)


def _phase_mean(volts: Floats) -> Floats:
    """[meter, phase, time] as [meter, time], over the phases that each meter ever reports."""
    reported = np.any(~np.isnan(volts), axis=2)
    total = np.where(reported[..., None], volts, 0).sum(axis=1)
    return ratio(total, reported.sum(axis=1)[:, None]).astype(np.float32)


def _references(head: Floats, found: Wiring, meters: int) -> Floats:
    """[meter, time]: the head's voltage on each meter's phase, or else the mean of its phases."""
    choice = np.full(meters, len(PHASES))
    if not np.isnan(head).all(axis=1).any():
        for number, name in enumerate(PHASES):
            choice[found.rows[found.phase == name]] = number
    return np.vstack([head, _phase_mean(head[None])])[choice]
