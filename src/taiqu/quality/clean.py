"""Make an area's arrays safe to compute with."""

from dataclasses import replace

import numpy as np

from taiqu.core.area import Area, Energy
from taiqu.core.arrays import Floats
from taiqu.core.grid import midnights
from taiqu.core.settings.check import CheckSettings


def clean(area: Area, settings: CheckSettings) -> Area:
    registers = area.registers
    return replace(
        area,
        imported=_energy(area, registers.import_kwh),
        exported=_energy(area, registers.export_kwh),
    )


def _energy(area: Area, register_kwh: Floats) -> Energy | None:
    if np.isnan(register_kwh).all():
        return None
    edges, registers = midnights(area.days.span, area.timezone), area.registers
    day = np.searchsorted(edges, registers.times).clip(max=len(edges) - 1)
    read = (edges[day] == registers.times) & ~np.isnan(register_kwh)
    total = np.full((len(area.meters), len(edges)), np.nan)
    total[registers.rows[read], day[read]] = register_kwh[read]
    return Energy(total * area.meters.multiplier[:, -1:], np.zeros(total.shape, int))
