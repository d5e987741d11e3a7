"""Move estimates until their sums are right, each in proportion to its variance."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from taiqu.core.arrays import Floats, Ints, Mask, ratio

SWEEPS = 5
LAST_STEPS = 30
MET = 1e-5


def totals(group: Ints, terms: Floats | Mask, groups: int) -> Floats:
    """[group]: the sum of its terms."""
    return np.asarray(np.bincount(group, terms, groups), float)


@dataclass(frozen=True, eq=False)
class SumConstraints:
    """For each group: Σ max(weight × value, least) over its cells = target, give or take noise."""

    group: Ints  # [cell]
    weight: Floats  # [cell]; 0 for a cell that is in no sum.
    target: Floats  # [group]
    noise: Floats  # [group]: a variance; 0 where the sum is exact.
    least: Floats | float = -np.inf  # [cell]; 0 where a register counts one direction only.

    def total(self, terms: Floats) -> Floats:
        return totals(self.group, terms, len(self.target))

    def precision_gain(self, variance: Floats) -> Floats:
        """[cell]: the precision that a cell gains from its sum, given the others' variances."""
        term_variance = self.weight**2 * variance
        others = (self.total(term_variance) + self.noise)[self.group] - term_variance
        return ratio(self.weight**2, others.clip(0) + 1e-6 * term_variance, 0)


def reconcile(
    value: Floats, variance: Floats, floor: Floats, families: Sequence[SumConstraints]
) -> Floats:
    """The likeliest values, at or above `floor`, under independent Gaussian errors.

    Newton steps on each family's multipliers in turn. The last family is met most exactly.
    """
    free, multipliers = value.copy(), [np.zeros(len(sums.target)) for sums in families]
    gains = [sums.weight * variance for sums in families]
    slopes = [gain * sums.weight for gain, sums in zip(gains, families, strict=True)]

    def step(family: int) -> Floats:
        """Updates one family's multipliers, and returns each group's shortfall before that."""
        sums, gain, cell_slope = families[family], gains[family], slopes[family]
        terms = sums.weight * np.maximum(free, floor)
        short = sums.target - sums.total(np.maximum(terms, sums.least))
        short -= sums.noise * multipliers[family]
        slope = sums.total(cell_slope * ((free >= floor) & (terms >= sums.least)))
        if (stuck := (slope == 0) & (short != 0)).any():
            slope[stuck] = sums.total(cell_slope)[stuck]
        change = ratio(short, slope + sums.noise, 0) * (slope > 0)
        multipliers[family] += change
        free[:] += gain * change[sums.group]
        return short * (slope > 0)

    for _ in range(SWEEPS):
        for family in range(len(families)):
            step(family)
    for _ in range(LAST_STEPS):
        short = step(-1)
        if (np.abs(short) < MET).all():
            break
        # Cells far below their floor would take many steps to come back.
        np.maximum(free, floor, out=free, where=(short[families[-1].group] * gains[-1] > 0))
    return np.maximum(free, floor)
