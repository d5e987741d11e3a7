"""The estimates for one channel's gaps, and what each rests on."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from taiqu.core.area import Curves
from taiqu.core.arrays import Floats, Ints, Mask
from taiqu.jobs.repair.panel import Fill


class Basis:
    """Bits that say what an estimate rests on, besides its method."""

    REGISTERS = 1
    BALANCE = 2
    RULES = 4  # In place of the method.
    OUTAGE = 8


def label(method: str, basis: int) -> str:
    """What the `_method` column says."""
    if basis & Basis.OUTAGE:
        return "outage"
    parts = {"rules": Basis.RULES, "registers": Basis.REGISTERS, "balance": Basis.BALANCE}
    return "+".join([method, *(name for name, bit in parts.items() if basis & bit)])


@dataclass(frozen=True, eq=False)
class GapEstimates:
    """An entry per filled cell. The arrays are written in place as the repair goes on."""

    curves: Curves
    cells: Ints  # Flat places in `curves.values`, ascending.
    basis: Ints
    value: Floats
    below: Floats  # From the value down to P10.
    above: Floats
    variance: Floats
    floor: Floats  # The least and the greatest that is physically likely.
    ceiling: Floats
    scale: Floats  # 10 to the power of the decimals that are kept.

    @staticmethod
    def blank(curves: Curves, filled: Mask, in_outage: Mask) -> "GapEstimates":
        """All zero, which is final for the cells in an outage."""
        cells = np.flatnonzero(filled)
        basis = in_outage.take(cells) * Basis.OUTAGE
        return GapEstimates(curves, cells, basis, *np.zeros((7, len(cells))))

    @cached_property
    def row(self) -> Ints:
        return self.cells // len(self.curves.grid)

    @cached_property
    def time(self) -> Ints:
        return self.cells - self.row * len(self.curves.grid)

    @cached_property
    def powered(self) -> Mask:
        return self.basis & Basis.OUTAGE == 0

    @property
    def lowest(self) -> Floats:
        """The bound in reconciliation, where a register may push a value below its `floor`."""
        return np.where(self.floor < 0, -np.inf, 0)

    @cached_property
    def p10(self) -> Floats:
        """Like `p90`, to be read only of `finished` estimates."""
        low = np.rint(np.maximum(self.value - self.below, self.floor) * self.scale) / self.scale
        return np.minimum(low + 0.0, self.value)  # Adding 0 turns -0 into 0.

    @cached_property
    def p90(self) -> Floats:
        high = np.rint(np.minimum(self.value + self.above, self.ceiling) * self.scale) / self.scale
        return np.maximum(high + 0.0, self.value)

    def put(self, entries: Ints, fill: Fill, picks: Ints) -> None:
        self.value[entries] = fill.value[picks].clip(self.floor[entries], self.ceiling[entries])
        self.below[entries], self.above[entries] = fill.below[picks], fill.above[picks]
        self.variance[entries] = fill.variance[picks] * (self.floor < self.ceiling)[entries]
        self.basis[entries] = fill.fallback[picks] * Basis.RULES

    def finished(self, curves: Curves, cells: Ints, kept: Mask) -> "GapEstimates":
        """The kept entries, at these places of `curves`, rounded to the meters' precision.

        Running totals are rounded, so that a day's sum moves by half a last digit at most.
        """
        some = {f.name: getattr(self, f.name)[kept] for f in fields(self)[2:]}
        digits, day = some["value"] * some["scale"], self.curves.grid.day[self.time[kept]]
        whole = np.rint(digits)
        opens = (np.diff(self.row[kept], prepend=-1) != 0) | (np.diff(day, prepend=-1) != 0)
        lost = np.cumsum(digits - whole)
        carried = np.rint(lost - (lost - digits + whole)[opens][opens.cumsum() - 1])
        whole += np.diff(carried, prepend=0) * ~opens
        return GapEstimates(curves, cells[kept], **some | {"value": (whole + 0.0) / some["scale"]})

    def filled(self) -> Floats:
        """[row, time]: readings and estimates, and NaN where there is neither."""
        table = self.curves.values.copy()
        table.put(self.cells, self.value)
        return table
