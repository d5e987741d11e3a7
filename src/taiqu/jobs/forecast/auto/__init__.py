"""The default forecaster: per-area regressions drawn towards the fleet's, then pooled trees.

The model holds only what is pooled. Each area's own part is learnt afresh at every forecast.
"""

import json
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from taiqu.core.arrays import Floats
from taiqu.core.settings import Settings
from taiqu.core.step import Model
from taiqu.jobs.forecast.auto import band, trees
from taiqu.jobs.forecast.auto.course import Course, Series
from taiqu.jobs.forecast.history import Forecast, History
from taiqu.jobs.forecast.past import Origin

POOLED_DAYS = 100  # The fleet's say in an area's regression, as days of its own data.
MOST_COURSES = 64  # Areas times days ahead, in one fit.
MOST_BAND_ROWS = 30_000


def fit(sample: Sequence[History], settings: Settings) -> Model:
    random, leads = np.random.default_rng(settings.seed), []
    fleet, for_trees = [Series(history) for history in sample], []
    count = min(len(fleet), max(MOST_COURSES // settings.days, 8))
    for ahead in range(settings.days):
        courses = [_course(fleet[(ahead * count + i) % len(fleet)], ahead) for i in range(count)]
        pooled, for_band = _pooled(courses), []
        for course in courses:
            steps = course.steps(pooled)
            rows, misses = trees.inputs(course, steps, slice(None)), course.features.target - steps
            for_trees.append(_some(rows, misses, trees.MOST_ROWS // count // settings.days, random))
            for_band.append(
                _some(*_band_rows(course, steps, random), MOST_BAND_ROWS // count, random)
            )
        edges = band.fit(*_joined(for_band)) if for_band else band.STARTING
        leads.append({"pooled": np.asarray(pooled).tolist(), "edges": edges.tolist()})
    days = max((series.learnt_days for series in fleet), default=0)
    text = trees.fit(*_joined(for_trees), days, settings.seed) if fleet else b""
    return {"leads.json": json.dumps(leads).encode(), "trees.txt": text}


def predict(history: History, model: Model, settings: Settings) -> Forecast:
    series, leads, quantiles, errors = Series(history), _leads(model["leads.json"]), [], []
    for day in history.wanted_days:
        origin = Origin.of(day, series.known_stop, history.per_day)
        course, lead = Course(series, day, origin), leads[min(origin.lead_days, len(leads)) - 1]
        steps = trees.corrected(course, course.steps(lead["pooled"]), day, model["trees.txt"])
        curves = course.curves(steps)
        low, high = band.margins(course, curves, day, lead["edges"])
        quantiles.append([curves[day] + low, curves[day], curves[day] + high])
        errors.append(history.latest(course.misses(curves)))
    kw = np.array(quantiles, float).swapaxes(0, 1) * series.scale_kw
    return Forecast(kw, np.array(errors) * series.scale_kw)


@lru_cache(maxsize=1)
def _leads(stored: bytes) -> list[dict[str, Floats]]:
    return [{name: np.array(value) for name, value in lead.items()} for lead in json.loads(stored)]


def _course(series: Series, ahead: int) -> Course:
    """At the lead of an area whose readings are up to date."""
    day = series.history.wanted_days[ahead]
    known_share = Origin.of(day, series.known_stop, series.history.per_day).known_share
    return Course(series, day, Origin(ahead + 1, known_share))


def _pooled(courses: Sequence[Course]) -> Floats | float:
    """The fleet's cross products. A lone area's would only hand it its own future."""
    days = sum(np.isfinite(course.features.target).sum() / 24 for course in courses)
    if len(courses) < 2 or not days:
        return 0.0
    share = min(POOLED_DAYS / days, 1) * (1 - 1 / len(courses))
    return share * np.sum([course.products() for course in courses], axis=0)


def _band_rows(course: Course, steps: Floats, random: np.random.Generator) -> tuple[Floats, Floats]:
    """For each hour, the band's inputs and the miss of one reading within it."""
    curves = course.curves(steps)
    usual, rows = band.inputs(course, curves)
    slots = (np.arange(24) + random.random(usual.shape)) * curves.shape[1] / 24
    return rows, np.take_along_axis(course.misses(curves), slots.astype(int), axis=1) / usual


def _some(
    rows: Floats, misses: Floats, count: int, random: np.random.Generator
) -> tuple[Floats, Floats]:
    """At most `count` of the hours that have a miss, as [row, input] and [row]."""
    chosen = random.permutation(np.flatnonzero(np.isfinite(misses)))[:count]
    return rows[np.divmod(chosen, 24)], misses.ravel()[chosen]


def _joined(parts: Sequence[tuple[Floats, Floats]]) -> tuple[Floats, Floats]:
    return np.concatenate([rows for rows, _ in parts]), np.concatenate([miss for _, miss in parts])
