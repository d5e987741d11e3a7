"""Stored results as the reports read them. A table that is absent reads as an empty one."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from functools import cached_property
from zoneinfo import ZoneInfo

import polars as pl
import polars.selectors as cs

from taiqu.core.messages import InputError, Message
from taiqu.core.settings import Settings
from taiqu.core.tables import SCHEMAS, conform
from taiqu.engine.results.opened import Results
from taiqu.engine.results.outward import RECORD
from taiqu.reporting.words import Wording

AREA = pl.col("area")
EMPTY = pl.DataFrame()
OF_FILES = ("fleet.written", "fleet.kept_edited", "fleet.older_files")  # Notes not about the data.


class ResultTables:
    def __init__(self, results: Results, settings: Settings) -> None:
        self.results, self.settings, self.words = results, settings, Wording(settings.lang)
        self.manifest = results.manifest
        self._counts: dict[str, int] = {}

    def _whole(self, name: str) -> pl.LazyFrame:
        if name == "problems" and name not in self.results:
            name = "loss_problems"  # All that `taiqu loss` writes; `run` has them among the rest.
        return self.results.scan(name) if name in self.results else EMPTY.lazy()

    def count(self, name: str) -> int:
        if name not in self._counts:
            self._counts[name] = self._whole(name).select(pl.len()).collect().item()
        return self._counts[name]

    def __contains__(self, name: str) -> bool:
        """Whether the table has rows."""
        return self.count(name) > 0

    def scan(self, name: str, *conditions: pl.Expr) -> pl.LazyFrame:
        """With plain text for categories, and times on the local clock."""
        rows = self._whole(name)
        return (rows.filter(*conditions) if conditions else rows).with_columns(
            (cs.categorical() | cs.enum()).cast(pl.String),
            cs.datetime(time_zone="*").dt.replace_time_zone(None),
        )

    def read(self, name: str, *conditions: pl.Expr) -> pl.DataFrame:
        return self.collect(self.scan(name, *conditions)) if name in self else EMPTY

    def collect(self, rows: pl.LazyFrame) -> pl.DataFrame:
        """With messages worded anew, in the reports' language."""
        table = rows.collect(engine="streaming")
        return table.with_columns(self._worded(table)).drop(cs.ends_with(RECORD))

    def _worded(self, table: pl.DataFrame) -> Iterator[pl.Series]:
        for records in table.select(cs.ends_with(RECORD).cast(pl.String)):
            distinct = records.unique().drop_nulls()
            # Results of another version may hold codes that this one lacks: their text stays.
            with suppress(KeyError):
                texts = [Message.from_record(one).text(self.settings.lang) for one in distinct]
                worded = records.replace(distinct, texts) if texts else records
                yield worded.alias(records.name.removesuffix(RECORD))

    def last(self, name: str, column: str = "date") -> date:
        return self.results.scan(name).select(pl.col(column).max()).collect().item()

    def recent(self, name: str, days: int) -> pl.Expr:
        """Picks the last days of a daily table."""
        return pl.col("date") > (self.last(name) - timedelta(days) if name in self else date.min)

    def first_day(self, days: int) -> date:
        """The first of the last days of meter data."""
        return date.fromisoformat(self.manifest["as_of"]) - timedelta(days - 1)

    def since(self, day: date) -> pl.Expr:
        """Picks the stored times from that day on."""
        zone = self.manifest["timezone"]
        return pl.col("time") >= datetime.combine(day, time(), ZoneInfo(zone) if zone else None)

    @property
    def run_notes(self) -> list[str]:
        notes = (note for note in self.results.notes if note.code not in OF_FILES)
        return [note.text(self.settings.lang) for note in notes]

    @cached_property
    def directory(self) -> pl.DataFrame:
        """Every area, with what the archive says of it."""
        ids = pl.DataFrame({"area": list(self.manifest.get("areas", ()))}, {"area": pl.String})
        facts = conform(self.read("areas"), SCHEMAS["areas"]).select(*SCHEMAS["areas"])
        return ids.join(facts, on="area", how="left", maintain_order="left")

    def require(self, areas: Sequence[str]) -> None:
        for area in areas:
            if area not in self.manifest.get("areas", ()):
                raise InputError(Message("report.no_area", area=area, folder=self.results.folder))

    def named(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        """With each area's name and office."""
        names = self.directory.lazy().select("area", "name", "office")
        rows = rows.drop("name", "office", strict=False)
        return rows.join(names, on="area", how="left", maintain_order="left")


def among(areas: Sequence[str]) -> pl.Expr:
    return AREA.is_in(list(areas))


def by_key(rows: pl.DataFrame, key: str) -> dict[str, pl.DataFrame]:
    if rows.is_empty():
        return {}
    return {value: part for (value,), part in rows.partition_by(key, as_dict=True).items()}


def filled(rows: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    """Those of the columns that exist and hold anything."""
    found = [rows[name] for name in names if name in rows.columns]
    return pl.DataFrame([s for s in found if s.null_count() < len(s) or not len(s)])


def gapless(rows: pl.DataFrame, column: str, step: timedelta | str) -> pl.DataFrame:
    """In order, with an empty row for each absent step, so that no line bridges a gap."""
    rows = rows.unique(column, keep="first", maintain_order=True).sort(column)
    return rows.upsample(column, every=step) if len(rows) > 1 else rows
