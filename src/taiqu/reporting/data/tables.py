"""Result tables as the reports read them. A table that is absent reads as an empty one."""

from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from functools import cached_property
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import polars.selectors as cs

from taiqu.core.calendar import Span
from taiqu.core.messages import InputError, Message
from taiqu.core.settings import Settings
from taiqu.core.tables import SCHEMAS, conform
from taiqu.engine.results.opened import StoredResults
from taiqu.engine.results.outward import RECORD
from taiqu.reporting.words import Wording

AREA = pl.col("area")
KEYS = ("area", "meter")
ALL_DAYS = Span(date(1800, 1, 1), date(2200, 1, 1))
EMPTY = pl.DataFrame()
SHORTEST_MONTH_DAYS = 28
NOTES_ON_FILES = ("fleet.written", "fleet.kept_edited", "fleet.older_files")


class ResultTables:
    """With `office`, nothing of any other office can be read through it.

    `newer` holds tables that have changed since the results were stored.
    """

    def __init__(
        self,
        results: StoredResults,
        settings: Settings,
        office: str | None = None,
        newer: Mapping[str, pl.DataFrame] | None = None,
    ) -> None:
        self.results, self.settings, self.office = results, settings, office
        self.manifest, self.words = results.manifest, Wording(settings.lang)
        self._newer = newer or {}
        self._computed: dict[str, bool] = {}
        self._has_rows: dict[str, bool] = {}
        self._last: dict[str, date] = {}

    def _of_fleet(
        self, name: str, areas: Sequence[str] | None = None, days: Span | None = None
    ) -> pl.LazyFrame:
        if name in self._newer:
            return self._newer[name].lazy().filter(True if areas is None else among(areas))
        if name == "problems" and name not in self.results:
            name = "loss_problems"  # `taiqu loss` writes only these; `run` merges them.
        return self.results.scan(name, areas, days) if name in self.results else EMPTY.lazy()

    def as_stored(
        self, name: str, areas: Sequence[str] | None = None, days: Span | None = None
    ) -> pl.LazyFrame:
        rows = self._of_fleet(name, areas, days)
        if self.office is None:
            return rows
        columns = rows.collect_schema()
        if "area" in columns:
            return rows.filter(among(self.directory["area"].to_list()))
        return rows.filter(office=self.office) if "office" in columns else EMPTY.lazy()

    def computed(self, name: str) -> bool:
        """Whether the table exists, with rows or without."""
        if name not in self._computed:
            self._computed[name] = len(self.as_stored(name).collect_schema()) > 0
        return self._computed[name]

    def __contains__(self, name: str) -> bool:
        """Whether the table has rows."""
        if name not in self._has_rows:
            self._has_rows[name] = len(self.as_stored(name).head(1).collect()) > 0
        return self._has_rows[name]

    def scan(
        self,
        name: str,
        *conditions: pl.Expr,
        areas: Sequence[str] | None = None,
        days: Span | None = None,
    ) -> pl.LazyFrame:
        """With plain text for categories, and times on the local clock.

        `areas` and `days` pick rows, and only the parts that can hold them are opened.
        """
        rows = self.as_stored(name, areas, days)
        if days is not None and "time" in rows.collect_schema():
            start, end = self.midnight(days.first), self.midnight(days.last + timedelta(1))
            rows = rows.filter(pl.col("time").is_between(start, end, closed="left"))
        elif days is not None and self.computed(name):
            rows = rows.filter(pl.col("date").is_between(days.first, days.last))
        return (rows.filter(*conditions) if conditions else rows).with_columns(
            (cs.categorical() | cs.enum()).cast(pl.String),
            cs.datetime(time_zone="*").dt.replace_time_zone(None),
        )

    def read(
        self,
        name: str,
        *conditions: pl.Expr,
        areas: Sequence[str] | None = None,
        days: Span | None = None,
    ) -> pl.DataFrame:
        if name not in self:
            return EMPTY
        return self.collect(self.scan(name, *conditions, areas=areas, days=days))

    def collect(self, rows: pl.LazyFrame) -> pl.DataFrame:
        """With messages worded anew, in the reports' language."""
        table = rows.collect(engine="streaming")
        return table.with_columns(self._worded(table)).drop(cs.ends_with(RECORD))

    def _worded(self, table: pl.DataFrame) -> Iterator[pl.Series]:
        for records in table.select(cs.ends_with(RECORD).cast(pl.String)):
            distinct = records.unique().drop_nulls()
            # A later version may have stored codes that this one lacks. Their stored text stays.
            with suppress(KeyError):
                texts = [Message.from_record(one).text(self.settings.lang) for one in distinct]
                worded = records.replace(distinct, texts) if texts else records
                yield worded.alias(records.name.removesuffix(RECORD))

    def last(self, name: str, column: str = "date") -> date:
        """The whole fleet's last date in a table, so that an office that is late shows as late."""
        if name not in self._last:
            self._last[name] = self._of_fleet(name).select(pl.max(column)).collect().item()
        return self._last[name]

    def recent(self, name: str, days: int) -> Span:
        """The last days of a daily table."""
        return since(self.last(name) - timedelta(days - 1)) if name in self else ALL_DAYS

    @property
    def as_of(self) -> date:
        return date.fromisoformat(self.manifest["as_of"])

    def first_day(self, days: int) -> date:
        """The first of the last days of meter data."""
        return self.as_of - timedelta(days - 1)

    def last_days(self, days: int) -> Span:
        return Span(self.first_day(days), self.as_of)

    def midnight(self, day: date) -> datetime:
        """The start of a day, as times are stored."""
        zone = self.manifest["timezone"]
        return datetime.combine(day, time(), ZoneInfo(zone) if zone else None)

    @property
    def run_notes(self) -> list[str]:
        """The run's summary. It has the whole fleet's totals, so an office gets none."""
        notes = (note for note in self.results.notes if note.code not in NOTES_ON_FILES)
        return [] if self.office else [note.text(self.settings.lang) for note in notes]

    @cached_property
    def directory(self) -> pl.DataFrame:
        """Every area, with what the archive says of it."""
        ids = pl.DataFrame({"area": list(self.manifest.get("areas", ()))}, {"area": pl.String})
        facts = conform(self._of_fleet("areas").collect(), SCHEMAS["areas"])
        rows = ids.join(facts, on="area", how="left", maintain_order="left")
        return rows if self.office is None else rows.filter(office=self.office)

    @cached_property
    def areas(self) -> set[str]:
        return set(self.directory["area"])

    @cached_property
    def offices(self) -> list[str]:
        return self.directory["office"].drop_nulls().unique().sort().to_list()

    def failed(self, office: str | None = None) -> dict[str, Message]:
        """The areas that failed, of one office or of all, and the steps that failed for all."""
        rows = self.directory if office is None else self.directory.filter(office=office)
        shown, areas = set(rows["area"]), self.manifest.get("areas", ())
        return {
            k: cause for k, cause in self.results.failed.items() if k in shown or k not in areas
        }

    def require(self, areas: Sequence[str] = (), offices: Sequence[str] = ()) -> None:
        for area in areas:
            if area not in self.manifest.get("areas", ()):
                raise InputError(Message("report.no_area", area=area, folder=self.results.folder))
        for office in offices:
            if office not in self.offices:
                known = ", ".join(self.offices) or "–"
                raise InputError(Message("report.no_such_office", office=office, known=known))

    def named(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        """With each area's name and office."""
        names = self.directory.lazy().select("area", "name", "office")
        rows = rows.drop("name", "office", strict=False)
        return rows.join(names, on="area", how="left", maintain_order="left")


def among(areas: Sequence[str]) -> pl.Expr:
    return AREA.is_in(list(areas))


def since(day: date) -> Span:
    return Span(day, ALL_DAYS.last)


def count(rows: pl.LazyFrame) -> int:
    return int(rows.select(pl.len()).collect().item())


def by_key(rows: pl.DataFrame, key: str) -> dict[str, pl.DataFrame]:
    if rows.is_empty():
        return {}
    return {value: part for (value,), part in rows.partition_by(key, as_dict=True).items()}


def ensured(rows: pl.LazyFrame, names: Sequence[str]) -> pl.LazyFrame:
    """With an empty column for each name that the table lacks, as older results may."""
    present = rows.collect_schema()
    return rows.with_columns(pl.lit(None, pl.String).alias(n) for n in names if n not in present)


def nonempty(rows: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    """Those of the columns that exist and hold anything."""
    present = set(rows.columns)
    columns = [rows.get_column(name) for name in names if name in present]
    return pl.DataFrame([s for s in columns if s.null_count() < len(s) or not len(s)])


def whole_month(columns: Container[str]) -> pl.Expr:
    """Picks the rows of `loss_monthly` that cover their month, or a billing period in its place."""
    days, month = pl.col("days"), pl.col("month")
    billed = pl.col("first_day") < month if "first_day" in columns else pl.lit(False)
    return (days >= month.dt.days_in_month()) | (billed & (days >= SHORTEST_MONTH_DAYS))


def gapless(rows: pl.DataFrame, column: str, step: timedelta | str) -> pl.DataFrame:
    """In order, with an empty row for each absent step, so that no line bridges a gap.

    `step` is a length of time, `1d` or `1mo`.
    """
    stamps = rows[column].to_numpy()
    if isinstance(step, str):
        stamps = stamps.astype({"1d": "datetime64[D]", "1mo": "datetime64[M]"}[step])
    length: Any = np.timedelta64(1) if isinstance(step, str) else np.timedelta64(step)
    if (np.diff(stamps) == length).all():
        return rows
    known, first = np.unique(stamps, return_index=True)
    every = np.arange(known[0], known[-1] + np.timedelta64(1), length)
    at = np.searchsorted(known, every).clip(max=len(known) - 1)
    places = pl.Series(first[at]).scatter(np.flatnonzero(known[at] != every), None)
    rows = rows.gather(places)
    return rows.with_columns(pl.Series(column, every.astype("M8[us]")).cast(rows[column].dtype))
