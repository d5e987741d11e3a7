"""Which of an area's gaps are filled, and when other days change that."""

from dataclasses import dataclass

import numpy as np

from taiqu.core.area import Area, Curves
from taiqu.core.arrays import Floats, Ints, Mask, runs
from taiqu.core.settings import Settings
from taiqu.core.tables import quantity_of
from taiqu.evaluate.masks import stretches
from taiqu.jobs.repair.reconcile.spans import span_checksums
from taiqu.quality.detectors import copied_days
from taiqu.quality.outage import outage


@dataclass(frozen=True, eq=False)
class GapPlan:
    """One channel's [row, time] cells, by what is to be done with them."""

    curves: Curves
    ignored: Mask | None  # Readings not to learn from: in an outage, or on a copied day.
    readings: Floats  # [row, day]: how many others there are.
    gaps: Mask  # To estimate.
    in_outage: Mask  # Gaps in an outage.
    long: Mask  # Gaps past the limit.

    @staticmethod
    def of(area: Area, curves: Curves, settings: Settings) -> "GapPlan":
        grid, absent = curves.grid, np.isnan(curves.values)
        gaps, no_supply, ignored = absent & area.expected(curves), outage(area, grid), None
        if (copied := copied_days(curves)).any() or no_supply.any():
            ignored = no_supply | grid.by_interval(copied)
            absent |= ignored
        unusable = grid.daily_sum(absent)
        readings, long = np.diff(grid.edges) - unusable, np.zeros(gaps.shape, bool)
        rows, of_rows = _long_gaps(area, curves, unusable, settings)
        long[rows] = of_rows
        in_outage = gaps & no_supply
        gaps ^= in_outage
        gaps[~readings.any(axis=1)] = False
        return GapPlan(curves, ignored, readings, gaps, in_outage, long)

    def values(self, times: slice = slice(None)) -> Floats:
        """The readings to learn from."""
        values = self.curves.values[:, times]
        return values if self.ignored is None else np.where(self.ignored[:, times], np.nan, values)


def _long_gaps(area: Area, curves: Curves, absent: Floats, settings: Settings) -> tuple[Ints, Mask]:
    """The rows that may have a gap past the limit, and their cells [row, time] in such gaps.

    `absent` counts the intervals without a reading in each [row, day].
    """
    longest = settings.repair.longest_gap_days * curves.grid.per_day
    rows = np.flatnonzero(absent.sum(axis=1) > longest)
    if not len(rows):
        return rows, np.zeros((0, len(curves.grid)), bool)
    some = Curves(curves.channel, curves.grid, curves.rows[rows], curves.values[rows])
    row, start, end = runs(np.isnan(some.values) & area.expected(some))
    over = end - start > longest
    return rows, stretches(len(rows), curves.grid, row[over], start[over], (end - start)[over])


def gap_states(area: Area, settings: Settings) -> list[Ints]:
    """For each of `area.curves`, a checksum [row, day] of what other days say of a day's gaps.

    It is 0 on a day without gaps. It changes when a gap grows past the limit, when a first reading
    comes, and when the register reads around a gap or the readings between those change. It does
    not depend on where the area's days begin or end.
    """
    states: list[Ints] = []
    for curves in area.curves:
        grid = curves.grid
        absent = grid.daily_sum(np.isnan(curves.values))
        state = np.zeros(absent.shape, np.int64)
        state[absent.sum(axis=1) < len(grid)] = 1
        rows, long = _long_gaps(area, curves, absent, settings)
        state[rows] += 2 * grid.daily_sum(long).astype(int)
        if quantity_of(curves.channel) == "kw":
            state += 4096 * span_checksums(area, curves)
        states.append((state % (2**31 - 1) * (absent > 0)).astype(np.int32))
    return states
