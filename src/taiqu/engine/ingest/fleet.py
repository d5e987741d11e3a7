"""From the caller's inputs to the store, and the facts that hold for the whole run."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from taiqu.core.calendar import Calendar, Span
from taiqu.core.messages import InputError, Message
from taiqu.core.settings import ReadingOptions, Settings
from taiqu.core.step import Context
from taiqu.core.tables import CHANNELS, PROBLEMS, Tables, conform
from taiqu.engine.cache import digest, scan, sweep
from taiqu.engine.execution.plan import recent_window, sample_slots
from taiqu.engine.execution.workers import Workers
from taiqu.engine.ingest.answers import given_answers
from taiqu.engine.ingest.archive import Archive, build_archive
from taiqu.engine.ingest.events import with_events
from taiqu.engine.ingest.extent import fleet_span, last_whole_month, split_strays, table_spans
from taiqu.engine.ingest.intake import Intake
from taiqu.engine.ingest.regroup import regroup
from taiqu.engine.ingest.routing import METERED, Router
from taiqu.engine.ingest.sources import Source
from taiqu.engine.store.tables import Store
from taiqu.quality.conventions import settle
from taiqu.readers.piece import DAY_UNKNOWN, SIDE_UNKNOWN

SETTLING_AREAS = 32


@dataclass(frozen=True)
class Fleet:
    store: Store
    context: Context
    inputs: list[dict[str, Any]]  # For the manifest: each source, and how it was read.
    problems: pl.DataFrame  # With files and the archive, not with any meter's values.
    notes: list[Message]
    last_day: date  # Of any table but weather. Totals may run on past the meter data.
    tables: Tables  # `given_answers`, `customers` and `archive_changes`.


def ingest(sources: Sequence[Source], settings: Settings, work: Path, workers: Workers) -> Fleet:
    if not sources:
        raise InputError(Message("fleet.no_data"))
    intakes = _take_in(sources, settings, work, workers)
    timezone, archive = _timezone(intakes, settings), build_archive(intakes, settings.seed)
    router = Router(work / "routes.parquet", settings.seed, timezone)
    folders = _regroup(intakes, archive, router, work / "store", workers)
    index, strays = split_strays(_of_each(folders, "index").collect().sort("slot"))
    store = Store(
        work / "store", index, archive.meters, _with_spans(archive.areas, folders), timezone
    )

    store = with_events(store, (f for i in intakes for f in i.frames("events")), settings.as_of)

    notes = list(archive.notes)
    roles_unknown = len(store.meters) and not archive.roles_given
    if roles_unknown or {SIDE_UNKNOWN, DAY_UNKNOWN} & _columns(intakes):
        window = recent_window(_spans(store, settings)[1], settings)
        sample = store.part(sample_slots(store, METERED, SETTLING_AREAS, window)).during(window)
        settings, settled = settle(
            sample.meter_tables(window), settings, timezone, archive.roles_given
        )
        notes += settled

    spans, span = _spans(store, settings)
    context = _context(intakes, store, settings, spans, span)
    problems = _problems(intakes, archive.problems, strays)
    if counts := Counter(problems["code"]):
        codes = ", ".join(f"{code} × {count}" for code, count in counts.items())
        notes.append(Message("fleet.input_problems", codes=codes))
    notes += context.calendar.notes(Span(context.as_of, context.as_of).widened(0, settings.days))
    last_day = max(own.last for own in spans.values())
    tables = archive.tables | {"given_answers": given_answers(intakes)}
    return Fleet(store, context, list(map(_described, intakes)), problems, notes, last_day, tables)


def _take_in(
    sources: Sequence[Source], settings: Settings, work: Path, workers: Workers
) -> list[Intake]:
    options = ReadingOptions(**settings.model_dump(include=set(ReadingOptions.model_fields)))
    # The same file given twice is read once.
    intakes = {i.folder.name: i for source in sources for i in [Intake(source, options, work)]}
    sweep(work / "intake", intakes)
    unread = [intake for intake in intakes.values() if not intake.folder.exists()]
    files = (intake.source.content for intake in unread)
    workers.expect(sum(file.stat().st_size for file in files if isinstance(file, Path)))
    workers.require([intake.read for intake in unread], Message("fleet.reading"))
    return list(intakes.values())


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


def _with_spans(areas: pl.DataFrame, folders: Sequence[Path]) -> pl.DataFrame:
    spans = (
        _of_each(folders, "spans").group_by("area").agg(pl.min("first_time"), pl.max("last_time"))
    )
    return areas.join(spans.collect(), on="area", how="left", maintain_order="left")


def _problems(intakes: Sequence[Intake], *others: pl.DataFrame) -> pl.DataFrame:
    read = [
        f.with_columns(file=pl.lit(i.source.name)) for i in intakes for f in i.frames("problems")
    ]
    return pl.concat(conform(frame, PROBLEMS) for frame in (*others, *read)).sort(pl.all())


def _context(
    intakes: Sequence[Intake], store: Store, settings: Settings, spans: dict[str, Span], span: Span
) -> Context:
    chinese = any(intake.about["chinese"] for intake in intakes)
    country = settings.country.upper() if settings.country else "CN" if chinese else None
    undated = {t for t in ("meters", "areas", "weather") if any(i.numbers(t) for i in intakes)}
    return Context(
        settings,
        Calendar(country, settings.holidays, settings.working_days),
        store.timezone,
        span,
        settings.as_of or spans.get("readings", span).last,
        last_whole_month(spans),
        frozenset(spans.keys() | undated),
        tuple(name for name in CHANNELS if name in _columns(intakes)),
        frozenset(store.meters["role"].unique()),
    )


def _columns(intakes: Sequence[Intake]) -> set[str]:
    return {name for i in intakes for n in i.numbers(*METERED) for name in i.pieces[n]["columns"]}


def _spans(store: Store, settings: Settings) -> tuple[dict[str, Span], Span]:
    spans = table_spans(store.index, settings, store.timezone)
    if (span := fleet_span(spans)) is None:
        code = "fleet.nothing_before" if settings.as_of else "fleet.no_data"
        raise InputError(Message(code, as_of=settings.as_of))
    return spans, span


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
