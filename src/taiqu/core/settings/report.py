"""The `[report]` table of the settings file."""

from taiqu.core.settings.section import Section


class ReportSettings(Section):
    pass
