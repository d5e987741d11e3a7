"""Averages over earlier days of a [day, slot] table, as each day's origin would have seen them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import ceil

import numpy as np
from numpy.typing import ArrayLike, NDArray

from taiqu.core.arrays import Floats, Mask
from taiqu.stats.hours import level

LEAST_WEIGHT = 1e-12  # Keeps a mean defined after a long gap, and clear of slow subnormal floats.


@lru_cache(maxsize=64)
def fading(days: int, half_life_days: float, every_days: int = 1) -> Floats:
    """[day, other day]: 1 for the day itself, halving with age, and 0 for later days."""
    age = np.subtract.outer(np.arange(days), np.arange(days))
    weights = np.maximum(0.5 ** (age.clip(0) / half_life_days), LEAST_WEIGHT)
    return (weights * (age >= 0) * (age % every_days == 0)).astype(np.float32)


def shifted(table: NDArray[np.generic], days: int, fill: float = 0) -> Floats:
    """Each day's row is that of so many days before."""
    moved = np.empty(table.shape, np.float32)
    moved[:days] = fill
    moved[days:] = table[: max(len(table) - days, 0)]
    return moved


def filled(values: Floats, otherwise: Floats | float) -> Floats:
    return np.where(np.isnan(values), otherwise, values)


def as_rows(columns: Sequence[ArrayLike], shape: tuple[int, ...]) -> Floats:
    """[day, hour, column], from columns that broadcast to [day, hour]."""
    table = np.empty((len(columns), *shape), np.float32)
    for row, column in zip(table, columns, strict=True):
        row[:] = column
    return table.transpose(1, 2, 0)


def last_days(table: Floats, count: int, start: int) -> Floats:
    """[days back, day from `start` on, slot]: each day's row and those before it, or NaN."""
    padded = np.concatenate([np.full((count, table.shape[1]), np.nan, table.dtype), table])
    return padded[np.arange(start, len(table)) + np.arange(count, 0, -1)[:, None]]


def squared_distances(rows: Floats, start: int = 0) -> Floats:
    """[day from `start` on, day]: the mean squared difference of two rows."""
    sizes = (rows * rows).sum(axis=1)
    return np.maximum(sizes[start:, None] + sizes - 2 * (rows[start:] @ rows.T), 0) / rows.shape[1]


@dataclass(frozen=True)
class Origin:
    """Where the readings end for a forecast: `lead_days` before its day, part way through."""

    lead_days: int
    known_share: float = 1.0

    @staticmethod
    def of(day: int, known_stop: int, per_day: int) -> "Origin":
        """For a day, from where the readings stop in the flattened table."""
        last_day, last_slot = divmod(known_stop - 1, per_day)
        return Origin(day - last_day, (last_slot + 1) / per_day)

    @property
    def whole_days(self) -> int:
        """How far back the latest whole day lies."""
        return self.lead_days + (self.known_share < 1)

    @property
    def whole_weeks_days(self) -> int:
        """How far back the latest whole day of the same weekday lies."""
        return 7 * ceil(self.whole_days / 7)

    def cut(self, per_day: int) -> int:
        return ceil(round(self.known_share * per_day, 6))

    def seen(self, table: Floats, fill: float = np.nan) -> Floats:
        """For each day and slot, the latest value of that slot that its origin has."""
        moved, cut = shifted(table, self.lead_days, fill), self.cut(table.shape[1])
        if cut < table.shape[1]:
            moved[:, cut:] = shifted(table[:, cut:], self.lead_days + 1, fill)
        return moved


class FadingMeans:
    """Weighted means that pass over gaps."""

    def __init__(self, table: Floats) -> None:
        self.table, gaps = table, np.isnan(table)
        self._values, self._known = table.astype(np.float32), (~gaps).astype(np.float32)
        self._values[gaps] = 0

    def sums(self, weights: Floats) -> tuple[Floats, Floats]:
        """The weighted sums of the values, and of the weights that met a value."""
        return weights @ self._values, weights @ self._known

    def weighted(self, weights: Floats, prior_days: float = 0) -> Floats:
        """NaN with nothing to go on; or drawn towards 0, as if by `prior_days` of zeros."""
        total, weight = self.sums(weights)
        with np.errstate(invalid="ignore"):
            return total / (weight + prior_days)

    def mean(
        self, half_life_days: float, prior_days: float = 0, every_days: int = 1, start: int = 0
    ) -> Floats:
        """For each day from `start` on."""
        weights = fading(len(self.table), half_life_days, every_days)
        return self.weighted(weights[start:], prior_days)

    def overall(self, half_life_days: float, otherwise: float) -> Floats:
        """[day, 1]: the mean over the slots too."""
        weights = fading(len(self.table), half_life_days)
        total, weight = weights @ level(self._values), weights @ level(self._known)
        return np.divide(total, weight, np.full_like(total, otherwise), where=weight > 0)


class DayTypeMeans:
    """Means over the days that are of the same kind, working or not, as the day forecast."""

    def __init__(self, table: Floats, working: Mask, origin: Origin) -> None:
        self._working = working[:, None]
        self._pasts = [
            FadingMeans(origin.seen(np.where(kind, table, np.nan)))
            for kind in (self._working, ~self._working)
        ]

    def mean(self, half_life_days: float, start: int = 0) -> Floats:
        means = (past.mean(half_life_days, start=start) for past in self._pasts)
        return np.where(self._working[start:], *means)
