"""An area's curves as the arrays that the network's methods take."""

from dataclasses import dataclass

import numpy as np

from taiqu.core.area import Area, Curves
from taiqu.core.arrays import Floats, Ints, Mask, ratio
from taiqu.core.grid import Grid, restep
from taiqu.core.memo import once_per_area
from taiqu.jobs.loss.balance.energy import REGISTER, meter_days
from taiqu.stats.robust import known_median

PHASES = ("A", "B", "C")
PHASE_SUFFIXES = ("_a", "_b", "_c")
FINEST_MINUTES = 15
FADING_HOURS = 2  # For so long a customer's load stays about as far from its usual one.
SUMMING_SHARE = 0.015  # A curve of interval means sums to its register within this share.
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
    instant: bool  # Whether the curves are of instant values, which miss their registers' sums.
    lag_hours: float = 0  # How much later the head's curve ran, before it was moved.

    @property
    def covered_share(self) -> float:
        """Of the customers' energy while the head was read, the share that their curves show."""
        read, size = (~np.isnan(self.head_kw)).astype(np.float32), np.abs(self.kw)
        whole = (size @ read).sum()
        size *= self.gaps
        return float(1 - (size @ read).sum() / whole) if whole else 0.0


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
    total, share = (
        means(a, source, target) for a in (np.where(known, values, 0), known.astype(values.dtype))
    )
    return total / np.where(share > 0, share, np.nan)


def has_customer_curves(area: Area) -> bool:
    return any((area.meters.role[curves.rows] == "customer").any() for curves in area.power())


@once_per_area
def loads_of(area: Area) -> Loads:
    """On the coarsest grid that the curves share. A meter with none has its days' mean power."""
    role, power = area.meters.role, area.power()
    minutes = int(np.lcm.reduce([curves.grid.step_minutes for curves in power] or [60]))
    grid = area.grid(FINEST_MINUTES if FINEST_MINUTES % minutes == 0 else minutes)
    order = np.argsort(role != "customer", kind="stable")  # The customers first.
    place, kw = np.argsort(order), np.full((len(role), len(grid)), np.nan, np.float32)
    for curves in power:
        kw[place[curves.rows]] = means(curves.values, curves.grid, grid)
    for meter in np.flatnonzero(~area.meters.listed.all(axis=1)):
        kw[place[meter], ~area.meters.listed[meter, grid.day]] = 0
    has_head = area.meters.listed[role == "head"].any(axis=0)[grid.day]
    head_kw = np.where(has_head, kw[place[role == "head"]].sum(axis=0), np.nan)
    rows = np.flatnonzero(role == "customer")
    kw = kw[: len(rows)]
    gaps = np.isnan(kw)
    cells = np.flatnonzero(gaps)
    row = cells // len(grid)
    time = cells - row * len(grid)
    _fill(kw, cells, row, time, grid)
    settled_share, instant = _settle(
        area, rows, kw, cells, row * len(area.days) + grid.day[time], grid
    )
    # A meter with no curve at all is known only by its mean.
    variance = np.vecdot(kw, kw) / len(grid) - ~gaps.all(axis=1) * kw.mean(axis=1) ** 2
    gap_variance = np.bincount(time, variance.clip(0)[row] * (1 - settled_share), len(grid))
    return Loads(grid, rows, kw, gaps, gap_variance.astype(float), head_kw, instant)


def _fill(kw: Floats, cells: Ints, row: Ints, time: Ints, grid: Grid) -> None:
    """Estimate the gaps in place. They are given as flat `cells`, and by `row` and `time`.

    A gap gets the meter's mean for that time of day, plus the deviations at its two ends, which
    fade with the distance.
    """
    kw.ravel()[cells] = 0
    slots, table = row * grid.per_day + grid.slot[time], grid.to_days(kw)
    absent = np.bincount(slots, minlength=len(kw) * grid.per_day).reshape(len(kw), grid.per_day)
    total = np.ones(table.shape[1], np.float32) @ (table if grid.even else np.nan_to_num(table))
    usual = ratio(total, np.bincount(grid.slot, minlength=grid.per_day) - absent, 0)
    guess = usual.take(slots)
    firsts = np.flatnonzero((np.diff(cells, prepend=-2) > 1) | (time == 0))
    lengths, gap_row = np.diff(firsts, append=len(cells)), row[firsts]
    fading = np.exp(-np.arange(len(grid) + 1) * grid.step_hours / FADING_HOURS) / 2
    for beside in (time[firsts] - 1, time[firsts] + lengths):
        edge = beside.clip(0, len(grid) - 1)
        deviation = kw.take(gap_row * len(grid) + edge)
        deviation = (edge == beside) * (
            deviation - usual.take(gap_row * grid.per_day + grid.slot[edge])
        )
        guess += deviation.repeat(lengths) * fading[np.abs(time - edge.repeat(lengths))]
    kw.ravel()[cells] = guess.astype(kw.dtype)


def _settle(
    area: Area, rows: Ints, kw: Floats, cells: Ints, days: Ints, grid: Grid
) -> tuple[Floats, bool]:
    """Share what each day's energy shows beyond its curve among the day's gaps, in place.

    That is done where the curve sums to its register, or is mostly gaps. Gives the share of each
    gap's variance that it removes, and whether the area's curves fail to sum to their registers.
    The gaps' `cells` and `days` are flat indices into [customer, time] and [customer, day].
    """
    energy = meter_days(area)
    sums = (energy.imported.kwh - energy.exported.kwh)[rows] / grid.step_hours
    rest = sums - np.add.reduceat(kw, grid.edges[:-1], axis=1)
    counts = np.bincount(days, minlength=sums.size).reshape(sums.shape)
    registered = energy.source[rows] == REGISTER
    mismatch, size = (np.abs([rest, sums]) * (registered & (counts == 0))).sum(axis=2)
    summing = (mismatch <= SUMMING_SHARE * size)[:, None]
    share = ((registered & summing) | (counts > np.diff(grid.edges) / 2)) / np.maximum(counts, 1)
    kw.ravel()[cells] += (rest * share).astype(kw.dtype).take(days)
    return share.take(days), bool(mismatch.sum() > SUMMING_SHARE * size.sum())


def sole_head(area: Area) -> int | None:
    """The row of the head meter in service, if there is just one."""
    rows = np.flatnonzero((area.meters.role == "head") & area.meters.listed[:, -1])
    return int(rows[0]) if len(rows) == 1 else None


def usual_level(volts: Floats) -> Floats:
    """Each row's median, outages apart; NaN if it has no voltage."""
    sample = volts[:, :: 7 if volts.shape[1] > 1000 else 1]
    return known_median(np.where(sample > 0, sample, np.nan))


def phase_volts(area: Area, grid: Grid) -> Floats:
    """[meter, 3, time]: volts to neutral, NaN in gaps and outages.

    A meter's plain `volts` stands in the first place, if it reports no phases.
    """
    found: list[tuple[int, Curves]] = [
        (phase, curves)
        for phase, suffix in [(0, ""), *enumerate(PHASE_SUFFIXES)]
        for curves in area.channel("volts" + suffix)
    ]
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
