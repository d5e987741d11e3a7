"""Boosted trees, pooled over the fleet, for what the regression's misses still have in common."""

from functools import lru_cache
from typing import Any

import numpy as np

from taiqu.core.arrays import Floats
from taiqu.core.extras import import_needed
from taiqu.jobs.forecast.auto.course import Course
from taiqu.jobs.forecast.auto.hours import HOURS, level
from taiqu.jobs.forecast.past import Past, filled, shifted

MOST_ROWS = 40_000
FEWEST_DAYS = 35
MOST_ROUNDS = 60
PARAMETERS = {
    "objective": "huber",
    "alpha": 0.3,
    "learning_rate": 0.12,
    "num_leaves": 31,
    "min_data_in_leaf": 60,
    "feature_fraction": 0.4,
    "extra_trees": True,
    "max_bin": 31,
    "bin_construct_sample_cnt": 5000,
    "force_col_wise": True,
    "deterministic": True,
    "num_threads": 1,
    "verbose": -1,
}
BORROWED = ("latest_level", "latest_smooth", "days_level", "month", "month_level", "weekday",
            "kind", "kind_lately_smooth", "calendar", "weather", "weather_level", "similar",
            "last_1_for_24", "last_8_for_100")  # fmt: skip


def inputs(course: Course, steps: Floats, days: slice) -> Floats:
    """[day, hour, input], with load measured from the regression's forecast in units of noise."""
    found, origin, series = course.features, course.origin, course.series
    calendar, noise = series.history.days, found.noise[days]
    forecast = (found.base + steps * found.noise)[days]
    seen, misses = origin.seen(series.warped), Past(origin.seen(found.target - steps))
    week = np.stack([filled(shifted(seen, back, np.nan)[days], forecast) for back in range(7)])
    latest, missed = week[0], filled(misses.table[days], 0)
    last, least = latest[:, [origin.cut(24) - 1]], week.min(axis=(0, 2))[:, None]
    loads = (
        *np.sort(week, axis=0)[[0, 3, 6]],
        latest,
        last,
        level(forecast),
        least,
        week.max(axis=(0, 2))[:, None],
        latest.min(axis=1, keepdims=True),
        latest.max(axis=1, keepdims=True),
        filled(shifted(series.warped, origin.whole_weeks_days, np.nan)[days], forecast),
    )
    temp_c = np.zeros_like(steps) if course.effects.temp_c is None else course.effects.temp_c
    warming = (temp_c - filled(origin.seen(temp_c), temp_c))[days]
    columns = (
        *((load - forecast) / noise for load in loads),
        (last - least) / noise,
        level(latest - forecast) / noise,
        latest.std(axis=1, keepdims=True) / noise,
        steps[days],
        noise,
        HOURS,
        found.ahead_hours,
        *(kind[days, None] for kind in (calendar.weekday, calendar.working, calendar.holiday)),
        missed,
        level(missed),
        level(np.abs(missed)),
        Past(np.abs(misses.table)).mean(10, 1)[days],
        Past(np.sign(misses.table)).mean(14, 1)[days],
        temp_c[days],
        warming,
        level(warming),
        *(found.columns[name][days] for name in BORROWED),
    )
    table = np.empty((len(columns), *forecast.shape), np.float32)
    for row, column in zip(table, columns, strict=True):
        row[:] = column
    return table.transpose(1, 2, 0)


def fit(rows: Floats, misses: Floats, days: int, seed: int) -> bytes:
    """LightGBM's text, or nothing. Areas miss together, so it is `days` that limits its size."""
    if days < FEWEST_DAYS:
        return b""
    lightgbm = import_needed("lightgbm")
    rounds = min(days // 2 - 7, MOST_ROUNDS)
    trees = lightgbm.train(PARAMETERS | {"seed": seed}, lightgbm.Dataset(rows, misses), rounds)
    return trees.model_to_string().encode()


@lru_cache(maxsize=1)
def _loaded(text: bytes) -> Any:
    return import_needed("lightgbm").Booster(model_str=text.decode())


def corrected(course: Course, steps: Floats, day: int, text: bytes) -> Floats:
    """`steps`, with the trees' correction on one day; less of it far ahead, where they overfit."""
    if not text:
        return steps
    rows, steps = inputs(course, steps, slice(day, day + 1))[0], steps.copy()
    steps[day] += _loaded(text).predict(rows, num_threads=1) / course.origin.lead_days**0.5
    return steps
