"""The views of `report.html`, and of an area's own page."""

from collections.abc import Iterator, Sequence
from datetime import datetime

import polars as pl

from taiqu.reporting import blocks, fleet_figures, study_figures
from taiqu.reporting.area_view import area_view
from taiqu.reporting.charts import Json
from taiqu.reporting.columns import page_columns
from taiqu.reporting.details import details_of
from taiqu.reporting.listings import PROBLEM, WHO, Listings
from taiqu.reporting.page import Page
from taiqu.reporting.scopes import Scope, fleet_scope, office_scopes
from taiqu.reporting.stored import NOTHING, Stored, filled
from taiqu.reporting.today import today

LISTED_ROWS = 50_000  # Of any list but that of the areas, which is always whole.
OFFICE_VIEWS = 500  # With more offices, the lists can still be filtered by office.
FRAME_MB = 5.2  # Plotly, and the page's own script.
SHORT_ROWS = 15
REVISED = ("date", "loss_rate_before", "loss_rate", "loss_class_before", "loss_class")
MISFILED = ("date", "predicted_area", "probability")


def _blank_page(stored: Stored) -> Page:
    manifest = stored.manifest
    written = datetime.fromisoformat(manifest["written"]).astimezone()
    footer = stored.words("footer", version=manifest["product_version"], written=written)
    return Page(stored.words, footer)


def _area_views(stored: Stored, areas: Sequence[str]) -> Iterator[tuple[str, Json]]:
    failed, words = stored.results.failed, stored.words
    for detail in details_of(stored, areas):
        area = detail.facts["area"]
        failure = words("area_failed", cause=failed[area]) if area in failed else None
        yield area, area_view(detail, failure)


def area_pages(stored: Stored, areas: Sequence[str]) -> Iterator[tuple[str, Page]]:
    for area, view in _area_views(stored, areas):
        page = _blank_page(stored)
        page.add("view/area", view)
        yield area, page


def fleet_page(listings: Listings) -> Page:
    stored = listings.stored
    page, settings = _blank_page(stored), stored.settings.report
    page.offices = stored.directory["office"].drop_nulls().unique().sort().to_list()
    builder = _Tabs(page, listings)
    builder.add_all()
    for area, view in _area_views(
        stored, listings.areas["area"].head(settings.detailed_areas).to_list()
    ):
        if page.packed_bytes > (settings.page_mb - FRAME_MB) * 1e6:
            break
        page.add(f"area/{area}", view)
        if len(listings.areas) == 1:  # There is no fleet to sum up.
            page.add("view/today", view)
    return page


class _Tabs:
    def __init__(self, page: Page, listings: Listings) -> None:
        self.page, self.listings, self.stored = page, listings, listings.stored
        self.words, manifest = self.stored.words, self.stored.manifest
        self.span = self.words("span", first=manifest["first_day"], last=manifest["last_day"])
        self.fleet = fleet_scope(listings)
        self.offices: dict[str, Scope] = {}
        if 1 < len(page.offices) <= OFFICE_VIEWS:
            self.offices = office_scopes(self.fleet, list(page.offices))

    def add_all(self) -> None:
        listings = self.listings
        self._today()
        areas = self._table("areas", listings.areas, len(listings.areas))
        self._tab("areas", areas)
        worklist = self._table("worklist", listings.worklist, always=True)
        shown = [name for name in listings.worklist.columns if name not in ("office", "shortlist")]
        self._tab("worklist", worklist and worklist | {"show": shown})
        warnings = self._table("warnings", listings.warnings, always=True)
        self._tab("warnings", warnings, self._table("operating", listings.operating))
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

    def _today(self) -> None:
        failed, title = len(self.stored.manifest["failures"]), self.words("today")
        banner = blocks.banner(self.words("some_failed", count=failed)) if failed else None
        self.page.tabs["today"] = self.words("tab_today")
        view = blocks.view(title, self.span, [banner, *today(self.fleet)])
        self.page.add("view/today", view | {"whole_fleet": True})
        for office, scope in self.offices.items():
            view = blocks.view(title, self.span, [banner, *today(scope)])
            self.page.add(f"view/today/{office}", view)

    def _forecasts(self) -> None:
        listings = self.listings
        tables = [
            self._short("peaks", listings.peaks.drop("warning", strict=False)),
            self._short("supply_offices", listings.supply_offices),
            self._short("supply_forecast", listings.supply),
            self._short("outlook", listings.outlook),
        ]
        self._tab("forecasts", blocks.figure(fleet_figures.total_forecast(self.fleet)), *tables)
        for office, scope in self.offices.items() if "forecasts" in self.page.tabs else ():
            found = [blocks.figure(fleet_figures.total_forecast(scope)), *tables]
            view = blocks.view(self.page.tabs["forecasts"], self.span, found)
            self.page.add(f"view/forecasts/{office}", view)

    def _data(self) -> None:
        stored, words = self.stored, self.words
        failures = [
            words("failure", area=area, cause=cause)
            for area, cause in stored.results.failed.items()
        ]
        self._tab(
            "data",
            blocks.lines(words("failures"), failures),
            self._short("problem_counts", self._problem_counts()),
            self._latest("problems", "end", PROBLEM),
            self._latest("revisions", "date", REVISED),
            blocks.lines(words("notes"), stored.run_notes),
        )

    def _problem_counts(self) -> pl.DataFrame:
        if "problems" not in self.stored:
            return NOTHING
        counts = self.stored.scan("problems").group_by("code")
        areas = pl.col("area").drop_nulls().n_unique()
        rows = self.stored.collect(counts.agg(problems=pl.len(), areas=areas))
        return rows.sort(-pl.col("problems").cast(pl.Int64), "code")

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
                blocks.figure(study_figures.backtest_cases(scores, words)) if several else None,
                *blocks.paired(*study_figures.backtests(scores, words)),
                self._short("scores", scores.drop("job", strict=False)),
            ),
            blocks.figure(study_figures.relations(relations, words)),
            self._latest("classified", "date", MISFILED, pl.col("misfiled")),
        )
