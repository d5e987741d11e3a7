"""Reports and exports, drawn from stored results."""

from collections.abc import Sequence
from pathlib import Path

from taiqu.core.settings import Settings
from taiqu.engine.execution.workers import Workers
from taiqu.engine.failures import Failures
from taiqu.engine.results.opened import StoredResults
from taiqu.reporting.page.document import served_html
from taiqu.reporting.report import Report, file_stem
from taiqu.reporting.workbook.exports import export

__all__ = ["Report", "export_table", "page_name", "served_html", "write_reports"]


def write_reports(
    results: StoredResults,
    settings: Settings,
    folder: Path,
    workers: Workers,
    areas: Sequence[str] = (),
    offices: Sequence[str] = (),
    long_tables: bool = True,
) -> Failures:
    """Write the page and the workbook into `folder`; or those of some `areas` and `offices`.

    With `long_tables`, a table that is too long for the workbook is written whole beside it.
    Gives the areas whose views could not be drawn.
    """
    report = Report(results, settings)
    if not areas and not offices:
        return report.write_files(folder, workers, long_tables)
    report.stored.require(areas, offices)
    failures = report.write_area_pages({area: folder / page_name(area) for area in areas})
    for office in dict.fromkeys(offices):
        failures |= report.of_office(office).write_files(folder, workers)
    return failures


def export_table(results: StoredResults, name: str, settings: Settings, folder: Path) -> None:
    """Write one table into `folder` in `settings.format`, as one file or one folder."""
    export(results.scan(name), folder / f"{name}.{settings.format}")


def page_name(area: str) -> str:
    return f"{file_stem(area)}.html"
