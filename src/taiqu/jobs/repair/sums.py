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
class Sums:
    """For each group: Σ max(weight × value, least) over its cells = target, give or take noise."""

    group: Ints  # [cell]
    weight: Floats  # [cell]; 0 for a cell that is in no sum.
    target: Floats  # [group]
    noise: Floats  # [group]: a variance; 0 where the sum is exact.
    least: Floats | float = -np.inf  # [cell]; 0 where a register counts one direction only.

    def total(self, terms: Floats) -> Floats:
        return totals(self.group, terms, len(self.target))

    def tells(self, variance: Floats) -> Floats:
        """[cell]: the precision that a cell gains from its sum, the other cells being unsure."""
        own = self.weight**2 * variance
        others = (self.total(own) + self.noise)[self.group] - own
        return ratio(self.weight**2, others.clip(0) + 1e-6 * own, 0)


def meet(value: Floats, variance: Floats, floor: Floats, families: Sequence[Sums]) -> Floats:
    """The likeliest values, at or above `floor`, under independent Gaussian errors.

    Newton steps on each family's multipliers in turn. The last family is met most exactly.
    """
    free, multipliers = value.copy(), [np.zeros(len(sums.target)) for sums in families]
    pulls = [sums.weight * variance for sums in families]
    gives = [pull * sums.weight for pull, sums in zip(pulls, families, strict=True)]

    def step(family: int) -> Floats:
        """Gives what each group was short by."""
        sums, pull, give = families[family], pulls[family], gives[family]
        terms = sums.weight * np.maximum(free, floor)
        short = sums.target - sums.total(np.maximum(terms, sums.least))
        short -= sums.noise * multipliers[family]
        slope = sums.total(give * ((free >= floor) & (terms >= sums.least)))
        if (stuck := (slope == 0) & (short != 0)).any():
            slope[stuck] = sums.total(give)[stuck]
        change = ratio(short, slope + sums.noise, 0) * (slope > 0)
        multipliers[family] += change
        free[:] += pull * change[sums.group]
        return short * (slope > 0)

    for _ in range(SWEEPS):
        for family in range(len(families)):
            step(family)
    for _ in range(LAST_STEPS):
        short = step(-1)
        if (np.abs(short) < MET).all():
            break
        # Cells far below their floor would take many steps to come back.
        np.maximum(free, floor, out=free, where=(short[families[-1].group] * pulls[-1] > 0))
    return np.maximum(free, floor)
