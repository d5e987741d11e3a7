"""From the caller's inputs to the store, and the facts that hold for the whole run."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from taiqu.core.calendar import Calendar, Span
from taiqu.core.messages import InputError, Message
from taiqu.core.settings import Settings
from taiqu.core.step import Context
from taiqu.core.tables import CHANNELS, PROBLEMS, conform
from taiqu.engine.execution.workers import Workers
from taiqu.engine.ingest.answers import given_answers
from taiqu.engine.ingest.archive import Archive, build_archive, with_dated_changes
from taiqu.engine.ingest.catalog import Catalog, regrouped
from taiqu.engine.ingest.crosscheck import crosscheck, without_impossible_totals
from taiqu.engine.ingest.events import with_events
from taiqu.engine.ingest.extent import PLAUSIBLE, Extent, find_extent
from taiqu.engine.ingest.inputs import Inputs, take_in
from taiqu.engine.ingest.pairs import Pairs
from taiqu.engine.ingest.routing import Router
from taiqu.engine.ingest.sources import Source
from taiqu.engine.records.database import Records
from taiqu.engine.store.fleet import Fleet
from taiqu.engine.store.tables import Store
from taiqu.quality.set_aside import files_by_area

MARGIN_DAYS = 2  # A register stamped so far outside the days that are used may open or close one.


@dataclass(frozen=True)
class _Stored:
    """All that hangs on the archive."""

    store: Store
    settings: Settings  # With `side` and `register_day`, where the data shows them.
    extent: Extent
    problems: pl.DataFrame
    notes: list[Message]


def ingest(
    sources: Sequence[Source],
    settings: Settings,
    work: Path,
    workers: Workers,
    records: Records | None = None,
    balanced: bool = True,
) -> Fleet:
    """`balanced` says whether the run compares head meters with their customers."""
    if not sources:
        raise InputError(Message("fleet.no_data"))
    inputs = take_in(sources, settings, work, workers)
    intakes, pairs = inputs.intakes, Pairs(work)
    pairs.add(intakes)
    draft = build_archive(intakes, pairs, work, settings.seed, records)
    router = Router(work / "routes.parquet", settings.seed, _timezone(inputs, settings))

    def stored_by(archive: Archive, balanced: bool) -> _Stored:
        catalog = regrouped(intakes, archive.routes, pairs, router, work / "store", workers)
        return _stored(catalog, archive, settings, router.timezone, balanced)

    # A change that is not dated yet may be the very one that puts the balance right.
    stored = stored_by(draft, balanced and not draft.undated)
    archive = with_dated_changes(draft, stored.store, _context(inputs, stored), workers)
    if draft.undated or not (archive.meters is draft.meters or archive.meters.equals(draft.meters)):
        del draft, stored
        stored = stored_by(archive, balanced)
    context = _context(inputs, stored)
    events = (frame for intake in intakes for frame in intake.frames("events"))
    store = with_events(stored.store, events, settings.as_of)

    problems = _problems(inputs.problems, archive.problems, stored.problems)
    store = store.with_table("set_aside", files_by_area(problems, store.meters, store.areas))
    notes = [*inputs.notes, *archive.notes, *stored.notes]
    if counts := Counter(problems["code"]):
        codes = ", ".join(f"{code} × {count}" for code, count in counts.items())
        notes.append(Message("fleet.input_problems", codes=codes))
    notes += context.calendar.notes(Span(context.as_of, context.as_of).widened(0, settings.days))
    last_day = max(span.last for span in stored.extent.tables.values())
    tables = archive.tables | {"given_answers": given_answers(intakes), "inputs": inputs.table}
    described = [
        {"name": source.name, "sha256": source.sha256, "rows": each.rows, "notes": each.notes}
        for source, each in inputs.contents.items()
    ]
    return Fleet(store, context, described, problems, notes, last_day, tables, archive.records)


def _stored(
    catalog: Catalog, archive: Archive, settings: Settings, timezone: str | None, balanced: bool
) -> _Stored:
    """Find today, and check the files against each other."""
    everything = Store(catalog.folder, catalog.index, archive.meters, archive.areas, timezone)
    extent, spans = find_extent(catalog, everything, settings), catalog.spans
    store, totals_problems = without_impossible_totals(
        _within(everything, extent, spans, settings), settings
    )
    checked = crosscheck(store, settings, extent.span, archive.roles_given, balanced)
    store = checked.store
    if checked.settings.register_day != settings.register_day or store.meters is not archive.meters:
        extent = find_extent(catalog, store, checked.settings)
        store = _within(replace(store, areas=archive.areas), extent, spans, checked.settings)

    notes = checked.notes + [Message("problem.register_curves")] * extent.register_curves
    if extent.load_span != extent.span:
        notes.append(Message("problem.today", today=extent.span.last, last=extent.load_span.last))
    problems = pl.concat([totals_problems, checked.problems, extent.problems])
    return _Stored(store, checked.settings, extent, problems, notes)


def _within(store: Store, extent: Extent, area_spans: pl.DataFrame, settings: Settings) -> Store:
    """The store without its months of stray rows, and with each area's first and last times.

    Under `--as-of` an area that is read again later has gaps up to that day, so its end stays.
    """
    first, last = pl.col("first").dt.date(), pl.col("last").dt.date()
    used = [
        pl.col("table").eq(table) & (last >= near.first) & (first <= near.last)
        for table, span in extent.tables.items()
        for near in [span.widened(MARGIN_DAYS, MARGIN_DAYS)]
    ]
    begins, ends = pl.col("first_time"), pl.col("last_time")
    near = extent.load_span.widened(MARGIN_DAYS, MARGIN_DAYS)
    until = PLAUSIBLE.last if settings.as_of else near.last
    area_spans = area_spans.filter(ends.dt.date() >= near.first, begins.dt.date() <= until)
    closes = pl.col("day_unknown") & (settings.register_day == "closes")
    times = area_spans.group_by("home").agg(
        begins.filter("curve").min(),
        ends.filter("curve").max(),
        first_register=(begins + pl.duration(days=closes.cast(pl.Int8)))
        .filter(~pl.col("curve"))
        .min(),
    )
    areas = store.areas.with_columns(home=pl.col("area").hash())
    return replace(
        store,
        index=store.index.filter(pl.any_horizontal(*used, pl.col("table") == "weather")),
        areas=areas.join(times, on="home", how="left", maintain_order="left").drop("home"),
        spans=extent.tables,
    )


def _problems(*frames: pl.DataFrame) -> pl.DataFrame:
    return pl.concat(conform(frame, PROBLEMS) for frame in frames).sort(pl.all())


def _context(inputs: Inputs, stored: _Stored) -> Context:
    settings, extent = stored.settings, stored.extent
    contents = inputs.contents.values()
    chinese = any(each.chinese for each in contents)
    country = settings.country.upper() if settings.country else "CN" if chinese else None
    tables = {t for t in ("meters", "areas", "weather") if any(t in c.rows for c in contents)}
    columns = {name for each in contents for name in each.channels}
    if extent.register_curves:
        tables, columns = tables | {"readings"}, columns | {"kw"}
    return Context(
        settings,
        Calendar(country, settings.holidays, settings.working_days),
        stored.store.timezone,
        extent.span,
        extent.curves_today,
        extent.last_month,
        frozenset(extent.tables.keys() | tables),
        tuple(name for name in CHANNELS if name in columns),
        frozenset(stored.store.meters["role"].unique()),
        extent.load_span,
    )


def _timezone(inputs: Inputs, settings: Settings) -> str | None:
    zones = {zone: source.name for source, each in inputs.contents.items() for zone in each.zones}
    if len(zones) > 1:
        raise InputError(Message("fleet.mixed_zones", files=", ".join(sorted(set(zones.values())))))
    return next(iter(zones), settings.timezone)
