"""The fleet's plain tables on disk, read by range of slots and by days."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta
from pathlib import Path

import polars as pl

from taiqu.core.calendar import Span
from taiqu.core.grid import midnights
from taiqu.core.tables import SCHEMAS, TIME, WHEN, Tables, agreed, conform
from taiqu.engine.store.index import EVERYWHERE, METERED, read_rows
from taiqu.engine.store.packed import Packed
from taiqu.readers.numbers import unless_sentinel
from taiqu.readers.piece import SECONDARY, SIDE_UNKNOWN

TOTALS = ("daily", "monthly")
# Columns of the index, where a file is on another side than presumed, or in another unit.
FILE_SIDE, FILE_FACTOR = "file_secondary", "file_factor"
RUNS = {"first": TIME, "step_us": pl.Int64(), "rows": pl.Int64(), "series": pl.UInt64()}
METER_TABLES = ("readings", "registers", "weather")
# Days beyond a window that its first and last values may need.
MARGIN_DAYS = {"readings": (0, 0), "registers": (2, 0.5), "weather": (3, 3)}


@dataclass(frozen=True)
class Store:
    """All of the store or, small enough to send to a worker, the part that one batch needs."""

    folder: Path
    index: pl.DataFrame  # See `INDEX`. Sorted by slot, as are the next two.
    meters: pl.DataFrame
    areas: (
        pl.DataFrame
    )  # With each area's curves' `first_time` and `last_time`, and `first_register`.
    timezone: str | None
    # Tables small enough to keep in memory, such as `events`. Each has `area` and `slot`.
    by_area: Tables = field(default_factory=dict)
    # The days that are used of each dated table. Rows outside them are stray, or after today.
    spans: Mapping[str, Span] = field(default_factory=dict)
    sentinels: tuple[float, ...] = ()

    def with_files(self, name: str, values: Mapping[str, bool | float]) -> "Store":
        """With some files' curves read otherwise: `name` is `FILE_SIDE` or `FILE_FACTOR`."""
        if not values:
            return self
        value = pl.when(table="readings").then(pl.col("file").replace_strict(values, default=None))
        changed = (
            pl.when(value.is_null()).then("digest").otherwise(pl.col("digest") * (value.hash() | 1))
        )
        return replace(self, index=self.index.with_columns(value.alias(name), changed))

    def with_table(self, name: str, rows: pl.DataFrame) -> "Store":
        """With a table for the steps that declare it. Rows of unknown areas are left out."""
        rows = rows.join(self.areas.select("area", "slot"), on="area").sort("slot", *rows.columns)
        return replace(self, by_area=self.by_area | {name: rows})

    def area_rows(self, names: Iterable[str]) -> Tables:
        """Those of these `by_area` tables that have rows here."""
        given = {name: self.by_area[name] for name in names if name in self.by_area}
        return {name: rows.drop("slot") for name, rows in given.items() if len(rows)}

    def part(self, slots: range) -> "Store":
        def within(frame: pl.DataFrame, slots: range) -> pl.DataFrame:
            start, end = frame["slot"].search_sorted(pl.Series([slots.start, slots.stop]))
            return frame[start:end]

        weather = within(self.index, range(EVERYWHERE, EVERYWHERE + 1))
        return replace(
            self,
            index=pl.concat([within(self.index, slots), weather]),
            meters=within(self.meters, slots),
            areas=within(self.areas, slots),
            by_area={name: within(rows, slots) for name, rows in self.by_area.items()},
        )

    def during(self, window: Span) -> "Store":
        """Only what a window's meter arrays depend on."""
        lines = pl.any_horizontal(self.overlap(table, window) for table in METER_TABLES)
        return replace(self, index=self.index.filter(lines), areas=self.areas_during(window))

    def overlap(self, table: str, window: Span) -> pl.Expr:
        """Whether an index line has rows of this table that the window needs."""
        start, end = self.bounds(table, window)
        return (pl.col("table") == table) & (pl.col("last") >= start) & (pl.col("first") < end)

    def within(self, table: str, window: Span) -> pl.Expr:
        """Whether the window needs a row of this table."""
        return pl.col("time").is_between(*self.bounds(table, window), "left")

    def areas_during(self, window: Span) -> pl.DataFrame:
        start, end = self.bounds("readings", window)
        return self.areas.with_columns(
            pl.col("first_time").clip(start, end),
            pl.col("last_time").clip(start - timedelta(microseconds=1), end),
        )

    def totals(self, table: str, as_of: date | None) -> pl.DataFrame:
        """`daily` or `monthly`, a row per area and date. Values that conflict become empty."""
        when, values = pl.col(WHEN[table]), pl.exclude("area", WHEN[table])
        rows = self.read(table)
        if span := self.spans.get(table):
            rows = rows.filter(when.is_between(span.first, span.last))
        if as_of:
            rows = rows.filter((when.dt.month_end() if table == "monthly" else when) <= as_of)
        rows, key = (
            rows.group_by("area", when).agg(agreed(values)).sort("area", when),
            pl.struct("area", when),
        )
        for cells in self.area_rows([f"impossible_{table}"]).values():
            rows = rows.with_columns(
                pl.when(~key.is_in(of_column.select(key).to_series().implode())).then(
                    pl.col(column)
                )
                for (column,), of_column in cells.group_by("column")
            )
        return rows

    def read(self, table: str, with_file: bool = False) -> pl.DataFrame:
        """Readings and registers name their meter by `series`; other tables carry `area`."""
        schema = dict(SCHEMAS[table])
        if table in METERED:
            schema = {"series": pl.UInt64()} | {
                k: v for k, v in schema.items() if k not in ("area", "meter")
            }
        if not len(packed := self.packed(table, with_file)):
            return pl.DataFrame(schema=schema)
        return conform(packed.rows("series" if table in METERED else "area", WHEN[table]), schema)

    def packed(self, table: str, with_file: bool = False) -> Packed:
        """The same rows, with only the columns that their files have."""
        if (lines := self.index.filter(table=table)).is_empty():
            return Packed(pl.DataFrame(schema=RUNS), pl.DataFrame())
        of_file = [
            name for name in (FILE_SIDE, FILE_FACTOR) if name in lines and lines[name].count()
        ]
        packed = read_rows(lines, self.folder, of_file + ["file"] * with_file)
        return Packed(packed.runs, _as_decided(packed.values, self.sentinels))

    def bounds(self, table: str, window: Span) -> tuple[datetime, datetime]:
        edges, (before, after) = midnights(window, self.timezone), MARGIN_DAYS[table]
        return edges[0].item() - timedelta(before), edges[-1].item() + timedelta(after)


def _as_decided(rows: pl.DataFrame, sentinels: tuple[float, ...]) -> pl.DataFrame:
    """Readings with their file's side and factor worked in."""
    if FILE_SIDE in rows.columns:
        rows = conform(rows, dict.fromkeys((SIDE_UNKNOWN, SECONDARY), pl.Boolean()))
        in_doubt = pl.col(SIDE_UNKNOWN) | pl.col(SECONDARY)
        side = pl.when(in_doubt).then(pl.coalesce(FILE_SIDE, SECONDARY))
        rows = rows.with_columns(side.alias(SECONDARY))
    if FILE_FACTOR in rows.columns:
        rows = rows.with_columns(
            unless_sentinel(
                pl.col(name), pl.col(name) * pl.col(FILE_FACTOR).fill_null(1), sentinels
            )
            for name in rows.columns
            if name.startswith(("kw", "kvar"))
        )
    return rows.drop(FILE_SIDE, FILE_FACTOR, strict=False)
