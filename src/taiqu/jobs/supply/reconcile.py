"""A method's estimates, reconciled with what is known of the area."""

from dataclasses import dataclass

import numpy as np

from taiqu.core.arrays import Floats, Ints, ratio
from taiqu.jobs.supply.history import SupplyForecast, SupplyHistory

SOURCES = ("measured", "split", "estimated", "forecast")
MEASURED, SPLIT, ESTIMATED, FORECAST = range(len(SOURCES))
MOST_REST = 3  # A total that leaves its unknown days this many times their estimate is at odds.
PRECISION = 0.001  # Estimates of days are good to a few per cent.
AGREEMENT = 0.01  # A total may differ by this share from the sum of all its days.


@dataclass(frozen=True, eq=False)
class ReconciledDays:
    day_kwh: Floats
    source: Ints  # Into `SOURCES`.
    conflicts: Ints  # Months whose total cannot be squared with their known days.


def reconcile_days(history: SupplyHistory, estimate_kwh: Floats) -> ReconciledDays:
    """Known days stay. Unknown ones share what their month's total leaves, by their estimates."""
    timeline, unknown = history.timeline, np.isnan(history.day_kwh)
    floor = _floor_kwh(history)
    guess_kwh = np.where(unknown, estimate_kwh.clip(floor), 0)
    size_kwh, counts = timeline.monthly_sum(np.abs(guess_kwh)), history.unknown_days
    rest_kwh = history.month_kwh - history.known_kwh

    slack_kwh = AGREEMENT * np.abs(history.month_kwh)
    at_odds = (rest_kwh < np.where(counts > 0, floor, -slack_kwh)) | (
        np.abs(rest_kwh) > MOST_REST * size_kwh + slack_kwh
    )
    at_odds &= counts < np.diff(timeline.edges)
    split = unknown & (~np.isnan(rest_kwh) & ~at_odds)[timeline.month]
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
    return ReconciledDays(day_kwh, source, np.flatnonzero(at_odds))


def rounded_kwh(history: SupplyHistory, day_kwh: Floats) -> Floats:
    """With the unknown days rounded, so that they take a third of the disk. Months keep their sums.

    Running sums are rounded down, to a power of two that is at most `PRECISION` of a mean day.
    """
    days = np.isnan(history.day_kwh)
    counts = history.unknown_days[history.unknown_days > 0]
    table = np.zeros((len(counts), 31))  # [month, one of its unknown days]
    used = np.arange(31) < counts[:, None]
    table[used] = day_kwh[days]
    unit_kwh = np.ldexp(0.5, np.frexp(PRECISION * np.abs(table).sum(axis=1) / counts)[1])[:, None]
    sums_kwh = table.cumsum(axis=1)
    last = sums_kwh == sums_kwh[:, -1:]
    sums_kwh = np.where(last, sums_kwh, np.floor(sums_kwh / unit_kwh) * unit_kwh)
    rounded = day_kwh.copy()
    rounded[days] = np.diff(sums_kwh, axis=1, prepend=0)[used]
    return rounded


def months_ahead(history: SupplyHistory, forecast: SupplyForecast) -> Floats:
    """[3, coming month]: the forecast, its P10 and its P90, each with the month's known days."""
    timeline, floor = history.timeline, _floor_kwh(history)
    guess_kwh = np.where(np.isnan(history.day_kwh), forecast.day_kwh.clip(floor), 0)
    middle_kwh = timeline.monthly_sum(guess_kwh)[timeline.origin :]
    low_kwh, high_kwh = forecast.low_kwh.clip(floor, middle_kwh), forecast.high_kwh.clip(middle_kwh)
    return history.known_kwh[timeline.origin :] + np.array([middle_kwh, low_kwh, high_kwh])


def _floor_kwh(history: SupplyHistory) -> float:
    """Only an area that has shown a net export may be given one."""
    return -np.inf if (history.day_kwh < 0).any() or (history.month_kwh < 0).any() else 0
