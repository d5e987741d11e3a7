"""A report as named parts, each worked out when it is asked for.

| Part | Holds |
|---|---|
| `contents` | The tabs and offices |
| `view/TAB`, `view/TAB/OFFICE` | A tab |
| `table/LIST`, `table/LIST/OFFICE` | One of the fleet's lists. It has a note if it is cut short. |
| `area/ID` | An area's view |
| `days/...`, `curves/...` | A month of an area's registers, and a meter's curves |
| `find/TEXT` | The meters that match a search |
| `how_read` | How each file was read, and the run's summary |
"""

import hashlib
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl

from taiqu.core.messages import Message
from taiqu.core.settings import Settings
from taiqu.engine.execution.workers import Workers
from taiqu.engine.failures import Failures
from taiqu.engine.results.opened import StoredResults
from taiqu.reporting.columns import worded
from taiqu.reporting.data.list_specs import LISTS
from taiqu.reporting.data.lists import CASE_LISTS, FleetLists
from taiqu.reporting.data.search import MOST_MATCHES, containing, matching_meters, meter_index
from taiqu.reporting.data.tables import ResultTables, count, nonempty
from taiqu.reporting.data.totals import Totals
from taiqu.reporting.figures.charts import Json
from taiqu.reporting.page import blocks, lookups
from taiqu.reporting.page.document import (
    Packed,
    by_area_number,
    fitting,
    footer,
    pack,
    size,
    unpack,
    write_html,
)
from taiqu.reporting.page.drawing import PackedView, packed_views, until_full
from taiqu.reporting.page.tabs import TABS, brief_view, how_read, tab_names, tab_view
from taiqu.reporting.workbook.sheets import write_list, write_workbook

LISTED_ROWS = 50_000  # Of any list but that of the areas, which is always whole.
OFFICE_VIEWS = 500  # With more offices, the file has only the plain lists by office.
FRAME_MB = 5  # Plotly, and the page's own script.
LOOKUP_MB = 5.5  # The most that past days' registers may take in the file, and so may curves.
LOOKUPS = (lookups.day_parts, lookups.curve_parts)
FEWEST_AREAS = 8  # In a worker's share of the views, since each share passes over every table.
MOST_SHARES = 8
NAME_CHARACTERS = 40


class Report:
    """The report of stored results. It may be called from several threads.

    With `office`, it holds that office's data alone. `cases` replaces the stored table of cases.
    """

    def __init__(
        self,
        results: StoredResults,
        settings: Settings,
        cases: pl.DataFrame | None = None,
        office: str | None = None,
    ) -> None:
        newer = {"cases": cases} if cases is not None and cases.width else None
        self.stored = ResultTables(results, settings, office, newer)
        self.lists, self.words = FleetLists(self.stored), self.stored.words
        self._cases = cases
        self._tables: dict[str, Json] = {}
        self._lock = threading.RLock()

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker gets the results, and reads what it needs of them."""
        return Report, (self.stored.results, self.stored.settings, self._cases, self.stored.office)

    def with_cases(self, cases: pl.DataFrame) -> "Report":
        """The same report with newer cases. What does not depend on them is not read again."""
        report = Report(self.stored.results, self.stored.settings, cases, self.stored.office)
        with self._lock:
            report.lists = self.lists.with_cases(report.stored)
            report._tables = {k: v for k, v in self._tables.items() if k not in CASE_LISTS}
        return report

    def part(self, name: str) -> Json:
        """Raises KeyError if there is no such part."""
        kind, _, rest = name.partition("/")
        makers: Mapping[str, Callable[[str], Json | None]] = {
            "contents": self._contents,
            "view": self._view,
            "table": self._table,
            "area": self._area,
            "days": self._days,
            "curves": self._curves,
            "find": self._find,
            "how_read": lambda _: blocks.view("", "", how_read(Totals(self.lists))),
        }
        with self._lock:
            if (part := makers[kind](rest)) is None:
                raise KeyError(name)
            return part

    def _contents(self, _: str = "") -> Json:
        return {
            "tabs": {name: self.words(f"tab_{name}") for name in tab_names(self.lists)},
            "offices": self.stored.offices,
            "office": self.stored.office,
            "footer": footer(self.stored.manifest, self.words),
        }

    def _view(self, name: str) -> Json | None:
        tab, _, office = name.partition("/")
        if tab not in tab_names(self.lists) or (office and office not in self.stored.offices):
            return None
        return tab_view(tab, Totals(self.lists, office or None))

    def _table(self, name: str) -> Json | None:
        listed, _, office = name.partition("/")
        if (listed != "areas" and listed not in LISTS) or not self.lists.computed(listed):
            return None
        if name in self._tables:
            return self._tables[name]
        rows = self.lists.scan(listed)
        if office and "office" in rows.collect_schema():
            rows = rows.filter(office=office)
        shown = self.stored.collect(rows if listed == "areas" else rows.head(LISTED_ROWS))
        whole = count(rows) if len(shown) == LISTED_ROWS else len(shown)
        note = self.words("first_rows", shown=len(shown), count=whole)
        part = self._columns(shown, note if len(shown) < whole else "")
        if not office:
            self._tables[name] = part
        return part

    def _columns(self, rows: pl.DataFrame, note: str = "") -> Json:
        return {"columns": blocks.columns(nonempty(rows, rows.columns), self.words), "note": note}

    def _area(self, area: str) -> Json | None:
        if area not in self.stored.areas:
            return None
        return dict(unpack(next(packed_views(self.stored, [area])).packed))

    def _days(self, name: str) -> Json | None:
        area, _, month = name.partition("/")
        parts = lookups.month_parts(self.stored, [unquote(area)], _date(f"{month}-01"))
        return next((part for _, part in parts), None)

    def _curves(self, name: str) -> Json | None:
        area, _, rest = name.partition("/")
        day, _, meter = rest.partition("/")
        parts = lookups.curve_parts(
            self.stored, [unquote(area)], meter, _date(day) if day else None
        )
        return next((part for _, part in parts), None)

    def _find(self, text: str) -> Json | None:
        if "meters" not in self.stored:
            return None
        rows = matching_meters(self.stored, text)
        note = self.words("first_matches", shown=MOST_MATCHES) if len(rows) == MOST_MATCHES else ""
        return self._columns(rows, note)

    def write_list(self, name: str, filters: Mapping[str, str], path: Path) -> None:
        """A whole list as a workbook. `filters` has a value by column, and a `search` text."""
        with self._lock:
            rows = worded(self.lists[name.removeprefix("table/")], self.words)
        stamps = rows.with_columns(
            pl.selectors.by_name("month", require_all=False).dt.to_string("%Y-%m")
        )
        wanted = [pl.col(k) == v for k, v in filters.items() if v and k in rows.columns]
        texts = stamps.select(~pl.selectors.numeric()).columns
        kept = stamps.select(
            pl.all_horizontal(*wanted, containing(filters.get("search", ""), texts))
        )
        write_list(rows.filter(kept.to_series()), self.words, path)

    def write_page(
        self, path: Path, workers: Workers, workbook: Path | None = None, long_tables: bool = True
    ) -> Failures:
        """Every tab, and as many areas' views and lookups as fit. Gives the areas not drawn.

        Workers that are running share the work, and that of any `workbook`.
        """
        settings = self.stored.settings.report
        room_bytes = (settings.page_mb - FRAME_MB) * 1e6
        areas = self.lists["areas"]["area"].head(settings.detailed_areas).to_list()
        shares = max(min(workers.running, len(areas) // FEWEST_AREAS, MOST_SHARES), 1)
        calls: list[Callable[[], Any]] = [  # The longest first.
            partial(self._from_lists, workbook, long_tables),
            *(partial(self._views, areas[n::shares], room_bytes) for n in range(shares)),
            *(partial(self._lookups, parts, areas, LOOKUP_MB * 1e6) for parts in LOOKUPS),
        ]
        if workers.running > 1:
            done = workers.values(calls, Message("report.drawing"))
        else:
            done = [call() for call in calls]
        page, *drawn, days, curves = done
        by_area = {view.area: view for share in drawn for view in share}
        views = list(until_full((by_area[area] for area in areas), room_bytes - size(page)))
        page |= {f"area/{view.area}": view.packed for view in views}
        for parts in (days, curves) if len(views) == len(areas) else ():
            page |= fitting(parts.items(), room_bytes - size(page))
        write_html(path, self.words, page)
        return {area: cause for view in views for area, cause in view.failures.items()}

    def _from_lists(self, workbook: Path | None, long_tables: bool) -> Packed:
        """The workbook and the tabs share the lists, and together need less memory."""
        if workbook:
            write_workbook(self.lists, workbook, long_tables)
        return self._tabs()

    def _views(self, areas: Sequence[str], room_bytes: float) -> list[PackedView]:
        return list(until_full(packed_views(self.stored, areas), room_bytes))

    def _lookups(
        self,
        parts: Callable[[ResultTables, Sequence[str]], lookups.Parts],
        areas: Sequence[str],
        room_bytes: float = float("inf"),
    ) -> Packed:
        return fitting(((name, pack(part)) for name, part in parts(self.stored, areas)), room_bytes)

    def _tabs(self) -> Packed:
        page = {"contents": pack(contents := self._contents())}
        offices = self.stored.offices if 1 < len(self.stored.offices) <= OFFICE_VIEWS else []
        views = {"brief": brief_view(Totals(self.lists))}
        for tab in contents["tabs"]:
            views[f"view/{tab}"] = tab_view(tab, Totals(self.lists))
            for office in offices if TABS[tab].by_office else ():
                views[f"view/{tab}/{office}"] = tab_view(tab, Totals(self.lists, office))
        sources = [block.get("source") for view in views.values() for block in view["blocks"]]
        if self.lists.computed("worklist_meters"):
            sources.append("table/worklist_meters")
        page |= {name: pack(view) for name, view in views.items()}
        numbers = {area: number for number, area in enumerate(self.lists["areas"]["area"])}
        for source in dict.fromkeys(filter(None, sources)):
            table = self.part(source)
            page[source] = pack(
                table if source == "table/areas" else by_area_number(table, numbers)
            )
        if "meters" in self.stored:
            rows, areas = meter_index(self.lists, LISTED_ROWS)
            partly = areas < len(self.stored.directory)
            note = self.words("first_meters", count=areas) * partly
            page["meters"] = pack(self._columns(rows, note))
        return page

    def write_area_pages(self, paths: Mapping[str, Path]) -> Failures:
        """A page for each area, with all its days, curves and work orders."""
        failures: Failures = {}
        for view in packed_views(self.stored, list(paths)):
            contents = self._contents() | {"tabs": {}, "offices": [], "area": view.area}
            page = {"contents": pack(contents), f"area/{view.area}": view.packed}
            for name in filter(self.lists.computed, ("worklist", "worklist_meters")):
                page[f"table/{name}"] = pack(self._columns(self.lists[name].filter(area=view.area)))
            for parts in LOOKUPS:
                page |= self._lookups(parts, [view.area])
            write_html(paths[view.area], self.words, page)
            failures |= view.failures
        return failures

    def of_office(self, office: str) -> "Report":
        self.stored.require(offices=[office])
        return Report(self.stored.results, self.stored.settings, self._cases, office)

    def write_files(self, folder: Path, workers: Workers, long_tables: bool = True) -> Failures:
        """The page and the workbook; with `long_tables`, also those too long for the workbook."""
        stem = file_stem(self.stored.office, "report-office") if self.stored.office else "report"
        page, workbook = (folder / f"{stem}.{end}" for end in ("html", "xlsx"))
        return self.write_page(page, workers, workbook, long_tables)

    def write_office(self, office: str, folder: Path) -> list[Path]:
        """A page and a workbook with that office's data alone."""
        with Workers(self.stored.settings) as idle:
            self.of_office(office).write_files(folder, idle)
        return [folder / f"{file_stem(office, 'report-office')}.{end}" for end in ("html", "xlsx")]


def file_stem(name: str, prefix: str = "report") -> str:
    """A hash keeps apart the names that differ only in unsafe characters, or in small letters."""
    safe = re.sub(r"[^\w-]", "_", name)[:NAME_CHARACTERS]
    if safe != name or name != name.upper():
        safe += "-" + hashlib.sha256(name.encode()).hexdigest()[:8]
    return f"{prefix}-{safe}"


def _date(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise KeyError(text) from None
