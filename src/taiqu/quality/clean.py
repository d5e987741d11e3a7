"""Make an area's arrays safe to compute with. Every job starts from here."""

from collections.abc import Sequence
from dataclasses import replace

from taiqu.core.area import Area
from taiqu.core.settings.check import CheckSettings
from taiqu.quality.registers import energy_of
from taiqu.quality.values import valid_curves


def clean(area: Area, settings: CheckSettings, sentinels: Sequence[float]) -> Area:
    """Sentinels and impossible values become gaps, and registers become energy.

    Stopped, dead and slow meters stay as read: estimating them would erase the loss.
    """
    area = replace(area, curves=valid_curves(area, settings, sentinels))
    imported, inward = energy_of(area, area.registers.import_kwh, 1, settings, sentinels)
    exported, outward = energy_of(area, area.registers.export_kwh, -1, settings, sentinels)
    problems = (*area.problems, *inward, *outward)
    return replace(area, imported=imported, exported=exported, problems=problems)
