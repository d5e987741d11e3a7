"""What each series usually does at a time of day, judged from other days only."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from taiqu.core.arrays import Floats, Ints
from taiqu.core.calendar import Days
from taiqu.core.fill import like_day_weights
from taiqu.core.grid import Grid
from taiqu.jobs.repair.auto.similar_days import similar_day_profile
from taiqu.stats.ridge import solve_ridge

FLOAT32 = np.float32
TINY_WEIGHT = FLOAT32(1e-4)  # Of a series' mean, which counts only where no day has the slot.
VARIANTS = 5
FEWEST_METERS = 12  # Fewer cannot tell which days are alike.
BLEND_PRIOR_READINGS = 250  # The weight of the plain like-day profile in a blend.
EVEN_SPREAD = 0.05  # Of a series' overall variance, added at every time of day.


@dataclass(frozen=True, eq=False)
class DailyProfile:
    mean: Floats  # [series, time]
    spread: Floats  # [series, slot]: the deviation from `mean`, smooth over the day.
    slot_spread: Floats  # [series, slot]: the same, not smoothed.


def by_day(table: Floats, grid: Grid) -> Floats:
    """[series, day, slot], with 0 in an hour that clocks skip."""
    return grid.to_days(table) if grid.even else np.nan_to_num(grid.to_days(table))


@lru_cache(maxsize=32)
def _blur(sources: int, per_day: int, hours: float) -> Floats:
    """[source, slot]: a Gaussian mean around the clock, from a day of so many intervals."""
    apart = np.subtract.outer(
        *((np.arange(count) + 0.5) * 24 / count for count in (sources, per_day))
    )
    apart = np.abs((apart + 12) % 24 - 12)
    weights = np.exp(-0.5 * (apart / hours) ** 2) * (apart < 4 * hours)
    return (weights / weights.sum(axis=0)).astype(FLOAT32)


def _blurred(table: Floats, per_day: int, hours: float) -> Floats:
    """[series, day, slot], from [series, day, slot or hour]."""
    flat = table.reshape(-1, table.shape[2]) @ _blur(table.shape[2], per_day, hours)
    return flat.reshape(*table.shape[:2], per_day)


def _hourly_sums(table: Floats) -> Floats:
    """[series, day, hour], from [series, day, slot]."""
    per_day = table.shape[2]
    members = np.eye(24, dtype=FLOAT32)[np.arange(per_day) * 24 // per_day]
    return (table.reshape(-1, per_day) @ members).reshape(*table.shape[:2], 24)


def _mean_of_days(weights: Floats, values: Floats, known: Floats) -> Floats:
    totals, counts = weights @ values, weights @ known
    counts += TINY_WEIGHT
    return np.divide(totals, counts, out=totals)


def _day_weights(days: Days) -> list[Floats]:
    """[day, other day] for like days, the nearest days, all days and the same weekday."""
    apart = np.abs(np.subtract.outer(np.arange(len(days)), np.arange(len(days))))
    alike = np.equal.outer(days.working, days.working)
    near, far = np.exp(-apart / 1.5) + 1e-2 / (1 + apart), np.exp(-apart / 40)
    weekly = far * (alike * (apart % 7 == 0) + 0.1 * alike + 0.01)
    others = [weights * (apart > 0) for weights in (near, far, weekly)]
    return [weights.astype(FLOAT32) for weights in (like_day_weights(days), *others)]


def profile(
    values: Floats, known: Floats, grid: Grid, days: Days, meter: Ints | None = None
) -> DailyProfile:
    """From centred series that are 0 where `known` is.

    Timers give one home a sharp profile and chance gives another a ragged one, so each series gets
    its own least-squares blend of near and far days, sharp and blurred. Given each series'
    `meter`, the blend also has the days that the other meters found alike.
    """
    values, known, count = by_day(values, grid), by_day(known, grid), len(values)
    like_days, near_days, all_days, weekdays = _day_weights(days)
    like = _mean_of_days(like_days, values, known)
    if meter is not None and len(np.unique(meter)) >= FEWEST_METERS:
        similar = similar_day_profile(values, known, like, meter)
    else:
        similar = _mean_of_days(all_days, values, known)
    hourly = _hourly_sums(values), _hourly_sums(known)
    others = (
        _mean_of_days(weekdays, values, known),
        similar,
        _blurred(similar, grid.per_day, 0.5),
        _blurred(_mean_of_days(all_days, *hourly), grid.per_day, 1.0),
        _blurred(_mean_of_days(near_days, *hourly), grid.per_day, 3.0),
    )
    variants = [np.subtract(other, like, out=other).reshape(count, -1) for other in others]
    readings, flat_known = np.ones(len(days), FLOAT32) @ known, known.reshape(count, -1)

    gram, moment = np.empty((count, VARIANTS, VARIANTS)), np.empty((count, VARIANTS))
    departures = (values - like).reshape(count, -1)
    for first, variant in enumerate(variants):
        seen = variant * flat_known
        moment[:, first] = np.vecdot(seen, departures)
        for second in range(first, VARIANTS):
            gram[:, first, second] = gram[:, second, first] = np.vecdot(seen, variants[second])
    size = np.trace(gram, axis1=1, axis2=2) / VARIANTS / readings.sum(axis=1)
    blend = solve_ridge(gram, moment, BLEND_PRIOR_READINGS * size[:, None] + 1e-6).astype(FLOAT32)
    mean = like
    for weight, variant in zip(blend.T, variants, strict=True):
        mean += (weight[:, None] * variant).reshape(mean.shape)

    errors = (values - mean) * known
    squares = np.einsum("ijk,ijk->ik", errors, errors)
    overall = (squares.sum(axis=1) / readings.sum(axis=1))[:, None] + FLOAT32(1e-4)
    soft = _blur(grid.per_day, grid.per_day, 0.5)
    spread = np.sqrt((squares @ soft) / (readings @ soft + 1) + EVEN_SPREAD * overall)
    slot_spread = np.sqrt((squares + overall) / (readings + 1))
    return DailyProfile(grid.from_days(mean), spread, slot_spread)
