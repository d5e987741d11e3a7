"""An area's technical loss, its meters' errors and any unmetered load, from its curves."""

from dataclasses import dataclass, replace
from typing import Literal
from weakref import WeakKeyDictionary

import numpy as np

from taiqu.core.area import Area
from taiqu.core.arrays import Floats, Mask, ratio
from taiqu.core.grid import Grid, restep
from taiqu.jobs.loss.balance.energy import MISSING, meter_days
from taiqu.jobs.loss.network import unmetered
from taiqu.jobs.loss.network.curves import (
    LEAST_COVERED_SHARE,
    PHASES,
    Loads,
    has_customer_curves,
    known_means,
    loads_of,
    means,
    phase_volts,
)
from taiqu.jobs.loss.network.lag import aligned, clock_lag, clock_slips
from taiqu.jobs.loss.network.line_loss import (
    METER_KW,
    Terms,
    complete,
    fit_resistance,
    line_loss,
    line_loss_terms,
    loss_allowance,
    usual_resistance,
)
from taiqu.jobs.loss.network.phases import wiring
from taiqu.jobs.loss.network.regression import Balance, BalanceFit, fit_balance, resolution
from taiqu.jobs.loss.network.verdicts import IDLE_DAYS, MOST_GAP_SHARE, MeterErrors, meter_errors
from taiqu.stats.bands import NORMAL_P90

LEAST_DAYS = 7  # Of intervals in which the head was read.
BALANCE_MINUTES = 30  # Finer intervals hold little but rounding and clock errors.
VOLTAGE_MINUTES = 60  # An hour's mean of instant voltages is close to that of its load.
LEAST_VOLTAGE_SHARE = 0.5  # Of a meter's hours; and of the energy, by such meters.
LEAST_EXPLAINED_SHARE = 0.2  # Of the drops' variance, for the voltages to be of use.
LEVEL_SD, HOUR_SD = 0.03, 0.01  # Of an unmetered load, as shares of the metered one.
SAG_MEAN, SAG_SD = -0.1, 0.1
TECHNICAL_SD = 0.12  # Of the technical loss from voltages, as a share of itself.
METER_SD_KW = 0.0005  # Of `METER_KW`, from one make to another.


@dataclass(frozen=True)
class UnmeteredLoad:
    """Loss that is not technical and follows no meter, and is there from the start to the end."""

    kwh_per_day: float
    kwh_per_day_p10: float
    kwh_per_day_p90: float
    probability: float
    near: tuple[str, ...]  # The nearest meter first; empty if the voltages do not tell.


@dataclass(frozen=True, eq=False)
class Audit:
    basis: Literal["voltage", "load"]
    technical_kwh: Floats  # [day]: the lines' loss and the meters' own use.
    errors: MeterErrors
    unmetered: UnmeteredLoad | None  # Sought only with voltages.
    loads: Loads  # On one clock.
    lag_hours: float  # How much later the head's curve ran than its customers'.


@dataclass(frozen=True, eq=False)
class _Network:
    """What the voltages say. Arrays run over the customers."""

    resistance: Floats
    measured: Mask
    level: Floats  # [customer, hour]: the voltage over the nominal one.
    residual: Floats  # [measured customer, hour]
    grid: Grid


_AUDITS: WeakKeyDictionary[Area, Audit | None] = WeakKeyDictionary()


def audit(area: Area) -> Audit | None:
    """None unless the head and most customers have a week of power curves.

    Worked out once for an area, since the diagnosis starts from it too.
    """
    if not area.curves:
        return None
    if area not in _AUDITS:
        _AUDITS[area] = _audit(area)
    return _AUDITS[area]


def _audit(area: Area) -> Audit | None:
    if not has_customer_curves(area) or not _enough(loads := loads_of(area)):
        return None
    lag, loads = _on_one_clock(loads)
    source, grid = loads.grid, area.grid(int(np.lcm(loads.grid.step_minutes, BALANCE_MINUTES)))
    loss_kw = means(loads.head_kw - loads.kw.sum(axis=0), source, grid)
    if (read := ~np.isnan(loss_kw)).sum() < LEAST_DAYS * grid.per_day / 2:
        return None

    if network := _network(area, loads, lag * source.step_hours):
        resistance, measured = network.resistance, network.measured
        current = loads.kw / restep(network.level.astype(np.float32), network.grid, source)
    else:
        resistance = usual_resistance(loads.kw, trimmed_mean(loss_kw[read]))
        current, measured = loads.kw, np.zeros(len(loads.rows), bool)
    line = line_loss_terms(current, resistance, measured)
    if network:  # The rise in current as the voltage sags, in case the voltages overstate it.
        line.append(Terms(line[0].values - line_loss(loads.kw, resistance), SAG_MEAN, SAG_SD))
    line = [replace(term, values=means(term.values, source, grid)) for term in line]
    kw = means(loads.kw, source, grid)
    own_use_kw = METER_KW * area.meters.listed[loads.rows].sum(axis=0)[grid.day]
    load_kw, hour = float(np.abs(kw).mean(axis=1).sum()), (grid.slot * grid.step_hours).astype(int)
    terms = [
        *line,
        Terms(np.ones((1, len(grid))), 0, LEVEL_SD * load_kw),
        Terms(1.0 * (hour == np.unique(hour)[:, None]), 0, HOUR_SD * load_kw, adapts=True),
    ]
    kept = slice(None) if read.all() else read
    fit = fit_balance(
        Balance(
            (loss_kw - own_use_kw)[kept],
            kw[:, kept],
            [replace(term, values=term.values[:, kept]) for term in terms],
            loss_allowance(kw, resistance, measured),
            resolution(loads.kw[:, -LEAST_DAYS * source.per_day :]) * len(grid) / len(source),
            means(loads.gap_variance, source, grid)[kept] * len(grid) / len(source),
            (grid.slot + grid.per_day * area.days.working[grid.day])[kept],
            grid.day[kept],
        )
    )
    line_kw = sum(c @ term.values for c, term in zip(fit.coefficients, line, strict=False))
    technical_kw = own_use_kw + np.maximum(line_kw, 0) / (1 + fit.head_gain)
    technical_kwh = grid.daily_sum(technical_kw) * grid.step_hours

    usable = loads.gaps[:, ~np.isnan(loads.head_kw)].mean(axis=1) <= MOST_GAP_SHARE
    if found := wiring(area):
        usable &= ~np.isin(loads.rows, found.rows[~found.belongs])
    usable &= ((loads.kw != 0) & ~loads.gaps)[:, -IDLE_DAYS * source.per_day :].any(axis=1)
    dates = area.days.dates[grid.day]
    errors = meter_errors(area.meters.ids[loads.rows], fit, dates[kept], usable)
    if not network:
        return Audit("load", technical_kwh, errors, None, loads, lag * source.step_hours)
    excess_kw = loss_kw - own_use_kw - line_kw
    excess_kw[kept] -= fit.metering
    hidden = _unmetered(area, loads, network, fit, excess_kw, technical_kw, grid)
    return Audit("voltage", technical_kwh, errors, hidden, loads, lag * source.step_hours)


def trimmed_mean(v):
    return float(v.clip(*np.quantile(v, (0.02, 0.98))).mean())


def _enough(loads: Loads) -> bool:
    read = np.count_nonzero(~np.isnan(loads.head_kw))
    return read >= LEAST_DAYS * loads.grid.per_day and loads.covered_share >= LEAST_COVERED_SHARE


def _on_one_clock(loads: Loads) -> tuple[int, Loads]:
    """The head's lag in intervals; and the curves without it, or the customers' smaller slips."""
    head_kw, sold_kw = loads.head_kw, loads.kw.sum(axis=0)
    if lag := clock_lag(np.nan_to_num(np.diff(head_kw)), np.diff(sold_kw), loads.grid):
        head_kw = _earlier(head_kw, lag)
    kw = aligned(loads.kw, clock_slips(loads.kw, head_kw - sold_kw))
    return lag, replace(loads, kw=kw, head_kw=head_kw)


def _earlier(values: Floats, steps: int) -> Floats:
    moved = np.roll(values, -steps, axis=-1)
    moved[..., slice(moved.shape[-1] - steps, None) if steps >= 0 else slice(-steps)] = np.nan
    return moved


def _network(area: Area, loads: Loads, lag_hours: float) -> _Network | None:
    """None unless the head and most of the load have voltages that answer to the load."""
    grid = area.grid(int(np.lcm(loads.grid.step_minutes, VOLTAGE_MINUTES)))
    volts, found = phase_volts(area, grid), wiring(area)
    heads = np.flatnonzero((area.meters.role == "head") & area.meters.listed[:, -1])
    if volts is None or not found or len(heads) != 1:
        return None
    head = _earlier(volts[heads[0]], round(lag_hours / grid.step_hours))
    reported = ~np.isnan(volts).all(axis=2)
    if not (phases := reported[heads[0]]).any():
        return None
    own, reported = volts[loads.rows], reported[loads.rows]
    own = ratio(np.where(reported[..., None], own, 0).sum(axis=1), reported.sum(axis=1)[:, None])
    # A customer is compared with its own phase of the head, or else with their mean.
    references = np.vstack([head, head[phases].mean(axis=0)])
    reference = np.full(len(area.meters), len(PHASES))
    for number, name in enumerate(PHASES if phases.all() else ()):
        reference[found.rows[found.phase == name]] = number
    nominal = np.nanmean(head[phases])
    drop = (references[reference[loads.rows]] - own) / nominal
    drop[~area.meters.listed[loads.rows][:, grid.day]] = np.nan
    head_hours = np.count_nonzero(~np.isnan(references[-1]))
    measured = np.count_nonzero(~np.isnan(drop), axis=1) > LEAST_VOLTAGE_SHARE * head_hours
    measured &= ~np.isin(loads.rows, found.rows[~found.belongs])
    drop[~measured] = np.nan

    kw = means(loads.kw, loads.grid, grid)
    size = np.abs(kw).sum(axis=1)
    hours = ~np.isnan(drop).all(axis=0)
    if size[measured].sum() < LEAST_VOLTAGE_SHARE * size.sum() or hours.sum() < 2 * len(kw):
        return None
    usual = np.ones(len(kw))
    usual[measured] = np.nanmean(own[measured], axis=1) / nominal
    level = np.where(np.isnan(own) | ~measured[:, None], usual[:, None], own / nominal)
    resistance, residual = fit_resistance((kw / level)[:, hours], drop[:, hours])
    before = np.nanvar(drop[measured], axis=1) * (~np.isnan(drop[measured])).sum(axis=1)
    after = np.square(residual[measured]).sum(axis=1) / (1 - len(kw) / hours.sum())
    if np.median(ratio(after, before, 1)) > 1 - LEAST_EXPLAINED_SHARE:
        return None
    residuals = np.zeros((measured.sum(), len(grid)))
    residuals[:, hours] = residual[measured]
    return _Network(complete(resistance), measured, level, residuals, grid)


def _unmetered(
    area: Area,
    loads: Loads,
    network: _Network,
    fit: BalanceFit,
    excess_kw: Floats,
    technical_kw: Floats,
    grid: Grid,
) -> UnmeteredLoad | None:
    """None unless it is likelier than not, both in the first third of the time and in the last."""
    if (meter_days(area).source[loads.rows] == MISSING).any():
        return None
    known = excess_kw[~np.isnan(excess_kw)]
    parts = (fit.metering_sd, TECHNICAL_SD * technical_kw.mean(), METER_SD_KW * len(loads.rows))
    sd_kw, load_kw = float(np.linalg.norm(parts)), np.abs(loads.kw).mean(axis=1).sum()
    first, _, last = (part.mean() for part in np.array_split(known, 3))
    least = min(first, last)
    if least < known.mean() / 3 or unmetered.excess_probability(least, sd_kw, load_kw) < 0.5:
        return None
    hourly = known_means(excess_kw, grid, network.grid)
    read = ~np.isnan(hourly)
    nearest = unmetered.nearest_meters(hourly[read], network.residual[:, read])
    kwh, sd_kwh = 24 * float(known.mean()), 24 * sd_kw
    return UnmeteredLoad(
        kwh,
        max(kwh - NORMAL_P90 * sd_kwh, 0),
        kwh + NORMAL_P90 * sd_kwh,
        unmetered.excess_probability(known.mean(), sd_kw, load_kw),
        tuple(area.meters.ids[loads.rows[network.measured][nearest]].tolist()),
    )
