"""Reports and exports, drawn from stored results."""

import hashlib
import re
from collections.abc import Sequence
from pathlib import Path

from taiqu.core.settings import Settings
from taiqu.engine.execution.workers import Workers
from taiqu.engine.failures import Failures
from taiqu.engine.results.opened import Results
from taiqu.reporting.data.lists import FleetLists
from taiqu.reporting.data.tables import ResultTables
from taiqu.reporting.page.tabs import area_pages, fleet_page
from taiqu.reporting.workbook.exports import export
from taiqu.reporting.workbook.sheets import write_workbook

NAME_CHARACTERS = 40


def write_reports(
    results: Results, settings: Settings, folder: Path, workers: Workers, areas: Sequence[str] = ()
) -> Failures:
    """Write the reports into `folder`; with `areas`, a page for each of those instead.

    Gives the areas whose views could not be drawn.
    """
    stored = ResultTables(results, settings)
    stored.require(areas)
    failures: Failures = {}
    for area, page in area_pages(stored, list(dict.fromkeys(areas)), workers):
        page.write(folder / page_name(area))
        failures |= page.failures
    if not areas:
        listings = FleetLists(stored)
        page = fleet_page(listings, workers)
        page.write(folder / "report.html")
        failures |= page.failures
        write_workbook(listings, folder / "report.xlsx")
    return failures


def export_table(results: Results, name: str, settings: Settings, folder: Path) -> None:
    """Write one table into `folder` in `settings.format`, as one file or one folder."""
    export(results.scan(name), folder / f"{name}.{settings.format}")


def page_name(area: str) -> str:
    """A hash keeps apart the ids that differ only in unsafe characters, or in small letters."""
    safe = re.sub(r"[^\w-]", "_", area)[:NAME_CHARACTERS]
    if safe != area or area != area.upper():
        safe += "-" + hashlib.sha256(area.encode()).hexdigest()[:8]
    return f"report-{safe}.html"
