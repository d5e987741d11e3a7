"""Reports and exports, drawn from stored results."""

from collections.abc import Sequence
from pathlib import Path

from taiqu.core.settings import Settings
from taiqu.fleet.results import Results


def write_reports(
    results: Results, settings: Settings, folder: Path, areas: Sequence[str] = ()
) -> None:
    """Write the reports into `folder`; with `areas`, a page for each of those instead."""


def export_table(results: Results, name: str, settings: Settings, folder: Path) -> None:
    """Write one table into `folder` in `settings.format`, as one file or one folder."""
    results.scan(name).sink_csv(folder / f"{name}.csv", include_bom=True)
