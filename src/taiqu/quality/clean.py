"""Make an area's arrays safe to compute with. Every job starts from here."""

from collections.abc import Sequence
from dataclasses import replace

from taiqu.core.area import Area
from taiqu.core.settings.check import CheckSettings
from taiqu.quality.feed_in import with_feed_in_as_export
from taiqu.quality.registers.energy import checked_readings, energy_of
from taiqu.quality.registers.periods import with_period_energy
from taiqu.quality.registers.power import with_register_power
from taiqu.quality.values import valid_curves


def clean(area: Area, settings: CheckSettings, sentinels: Sequence[float]) -> Area:
    """Sentinels and impossible values become gaps, and registers become energy and power.

    Stopped, dead and slow meters stay as read: estimating them would erase the loss.
    """
    area = replace(area, curves=valid_curves(area, settings, sentinels))
    problems = list(area.problems)
    inward = checked_readings(area, "import_kwh", settings, sentinels, problems)
    outward = checked_readings(area, "export_kwh", settings, sentinels, problems)
    imported = energy_of(area, inward, 1, settings, problems)
    exported = energy_of(area, outward, -1, settings, problems)
    area = replace(area, imported=imported, exported=exported, problems=tuple(problems))
    return with_feed_in_as_export(
        with_register_power(with_period_energy(area, settings), inward, outward)
    )
