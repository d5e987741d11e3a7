"""Move estimates until their sums are right, each in proportion to its variance."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from taiqu.core.arrays import Floats, Ints, Mask, ratio

SWEEPS = 10
RELAXATION = 1.6
LAST_STEPS = 30
MET = 1e-4  # In kWh or kW: a sum this near its target is met.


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

    Over-relaxed steps on each family's multipliers in turn, then Newton steps on the last one's.
    """
    free, solvers = value.copy(), [_Multipliers(sums, variance) for sums in families]
    for sweep in range(SWEEPS if len(families) > 1 else 1):
        for solver in solvers:
            # The slope with no cell at its floor is the steepest, so these steps cannot diverge.
            pace = RELAXATION if 0 < sweep < SWEEPS - 2 else 1
            solver.move(free, solver.shortfall(free, floor) * pace * solver.safe_step)
    last = solvers[-1]
    for _ in range(LAST_STEPS):
        short = last.shortfall(free, floor)
        # Cells far below their floor would take many steps to come back.
        np.maximum(free, floor, out=free, where=short[last.sums.group] * last.gain > 0)
        moving = (free >= floor) & (last.sums.weight * free >= last.sums.least)
        slope = last.sums.total(last.slope * moving)
        short[(slope == 0) & (short < 0)] = 0  # No cell can fall further.
        if (np.abs(short) < MET).all():
            break
        last.move(free, short * np.where(slope > 0, last.step(slope), last.safe_step))
    return np.maximum(free, floor)


class _Multipliers:
    """One family's Lagrange multipliers. Each moves its group's cells by their `gain`."""

    def __init__(self, sums: SumConstraints, variance: Floats) -> None:
        self.sums, self.values = sums, np.zeros(len(sums.target))
        self.gain = sums.weight * variance
        self.slope = self.gain * sums.weight
        steepest = sums.total(self.slope)
        self.movable = steepest > 0
        self.safe_step = self.step(steepest)

    def step(self, slope: Floats) -> Floats:
        """Newton's, for each unit of shortfall."""
        return ratio(self.movable * 1.0, slope + self.sums.noise, 0)

    def shortfall(self, free: Floats, floor: Floats) -> Floats:
        terms = np.maximum(free, floor)
        terms *= self.sums.weight
        reached = self.sums.total(np.maximum(terms, self.sums.least, out=terms))
        return (self.sums.target - reached - self.sums.noise * self.values) * self.movable

    def move(self, free: Floats, change: Floats) -> None:
        self.values += change
        free += self.gain * change.take(self.sums.group)
