"""The second pass over an intake: its rows sorted by month and slot, with an index of both."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from taiqu.core.arrays import MINUTE_US, Ints
from taiqu.core.tables import DATE, TIME, WHEN, Tables
from taiqu.engine.cache import building
from taiqu.engine.ingest.day_counts import OWNER_DAYS, day_totals, owner_days, sampled
from taiqu.engine.ingest.first_pass import SOURCE
from taiqu.engine.ingest.intake import Intake
from taiqu.engine.ingest.pairs import numbers_file
from taiqu.engine.ingest.routing import Router
from taiqu.engine.store.index import INDEX, METERED, NAME, read_rows
from taiqu.engine.store.packed import EARLIEST, LATEST, Packed, changes, remove_packed
from taiqu.engine.threads import in_threads
from taiqu.readers.piece import DAY_UNKNOWN, SECONDARY, SIDE_UNKNOWN

SORTED_CELLS = 28_000_000  # So many numbers are sorted in memory. More are merged.
PART_CELLS = 2_000_000
RUN_CELLS = 5  # What a run takes, beside its values.
# When each area's rows of one month begin and end, and whether they are curves.
SPANS = {
    "home": pl.UInt64(),  # The hash of the area's id.
    "month": DATE,
    "curve": pl.Boolean(),
    "day_unknown": pl.Boolean(),
    "first_time": TIME,
    "last_time": TIME,
}
MONTH = pl.col("first").dt.date().dt.month_start().alias("month")


def regroup(intake: Intake, router: Router, folder: Path) -> None:
    """Write an intake's folder in the store: its parts, and the small tables that describe them."""
    no_days = pl.DataFrame(schema=OWNER_DAYS)
    described = {
        "index": [pl.DataFrame(schema=INDEX)],
        "spans": [pl.DataFrame(schema=SPANS)],
        "day_totals": [_named(day_totals(no_days), intake, folder)],
        "day_sample": [no_days],
    }
    with building(folder) as scratch:
        for table in WHEN:
            for tables in _Sorter(intake, router, table, scratch, folder).written():
                for name, rows in tables.items():
                    described[name].append(rows)
        tables = {name: pl.concat(frames) for name, frames in described.items()}
        tables["spans"] = merged_spans(tables["spans"])
        tables["day_sample"] = sampled(tables["day_sample"]).drop(SOURCE)
        for name, rows in tables.items():
            rows.write_parquet(scratch / f"{name}.parquet", statistics=False)
    for number in intake.numbers(*WHEN):
        remove_packed(intake.rows(number))
        for path in (intake.keys(number), numbers_file(intake, number)):
            path.unlink(missing_ok=True)


def merged_spans(spans: pl.DataFrame) -> pl.DataFrame:
    by = pl.exclude("first_time", "last_time")
    return spans.group_by(by).agg(pl.min("first_time"), pl.max("last_time"))


class _PartRuns(NamedTuple):
    number: int
    lines: Ints  # Of the runs, in order.
    group: Ints  # Each one's month and slot, as one number.


@dataclass(frozen=True)
class _Sorter:
    """Writes the rows of one table as parts that each hold a range of months and slots."""

    intake: Intake
    router: Router
    table: str
    scratch: Path
    folder: Path  # Where the parts will be.

    def written(self) -> Iterator[Tables]:
        """What describes each part."""
        loads = list(self._loads())
        if len(loads) == 1:
            rows = self.router.routed(self.intake, loads[0])
            yield from in_threads(
                lambda part: self._write(rows, part.lines, part.number), self._parts(rows)
            )
        elif loads:
            spilled = pl.concat(in_threads(self._spill, loads))
            sizes = spilled.group_by("group").agg(pl.sum("cells")).sort("group")
            sizes = sizes.select("group", target=pl.col("cells").cum_sum() // (2 * PART_CELLS))
            targets = spilled.join(sizes, on="group").sort("target").partition_by("target")
            yield from in_threads(self._write_merged, targets)
            for name in spilled["part"].unique():
                remove_packed(self.scratch / name)

    def _loads(self) -> Iterator[list[int]]:
        """The numbers of as many pieces as can be sorted at once."""
        load: list[int] = []
        rows, runs, columns = 0, 0, set()
        for number in self.intake.numbers(self.table):
            piece = self.intake.pieces[number]
            rows, runs = rows + piece["rows"], runs + piece["runs"]
            columns.update(piece["columns"])
            if load and rows * len(columns) + runs * RUN_CELLS > SORTED_CELLS:
                yield load
                load, rows, runs, columns = [], piece["rows"], piece["runs"], set(piece["columns"])
            load.append(number)
        if load:
            yield load

    def _order(self, rows: Packed) -> tuple[Ints, Ints]:
        """The runs' order by month, slot, source and owner, and in that order the number of each
        one's month and slot. Each meter's rows keep their order."""
        first = rows.runs["first"].to_numpy()
        ends = np.array([first.min(), first.max()]).astype("datetime64[M]")
        starts = np.arange(ends[0], ends[1] + 1).astype(first.dtype)
        month = (starts.searchsorted(first, "right") + ends[0].astype(np.int64)).astype(np.uint16)
        slot, source = (rows.runs[name].to_numpy() for name in ("slot", SOURCE))
        owner = rows.runs.select(self._owner).to_series().to_numpy().astype(np.uint16)
        # Totals are read for all months at once, so their slot comes first.
        major, minor = (month, slot) if WHEN[self.table] == "time" else (slot, month)
        keys = [key for key in (source, minor, major) if key.min() < key.max()]
        order = np.lexsort([owner, *keys]).astype(np.uint32)  # On 16 bits, this is a radix sort.
        return order, (major.astype(np.uint32) << 16 | minor)[order]

    @property
    def _owner(self) -> pl.Expr:
        return pl.col("series") if self.table in METERED else pl.col("area").hash()

    def _parts(self, rows: Packed) -> list[_PartRuns]:
        order, group = self._order(rows)
        starts = np.flatnonzero(changes(group))
        cells = np.add.reduceat(_cells(rows)[order], starts).cumsum()
        bounds = pairwise([*starts[changes(cells // PART_CELLS)], len(order)])
        return [_PartRuns(n, order[a:b], group[a:b]) for n, (a, b) in enumerate(bounds)]

    def _spill(self, load: Sequence[int]) -> pl.DataFrame:
        """Write some pieces in order. Gives the place of each month and slot in them."""
        loaded, places = self.router.routed(self.intake, load), []
        for number, lines, group in self._parts(loaded):
            rows, name = loaded.picked(lines), f"sorted-{load[0]}-{number}.parquet"
            rows.write(self.scratch / name, compressed=False)
            starts = np.flatnonzero(changes(group))
            columns = {
                "group": group[starts],
                "offset": rows.starts[starts],
                "rows": np.add.reduceat(rows.lengths, starts),
                "run_offset": starts,
                "runs": np.diff(starts, append=len(group)),
                "cells": np.add.reduceat(_cells(rows), starts),
            }
            places.append(pl.DataFrame(columns).with_columns(part=pl.lit(name, NAME)))
        # `read_rows` goes by `first`, and must keep the order of the file.
        return pl.concat(places).with_columns(first=load[0])

    def _write_merged(self, lines: pl.DataFrame) -> Tables:
        rows = read_rows(lines, self.scratch)
        rows = Packed(rows.runs.rechunk(), rows.values.rechunk())
        return self._write(rows, self._order(rows)[0], lines["target"][0])

    def _write(self, loaded: Packed, lines: Ints, number: int) -> Tables:
        rows = loaded.picked(lines).compacted()
        name, stamps = f"{self.table}-{number}.parquet", rows.stamps()
        stored = rows.runs.drop(SOURCE, "home", strict=False)
        Packed(stored, rows.values).write(self.scratch / name)
        runs = rows.runs.with_columns(MONTH, earliest=EARLIEST, latest=LATEST, owner=self._owner)
        index = _index(runs, rows, stamps)
        index = index.with_columns(
            self.intake.names[index[SOURCE]],
            table=pl.lit(self.table, NAME),
            part=pl.lit(f"{self.folder.name}/{name}", NAME),
        )
        tables = {"index": index.select(*INDEX).cast(pl.Schema(INDEX))}
        if self.table in METERED:
            tables["spans"] = _area_spans(runs, rows, self.table)
        if self.table != "weather":
            days = owner_days(runs, rows, stamps, self.table, self.router.timezone)
            tables["day_totals"] = _named(day_totals(days), self.intake, self.folder)
            tables["day_sample"] = sampled(days.filter(pl.col("rows") > 0))
        return tables


def _cells(rows: Packed) -> Ints:
    """Of each run."""
    return rows.lengths * rows.values.width + RUN_CELLS


def _named(totals: pl.DataFrame, intake: Intake, folder: Path) -> pl.DataFrame:
    file = intake.names[totals[SOURCE]]
    return totals.drop(SOURCE).with_columns(file, folder=pl.lit(folder.name, NAME))


def _has_any(rows: Packed, *marks: str) -> pl.Series | bool:
    """Whether each run has one of these marks. They are null in the rows of other files."""
    if not (given := [mark for mark in marks if mark in rows.values.columns]):
        return False
    marked = rows.values.select(pl.any_horizontal(pl.col(given).is_not_null())).to_series()
    return marked.all() or pl.Series(np.logical_or.reduceat(marked.to_numpy(), rows.starts))


def _area_spans(runs: pl.DataFrame, rows: Packed, table: str) -> pl.DataFrame:
    within_hour = pl.col("step_us").abs().is_between(1, 60 * MINUTE_US) & (pl.col("rows") > 2)
    runs = runs.select(
        "home",
        "month",
        curve=within_hour | (table == "readings"),
        day_unknown=_has_any(rows, DAY_UNKNOWN),
        first_time="earliest",
        last_time="latest",
    )
    return merged_spans(runs)


def _index(runs: pl.DataFrame, rows: Packed, stamps: pl.Series) -> pl.DataFrame:
    """A line for each month, slot and source of a sorted part."""
    hashes = np.ones(len(rows), np.uint64)
    for column in rows.values:  # An empty cell adds nothing, as other files may bring its column.
        hashed = column.hash(zlib.crc32(column.name.encode())).to_numpy()
        hashes += hashed * column.is_not_null().to_numpy() if column.has_nulls() else hashed
    hashes *= stamps.hash().to_numpy()
    digests = np.add.reduceat(hashes, rows.starts) * (runs["owner"].to_numpy() | 1)
    marked = _has_any(rows, DAY_UNKNOWN, SIDE_UNKNOWN, SECONDARY)
    runs = runs.with_columns(digest=digests, marked=marked)
    index = runs.group_by("month", "slot", SOURCE, maintain_order=True).agg(
        pl.sum("digest", "rows"),
        pl.any("marked"),
        runs=pl.len(),
        first=pl.min("earliest"),
        last=pl.max("latest"),
    )
    return index.with_columns(
        offset=pl.col("rows").cum_sum() - pl.col("rows"),
        run_offset=pl.col("runs").cum_sum() - pl.col("runs"),
    )
