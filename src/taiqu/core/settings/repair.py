"""The `[repair]` table of the settings file."""

from taiqu.core.settings.section import Section


class RepairSettings(Section):
    pass
