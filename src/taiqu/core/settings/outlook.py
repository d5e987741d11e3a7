"""The `[outlook]` table of the settings file."""

from taiqu.core.settings.section import Section


class OutlookSettings(Section):
    pass
