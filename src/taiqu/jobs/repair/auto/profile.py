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
TINY_WEIGHT = FLOAT32(
    1e-4
)  # The weight of a series' mean: it counts only where no day has the slot.
VARIANTS = 7
FEWEST_METERS = 12  # Fewer cannot tell which days are alike.
BLEND_PRIOR_READINGS = 250  # The weight of the plain like-day profile in a blend.
EVEN_SPREAD = 0.05  # Of a series' overall variance, added at every time of day.


@dataclass(frozen=True, eq=False)
class DailyProfile:
    mean: Floats  # [series, time]
    spread: Floats  # [series, slot]: the deviation from `mean`, smooth over the day.
    slot_spread: Floats  # [series, slot]: the same, not smoothed.
    like: Floats  # [series, day, slot]: the plain like-day profile.
    variants: Floats  # [series, variant, day × slot]: other profiles, less that one.


def by_day(table: Floats, grid: Grid) -> Floats:
    """[series, day, slot], with 0 in an hour that clocks skip."""
    return grid.to_days(table) if grid.even else np.nan_to_num(grid.to_days(table))


@lru_cache(maxsize=16)
def _blur(per_day: int, hours: float) -> Floats:
    """[slot, slot]: a Gaussian mean around the clock."""
    slots = np.arange(per_day)
    apart = np.abs((slots[:, None] - slots + per_day // 2) % per_day - per_day // 2) * 24 / per_day
    weights = np.exp(-0.5 * (apart / hours) ** 2) * (apart < 4 * hours)
    return (weights / weights.sum(axis=0)).astype(FLOAT32)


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
    like, near, far, weekly = ((w @ values) / (w @ known + TINY_WEIGHT) for w in _day_weights(days))
    similar: Floats = like
    if meter is not None and len(np.unique(meter)) >= FEWEST_METERS:
        similar = similar_day_profile(values, known, like, meter)
    blurred = (
        (source.reshape(-1, grid.per_day) @ _blur(grid.per_day, hours)).reshape(values.shape)
        for source, hours in ((similar, 0.5), (far, 1.0), (near, 3.0))
    )
    variants = np.empty((count, VARIANTS, *values.shape[1:]), FLOAT32)
    for place, variant in enumerate((near, far, weekly, similar, *blurred)):
        np.subtract(variant, like, out=variants[:, place])
    variants, readings = variants.reshape(count, VARIANTS, -1), known.sum(axis=1)

    seen, gram = variants * known.reshape(count, 1, -1), np.empty((count, VARIANTS, VARIANTS))
    for n in range(VARIANTS):
        gram[:, n, n:] = gram[:, n:, n] = np.vecdot(seen[:, n, None], seen[:, n:])
    moment = np.vecdot(seen, (values - like).reshape(count, 1, -1))
    size = np.trace(gram, axis1=1, axis2=2) / VARIANTS / readings.sum(axis=1)
    blend = solve_ridge(gram, moment, BLEND_PRIOR_READINGS * size[:, None] + 1e-6).astype(FLOAT32)
    mean = like + (blend[:, None] @ variants).reshape(values.shape)

    squares = (((values - mean) * known) ** 2).sum(axis=1)
    overall = (squares.sum(axis=1) / readings.sum(axis=1))[:, None] + FLOAT32(1e-4)
    soft = _blur(grid.per_day, 0.5)
    spread = np.sqrt((squares @ soft) / (readings @ soft + 1) + EVEN_SPREAD * overall)
    slot_spread = np.sqrt((squares + overall) / (readings + 1))
    return DailyProfile(grid.from_days(mean), spread, slot_spread, like, variants)
