"""A batch as its steps get it: its areas' arrays and tables."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from taiqu.core.area import NO_AREA
from taiqu.core.arrays import ranges
from taiqu.core.calendar import Span
from taiqu.core.step import Batch, Context, Step
from taiqu.core.tables import Tables
from taiqu.engine.execution.pieces import Piece
from taiqu.engine.failures import Failures, failure
from taiqu.engine.results.outward import inward
from taiqu.engine.results.parts import joined
from taiqu.engine.store.areas import stored_areas
from taiqu.engine.store.tables import TOTALS, Store
from taiqu.quality.clean import clean


def load_batch(
    store: Store, context: Context, window: Span | None, reads: Collection[str] = ()
) -> tuple[Batch, Failures]:
    """A store's areas as a batch, less those whose arrays could not be built."""
    store = store.during(window) if window else store
    given = {"areas": store.areas.drop("slot").sort("area"), **store.area_rows(reads)}
    if window is None:
        totals = {n: store.totals(n, context.settings.as_of) for n in TOTALS if n in reads}
        return Batch(given | totals | {"weather": store.read("weather")}, context.span), {}
    builders, weather = stored_areas(store, context.calendar.days(window), context.settings)
    built, failures = [], {}
    for area, build in builders:
        try:
            built.append(clean(build(), context.settings.check, context.settings.sentinels))
        except Exception as error:
            failures[area] = failure("arrays", error)
    known, strays = [a for a in built if a.id != NO_AREA], [a for a in built if a.id == NO_AREA]
    return Batch(given | {"weather": weather}, window, known, strays), failures


def earlier_tables(
    pieces: Sequence[Piece], folder: Path, step: Step, context: Context, batch: Batch
) -> Tables:
    """The batch's rows of the tables that a step reads from earlier steps."""
    parts = [pair for piece in pieces for pair in piece.parts(folder, range(0))]
    own, tables = pl.col("area").is_in(batch.tables["areas"]["area"].implode()), {}
    for name in step.reads:
        if files := [part for table, part in parts if table == name]:
            if name in step.days:
                spans = step.days[name](context)
                files = [f for f in files if any(f.days & days for days in spans)] or files[:1]
            tables[name] = _by_area(inward(joined(files)).collect(), own)
    return tables


def _by_area(rows: pl.DataFrame, chosen: pl.Expr) -> pl.DataFrame:
    """The chosen rows in order of area. Whole runs are moved, which is far faster than a sort."""
    runs = rows["area"].rle().struct.unnest().select(area="value", rows=pl.col("len").cast(int))
    runs = runs.with_columns(start=pl.col("rows").cum_sum() - pl.col("rows")).filter(chosen)
    runs = runs.sort("area", "start")
    picks = ranges(runs["start"].to_numpy(), runs["rows"].to_numpy())
    return rows.rechunk()[picks]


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
