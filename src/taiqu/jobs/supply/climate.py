"""Weather for the days that have none: the season's normal, plus what other years did to it."""

import numpy as np

from taiqu.core.arrays import Dates, Floats
from taiqu.jobs.supply.history import MonthTimeline
from taiqu.stats.ridge import fit_ridge

YEAR_DAYS = 365.25
# Each scenario replays the weather of so many days away: other years, and the months beside.
LAGS_DAYS = np.array([round(YEAR_DAYS * y) + s for y in (1, 2, 3, 4) for s in (-30, 0, 30)])
NORMAL_SPREAD_C = np.array([20, 8, 8, 1.5, 1.5])  # Priors of the mean and two yearly harmonics.
DAY_SPREAD_C = 9  # Of a day about its normal, allowing for runs of like days.


def harmonics(dates: Dates, orders: range) -> Floats:
    """[day, 2 × order]: the cosine and the sine of each yearly harmonic."""
    angle = 2 * np.pi * dates.astype(float)[:, None] * np.array(orders) / YEAR_DAYS
    return np.stack([np.cos(angle), np.sin(angle)], axis=2).reshape(len(dates), -1)


def scenarios(timeline: MonthTimeline, temp_c: Floats, rain_mm: Floats) -> tuple[Floats, Floats]:
    """[scenario, day] of temperature and of rain. Given days are the same in every scenario."""
    normal_c = _normal(timeline, temp_c)
    return normal_c + _replayed(timeline, temp_c - normal_c), _replayed(timeline, rain_mm.clip(0))


def _normal(timeline: MonthTimeline, temp_c: Floats) -> Floats:
    known = ~np.isnan(temp_c)
    basis = np.c_[np.ones(len(known)), harmonics(timeline.days.dates, range(1, 3))]
    return basis @ fit_ridge(basis[known], temp_c[known], (DAY_SPREAD_C / NORMAL_SPREAD_C) ** 2)


def _replayed(timeline: MonthTimeline, values: Floats) -> Floats:
    known = values[~np.isnan(values)]
    if not known.size:
        return np.zeros((len(LAGS_DAYS), len(values)))
    day, window = np.arange(len(values)), timeline.window
    source = window.start + (day - window.start - LAGS_DAYS[:, None]) % (window.stop - window.start)
    # Where that day is unknown too, any run of known days serves.
    starts = np.arange(len(LAGS_DAYS))[:, None] * len(known) // len(LAGS_DAYS)
    replay = np.where(np.isnan(values[source]), known[(starts + day) % len(known)], values[source])
    return np.where(np.isnan(values), replay, values)
