"""The `[supply]` table of the settings file."""

from taiqu.core.settings.section import Section


class SupplySettings(Section):
    pass
