"""The planner's rule: the same month a year before, grown as the last six months grew."""

import numpy as np

from taiqu.core.arrays import Floats, ratio
from taiqu.core.fill import linear
from taiqu.jobs.supply.history import SupplyForecast, SupplyHistory, SupplyMethod
from taiqu.stats.bands import NORMAL_P90

GROWTH_MONTHS = 6
CHECKED_MONTHS = 24
LEAST_CHECKS = 3
PRIOR_ERROR = 0.15  # Assumed for a history too short to show its own.


def daily_means(history: SupplyHistory) -> Floats:
    """Each month's kWh a day, from its total or else from its known days."""
    lengths = np.diff(history.timeline.edges)
    from_days = ratio(history.known_kwh, lengths - history.unknown_days)
    return np.where(np.isnan(history.month_kwh), from_days, history.month_kwh / lengths)


def _following(means: Floats) -> float:
    """The next month's kWh a day; the last month's with under a year."""
    if len(means) < 12:
        return float(means[-1])
    count = min(GROWTH_MONTHS, len(means) - 12)
    now, then = means[len(means) - count :].sum(), means[-12 - count : -12].sum()
    return float(means[-12] * (now / then if min(now, then) > 0 else 1))


class LastYear(SupplyMethod):
    def predict(self, history: SupplyHistory) -> SupplyForecast:
        timeline, given = history.timeline, daily_means(history)
        means = linear(given[None])[0]
        first = min(history.seen_months[0], timeline.origin - 1)
        for month in range(timeline.origin, len(means)):
            means[month] = _following(means[first:month])
        checked = np.arange(max(first + 1, timeline.origin - CHECKED_MONTHS), timeline.origin)
        past = np.array([_following(means[first:month]) for month in checked])
        errors = ratio(given[checked] - past, np.abs(past))
        return banded(history, means[timeline.month], errors)


def banded(history: SupplyHistory, day_kwh: Floats, errors: Floats) -> SupplyForecast:
    """With a band from the relative `errors` of past months, each one month ahead."""
    timeline = history.timeline
    sizes = np.abs(errors[np.isfinite(errors)])
    spread = np.sqrt(np.pi / 2) * (sizes.mean() if len(sizes) >= LEAST_CHECKS else PRIOR_ERROR)
    unknown_kwh = timeline.monthly_sum(day_kwh * np.isnan(history.day_kwh))[timeline.origin :]
    # Errors are taken to double in variance over a year.
    reach = (
        NORMAL_P90 * spread * np.sqrt(1 + np.arange(len(unknown_kwh)) / 12) * np.abs(unknown_kwh)
    )
    return SupplyForecast(day_kwh, unknown_kwh - reach, unknown_kwh + reach)
