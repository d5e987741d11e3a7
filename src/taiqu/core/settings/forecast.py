"""The `[forecast]` table of the settings file."""

from taiqu.core.settings.section import Section


class ForecastSettings(Section):
    pass
