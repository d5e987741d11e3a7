"""The estimates for one channel's gaps, and the grounds of each."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from taiqu.core.area import Curves
from taiqu.core.arrays import Floats, Ints, Mask
from taiqu.jobs.repair.panel import Fill


class Ground:
    """Bits that say what an estimate rests on, besides its method."""

    REGISTERS = 1
    BALANCE = 2
    RULES = 4  # In place of the method.
    OUTAGE = 8


def label(method: str, grounds: int) -> str:
    """What the `_method` column says."""
    if grounds & Ground.OUTAGE:
        return "outage"
    registers, balance = bool(grounds & Ground.REGISTERS), bool(grounds & Ground.BALANCE)
    return (
        method
        + "+rules" * bool(grounds & Ground.RULES)
        + "+registers" * registers
        + "+balance" * balance
    )


@dataclass(frozen=True, eq=False)
class Estimates:
    """An entry per filled cell. The arrays are written in place as the repair goes on."""

    curves: Curves
    method: str
    cells: Ints  # Flat places in `curves.values`, ascending.
    grounds: Ints
    value: Floats
    below: Floats  # From the value down to P10.
    above: Floats
    variance: Floats
    floor: Floats  # The least and the greatest that is physically likely.
    ceiling: Floats

    @staticmethod
    def blank(curves: Curves, filled: Mask, unlit: Mask, method: str) -> "Estimates":
        """All zero, which is final for the cells in an outage."""
        cells = np.flatnonzero(filled)
        grounds = unlit.take(cells) * Ground.OUTAGE
        return Estimates(curves, method, cells, grounds, *np.zeros((6, len(cells))))

    @cached_property
    def row(self) -> Ints:
        return self.cells // len(self.curves.grid)

    @cached_property
    def time(self) -> Ints:
        return self.cells - self.row * len(self.curves.grid)

    @cached_property
    def lit(self) -> Mask:
        return self.grounds & Ground.OUTAGE == 0

    @property
    def lowest(self) -> Floats:
        """How low a sum may push each value. A register outweighs what is merely likely."""
        return np.where(self.floor < 0, -np.inf, 0)

    @property
    def p10(self) -> Floats:
        return np.maximum(self.value - self.below, np.minimum(self.floor, self.value))

    @property
    def p90(self) -> Floats:
        return np.minimum(self.value + self.above, np.maximum(self.ceiling, self.value))

    def put(self, entries: Ints, fill: Fill, picks: Ints) -> None:
        self.value[entries] = fill.value[picks].clip(self.floor[entries], self.ceiling[entries])
        self.below[entries], self.above[entries] = fill.below[picks], fill.above[picks]
        self.variance[entries] = fill.variance[picks] * (self.floor < self.ceiling)[entries]
        self.grounds[entries] = fill.fallback[picks] * Ground.RULES

    def only(self, kept: Mask) -> "Estimates":
        if kept.all():
            return self
        return replace(self, **{f.name: getattr(self, f.name)[kept] for f in fields(self)[2:]})

    def filled(self) -> Floats:
        """[row, time]: readings and estimates, and NaN where there is neither."""
        table = self.curves.values.copy()
        table.put(self.cells, self.value)
        return table
