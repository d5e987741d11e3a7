"""A ridge regression that is fitted again for each week, without that week's own days.

Its past errors are therefore like those of a forecast, and later stages and the band can learn
from them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from taiqu.core.arrays import Floats
from taiqu.stats.ridge import solve_ridge

BLOCK_DAYS = 7
LASTING_SHARE = 0.15  # Of a day's weight, the part that fades slowly.
LASTING_DAYS = 400


def memory(ages_days: Floats, half_life_days: float) -> Floats:
    """The weight of data of these ages."""
    fast, slow = (0.5 ** (ages_days / days) for days in (half_life_days, LASTING_DAYS))
    return (1 - LASTING_SHARE) * fast + LASTING_SHARE * slow


@lru_cache(maxsize=64)
def _block_memory(blocks: int, half_life_days: float) -> Floats:
    """[block + 1, earlier block]. Shared between callers: never write to it."""
    ages = np.subtract.outer(np.arange(blocks + 1), np.arange(blocks)) - 1
    return (memory(BLOCK_DAYS * ages.clip(0), half_life_days) * (ages >= 0)).astype(np.float32)


@dataclass(frozen=True, eq=False)
class RidgePrior:
    """The coefficients to shrink towards, and the penalty in days of data."""

    coefficients: Floats
    days: Floats | float


class RollingRidge:
    """Features and a target as [day, slot], in blocks that end with the last day that is read.

    Only the target may have gaps.
    """

    def __init__(
        self, columns: Sequence[Floats], target: Floats, read_days: int, lead_days: int = 1
    ) -> None:
        days, slots = target.shape
        self._skip = -read_days % BLOCK_DAYS
        self._count = (read_days + self._skip) // BLOCK_DAYS
        table = np.zeros((len(columns) + 1, self._skip + days, slots), np.float32)
        self.values = table[:, self._skip :]  # [feature and target, day, slot]
        for row, column in zip(self.values, (*columns, target), strict=True):
            row[:] = column
        np.copyto(table[-1], 0, where=np.isnan(table[-1]))
        read = table[:, : self._count * BLOCK_DAYS]
        self._blocks = read.reshape(len(table), self._count, -1).transpose(1, 0, 2)
        origins = np.arange(days) + self._skip - lead_days + 1
        self._blocks_known = (origins // BLOCK_DAYS).clip(0, self._count)

    def products(self, weights: Floats) -> Floats:
        """[block, column, column]: each block's weighted cross products, counted in days."""
        slots = weights.shape[1]
        roots = np.zeros((self._count * BLOCK_DAYS, slots), np.float32)
        roots[self._skip :] = np.sqrt(weights[: len(roots) - self._skip] / slots)
        rows = self._blocks * roots.reshape(self._count, 1, -1)
        return rows @ rows.transpose(0, 2, 1)

    def coefficients(
        self, weights: Floats, prior: RidgePrior, half_life_days: float, pooled: Floats | float = 0
    ) -> Floats:
        """[day, feature], from the blocks before its origin and any `pooled` cross products."""
        ages = _block_memory(self._count, half_life_days)
        return self._solved(ages, weights, prior, pooled)[self._blocks_known]

    def latest(
        self, weights: Floats, prior: RidgePrior, half_life_days: float, pooled: Floats | float = 0
    ) -> Floats:
        """[feature], from all the blocks."""
        ages = _block_memory(self._count, half_life_days)[-1:]
        return self._solved(ages, weights, prior, pooled)[0]

    def held_out(
        self, weights: Floats, prior: RidgePrior, half_life_days: float, pooled: Floats | float = 0
    ) -> Floats:
        """[day, feature], from all the blocks but the day's own, the later ones too."""
        others = 1 - np.eye(self._count + 1, self._count, dtype=np.float32)
        ages = _block_memory(self._count, half_life_days)[-1] * others
        return self._solved(ages, weights, prior, pooled)[self._blocks_known]

    def _solved(
        self, ages: Floats, weights: Floats, prior: RidgePrior, pooled: Floats | float
    ) -> Floats:
        blocks = self.products(weights)
        sums = ages @ blocks.reshape(self._count, -1)
        sums = sums.reshape(-1, *blocks.shape[1:]).astype(float) + pooled
        solved = solve_ridge(sums[:, :-1, :-1], sums[:, :-1, -1], prior.days, prior.coefficients)
        return solved.astype(np.float32)

    def fitted(self, coefficients: Floats) -> Floats:
        """[day, slot], from coefficients for each day or for all."""
        by_day = self.values[:-1].transpose(1, 0, 2)
        return (coefficients.astype(np.float32)[..., None, :] @ by_day)[:, 0]
