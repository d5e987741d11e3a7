"""The network's inputs for each gap, scaled so that they mean the same for any meter."""

from dataclasses import dataclass

import numpy as np

from taiqu.core.arrays import Floats, Ints, Mask
from taiqu.core.fill import like_day_weights
from taiqu.jobs.repair.auto.autoregression import windows
from taiqu.jobs.repair.auto.gaussian import estimate
from taiqu.jobs.repair.auto.profile import FLOAT32, by_day
from taiqu.jobs.repair.panel import Panel, gaps_together

LEVEL_HOURS = (3, 12, 48)
LEVELS = 8
NEAR_STEPS = 6


@dataclass(frozen=True, eq=False)
class GapFeatures:
    """For each wanted cell. A fill is `base + unit × correction`."""

    base: Floats  # The Gaussian estimate, in the channel's own unit.
    unit: Floats
    candidates: Floats  # [candidate, cell]: other estimates, as corrections.
    covariates: Floats  # [covariate, cell]: what the weight of each candidate depends on.
    depth: Floats  # Steps to the nearest reading.


@dataclass(frozen=True, eq=False)
class StandardPanel:
    """Series with mean 0 and deviation 1, and 0 in gaps. The last may be the temperature."""

    values: Floats
    known: Floats  # 1 or 0.
    mean: Floats  # [series]
    deviation: Floats

    @staticmethod
    def of(panel: Panel) -> "StandardPanel":
        temp_c = panel.weather.on("temp_c", panel.grid)
        raw = [panel.values] if np.isnan(temp_c).all() else [panel.values, temp_c[None]]
        values = np.concatenate(raw, dtype=FLOAT32)
        gaps = np.isnan(values)
        known, least = (~gaps).astype(FLOAT32), np.fmin.reduce(values, axis=1)
        values -= least[:, None]  # First, so that a constant series becomes exactly 0.
        values[gaps] = 0
        readings = known.sum(axis=1)
        mean = values.sum(axis=1) / readings
        values -= mean[:, None]
        values *= known
        deviation = np.sqrt(np.vecdot(values, values) / readings)
        values /= np.where(deviation > 0, deviation, 1)[:, None]
        return StandardPanel(values, known, least + mean.astype(float), deviation.astype(float))


def _excluded_peers(panel: Panel, count: int) -> Mask:
    """[target, source]: series that go missing with the target, and the head meter's power.

    The head meter is left to reconciliation, which allows for the loss and is named in the result.
    """
    group, power = gaps_together(panel), panel.quantity == "kw"
    excluded, series = np.eye(count, dtype=bool), slice(len(group))
    excluded[series, series] = np.equal.outer(group, group)
    excluded[series, series] |= np.outer(power & ~panel.head, power & panel.head)
    return excluded


def _gap_ends(known: Floats, cell: Ints) -> tuple[Ints, Ints]:
    """The flat places of the readings before and after each cell; its own if there is none."""
    gaps, length = np.flatnonzero(known == 0), known.shape[1]
    starts = np.flatnonzero(np.diff(gaps + gaps // length, prepend=-2) != 1)
    first, last = gaps[starts], gaps[np.append(starts[1:], len(gaps)) - 1]
    run = np.searchsorted(first, cell, side="right") - 1
    before = np.where((first % length == 0)[run], cell, first[run] - 1)
    return before, np.where(((last + 1) % length == 0)[run], cell, last[run] + 1)


def _bridge(correlation: Floats, back: Floats, on: Floats) -> Floats:
    """The share of its deviation that a first-order autoregression keeps between two readings."""
    fade = 2 * np.log(correlation.clip(0.01, 0.999)).astype(FLOAT32)
    return np.sqrt(np.expm1(fade * back) * np.expm1(fade * on) / -np.expm1(fade * (back + on)))


def _analogues(
    panel: Panel, best: Floats, known: Floats, ends: tuple[Ints, Ints], unit: Floats
) -> tuple[Floats, Floats, Floats]:
    """Other days at this time, weighted by how like this day they were at the gap's two ends.

    Gives their mean, their deviation and their total weight. They capture appliances that are
    either on or off, which a linear estimate cannot.
    """
    grid, (series, time) = panel.grid, panel.cells
    days, seen = (
        by_day(table, grid).transpose(0, 2, 1).reshape(-1, len(panel.days))
        for table in (best, known)
    )
    first, start = series * grid.per_day, series * len(grid)
    distance = np.full((len(time), len(panel.days)), 0.1, FLOAT32)
    for end in ends:
        apart = days.take(first + grid.slot[end - start], axis=0)
        apart -= best.ravel()[end][:, None]
        apart *= apart
        apart /= (unit**2 * np.abs(end - start - time).clip(1)).astype(FLOAT32)[:, None]
        distance += apart
    distance *= distance
    weights = np.sqrt(like_day_weights(panel.days)).astype(FLOAT32).take(grid.day[time], axis=0)
    weights *= seen.take(first + grid.slot[time], axis=0)
    weights /= distance
    same = days.take(first + grid.slot[time], axis=0)
    total = weights @ np.ones(len(panel.days), FLOAT32) + FLOAT32(1e-6)
    mean = np.vecdot(weights, same) / total
    return mean, np.sqrt((np.vecdot(weights, same * same) / total - mean**2).clip(0)), total


def _between_levels(
    best: Floats, known: Floats, bottom: Floats, cell: Ints
) -> tuple[Floats, Floats, Floats]:
    """What a series read, at any time, between two values like those on either side of a cell.

    Gives the mean, the deviation and the count.
    """
    root = np.sqrt(np.abs(best - bottom[:, None]))
    thinned = np.sort(root[:, ::7], axis=1)
    root *= LEVELS / (thinned[:, int(0.98 * thinned.shape[1]), None] + FLOAT32(1e-3))
    level = np.minimum(root, LEVELS - 1).astype(np.int16)
    first = np.arange(len(best))[:, None] * LEVELS**2
    kind = np.roll(level, 1, axis=1) * np.int16(LEVELS) + np.roll(level, -1, axis=1) + first
    line = (np.roll(best, 1, axis=1) + np.roll(best, -1, axis=1)) / 2
    bump, kind = ((best - line) * known).ravel(), kind.ravel()
    count, total, squares = (
        np.bincount(kind, x)[kind[cell]] for x in (known.ravel(), bump, bump**2)
    )
    mean = line.take(cell) + total / (count + 3)
    return mean, np.sqrt(squares / (count + 1)), count.astype(float)


def gap_features(panel: Panel) -> GapFeatures:
    grid, scaled = panel.grid, StandardPanel.of(panel)
    known, readings = scaled.known, scaled.known.sum(axis=1)
    meter = np.append(panel.meter, 0)[: len(known)]
    volts = np.append(panel.quantity == "volts", False)[: len(known)]
    excluded = _excluded_peers(panel, len(known))
    gaussian = estimate(scaled.values, known, meter, volts, excluded, grid, panel.days)
    profile, best = gaussian.profile, gaussian.best
    departures, squared_errors = best - profile.mean, (best - gaussian.from_peers) ** 2 * known
    units = np.sqrt(squared_errors.sum(axis=1) / readings) + FLOAT32(1e-3)

    series, time = panel.cells
    cell, day, slot = series * len(grid) + time, grid.day[time], grid.slot[time]
    ends = _gap_ends(known, cell)
    steps = [
        np.where(end == cell, grid.per_day, np.abs(end - cell)).astype(FLOAT32) for end in ends
    ]
    unit = units[series] * _bridge(gaussian.autoregression[series, 1] / 2, *steps)
    base, mean, spread = best.take(cell), profile.mean.take(cell), profile.spread[series, slot]
    like, sums = profile.like[series, day, slot], np.cumsum(departures, axis=1)
    analogue, analogue_spread, analogue_weight = _analogues(panel, best, known, ends, unit)

    def level(hours: float) -> Floats:
        reach = max(int(hours / grid.step_hours), 1)
        back, on = np.minimum(time, reach), np.minimum(len(grid) - 1 - time, reach)
        return mean + (sums.take(cell + on) - sums.take(cell - back)) / (back + on).clip(1)

    def around(table: Floats, reach: int) -> Floats:
        return np.delete(windows(table, series, time, reach).T, reach, axis=0)

    bottom, top = scaled.values.min(axis=1), scaled.values.max(axis=1)
    between, between_spread, between_count = _between_levels(best, known, bottom, cell)
    before, after = best.take(ends[0]), best.take(ends[1])
    estimates = [
        *(mean, gaussian.from_self.take(cell), gaussian.from_peers.take(cell)),
        *(before, after, analogue, between, like),
        *around(best, 4),
        *around(profile.mean, 2),
        *(profile.variants[series, :, day * grid.per_day + slot].T + like),
        *map(level, LEVEL_HOURS),
    ]
    candidates = (np.array(estimates, FLOAT32) - base) / unit

    of_series = [
        *(np.log(units), np.log(profile.slot_spread.mean(axis=1)), bottom, np.log1p(top)),
        *gaussian.autoregression.T,
        *(2 * gaussian.peers.explained.T),
        np.log1p(np.vecdot(squared_errors, squared_errors) / readings / units**4) - 2,
        volts,
        np.full(len(known), np.log(grid.step_minutes / 15)),
    ]
    height, angle = (base - bottom[series]).clip(0), slot * FLOAT32(2 * np.pi / grid.per_day)
    near = np.ones(2 * NEAR_STEPS + 1, FLOAT32)
    near_errors, near_readings = (
        windows(x, series, time, NEAR_STEPS) @ near for x in (squared_errors, known)
    )
    unread_peers = ((gaussian.peers.slow**2 + gaussian.peers.quick**2) @ (1 - known)).take(cell)
    covariates = [
        *(base, mean, height / unit, np.log(height + 0.02), np.abs(before - after) / unit),
        *(np.log(spread / unit), np.log(profile.slot_spread[series, slot] / spread)),
        *(*np.log(steps), *np.equal(steps, 1), np.log(unit / units[series])),
        *(np.log(analogue_spread / unit + 0.02), np.log(analogue_weight + 0.01) / 2),
        *(np.log(between_spread / unit + 0.1), np.log1p(between_count) / 2 - 2),
        *(np.log(near_errors / (near_readings + 0.5) / unit**2 + 0.02) / 2, np.sqrt(unread_peers)),
        *(np.sin(angle), np.cos(angle), panel.days.working[day]),
        *np.array(of_series, FLOAT32).take(series, axis=1),
    ]
    deviation = scaled.deviation[series]
    base, unit = scaled.mean[series] + deviation * base, deviation * unit
    return GapFeatures(base, unit, candidates, np.array(covariates, FLOAT32), np.minimum(*steps))
