"""From the caller's inputs to the store, and the facts that hold for the whole run."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from taiqu.core.calendar import Calendar, Span
from taiqu.core.messages import InputError, Message
from taiqu.core.settings import ReadingOptions, Settings
from taiqu.core.step import Context
from taiqu.core.tables import CHANNELS, PROBLEMS, conform
from taiqu.fleet.archive import Archive, build_archive
from taiqu.fleet.cache import scan, sweep
from taiqu.fleet.extent import fleet_span, last_whole_month, split_strays, table_spans
from taiqu.fleet.intake import Intake, intake_folder, stored_intake, take_in
from taiqu.fleet.plan import recent_window, sample_slots
from taiqu.fleet.regroup import INDEX, METERED, SPANS, regroup, route_keys, store_folder
from taiqu.fleet.sources import Source
from taiqu.fleet.store import Store
from taiqu.fleet.workers import Workers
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


def ingest(sources: Sequence[Source], settings: Settings, work: Path, workers: Workers) -> Fleet:
    options = ReadingOptions(**settings.model_dump(include=set(ReadingOptions.model_fields)))
    intakes = _take_in(sources, options, work, workers)
    timezone = _timezone(intakes, settings)
    archive = build_archive(intakes, settings.seed)
    folders = _regroup(sources, intakes, archive, settings, options, timezone, work, workers)
    store, strays = _open_store(dict(zip(folders, intakes, strict=True)), archive, timezone, work)

    pieces = [piece for intake in intakes for piece in intake.pieces]
    columns = {name for piece in pieces if piece["table"] in METERED for name in piece["columns"]}
    notes = list(archive.notes)
    if {SIDE_UNKNOWN, DAY_UNKNOWN} & columns or (len(store.meters) and not archive.roles_given):
        window = recent_window(_spans(store, settings)[1], settings)
        sample = store.part(sample_slots(store, METERED, SETTLING_AREAS, window)).during(window)
        settings, settled = settle(
            sample.meter_tables(window), settings, timezone, archive.roles_given
        )
        notes += settled

    spans, span = _spans(store, settings)
    country = settings.country or ("CN" if any(intake.chinese for intake in intakes) else None)
    calendar = Calendar(country and country.upper(), settings.holidays, settings.working_days)
    as_of = settings.as_of or spans.get("readings", span).last
    context = Context(
        settings,
        calendar,
        timezone,
        span,
        as_of,
        last_whole_month(spans),
        frozenset(spans) | {p["table"] for p in pieces} & {"meters", "areas", "weather"},
        tuple(name for name in CHANNELS if name in columns),
        frozenset(store.meters["role"].unique()),
    )
    reported = [
        frame.with_columns(file=pl.lit(intake.name))
        for intake in intakes
        for frame in intake.frames("problems")
    ]
    problems = pl.concat(conform(f, PROBLEMS) for f in (archive.problems, strays, *reported))
    if len(problems):
        counts = Counter(problems["code"].sort())
        notes.append(
            Message(
                "fleet.input_problems", codes=", ".join(f"{c} × {n}" for c, n in counts.items())
            )
        )
    notes += calendar.notes(Span(as_of, as_of).widened(0, settings.days))
    inputs = [_described(source, intake) for source, intake in zip(sources, intakes, strict=True)]
    return Fleet(store, context, inputs, problems.sort(pl.all()), notes)


def _take_in(
    sources: Sequence[Source], options: ReadingOptions, work: Path, workers: Workers
) -> list[Intake]:
    folders = [intake_folder(source, options, work) for source in sources]
    calls = {
        folder: partial(take_in, source, options, folder)
        for source, folder in zip(sources, folders, strict=True)
        if not folder.exists()
    }
    workers.require(calls.values(), Message("fleet.reading"), len(calls))
    sweep(work / "intake", {folder.name for folder in folders})
    return [stored_intake(s.name, folder) for s, folder in zip(sources, folders, strict=True)]


def _regroup(
    sources: Sequence[Source],
    intakes: Sequence[Intake],
    archive: Archive,
    settings: Settings,
    options: ReadingOptions,
    timezone: str | None,
    work: Path,
    workers: Workers,
) -> list[Path]:
    calls, folders = {}, []
    for source, intake in zip(sources, intakes, strict=True):
        routed = route_keys(intake, archive, settings.seed)
        folders.append(folder := store_folder(intake, routed, work))
        if not folder.exists():
            calls[folder] = partial(_regroup_one, source, options, intake, routed, timezone, folder)
    workers.require(calls.values(), Message("fleet.regrouping"), len(calls))
    sweep(work / "store", {folder.name for folder in folders})
    return folders


def _regroup_one(
    source: Source,
    options: ReadingOptions,
    intake: Intake,
    routed: dict[int, pl.DataFrame],
    timezone: str | None,
    folder: Path,
) -> None:
    if not all(intake.rows(number).exists() for number in routed):  # Stored under an older archive.
        take_in(source, options, intake.folder)
    regroup(intake, routed, timezone, folder)


def _open_store(
    intakes: dict[Path, Intake], archive: Archive, timezone: str | None, work: Path
) -> tuple[Store, pl.DataFrame]:
    """The store, and the problem of dates that were left out of it."""
    lines = [
        scan(folder / "index.parquet").with_columns(
            part=f"{folder.name}/" + pl.col("part"), file=pl.lit(intake.name)
        )
        for folder, intake in intakes.items()
    ]
    empty = pl.LazyFrame(schema=INDEX).with_columns(file=pl.lit(""))
    index, strays = split_strays(pl.concat([empty, *lines]).collect())
    spans = pl.concat([pl.LazyFrame(schema=SPANS), *(scan(f / "spans.parquet") for f in intakes)])
    spans = spans.group_by("area").agg(pl.min("first_time"), pl.max("last_time"))
    areas = archive.areas.join(spans.collect(), on="area", how="left", maintain_order="left")
    strays = strays.group_by("file", "month").agg(
        start=pl.min("first"), end=pl.max("last"), count=pl.sum("rows")
    )
    records = [
        Message("fleet.stray_time", count=count, date=start.date()).record()
        for start, count in strays.select("start", "count").iter_rows()
    ]
    strays = strays.drop("month").with_columns(
        code=pl.lit("stray_time"), message_record=pl.Series(records, dtype=pl.String)
    )
    return Store(
        work / "store", index.drop("file").sort("slot"), archive.meters, areas, timezone
    ), strays


def _spans(store: Store, settings: Settings) -> tuple[dict[str, Span], Span]:
    spans = table_spans(store.index, settings, store.timezone)
    if (span := fleet_span(spans)) is None:
        code = "fleet.nothing_before" if settings.as_of else "fleet.no_data"
        raise InputError(Message(code, as_of=settings.as_of))
    return spans, span


def _timezone(intakes: Sequence[Intake], settings: Settings) -> str | None:
    zones = {p["zone"]: i.name for i in intakes for p in i.pieces if "time" in p["columns"]}
    if len(zones) > 1:
        raise InputError(Message("fleet.mixed_zones", files=", ".join(sorted(set(zones.values())))))
    return next(iter(zones), settings.timezone)


def _described(source: Source, intake: Intake) -> dict[str, Any]:
    rows: Counter[str] = Counter()
    for piece in intake.pieces:
        rows[piece["table"]] += piece["rows"]
    return {"name": source.name, "sha256": source.sha256, "rows": dict(rows), "notes": intake.notes}
