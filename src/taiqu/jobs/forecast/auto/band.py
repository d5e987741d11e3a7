"""P10 and P90: a pooled quantile regression on the size and side of an area's own past errors."""

import numpy as np

from taiqu.core.arrays import Floats
from taiqu.jobs.forecast.auto.drivers import unusual
from taiqu.jobs.forecast.auto.lead import LeadModel
from taiqu.jobs.forecast.past import FadingMeans, as_rows, fading, filled
from taiqu.stats.bands import QUANTILES
from taiqu.stats.hours import hourly, level, smoothing
from taiqu.stats.ridge import solve_ridge

PRIOR_ERROR = 0.15  # Of the mean load: assumed until there are past errors.
PRIOR_DAYS = 3
PRIOR_SPELLS = 4
LEAST_ERROR = 1e-4
# Per input, for P10 and P90. For normal errors P90 is 1.6 times the mean error.
STARTING = np.array([[-1.6, 0, 0, 0, 0, 0, 0, -0.4, -1.5, 0], [1.6, 0, 0, 0, 0, 0, 0, 0.4, 1.5, 0]])
ROUNDS = 25
STARTING_PENALTY = 20  # About the weight of 100 rows.


def inputs(
    lead: LeadModel, curves: Floats, errors: Floats, start: int = 0
) -> tuple[Floats, Floats]:
    """The usual error [day, hour], and [day from `start` on, hour, input] for the band's edges."""
    origin, columns = lead.origin, lead.features.columns
    sizes, sides = (FadingMeans(origin.seen(hourly(table))) for table in (np.abs(errors), errors))
    total, days = sizes.sums(fading(len(curves), 20))
    prior_weight = (1 - days / PRIOR_DAYS).clip(0)
    prior_error = PRIOR_ERROR * origin.lead_days**0.2
    usual = ((total + prior_weight * prior_error) / (days + prior_weight) @ smoothing(1)).clip(
        LEAST_ERROR
    )
    load, late = np.abs(hourly(curves)) + 0.1, usual[start:]

    def against_usual(size: Floats, scale: Floats) -> Floats:
        return np.minimum(filled(size / scale, 1), 4) - 1

    parts = (
        1,
        against_usual(level(late), late),
        against_usual(sizes.overall(1.5, np.nan)[start:], level(late)),
        against_usual(sizes.mean(4, start=start), late) @ smoothing(2),
        against_usual(load[start:], FadingMeans(origin.seen(load)).mean(20, start=start)),
        np.minimum(np.abs(columns["weather"][start:]), 4),
        np.minimum(np.abs(columns["latest_smooth"][start:]), 4),
        unusual(lead.load.history.days)[start:, None],
        1 / (1 + level(days[start:])),
        (sides.mean(20, 3, start=start) @ smoothing(1) / late).clip(-1, 1),
    )
    return usual, as_rows(parts, late.shape)


def fit(rows: Floats, errors: Floats) -> Floats:
    """[edge, input], by reweighted least squares on the pinball loss."""
    edges, columns, errors = (
        STARTING.copy(),
        np.ascontiguousarray(rows.T),
        errors.astype(np.float32),
    )
    for edge, quantile in enumerate(QUANTILES[::2]):
        tilt = (2 * quantile - 1) * columns.sum(axis=1, dtype=float)
        for _ in range(ROUNDS):
            weighted = columns / (np.abs(errors - edges[edge].astype(np.float32) @ columns) + 0.01)
            gram, moment = weighted @ columns.T, weighted @ errors + tilt
            edges[edge] = solve_ridge(gram, moment, STARTING_PENALTY, STARTING[edge])
    return edges


def margins(lead: LeadModel, curves: Floats, errors: Floats, day: int, edges: Floats) -> Floats:
    """[edge, slot]: from the forecast down to P10, and up to P90."""
    usual, rows = inputs(lead, curves, errors, day)
    low, high = edges @ rows[0].T
    hours = np.stack([low.clip(max=-0.4), high.clip(0.4)]) * usual[day]
    # A short history has shown few independent errors, and fewer still of those far ahead.
    spells = lead.load.training_days / min(lead.origin.lead_days, 7)
    hours *= 1 + PRIOR_SPELLS / (spells + PRIOR_SPELLS)
    # Within the hour, errors are largest where time switches act.
    spreading, sizes = smoothing(0.4, curves.shape[1]), np.abs(errors)
    fine = (
        FadingMeans(sizes / (usual @ spreading) - 1)
        .weighted(fading(len(curves), 20)[[day]], 15)
        .clip(-1, 1)
    )
    return hours @ spreading * (1 + fine - hourly(fine) @ spreading).clip(0.5)
