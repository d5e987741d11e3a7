"""P10 and P90: a pooled quantile regression on the size and side of an area's own past errors."""

import numpy as np

from taiqu.core.arrays import Floats
from taiqu.jobs.forecast.auto.drivers import unusual
from taiqu.jobs.forecast.auto.lead import LeadModel
from taiqu.jobs.forecast.past import FadingMeans, fading, filled
from taiqu.stats.bands import QUANTILES
from taiqu.stats.hours import hourly, level, smoothing
from taiqu.stats.ridge import solve_ridge

PRIOR_ERROR = 0.15  # Of the mean load: assumed until there are past errors.
PRIOR_DAYS = 3
PRIOR_SPELLS = 4
LEAST_ERROR = 1e-4
# Per input, for P10 and P90. For normal errors P90 is 1.6 times the mean error.
STARTING = np.array([[-1.6, 0, 0, 0, 0, 0, 0, -0.4, -1.5, 0], [1.6, 0, 0, 0, 0, 0, 0, 0.4, 1.5, 0]])
STARTING_PENALTY = 20  # About the weight of 100 rows.


def inputs(lead: LeadModel, curves: Floats) -> tuple[Floats, Floats]:
    """The usual error [day, hour], and [day, hour, input] for the band's edges in that unit."""
    origin, errors = lead.origin, lead.errors(curves)
    sizes, sides = (FadingMeans(origin.seen(hourly(table))) for table in (np.abs(errors), errors))
    total, days = sizes.sums(fading(len(curves), 20))
    prior_weight = (1 - days / PRIOR_DAYS).clip(0)
    prior_error = PRIOR_ERROR * origin.lead_days**0.2
    usual = ((total + prior_weight * prior_error) / (days + prior_weight) @ smoothing(1)).clip(
        LEAST_ERROR
    )
    load = np.abs(hourly(curves)) + 0.1
    features = lead.features

    def against_usual(size: Floats, scale: Floats) -> Floats:
        return filled(size / scale, 1).clip(0, 4) - 1

    columns = (
        1,
        against_usual(level(usual), usual),
        against_usual(sizes.overall(1.5, np.nan), level(usual)),
        against_usual(sizes.mean(4), usual) @ smoothing(2),
        against_usual(load, FadingMeans(origin.seen(load)).mean(20)),
        np.abs(features.columns["weather"]).clip(max=4),
        np.abs(features.columns["latest_smooth"]).clip(max=4),
        unusual(lead.load.history.days)[:, None],
        1 / (1 + level(days)),
        (sides.mean(20, 3) @ smoothing(1) / usual).clip(-1, 1),
    )
    return usual, np.stack(np.broadcast_arrays(*columns), axis=-1, dtype=np.float32)


def fit(rows: Floats, errors: Floats) -> Floats:
    """[edge, input], by reweighted least squares on the pinball loss."""
    edges = STARTING.copy()
    for edge, quantile in enumerate(QUANTILES[::2]):
        tilt = (2 * quantile - 1) * rows.sum(axis=0, dtype=float)
        for _ in range(40):
            weighted = rows.T / (np.abs(errors - rows @ edges[edge]) + 0.01)
            gram, moment = weighted @ rows, weighted @ errors + tilt
            edges[edge] = solve_ridge(gram, moment, STARTING_PENALTY, STARTING[edge])
    return edges


def margins(lead: LeadModel, curves: Floats, day: int, edges: Floats) -> Floats:
    """[edge, slot]: from the forecast down to P10, and up to P90."""
    usual, rows = inputs(lead, curves)
    low, high = edges @ rows[day].T
    hours = np.stack([low.clip(max=-0.4), high.clip(0.4)]) * usual[day]
    # A short history has shown few independent errors, and fewer still of those far ahead.
    spells = lead.load.training_days / min(lead.origin.lead_days, 7)
    hours *= 1 + PRIOR_SPELLS / (spells + PRIOR_SPELLS)
    # Within the hour, errors are largest where time switches act.
    spreading, sizes = smoothing(0.4, curves.shape[1]), np.abs(lead.errors(curves))
    fine = (
        FadingMeans(sizes / (usual @ spreading) - 1)
        .weighted(fading(len(curves), 20)[[day]], 15)
        .clip(-1, 1)
    )
    return hours @ spreading * (1 + fine - hourly(fine) @ spreading).clip(0.5)
