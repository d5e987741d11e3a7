"""A method's estimates, reconciled with what is known of the area."""

from dataclasses import dataclass

import numpy as np

from taiqu.core.arrays import Floats, Ints, ratio
from taiqu.jobs.supply.history import History
from taiqu.jobs.supply.methods import Forecast

SOURCES = ("measured", "split", "estimated", "forecast")
MEASURED, SPLIT, ESTIMATED, FORECAST = range(len(SOURCES))
MOST_REST = 3  # A total that leaves its unknown days this many times their estimate is at odds.
AGREEMENT = 0.01  # A total may differ by this share from the sum of all its days.


@dataclass(frozen=True, eq=False)
class Settled:
    day_kwh: Floats
    source: Ints  # Into `SOURCES`.
    ahead_kwh: Floats  # [3, coming month]: the forecast, its P10 and its P90.
    conflicts: Ints  # Months whose total cannot be squared with their known days.


def settle(history: History, forecast: Forecast) -> Settled:
    """Known days stay. Unknown ones share what their month's total leaves, by their estimates."""
    timeline, unknown = history.timeline, np.isnan(history.day_kwh)
    exports = (history.day_kwh < 0).any() or (history.month_kwh < 0).any()
    floor = -np.inf if exports else 0
    guess_kwh = np.where(unknown, forecast.day_kwh.clip(floor), 0)
    size_kwh, counts = timeline.monthly_sum(np.abs(guess_kwh)), history.unknown_days
    known_kwh, total_kwh = history.known_kwh, history.month_kwh
    rest_kwh, guessed_kwh = total_kwh - known_kwh, timeline.monthly_sum(guess_kwh)

    slack_kwh = AGREEMENT * np.abs(total_kwh)
    at_odds = (rest_kwh < np.where(counts > 0, floor, -slack_kwh)) | (
        np.abs(rest_kwh) > MOST_REST * size_kwh + slack_kwh
    )
    at_odds &= counts < np.diff(timeline.edges)
    split = unknown & (~np.isnan(total_kwh) & ~at_odds)[timeline.month]
    share = np.where(
        size_kwh[timeline.month] > 0,
        ratio(np.abs(guess_kwh), size_kwh[timeline.month]),
        1 / counts.clip(1)[timeline.month],
    )
    # With no negative estimate this is rest × share, which leaves a month of zero at zero.
    negative_kwh = np.minimum(guess_kwh, 0)
    lifted_kwh = rest_kwh - 2 * timeline.monthly_sum(negative_kwh)
    split_kwh = 2 * negative_kwh + share * lifted_kwh[timeline.month]
    day_kwh = np.where(split, split_kwh, np.where(unknown, guess_kwh, history.day_kwh))

    source = np.where(split, SPLIT, np.where(unknown | history.estimated, ESTIMATED, MEASURED))
    source[unknown & (timeline.month >= timeline.origin)] = FORECAST
    middle_kwh = guessed_kwh[timeline.origin :]
    low_kwh, high_kwh = forecast.low_kwh.clip(floor, middle_kwh), forecast.high_kwh.clip(middle_kwh)
    ahead_kwh = known_kwh[timeline.origin :] + np.array([middle_kwh, low_kwh, high_kwh])
    return Settled(day_kwh, source, ahead_kwh, np.flatnonzero(at_odds))
