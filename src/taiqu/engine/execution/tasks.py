"""One batch through its steps. Each step's tables go to a folder of their own: a piece."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from taiqu.core.area import NO_AREA
from taiqu.core.calendar import Span
from taiqu.core.messages import InputError
from taiqu.core.step import Batch, Context, Model, Step
from taiqu.core.tables import Tables
from taiqu.engine.cache import building, digest, read_json, scan, write_json
from taiqu.engine.failures import Failures, failure
from taiqu.engine.results.outward import IDS_AS_TEXT, inward, outward, write_table
from taiqu.engine.store.tables import Store
from taiqu.quality.assemble import area_builders
from taiqu.quality.clean import clean
from taiqu.quality.conventions import apply

STORED = ("daily", "monthly")


@dataclass(frozen=True)
class Work:
    step: Step
    model: Model
    period: Span
    piece: Path


@dataclass(frozen=True)
class Task:
    store: Store  # Shared by all the windows of a batch.
    context: Context
    window: Span | None  # None in the TOTALS scope.
    earlier: Sequence[Path]  # The pieces of earlier steps for these areas.
    work: Sequence[Work]
    rows: int

    def __call__(self) -> None:
        reads = {name for work in self.work for name in work.step.reads}
        store = self.store.during(self.window) if self.window else self.store
        batch, unbuilt = load_batch(store, self.context, self.window, reads, self.earlier)
        for work in self.work:
            failures = dict(unbuilt)
            context = work.step.narrowed(self.context)
            parts = _isolated(work, replace(batch, period=work.period), context, failures)
            with building(work.piece) as scratch:
                tables = _write(parts, scratch, self.context)
                write_json(scratch / "about.json", {"tables": tables, "failures": failures})


def about_piece(piece: Path) -> Mapping[str, Any] | None:
    """Its `tables` and its `failures`; None if it was never finished."""
    return read_json(piece / "about.json") if piece.exists() else None


def load_batch(
    store: Store, context: Context, window: Span | None, reads: set[str], earlier: Sequence[Path]
) -> tuple[Batch, Failures]:
    """A store's areas as a batch, less those whose arrays could not be built."""
    areas = store.areas.drop("slot").sort("area")
    if window is None:
        tables = {"areas": areas, "weather": store.read("weather"), **store.area_rows(reads)}
        for name in reads:
            if name in STORED:
                tables[name] = store.totals(name, context.settings.as_of)
            elif files := [
                path for piece in earlier if (path := piece / f"{name}.parquet").exists()
            ]:
                rows = inward(pl.concat(map(scan, files), how="diagonal_relaxed"))
                own = rows.filter(pl.col("area").is_in(areas["area"].implode()))
                tables[name] = own.sort("area", maintain_order=True).collect()
        return Batch(tables, context.span), {}
    tables = apply(store.meter_tables(window), context.settings, context.timezone)
    built, failures = [], {}
    for area, build in area_builders(tables, context.calendar.days(window), context.timezone):
        try:
            built.append(clean(build(), context.settings.check, context.settings.sentinels))
        except Exception as error:
            failures[area] = failure("arrays", error)
    known, strays = [a for a in built if a.id != NO_AREA], [a for a in built if a.id == NO_AREA]
    given = {"areas": areas, "weather": tables["weather"], **store.area_rows(reads)}
    return Batch(given, window, known, strays), failures


def halves(batch: Batch) -> list[Batch]:
    """The batch in two; nothing if it is a single area or stray meter."""
    ids = batch.tables["areas"]["area"].to_list()
    count = len(ids) + len(batch.strays)
    cuts = (slice(0, count // 2), slice(count // 2, count)) if count > 1 else ()
    strays = [None] * len(ids) + list(batch.strays)
    return [only(batch, ids[cut], [stray for stray in strays[cut] if stray]) for cut in cuts]


def only(batch: Batch, ids: Sequence[str], strays: Sequence[Any] = ()) -> Batch:
    chosen, wanted = pl.col("area").is_in(ids).fill_null(True), set(ids)
    tables = {name: table.filter(chosen) for name, table in batch.tables.items()}
    return Batch(tables, batch.period, [area for area in batch.areas if area.id in wanted], strays)


def _isolated(work: Work, batch: Batch, context: Context, failures: Failures) -> list[Tables]:
    assert work.step.run
    try:
        return [work.step.run(batch, work.model, context)]
    except InputError:
        raise
    except Exception as error:
        if parts := halves(batch):
            return [tables for part in parts for tables in _isolated(work, part, context, failures)]
        failures[next(iter(batch.tables["areas"]["area"]), NO_AREA)] = failure(
            work.step.name, error
        )
        return []


def _write(parts: list[Tables], folder: Path, context: Context) -> dict[str, Any]:
    """Gives each table's `rows`, and a hash of its `schema`."""
    tables = {}
    for name in dict.fromkeys(name for part in parts for name in part):
        table, *more = (part[name] for part in parts if name in part)
        if more:  # Each has its own Enums.
            texts = (each.with_columns(IDS_AS_TEXT) for each in (table, *more))
            table = pl.concat(texts, how="diagonal_relaxed")
        write_table(outward(table, context.timezone), path := folder / f"{name}.parquet")
        tables[name] = {"rows": len(table), "schema": digest(str(scan(path).collect_schema()))}
    return tables
