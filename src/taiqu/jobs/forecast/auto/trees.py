"""Boosted trees, pooled over the fleet, for what the regression's errors still have in common."""

from collections.abc import Sequence

import numpy as np

from taiqu.core.arrays import Floats
from taiqu.jobs.forecast.auto.lead import LeadModel
from taiqu.jobs.forecast.past import FadingMeans, as_rows, filled, last_days, shifted
from taiqu.stats.boosting import fit_trees, predict_trees
from taiqu.stats.hours import HOURS, level

ROWS_PER_AREA, ROWS = 1250, (12_000, 40_000)  # More add little, as nearby hours' errors are alike.
FEWEST_DAYS = 35
FEWEST_AREA_DAYS = 120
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
    "bin_construct_sample_cnt": 2000,
}
REGRESSION_COLUMNS = (
    *("latest_level", "latest_smooth", "days_level", "month", "month_level", "weekday", "kind"),
    *("kind_lately_smooth", "calendar", "weather", "weather_level", "similar", "last_1_for_24"),
    "last_8_for_100",
)


def most_rows(areas: int) -> int:
    """How many hours of a sample of areas to learn from."""
    return int(np.clip(ROWS_PER_AREA * areas, *ROWS))


def inputs(lead: LeadModel, departures: Floats, start: int = 0) -> Floats:
    """[day from `start` on, hour, input]. Load is less the forecast, in units of noise."""
    features, origin, scaled, days = lead.features, lead.origin, lead.load, slice(start, None)
    calendar, noise = scaled.history.days, features.noise[days]
    forecast = features.base[days] + departures[days] * noise
    errors = FadingMeans(origin.seen(features.target - departures))
    week = filled(last_days(origin.seen(scaled.warped), 7, start), forecast)
    latest, last_errors = week[0], filled(errors.table[days], 0)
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
        filled(shifted(scaled.warped, origin.whole_weeks_days, np.nan)[days], forecast),
    )
    temp_c = np.zeros_like(departures) if lead.temp_c is None else lead.temp_c
    warming = (temp_c - filled(origin.seen(temp_c), temp_c))[days]
    columns = (
        *((load - forecast) / noise for load in loads),
        (last - least) / noise,
        level(latest - forecast) / noise,
        latest.std(axis=1, keepdims=True) / noise,
        departures[days],
        noise,
        HOURS,
        features.ahead_hours,
        *(kind[days, None] for kind in (calendar.weekday, calendar.working, calendar.holiday)),
        last_errors,
        level(last_errors),
        level(np.abs(last_errors)),
        FadingMeans(np.abs(errors.table)).mean(10, 1, start=start),
        FadingMeans(np.sign(errors.table)).mean(14, 1, start=start),
        temp_c[days],
        warming,
        level(warming),
        *(features.columns[name][days] for name in REGRESSION_COLUMNS),
    )
    return as_rows(columns, forecast.shape)


def fit(rows: Floats, errors: Floats, days: Sequence[int], seed: int) -> bytes:
    """LightGBM's text, or nothing. `days` has each area's days of history.

    Areas' errors correlate, so the longest history limits the number of trees.
    """
    if max(days) < FEWEST_DAYS or sum(days) < FEWEST_AREA_DAYS:
        return b""
    rounds = min(max(days) // 2 - 7, MOST_ROUNDS)
    return fit_trees(rows, errors, PARAMETERS | {"seed": seed}, rounds)


def corrected(lead: LeadModel, departures: Floats, day: int, text: bytes) -> Floats:
    """`departures`, with the trees' correction on one day: less far ahead, where they overfit."""
    if not text:
        return departures
    rows, departures = inputs(lead, departures, day)[0], departures.copy()
    departures[day] += predict_trees(text, rows) / lead.origin.lead_days**0.5
    return departures
