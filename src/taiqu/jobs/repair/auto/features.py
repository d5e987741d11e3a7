"""The network's inputs for each gap, scaled so that they mean the same for any meter."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from taiqu.core.arrays import Floats, Ints, Mask
from taiqu.core.fill import like_day_weights
from taiqu.core.grid import Grid
from taiqu.core.weather import Weather
from taiqu.jobs.repair.auto.gaussian import estimate
from taiqu.jobs.repair.auto.profile import FLOAT32, by_day
from taiqu.jobs.repair.panel import Panel, gaps_together

LEVELS = 8


@dataclass(frozen=True, eq=False)
class GapFeatures:
    """For each wanted cell. A fill is `base + unit × correction`."""

    base: Floats  # The Gaussian estimate, in the channel's own unit.
    unit: Floats
    candidates: Floats  # [candidate, cell]: other estimates, as corrections.
    covariates: Floats  # [covariate, cell]: what the weight of each candidate depends on.
    depth: Floats  # Steps to the nearest reading.


@lru_cache(maxsize=4)
def _temperature_c(weather: Weather, grid: Grid) -> Floats:
    """Cached, as the areas of a batch mostly share it."""
    return weather.on("temp_c", grid)


@dataclass(frozen=True, eq=False)
class StandardPanel:
    """Series with mean 0 and deviation 1, and 0 in gaps. The last may be the temperature."""

    values: Floats
    known: Floats  # 1 or 0.
    mean: Floats  # [series]
    deviation: Floats

    @staticmethod
    def of(panel: Panel) -> "StandardPanel":
        temp_c = _temperature_c(panel.weather, panel.grid)
        raw = [panel.values] if np.isnan(temp_c).all() else [panel.values, temp_c[None]]
        values = np.concatenate(raw, dtype=FLOAT32)
        gaps = np.isnan(values)
        known, least = (~gaps).astype(FLOAT32), np.fmin.reduce(values, axis=1)
        values -= least[:, None]  # First, so that a constant series becomes exactly 0.
        values[gaps] = 0
        readings = np.vecdot(known, known)
        mean = np.vecdot(values, known) / readings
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


def _bridge(correlation: Floats, back: Floats, on: Floats) -> Floats:
    """The share of its deviation that a first-order autoregression keeps between two readings."""
    fade = 2 * np.log(correlation.clip(0.01, 0.999)).astype(FLOAT32)
    return np.sqrt(np.expm1(fade * back) * np.expm1(fade * on) / -np.expm1(fade * (back + on)))


def _analogues(
    panel: Panel, best: Floats, known: Floats, ends: tuple[Ints, Ints], unit: Floats
) -> tuple[list[Floats], list[Floats]]:
    """Other days at this time, weighted by how like this day they were at the gap's two ends.

    Gives candidates and covariates. They capture appliances that are either on or off, which a
    linear estimate cannot.
    """
    grid, (series, time) = panel.grid, panel.cells
    days, seen = (
        by_day(table, grid).transpose(0, 2, 1).reshape(-1, len(panel.days))
        for table in (best, known)
    )
    first, start = series * grid.per_day, series * len(grid)
    distance, offsets = np.full((len(time), len(panel.days)), 0.1, FLOAT32), []
    for end in ends:
        # How far each day lay above this one, counted less the farther away the end is.
        offset = days.take(first + grid.slot[end - start], axis=0)
        offset -= best.take(end)[:, None]
        scale = 1 / np.sqrt(np.abs(end - start - time).clip(1), dtype=FLOAT32)
        offset *= (scale / unit)[:, None]
        distance += offset * offset
        offsets.append(offset)
    distance *= distance
    place = first + grid.slot[time]
    weights = np.sqrt(like_day_weights(panel.days)).astype(FLOAT32).take(grid.day[time], axis=0)
    weights *= seen.take(place, axis=0)
    weights /= distance
    same, total = days.take(place, axis=0), weights @ np.ones(len(panel.days), FLOAT32) + 1e-6

    def weighted_mean(table: Floats) -> Floats:
        return np.einsum("ij,ij->i", weights, table) / total

    mean = weighted_mean(same)
    spread = np.sqrt((weighted_mean(np.square(same, out=same)) - mean**2).clip(0))
    shifted = [mean - unit * weighted_mean(offset) for offset in offsets]
    return [mean, *shifted], [np.log(spread / unit + 0.02), np.log(total + 0.01) / 2]


def _between_levels(
    best: Floats, known: Floats, bottom: Floats, cell: Ints, unit: Floats
) -> tuple[list[Floats], list[Floats]]:
    """What a series read, at any time, between two values like those on either side of a cell.

    Gives candidates and covariates. The second candidate is a high reading: the load when on.
    """
    root = best - bottom[:, None]
    root = np.sqrt(np.abs(root, out=root), out=root)
    thinned = np.sort(root[:, ::7], axis=1)
    high = thinned[:, int(0.98 * thinned.shape[1])] + FLOAT32(1e-3)
    root *= LEVELS / high[:, None]
    level = root.clip(0, LEVELS - 1, out=root).astype(np.int8)
    pair, line = np.zeros(best.shape, np.int8), best.copy()
    pair[:, 1:-1] = level[:, :-2] * LEVELS + level[:, 2:]
    line[:, 1:-1] = (best[:, :-2] + best[:, 2:]) / 2
    kind = (pair + np.arange(len(best))[:, None] * LEVELS**2).ravel()
    bump, sums = ((best - line) * known).ravel(), np.zeros((3, len(best) * LEVELS**2), FLOAT32)
    for totals, terms in zip(sums, (known.ravel(), bump, bump * bump), strict=True):
        np.add.at(totals, kind, terms)
    count, total, squares = sums.take(kind[cell], axis=1)
    mean, spread = line.take(cell) + total / (count + 3), np.sqrt(squares / (count + 1))
    top = (bottom + high**2)[cell // best.shape[1]]
    return [mean, top], [np.log(spread / unit + 0.1), np.log1p(count) / 2 - 2]


def gap_features(panel: Panel) -> GapFeatures:
    grid, scaled = panel.grid, StandardPanel.of(panel)
    known, readings = scaled.known, np.vecdot(scaled.known, scaled.known)
    meter = np.append(panel.meter, 0)[: len(known)]
    volts = np.append(panel.quantity == "volts", False)[: len(known)]
    excluded = _excluded_peers(panel, len(known))
    gaussian = estimate(scaled.values, known, meter, volts, excluded, grid, panel.days)
    profile, best = gaussian.profile, gaussian.best
    squared_errors = np.square(best - gaussian.from_peers)
    units = np.sqrt(np.vecdot(squared_errors, known) / readings) + FLOAT32(1e-3)

    series, time = panel.cells
    cell, day, slot = series * len(grid) + time, grid.day[time], grid.slot[time]
    gaps = gaussian.gaps
    wanted = panel.wanted.take(gaps.cell[gaps.series < len(panel.wanted)]).nonzero()[0]
    ends = gaps.before[wanted], gaps.after[wanted]
    steps = [
        np.where(end == cell, grid.per_day, np.abs(end - cell)).astype(FLOAT32) for end in ends
    ]
    unit = units[series] * _bridge(gaussian.autoregression[series, 1] / 2, *steps)
    base, mean, spread = best.take(cell), profile.mean.take(cell), profile.spread[series, slot]
    near = {n: cell - time + (time + n).clip(0, len(grid) - 1) for n in (-2, -1, 1, 2)}
    bottom, top = scaled.values.min(axis=1), scaled.values.max(axis=1)
    analogues = _analogues(panel, best, known, ends, unit)
    between = _between_levels(best, known, bottom, cell, unit)
    before, after = best.take(ends[0]), best.take(ends[1])
    estimates = [
        *analogues[0],
        *between[0],
        *(mean, mean + gaussian.departures.take(cell), gaussian.from_peers.take(cell)),
        *(before, after, bottom[series]),
        *(best.take(places) for places in near.values()),
        *(table.take(near[n]) for table in (profile.mean, gaussian.from_peers) for n in (-1, 1)),
    ]
    candidates = np.array(estimates, FLOAT32)
    candidates -= base
    candidates /= unit

    squared_errors *= known
    of_series = [
        *(np.log(units), np.log(profile.slot_spread.mean(axis=1)), bottom, np.log1p(top)),
        *gaussian.autoregression.T,
        *(2 * gaussian.peers.explained.T),
        np.log1p(np.vecdot(squared_errors, squared_errors) / readings / units**4) - 2,
        volts,
        np.full(len(known), np.log(grid.step_minutes / 15)),
    ]
    height, angle = (
        (base - bottom[series]).clip(0),
        slot.astype(FLOAT32) * (2 * np.pi / grid.per_day),
    )
    covariates = [
        *(base, mean, height / unit, np.log(height + 0.02), np.abs(before - after) / unit),
        *(np.log(spread / unit), np.log(profile.slot_spread[series, slot] / spread)),
        *(*np.log(steps), *np.equal(steps, 1), np.log(unit / units[series])),
        *analogues[1],
        *between[1],
        *(np.sin(angle), np.cos(angle), panel.days.working[day]),
        *np.array(of_series, FLOAT32).take(series, axis=1),
    ]
    deviation = scaled.deviation[series]
    base, unit = scaled.mean[series] + deviation * base, deviation * unit
    return GapFeatures(base, unit, candidates, np.array(covariates, FLOAT32), np.minimum(*steps))
