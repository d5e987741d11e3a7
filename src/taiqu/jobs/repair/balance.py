"""Bring filled power into line with the registers and the head meter."""

from collections.abc import Sequence

import numpy as np

from taiqu.core.area import Area
from taiqu.core.arrays import Mask
from taiqu.core.calendar import Span
from taiqu.core.settings.repair import RepairSettings
from taiqu.jobs.repair.estimates import Estimates, Ground
from taiqu.jobs.repair.head import head_sums
from taiqu.jobs.repair.panel import P90
from taiqu.jobs.repair.power import Power
from taiqu.jobs.repair.registers import register_sums, scaled_apart
from taiqu.jobs.repair.sums import Sums, meet

MOVE_DOUBT = 0.15  # A large move is a surprise, and which cell holds it is not known.


def balance(
    area: Area, found: Sequence[Estimates], settings: RepairSettings, period: Span, near: Mask
) -> None:
    """Changes the estimates of power in place, and narrows their bands by what was learnt.

    `near` are the days on which every meter is filled.
    """
    if (power := Power.of(area, found)) is None:
        return
    families: list[tuple[int, Sums]] = []
    if settings.use_head and (sums := head_sums(power, near)):
        families.append((Ground.BALANCE, sums))
    registers = register_sums(power, area.days.index(period)) if settings.use_registers else None
    if registers:
        families.append((Ground.REGISTERS, registers[0]))
    if not families:
        return
    value = meet(power.value, power.variance, power.lowest, [sums for _, sums in families])
    if registers and registers[1]:
        value = meet(scaled_apart(value, registers[1]), power.variance, power.lowest, registers[:1])

    grounds = np.bitwise_or.reduce([ground * (sums.weight != 0) for ground, sums in families])
    gained = sum(sums.tells(power.variance) for _, sums in families)
    kept = 1 / np.sqrt(1 + gained * power.variance)  # The share of the deviation that remains.
    # As sums take over from the method, its skewed band gives way to a Gaussian one.
    gaussian = P90 * np.sqrt(power.variance) * (1 - kept) + MOVE_DOUBT * np.abs(value - power.value)
    for own, entries, flat in power.slices():
        own.value[entries] = value[flat]
        own.grounds[entries] |= grounds[flat]
        for half in (own.below, own.above):
            half[entries] = kept[flat] * (half[entries] * kept[flat] + gaussian[flat])
