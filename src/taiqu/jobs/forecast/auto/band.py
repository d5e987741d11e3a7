"""P10 and P90: a pooled quantile regression on the size and side of an area's own past misses."""

import numpy as np

from taiqu.core.arrays import Floats
from taiqu.jobs.forecast.auto.course import Course
from taiqu.jobs.forecast.auto.drivers import unusual
from taiqu.jobs.forecast.auto.hours import hourly, level, smoothing
from taiqu.jobs.forecast.history import QUANTILES
from taiqu.jobs.forecast.past import Past, fading, filled

UNTRIED_MISS = 0.15  # Of the mean load: what is assumed until forecasts have been put to the test.
UNTRIED_DAYS = 3
SPELLS_DOUBT = 4
LEAST_MISS = 1e-4
# Per input, for P10 and P90. For normal errors P90 is 1.6 times the mean miss.
STARTING = np.array([[-1.6, 0, 0, 0, 0, 0, 0, -0.4, -1.5, 0], [1.6, 0, 0, 0, 0, 0, 0, 0.4, 1.5, 0]])
STARTING_ROWS = 100


def inputs(course: Course, curves: Floats) -> tuple[Floats, Floats]:
    """The usual miss [day, hour], and [day, hour, input] for the band's edges in that unit."""
    origin, misses = course.origin, course.misses(curves)
    sizes, sides = (Past(origin.seen(hourly(table))) for table in (np.abs(misses), misses))
    total, days = sizes.sums(fading(len(curves), 20))
    doubt = (1 - days / UNTRIED_DAYS).clip(0)
    untried = UNTRIED_MISS * origin.lead_days**0.2
    usual = ((total + doubt * untried) / (days + doubt) @ smoothing(1)).clip(LEAST_MISS)
    load = np.abs(hourly(curves)) + 0.1
    found = course.features

    def against_usual(size: Floats, scale: Floats) -> Floats:
        return filled(size / scale, 1).clip(0, 4) - 1

    columns = (
        1,
        against_usual(level(usual), usual),
        against_usual(sizes.overall(1.5, np.nan), level(usual)),
        against_usual(sizes.mean(4), usual) @ smoothing(2),
        against_usual(load, Past(origin.seen(load)).mean(20)),
        np.abs(found.columns["weather"]).clip(max=4),
        np.abs(found.columns["latest_smooth"]).clip(max=4),
        unusual(course.series.history.days)[:, None],
        1 / (1 + level(days)),
        (sides.mean(20, 3) @ smoothing(1) / usual).clip(-1, 1),
    )
    return usual, np.stack(np.broadcast_arrays(*columns), axis=-1, dtype=np.float32)


def fit(rows: Floats, misses: Floats) -> Floats:
    """[edge, input], by reweighted least squares on the pinball loss."""
    edges = STARTING.copy()
    for edge, quantile in enumerate(QUANTILES[::2]):
        pull = STARTING_ROWS * np.eye(rows.shape[1]) * 0.2
        tilt = (2 * quantile - 1) * rows.sum(axis=0, dtype=float) + pull @ STARTING[edge]
        for _ in range(40):
            weighted = rows.T / (np.abs(misses - rows @ edges[edge]) + 0.01)
            edges[edge] = np.linalg.solve(weighted @ rows + pull, weighted @ misses + tilt)
    return edges


def margins(course: Course, curves: Floats, day: int, edges: Floats) -> Floats:
    """[edge, slot]: from the forecast down to P10, and up to P90."""
    usual, rows = inputs(course, curves)
    low, high = edges @ rows[day].T
    hours = np.stack([low.clip(max=-0.4), high.clip(0.4)]) * usual[day]
    # Misses far ahead come in spells, so a short history has shown few of the bad ones.
    spells = course.series.learnt_days / min(course.origin.lead_days, 7)
    hours *= 1 + SPELLS_DOUBT * (1 - 1 / course.origin.lead_days) / (spells + SPELLS_DOUBT)
    # Within the hour, misses are largest where time switches act.
    spreading, sizes = smoothing(0.4, curves.shape[1]), np.abs(course.misses(curves))
    fine = (
        Past(sizes / (usual @ spreading) - 1)
        .weighted(fading(len(curves), 20)[[day]], 15)
        .clip(-1, 1)
    )
    return hours @ spreading * (1 + fine - hourly(fine) @ spreading).clip(0.5)
