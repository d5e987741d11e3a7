"""An area's active power with its gaps filled, each meter counted once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from taiqu.core.area import Area
from taiqu.core.arrays import Floats, Ints
from taiqu.core.grid import Grid
from taiqu.core.tables import quantity_of
from taiqu.jobs.repair.estimates import GapEstimates

LEAST_VARIANCE = 1e-8  # kW². Even a meter that never varied must follow its register.


@dataclass(frozen=True, eq=False)
class FilledPower:
    """A meter's `kw`, or else its phases. The flat arrays list the estimates that may move."""

    area: Area
    parts: Sequence[tuple[GapEstimates, Ints, Ints]]  # With the rows that count, and their entries.
    meter: Ints
    day: Ints
    minute: Ints  # From the start of the area's days.
    hours: Floats
    value: Floats
    variance: Floats
    lowest: Floats

    @staticmethod
    def of(area: Area, channels: Sequence[GapEstimates]) -> "FilledPower | None":
        has_total = np.zeros(len(area.meters), bool)
        for curves in area.channel("kw"):
            has_total[curves.rows] = True
        parts, columns = [], []
        for part in channels:
            curves, grid = part.curves, part.curves.grid
            counts = (curves.channel == "kw") | ~has_total[curves.rows]
            if quantity_of(curves.channel) != "kw" or not counts.any():
                continue
            entries = np.flatnonzero(counts[part.row] & part.powered)
            time = part.time[entries]
            parts.append((part, np.flatnonzero(counts), entries))
            columns.append(
                (
                    curves.rows[part.row[entries]],
                    grid.day[time],
                    time * grid.step_minutes,
                    np.full(len(time), grid.step_hours),
                    part.value[entries],
                    part.variance[entries] + LEAST_VARIANCE,
                    part.lowest[entries],
                )
            )
        if not any(len(entries) for *_, entries in parts):
            return None
        return FilledPower(area, parts, *map(np.concatenate, zip(*columns, strict=True)))

    def tables(self) -> Iterator[tuple[Ints, Grid, Floats]]:
        """Meters, their grid, and their kW with the movable estimates as 0. NaN where unfilled."""
        for part, rows, _ in self.parts:
            table = part.curves.values.copy()
            table.put(part.cells, 0)
            counted = table[rows] if len(rows) < len(table) else table
            yield part.curves.rows[rows], part.curves.grid, counted

    @cached_property
    def extremes(self) -> tuple[Floats, Floats]:
        """[meter]: the least and the greatest reading; 0 and 0 at the narrowest."""
        least, most = np.zeros((2, len(self.area.meters)))
        for part, rows, _ in self.parts:
            meters, values = part.curves.rows[rows], part.curves.values
            least[meters] += np.fmin.reduce(values, axis=1, initial=0)[rows]
            most[meters] += np.fmax.reduce(values, axis=1, initial=0)[rows]
        return least, most

    def slices(self) -> Iterator[tuple[GapEstimates, Ints, slice]]:
        """Each part's entries, and where they lie in the flat arrays."""
        start = 0
        for part, _, entries in self.parts:
            yield part, entries, slice(start, start := start + len(entries))
