"""An area's technical loss, its meters' errors and any unmetered load, from its curves."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from taiqu.core.area import Area
from taiqu.core.arrays import Floats, Ints, Mask, row_counts
from taiqu.core.grid import Grid, restep
from taiqu.core.memo import once_per_area
from taiqu.jobs.loss.balance.energy import MISSING, meter_days
from taiqu.jobs.loss.network.curves import Loads, known_means, means
from taiqu.jobs.loss.network.drops import VoltageModel, voltage_model
from taiqu.jobs.loss.network.history import daily_balance, net_days
from taiqu.jobs.loss.network.lag import LEAST_DAYS, aligned_loads
from taiqu.jobs.loss.network.line_loss import (
    METER_KW,
    line_loss_terms,
    loss_allowance,
    sag_term,
    usual_resistance,
)
from taiqu.jobs.loss.network.phases import wiring
from taiqu.jobs.loss.network.regression.balance import Balance, BalanceFit, resolution
from taiqu.jobs.loss.network.regression.fit import fit_balance
from taiqu.jobs.loss.network.unmetered import UnmeteredLoad, lasting_excess, nearest_meters
from taiqu.jobs.loss.network.verdicts import IDLE_DAYS, MOST_GAP_SHARE, MeterErrors, meter_errors

BALANCE_MINUTES = 30  # Finer intervals hold little but rounding and clock errors.


@dataclass(frozen=True, eq=False)
class Audit:
    """What `audit` gives. `basis` says what the technical loss was worked out from."""

    basis: Literal["voltage", "load"]
    technical_kwh: Floats  # [day]: the lines' loss and the meters' own use.
    errors: MeterErrors
    unmetered: UnmeteredLoad | None  # Sought only with voltages.


@once_per_area
def audit(area: Area) -> Audit | None:
    """An area's technical loss, its meters' errors and any old unmetered load, from its curves.

    Parameters
    ----------
    area
        From `area_from_frames`, with power in kW and, if there are any, voltages in V.

    Returns
    -------
    Audit or None
        None unless the head and most customers have a week of power curves, and roughly agree.

    Examples
    --------
    >>> from taiqu.methods import area_from_frames
    >>> from taiqu.simulate import Scenario, simulate
    >>> tables = simulate(Scenario(areas=1, meters=8, days=14, months=1, faults=())).tables
    >>> found = audit(area_from_frames(tables["readings"], tables["meters"], tables["registers"]))
    >>> found.basis, len(found.technical_kwh)
    ('voltage', 14)
    """
    if not (loads := aligned_loads(area)):
        return None
    model = voltage_model(area, loads)
    grid = area.grid(int(np.lcm(loads.grid.step_minutes, BALANCE_MINUTES)))
    own_use_kw = METER_KW * area.meters.listed[loads.rows].sum(axis=0)
    balance = _interval_balance(area, loads, model, grid)
    fit = None if loads.instant else _fitted(balance, own_use_kw, grid.day)
    # Instant values give the line loss, but only whole days can be balanced.
    if by_day := not fit or fit.noisy:
        fit = _fitted(_by_day(area, loads, balance, grid), own_use_kw, np.arange(len(area.days)))
    if not fit:
        return None
    day = np.arange(len(area.days)) if by_day else grid.day
    technical_kw = own_use_kw[day] + fit.line_kw
    hours = np.diff(grid.edges) * grid.step_hours
    technical_kwh = np.bincount(day, technical_kw) / np.bincount(day) * hours
    ids = area.meters.ids[loads.rows]
    errors = meter_errors(ids, fit, area.days.dates[day], _usable(area, loads))

    unmetered = None
    if model and not (meter_days(area).source[loads.rows] == MISSING).any():
        load_kw = np.abs(balance.readings).mean(axis=1).sum()
        unmetered = lasting_excess(fit, load_kw, len(ids))
    if model and unmetered and not by_day:
        excess_kw, rows = known_means(fit.excess_kw, grid, model.grid), model.measured
        near = nearest_meters(excess_kw, model.residual, model.resistance[np.ix_(rows, rows)])
        unmetered = replace(unmetered, near=tuple(ids[rows][near].tolist()))
    return Audit("voltage" if model else "load", technical_kwh, errors, unmetered)


def _fitted(balance: Balance, own_use_kw: Floats, day: Ints) -> BalanceFit | None:
    """`own_use_kw` is [day]: what the meters draw. `day` is [time]."""
    if len(np.unique(day[~np.isnan(balance.loss)])) < LEAST_DAYS:
        return None
    return fit_balance(replace(balance, loss=balance.loss - own_use_kw[day]))


def _interval_balance(area: Area, loads: Loads, model: VoltageModel | None, grid: Grid) -> Balance:
    source, share = loads.grid, loads.grid.step_minutes / grid.step_minutes
    loss_kw = loads.head_kw - loads.kw.sum(axis=0)
    if model:
        resistance, measured = model.resistance, model.measured
        current = loads.kw / restep(model.level, model.grid, source)
        line = line_loss_terms(current, resistance, measured)
        line.append(sag_term(loads.kw, resistance, line[0]))
    else:
        resistance, measured = usual_resistance(loads.kw, loss_kw), np.zeros(len(loads.kw), bool)
        line = line_loss_terms(loads.kw, resistance, measured)
    kw = means(loads.kw, source, grid)
    return Balance(
        loss=means(loss_kw, source, grid),
        readings=kw,
        line=[replace(term, values=means(term.values, source, grid)) for term in line],
        allowance=loss_allowance(kw, resistance, measured),
        resolution=share * resolution(loads.kw[:, -LEAST_DAYS * source.per_day :]),
        gap_variance=share * means(loads.gap_variance, source, grid),
        effect=(grid.slot * grid.step_hours).astype(int),
        season=grid.slot + grid.per_day * area.days.working[grid.day],
        cycle=grid.day,
    )


def _by_day(area: Area, loads: Loads, intervals: Balance, grid: Grid) -> Balance:
    """The days' balance from the registers, with the line loss of the curves."""
    kwh, estimated_kwh = net_days(area)
    head_kwh = kwh[area.meters.role == "head"].sum(axis=0)
    head_kwh[~area.meters.listed[area.meters.role == "head"].any(axis=0)] = np.nan
    days = daily_balance(area.days.dates, head_kwh, kwh[loads.rows], estimated_kwh[loads.rows])
    line = [replace(t, values=grid.daily_sum(t.values) / grid.per_day) for t in intervals.line]
    return replace(days, line=line, allowance=intervals.allowance)


def _usable(area: Area, loads: Loads) -> Mask:
    """The customers that were mostly read, are still in use, and have this area's voltage."""
    read = ~np.isnan(loads.head_kw)
    usable: Mask = row_counts(loads.gaps & read) <= MOST_GAP_SHARE * read.sum()
    last = slice(-IDLE_DAYS * loads.grid.per_day, None)
    usable &= ((loads.kw[:, last] != 0) & ~loads.gaps[:, last]).any(axis=1)
    if found := wiring(area):
        usable &= ~np.isin(loads.rows, found.rows[~found.belongs])
    return usable
