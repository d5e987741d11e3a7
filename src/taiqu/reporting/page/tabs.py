"""The views of `report.html`, and of an area's own page."""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime

import polars as pl

from taiqu.engine.execution.workers import Workers
from taiqu.reporting.columns import page_columns
from taiqu.reporting.data.lists import PROBLEM, WHO, FleetLists
from taiqu.reporting.data.tables import ResultTables, filled
from taiqu.reporting.data.totals import Totals, fleet_totals, office_totals
from taiqu.reporting.figures import fleet, studies
from taiqu.reporting.figures.charts import Json
from taiqu.reporting.page import blocks
from taiqu.reporting.page.document import Document, unpack
from taiqu.reporting.page.drawing import draw_areas
from taiqu.reporting.page.today import today

LISTED_ROWS = 50_000  # Of any list but that of the areas, which is always whole.
OFFICE_VIEWS = 500  # With more offices, only the plain lists can be filtered by office.
FRAME_MB = 5  # Plotly, and the page's own script.
SHORT_ROWS = 10
NAMED_FAILURES = 50
REVISED = ("date", "loss_rate_before", "loss_rate", "loss_class_before", "loss_class")
MISFILED = ("date", "predicted_area", "probability")


def _blank_page(stored: ResultTables) -> Document:
    manifest = stored.manifest
    written = datetime.fromisoformat(manifest["written"]).astimezone()
    footer = stored.words("footer", version=manifest["product_version"], written=written)
    return Document(stored.words, footer)


def _skipped(stored: ResultTables) -> Json | None:
    notes = (note for note in stored.results.notes if note.code == "fleet.skipped")
    return blocks.lines(stored.words("skipped"), [note.text(stored.words.lang) for note in notes])


def area_pages(
    stored: ResultTables, areas: Sequence[str], workers: Workers
) -> Iterator[tuple[str, Document]]:
    for area, view, faults in draw_areas(stored, areas, workers):
        page = _blank_page(stored)
        page.add_packed("view/area", view)
        page.failures |= faults
        yield area, page


def fleet_page(listings: FleetLists, workers: Workers) -> Document:
    stored = listings.stored
    page, settings = _blank_page(stored), stored.settings.report
    page.offices = stored.directory["office"].drop_nulls().unique().sort().to_list()
    _Tabs(page, listings).add_all()
    room_bytes = (settings.page_mb - FRAME_MB) * 1e6 - page.packed_bytes
    areas = listings.areas["area"].head(settings.detailed_areas * (room_bytes >= 0)).to_list()
    for area, packed, faults in draw_areas(stored, areas, workers, room_bytes):
        page.add_packed(f"area/{area}", packed)
        page.failures |= faults
        if len(listings.areas) == 1:  # There is no fleet to sum up.
            view = unpack(packed)
            found = [*view["blocks"], _skipped(stored)]
            page.add("view/today", blocks.view(view["title"], view["subtitle"], found))
    return page


class _Tabs:
    def __init__(self, page: Document, listings: FleetLists) -> None:
        self.page, self.listings, self.stored = page, listings, listings.stored
        self.words, manifest = self.stored.words, self.stored.manifest
        self.span = self.words("span", first=manifest["first_day"], last=manifest["last_day"])
        self.fleet = fleet_totals(listings)
        self.offices: dict[str, Totals] = {}
        if 1 < len(page.offices) <= OFFICE_VIEWS:
            self.offices = office_totals(self.fleet, list(page.offices))

    def add_all(self) -> None:
        listings = self.listings
        self._today()
        areas = self._areas()
        self._tab("areas", areas)
        worklist = self._table("worklist", listings.worklist, always=True)
        shown = [name for name in listings.worklist.columns if name != "shortlist"]
        self._tab("worklist", worklist and worklist | {"show": shown})
        warnings = self._table("warnings", listings.warnings, always=True)
        operating = self._table("operating_sums", listings.operating)
        self._tab("warnings", warnings and warnings | {"rows": SHORT_ROWS}, operating)
        self._forecasts()
        self._data()
        self._studies()
        brief = [b | {"searched": False} for b in (areas, worklist, warnings) if b]
        self.page.add("brief", blocks.view("", "", brief))

    def _tab(self, name: str, *found: Json | None) -> None:
        if any(found):
            self.page.tabs[name] = self.words(f"tab_{name}")
            self.page.add(f"view/{name}", blocks.view(self.page.tabs[name], self.span, found))

    def _table(
        self, name: str, rows: pl.DataFrame, most: int = LISTED_ROWS, always: bool = False
    ) -> Json | None:
        """With `always`, a table that was computed is shown even if it has no rows."""
        if not (rows.width if always else len(rows)):
            return None
        kept = filled(rows.head(most), rows.columns)
        self.page.add(f"table/{name}", page_columns(kept, self.words))
        note = self.words("first_rows", shown=most, count=len(rows)) if len(rows) > most else ""
        return blocks.shared_table(name, self.words) | {"searched": True, "note": note}

    def _short(self, name: str, rows: pl.DataFrame) -> Json | None:
        block = self._table(name, rows)
        return block and block | {"rows": SHORT_ROWS}

    def _scoped_tab(self, name: str, title: str, of: Callable[[Totals], list[Json | None]]) -> None:
        """A tab whose figures differ by office."""
        if not any(found := of(self.fleet)):
            return
        self.page.tabs[name] = self.words(f"tab_{name}")
        self.page.add(f"view/{name}", blocks.view(title, self.span, found) | {"whole_fleet": True})
        for office, scope in self.offices.items():
            self.page.add(f"view/{name}/{office}", blocks.view(title, self.span, of(scope)))

    def _today(self) -> None:
        failed = len(self.stored.manifest["failures"])
        banner = blocks.banner(self.words("some_failed", count=failed)) if failed else None
        self._scoped_tab(
            "today",
            self.words("today"),
            lambda scope: [banner, *today(scope), _skipped(self.stored)],
        )

    def _areas(self) -> Json | None:
        """The day of the loss figures is the same for all, so it goes in the title."""
        rows = self.listings.areas
        block = self._table("areas", rows.drop("date", "month", strict=False), len(rows))
        if block:
            block["show"] = [name for name in rows.columns if name != "rank"]
            for name in {"date", "month"}.intersection(rows.columns):
                when = str(rows[name].max())[: 10 if name == "date" else 7]
                block["title"] = self.words("areas_on", when=when)
        return block

    def _forecasts(self) -> None:
        listings = self.listings
        tables = [
            self._short("peaks", listings.peaks.drop("warning", strict=False)),
            self._short("supply_offices", listings.supply_offices),
            self._short("supply_forecast", listings.supply),
            self._short("outlook", listings.outlook),
        ]
        self._scoped_tab(
            "forecasts",
            self.words("tab_forecasts"),
            lambda scope: [blocks.figure(fleet.total_forecast(scope)), *tables],
        )

    def _data(self) -> None:
        stored, words = self.stored, self.words
        failed = list(stored.results.failed.items())[:NAMED_FAILURES]
        causes = [words("failure", area=area, cause=cause) for area, cause in failed]
        figures = (fleet.read_success, fleet.problem_kinds)
        rest = [
            self._latest("problems", "end", PROBLEM),
            self._latest("revisions", "date", REVISED),
            blocks.lines(words("notes"), stored.run_notes),
        ]
        self._scoped_tab(
            "data",
            words("tab_data"),
            lambda scope: [
                blocks.lines(words("failures"), causes),
                *blocks.paired(*(figure(scope) for figure in figures)),
                *rest,
            ],
        )

    def _latest(self, name: str, when: str, columns: Sequence[str], *only: pl.Expr) -> Json | None:
        """The latest rows of a table that may be too long to read whole."""
        if name not in self.stored:
            return None
        rows = self.stored.scan(name, *only)
        count = rows.select(pl.len()).collect().item()
        latest = rows.sort(when, "area", descending=[True, False], nulls_last=True).head(
            LISTED_ROWS
        )
        block = self._short(
            name, filled(self.stored.collect(self.stored.named(latest)), (*WHO, *columns))
        )
        if block and count > LISTED_ROWS:
            block["note"] = self.words("latest_rows", shown=LISTED_ROWS, count=count, table=name)
        return block

    def _studies(self) -> None:
        scores, relations = self.stored.read("backtest"), self.stored.read("relations")
        words = self.words
        several = len(scores) and scores["pattern"].n_unique() > 1
        self._tab(
            "studies",
            *blocks.section(
                words("backtest", job=words(f"job_{scores['job'][0]}")) if len(scores) else "",
                blocks.figure(studies.backtest_cases(scores, words)) if several else None,
                *blocks.paired(*studies.backtests(scores, words)),
                self._short("scores", scores.drop("job", strict=False)),
            ),
            blocks.figure(studies.relations(relations, words)),
            self._latest("classified", "date", MISFILED, pl.col("misfiled")),
        )
