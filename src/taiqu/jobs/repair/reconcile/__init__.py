"""Bring filled power into line with the phases, the registers and the head meter."""

from collections.abc import Sequence

import numpy as np

from taiqu.core.area import Area
from taiqu.core.arrays import Mask
from taiqu.core.calendar import Span
from taiqu.core.settings.repair import RepairSettings
from taiqu.jobs.repair.estimates import Basis, GapEstimates
from taiqu.jobs.repair.reconcile.head import head_sums
from taiqu.jobs.repair.reconcile.phases import tie_phases
from taiqu.jobs.repair.reconcile.power import FilledPower
from taiqu.jobs.repair.reconcile.registers import register_sums, scaled_apart
from taiqu.jobs.repair.reconcile.sums import SumConstraints, reconcile
from taiqu.stats.bands import NORMAL_P90

MOVE_WIDENING = 0.15  # Of a value's move, added to its band: the energy may belong to another cell.
VARIANCE_EXPONENT = 0.8  # Variances are estimates too, so they are drawn together.


def reconcile_power(
    area: Area,
    channels: Sequence[GapEstimates],
    settings: RepairSettings,
    period: Span,
    balanced: Mask,
    cuts: Mask,
) -> None:
    """Changes the estimates of power in place, and narrows their bands by what was learnt.

    `balanced` marks the days on which every meter is filled, and `cuts` those that start a part
    which may be repaired again alone.
    """
    tie_phases(channels, total_is_final=False)
    if power := FilledPower.of(area, channels):
        _meet_sums(power, settings, area.days.index(period), balanced, cuts)
    tie_phases(channels, total_is_final=True)


def _meet_sums(
    power: FilledPower, settings: RepairSettings, period: slice, balanced: Mask, cuts: Mask
) -> None:
    families: list[tuple[int, SumConstraints]] = []
    if settings.use_head and (sums := head_sums(power, balanced)):
        families.append((Basis.BALANCE, sums))
    registers = register_sums(power, period, cuts) if settings.use_registers else None
    if registers:
        families.append((Basis.REGISTERS, registers[0]))
    if not families:
        return
    variance = power.variance**VARIANCE_EXPONENT
    variance *= power.variance.mean() / variance.mean()
    value = reconcile(power.value, variance, power.lowest, [sums for _, sums in families])
    if registers and registers[1]:
        scaled = scaled_apart(value, registers[1])
        value = reconcile(scaled, variance, power.lowest, registers[:1])

    basis = np.bitwise_or.reduce([bit * (sums.weight != 0) for bit, sums in families])
    gained = sum(sums.precision_gain(power.variance) for _, sums in families)
    kept = 1 / np.sqrt(1 + gained * power.variance)  # The share of the deviation that remains.
    # As sums take over from the method, its skewed band gives way to a Gaussian one.
    gaussian = NORMAL_P90 * np.sqrt(power.variance) * (1 - kept)
    gaussian += MOVE_WIDENING * np.abs(value - power.value)
    for estimates, entries, flat in power.slices():
        estimates.value[entries] = value[flat]
        estimates.basis[entries] |= basis[flat]
        for half in (estimates.below, estimates.above):
            half[entries] = kept[flat] * (half[entries] * kept[flat] + gaussian[flat])
