"""The `[loss]` table of the settings file."""

from taiqu.core.settings.section import Section


class LossSettings(Section):
    pass
