"""The `[report]` table of the settings file."""

from pydantic import Field

from taiqu.core.settings.section import Section


class ReportSettings(Section):
    detailed_areas: int = Field(default=200, ge=0, le=5000)
    """The areas, worst first, whose views `report.html` holds."""
    page_mb: float = Field(default=28, ge=6, le=500)
    """The size at which `report.html` takes no more areas' views."""
    history_days: int = Field(default=90, ge=7, le=1100)
    """The days in the page's daily figures."""
    curve_days: int = Field(default=14, ge=1, le=62)
    """The days in an area's meter curves, voltages and map of estimates."""
    workbook_rows: int = Field(default=3_200_000, ge=1)
    """Of a longer table, `report.xlsx` keeps only the latest days. `taiqu report` writes it all."""
