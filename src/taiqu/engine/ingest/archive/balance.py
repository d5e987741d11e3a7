"""From which day a change of the archive makes its areas' loss rates steady and plausible."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from taiqu.core.arrays import Floats, Mask, ratio

PLAUSIBLE_RATES = (0.0, 0.08)
LEVEL_SCALE, LEVEL_WEIGHT = 0.02, 3.0  # How fast a rate beyond those becomes implausible.
LEAST_SUPPLY_KWH = 0.001
LEAST_SCATTER = 0.003  # Of a daily loss rate.
UNKNOWN_DAY_COST = 1.0  # As much as a day that is about 2.6 standard deviations off.
MARGIN = 3.0  # The cost by which another date must beat the default one.


@dataclass(frozen=True, eq=False)
class Alternatives:
    """One area's [supply or loss, day] in kWh, under the old archive and under the new."""

    old_kwh: Floats
    new_kwh: Floats

    def under(self, is_new: Mask) -> Floats:
        """[supply or loss, ..., day]"""
        flows = zip(self.new_kwh, self.old_kwh, strict=True)
        return np.array([np.where(is_new, new, old) for new, old in flows])


def best_candidate(areas: Sequence[Alternatives], is_new: Mask, default: int) -> int | None:
    """The row of `is_new` [candidate, day] that fits best; None if it hardly beats `default`."""
    cost = sum((_cost(area, is_new) for area in areas), np.zeros(len(is_new)))
    best = int(cost.argmin())
    return best if cost[default] - cost[best] > MARGIN or _stands_out(cost, default) else None


def _stands_out(cost: Floats, candidate: int) -> bool:
    others = np.delete(cost, candidate)
    return bool(len(others) and others.min() - cost[candidate] > MARGIN)


def _cost(area: Alternatives, is_new: Mask) -> Floats:
    """[candidate]: the Cauchy loss of the daily rates about their median, and of that median's
    distance from plausible rates."""
    supply_kwh, loss_kwh = area.under(is_new)
    rates = ratio(loss_kwh, np.where(supply_kwh > LEAST_SUPPLY_KWH, supply_kwh, np.nan))
    rates = np.ma.masked_invalid(rates[:, np.isfinite(rates).any(axis=0)])
    if not rates.size:
        return np.zeros(len(is_new))
    level = np.ma.median(rates, axis=1, keepdims=True)
    deviation = np.ma.abs(rates - level)
    scatter = max(1.4826 * np.ma.median(deviation, axis=1).min(), LEAST_SCATTER)
    days = np.ma.filled(np.log1p((deviation / (2 * scatter)) ** 2), UNKNOWN_DAY_COST).sum(axis=1)
    beyond = np.ma.filled(level - level.clip(*PLAUSIBLE_RATES), 0)[:, 0]
    cost: Floats = days + LEVEL_WEIGHT * np.log1p((beyond / LEVEL_SCALE) ** 2)
    return cost
