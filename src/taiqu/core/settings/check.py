"""The `[check]` table of the settings file."""

from taiqu.core.settings.section import Section


class CheckSettings(Section):
    pass
