"""From the caller's inputs to the store, and the facts that hold for the whole run."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from taiqu.core.calendar import Calendar, Span
from taiqu.core.messages import InputError, Message
from taiqu.core.settings import Settings
from taiqu.core.step import Context
from taiqu.core.tables import CHANNELS, PROBLEMS, conform
from taiqu.engine.cache import digest, scan, sweep
from taiqu.engine.execution.workers import Workers
from taiqu.engine.ingest.answers import given_answers
from taiqu.engine.ingest.archive import Archive, build_archive, with_dated_changes
from taiqu.engine.ingest.crosscheck import crosscheck, without_impossible_totals
from taiqu.engine.ingest.events import with_events
from taiqu.engine.ingest.extent import PLAUSIBLE, Extent, find_extent
from taiqu.engine.ingest.inputs import take_in
from taiqu.engine.ingest.intake import Intake
from taiqu.engine.ingest.regroup import regroup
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
    intakes = inputs.intakes
    draft = build_archive(intakes, settings.seed, records)
    # A change that is not dated yet may be the very one that puts the balance right.
    stored = _stored(intakes, draft, settings, work, workers, balanced and not draft.undated)
    archive = with_dated_changes(draft, stored.store, _context(intakes, stored), workers)
    if draft.undated or not archive.meters.equals(draft.meters):
        stored = _stored(intakes, archive, settings, work, workers, balanced)
    context = _context(intakes, stored)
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
    described = list(map(_described, intakes))
    return Fleet(store, context, described, problems, notes, last_day, tables, archive.records)


def _stored(
    intakes: Sequence[Intake],
    archive: Archive,
    settings: Settings,
    work: Path,
    workers: Workers,
    balanced: bool,
) -> _Stored:
    """Sort the inputs into the store, find today, and check the files against each other."""
    router = Router(work / "routes.parquet", settings.seed, _timezone(intakes, settings))
    folders = _regroup(intakes, archive, router, work / "store", workers)
    index, spans, totals, sample, weather_problems = pl.collect_all(
        _of_each(folders, name)
        for name in ("index", "spans", "day_totals", "day_sample", "problems")
    )
    everything = Store(
        work / "store", index.sort("slot"), archive.meters, archive.areas, router.timezone
    )
    extent = find_extent(totals, sample, everything, settings)
    store, totals_problems = without_impossible_totals(
        _within(everything, extent, spans, settings), settings
    )
    checked = crosscheck(store, settings, extent.span, archive.roles_given, balanced)
    store = checked.store
    if checked.settings.register_day != settings.register_day or store.meters is not archive.meters:
        extent = find_extent(totals, sample, store, checked.settings)
        store = _within(replace(store, areas=archive.areas), extent, spans, checked.settings)

    notes = checked.notes + [Message("problem.register_curves")] * extent.register_curves
    if extent.load_span != extent.span:
        notes.append(Message("problem.today", today=extent.span.last, last=extent.load_span.last))
    problems = pl.concat([weather_problems, totals_problems, checked.problems, extent.problems])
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
    times = area_spans.group_by("area").agg(
        begins.filter("curve").min(),
        ends.filter("curve").max(),
        first_register=(begins + pl.duration(days=closes.cast(pl.Int8)))
        .filter(~pl.col("curve"))
        .min(),
    )
    return replace(
        store,
        index=store.index.filter(pl.any_horizontal(*used, pl.col("table") == "weather")),
        areas=store.areas.join(times, on="area", how="left", maintain_order="left"),
        spans=extent.tables,
    )


def _regroup(
    intakes: Sequence[Intake], archive: Archive, router: Router, store: Path, workers: Workers
) -> list[Path]:
    """Each input's folder in the store. A new archive moves only the files that it touches."""
    folders = {store / digest(i.folder.name, router.seed, router.timezone): i for i in intakes}
    outdated = set(router.outdated(archive.routes, intakes))
    sweep(store, {folder.name for folder, intake in folders.items() if intake not in outdated})
    router.save(archive.routes)
    calls = [
        partial(regroup, i, router, folder) for folder, i in folders.items() if not folder.exists()
    ]
    workers.require(calls, Message("fleet.regrouping"))
    return list(folders)


def _of_each(folders: Sequence[Path], name: str) -> pl.LazyFrame:
    return scan(*(folder / f"{name}.parquet" for folder in folders))


def _problems(*frames: pl.DataFrame) -> pl.DataFrame:
    return pl.concat(conform(frame, PROBLEMS) for frame in frames).sort(pl.all())


def _context(intakes: Sequence[Intake], stored: _Stored) -> Context:
    settings, extent = stored.settings, stored.extent
    chinese = any(intake.about["chinese"] for intake in intakes)
    country = settings.country.upper() if settings.country else "CN" if chinese else None
    tables = {t for t in ("meters", "areas", "weather") if any(i.numbers(t) for i in intakes)}
    columns = {c for i in intakes for n in i.numbers("readings") for c in i.pieces[n]["columns"]}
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


def _timezone(intakes: Sequence[Intake], settings: Settings) -> str | None:
    zones = {p["zone"]: i.source.name for i in intakes for p in i.pieces if "time" in p["columns"]}
    if len(zones) > 1:
        raise InputError(Message("fleet.mixed_zones", files=", ".join(sorted(set(zones.values())))))
    return next(iter(zones), settings.timezone)


def _described(intake: Intake) -> dict[str, Any]:
    rows: Counter[str] = Counter()
    for piece in intake.pieces:
        rows[piece["table"]] += piece["rows"]
    source = intake.source
    return {
        "name": source.name,
        "sha256": source.sha256,
        "rows": rows,
        "notes": intake.about["notes"],
    }
