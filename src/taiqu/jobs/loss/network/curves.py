"""An area's curves as the arrays that the network's methods take."""

from dataclasses import dataclass

import numpy as np

from taiqu.core.area import Area, Curves
from taiqu.core.arrays import Floats, Ints, Mask, ratio
from taiqu.core.fill import by_rules
from taiqu.core.grid import Grid, restep
from taiqu.jobs.loss.balance.energy import REGISTER, meter_days
from taiqu.stats.robust import known_median

PHASES = ("A", "B", "C")
PHASE_SUFFIXES = ("_a", "_b", "_c")
FINEST_MINUTES = 15
LEAST_COVERED_SHARE = 0.8  # Of the customers' energy, by their measured curves.
SUMMING_SHARE = 0.01  # A curve of interval means sums to its register within this share.
LEVEL_SPREAD = 0.25  # A voltage that is further from the usual one is on another level.
LIVE_SHARE = 0.6  # Below this share of the usual voltage there is no supply.


@dataclass(frozen=True, eq=False)
class Loads:
    """The customers' power, with estimates in the gaps, and 0 while a meter is not listed."""

    grid: Grid
    rows: Ints  # Into the area's meters.
    kw: Floats  # [customer, time]
    gaps: Mask  # [customer, time]
    gap_variance: Floats  # [time], kW²: of the sum of the estimates.
    head_kw: Floats  # [time], NaN in gaps.

    @property
    def covered_share(self) -> float:
        """Of the customers' energy while the head was read, the share that their curves show."""
        read = (~np.isnan(self.head_kw)).astype(float)
        size = np.abs(self.kw)
        whole = (size @ read).sum()
        return float(((size * ~self.gaps) @ read).sum() / whole) if whole else 0.0


def means(values: Floats, source: Grid, target: Grid) -> Floats:
    """`restep`, with a faster way for whole blocks."""
    size, rest = divmod(len(source), len(target))
    if size < 2 or rest or target.step_minutes != size * source.step_minutes:
        return restep(values, source, target)
    blocks = values.reshape(-1, size) @ np.full(size, 1 / size, values.dtype)
    return blocks.reshape(*values.shape[:-1], len(target))


def known_means(values: Floats, source: Grid, target: Grid) -> Floats:
    """Interval means of the values that are known; NaN only where none is."""
    known = ~np.isnan(values)
    parts = (np.where(known, values, 0), known.astype(values.dtype))
    return ratio(*(means(part, source, target) for part in parts))


def has_customer_curves(area: Area) -> bool:
    return any((area.meters.role[curves.rows] == "customer").any() for curves in area.power())


def loads_of(area: Area) -> Loads:
    """On the coarsest grid that the curves share. A meter with none has its days' mean power."""
    role, power = area.meters.role, area.power()
    minutes = int(np.lcm.reduce([curves.grid.step_minutes for curves in power] or [60]))
    grid = area.grid(FINEST_MINUTES if FINEST_MINUTES % minutes == 0 else minutes)
    kw = np.full((len(role), len(grid)), np.nan)
    for curves in power:
        kw[curves.rows] = means(curves.values, curves.grid, grid)
    if not area.meters.listed.all():
        kw[~area.meters.listed[:, grid.day]] = 0
    has_head = area.meters.listed[role == "head"].any(axis=0)[grid.day]
    head_kw = np.where(has_head, kw[role == "head"].sum(axis=0), np.nan)
    rows = np.flatnonzero(role == "customer")
    filled, variance = _filled(area, rows, kw[rows], grid)
    return Loads(grid, rows, filled, np.isnan(kw[rows]), variance, head_kw)


def _filled(area: Area, rows: Ints, kw: Floats, grid: Grid) -> tuple[Floats, Floats]:
    """Estimates from each meter's own curve and registers, and the variance of their sum."""
    energy, gaps, lengths = meter_days(area), np.isnan(kw), np.diff(grid.edges)
    if not gaps.any():
        return kw, np.zeros(len(grid))
    mean_kw = (energy.imported.kwh - energy.exported.kwh)[rows] / (lengths * grid.step_hours)
    filled = by_rules(kw, grid, area.days)
    if (blank := gaps.all(axis=1)).any():
        filled[blank] = mean_kw[blank][:, grid.day]
    # What a day's register shows beyond its curve belongs to the day's gaps.
    counts, registered = grid.daily_sum(gaps), energy.source[rows] == REGISTER
    rest = mean_kw * lengths - grid.daily_sum(filled)
    whole = registered & (counts == 0)
    size = (np.abs(mean_kw) * lengths * whole).sum(axis=1)
    sums = ((np.abs(rest) * whole).sum(axis=1) <= SUMMING_SHARE * size)[:, None]
    settled = registered & (sums | (counts > lengths / 2))
    row, time = np.divmod(np.flatnonzero(gaps), len(grid))
    at = row, grid.day[time]
    filled[row, time] += (rest * settled)[at] / counts[at]
    variance = np.where(blank, np.square(mean_kw).mean(axis=1), filled.var(axis=1))
    return filled, np.bincount(time, variance[row] * (1 - settled[at] / counts[at]), len(grid))


def usual_level(volts: Floats) -> Floats:
    """Each row's median, outages apart; NaN if it has no voltage."""
    return known_median(np.where(volts > 0, volts, np.nan).astype(np.float32))


def phase_volts(area: Area, grid: Grid) -> Floats | None:
    """[meter, 3, time]: volts to neutral, NaN in gaps and outages; None without any.

    A meter's plain `volts` stands in the first place, if it reports no phases.
    """
    found: list[tuple[int, Curves]] = [
        (phase, curves)
        for phase, suffix in [(0, ""), *enumerate(PHASE_SUFFIXES)]
        for curves in area.channel("volts" + suffix)
    ]
    if not found:
        return None
    volts = np.full((len(area.meters), len(PHASES), len(grid)), np.nan, np.float32)
    levels = [usual_level(curves.values) for _, curves in found]
    usual = known_median(np.concatenate(levels))
    for (phase, curves), level in zip(found, levels, strict=True):
        scale = np.full(len(level), np.nan, np.float32)
        for factor in (1, 3**0.5, 3**-0.5):  # Some meters read between phases.
            scale[np.abs(level * factor / usual - 1) < LEVEL_SPREAD] = factor
        values = curves.values.astype(np.float32) * scale[:, None]
        values[values < LIVE_SHARE * usual] = np.nan
        volts[curves.rows, phase] = known_means(values, curves.grid, grid)
    return volts
