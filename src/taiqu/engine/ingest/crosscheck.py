"""Check a sample of the fleet against itself before any figure is worked out."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta

import numpy as np
import polars as pl

from taiqu.core.area import NO_AREA, Area
from taiqu.core.calendar import Calendar, Span
from taiqu.core.messages import InputError, Message
from taiqu.core.questions import Question, QuestionError
from taiqu.core.settings import Settings
from taiqu.core.tables import PROBLEMS, TEXT, TIME, WHEN, conform
from taiqu.engine.execution.plan import batches, sample_slots
from taiqu.engine.slots import SLOTS
from taiqu.engine.store.areas import stored_areas
from taiqu.engine.store.index import METERED, NAME
from taiqu.engine.store.tables import FILE_FACTOR, FILE_SIDE, TOTALS, Store
from taiqu.quality.clean import clean
from taiqu.quality.conventions import Settled, heads, settle, supply
from taiqu.quality.limits.totals import impossible_totals

SAMPLE_AREAS, SAMPLE_FILES, SAMPLE_ROWS = 24, 400, 1_500_000
METERS_PER_FILE, UNDATED_LINES = 40, 3
REGISTER_DAYS, CURVE_DAYS = 70, 7
TOTALS_ROWS = 4_000_000
SLOT, TABLE, ROWS = pl.col("slot"), pl.col("table"), pl.col("rows")
SERIES, MULTIPLIER = pl.col("series"), pl.col("multiplier")
PLACE = pl.col("month").cast(pl.Int64) * SLOTS + SLOT  # A month and a slot as one number.


@dataclass(frozen=True)
class Checked:
    store: Store  # Set to read each file as the evidence and the user's answers say.
    settings: Settings  # With `side` and `register_day`, where the data shows them.
    notes: list[Message]
    problems: pl.DataFrame


def crosscheck(
    store: Store, settings: Settings, span: Span, roles_given: bool, balanced: bool
) -> Checked:
    """Raises one `QuestionError` with all that the data leaves open.

    `balanced` says whether the run compares head meters with their customers.
    """
    files = store.index["file"].filter(store.index["table"] == "readings").unique()
    factors = {
        file: by for file in files if (by := settings.check.curve_factor(file)) not in (None, 1)
    }
    store = replace(store, sentinels=settings.sentinels).with_files(FILE_FACTOR, factors)
    settled = _settled(store, settings, span)
    store = store.with_files(FILE_SIDE, settled.file_sides)
    # The other checks go ahead on a guess, so that all questions are asked at once.
    guesses = {"register_day": settled.settings.register_day or "opens"}
    trial = settled.settings.model_copy(update=guesses)
    usable = (
        store
        if not settled.questions
        else replace(store, index=store.index.remove(table="readings"))
    )
    questions, notes = list(settled.questions), list(settled.notes)
    if settings.check.head_meter == "matching":
        store, count = _with_matching_heads(store, usable, trial, span)
        usable = replace(usable, meters=store.meters)
        notes.append(Message("problem.heads_found", count=count))
    elif not settings.check.head_meter:
        questions += _head_questions(usable, trial, span, roles_given)
    if not settings.check.accept_imbalance:
        questions += _balance_questions(usable, trial, span, balanced)
    if questions:
        raise QuestionError(*questions)
    return Checked(store, settled.settings, notes, _other_sides(settled))


def _settled(store: Store, settings: Settings, span: Span) -> Settled:
    """From a few areas and months of each file of curves, and the registers of those."""
    if not (store.index["marked"].any() or _has_curves_and_registers(store)):
        return Settled(settings)
    index = store.index.lazy().filter(pl.col("first").dt.date() <= span.last + timedelta(1))
    registers = index.filter(table="registers")
    with_ratio = store.meters.select("series", "slot", "multiplier").filter(MULTIPLIER != 1)
    curves = _curve_lines(index.filter(table="readings"), registers, with_ratio["slot"])
    # Registers with only a date are sampled in any case, so that their question is not missed.
    undated = registers.filter("marked").top_k(UNDATED_LINES, by=["rows", "month", "slot"])
    places = pl.concat([curves, undated.collect()]).select("slot", "month").unique()
    if places.is_empty():
        return Settled(settings)
    months = pl.concat(  # A month's first or last day needs a register from the month beside it.
        places.with_columns(pl.col("month").dt.offset_by(by)) for by in ("-1mo", "0mo", "1mo")
    )
    near = registers.filter(PLACE.is_in(months.select(PLACE).to_series().implode())).collect()
    sample = replace(store, index=pl.concat([curves, near]))
    tables = {
        "readings": _telling_curves(sample, with_ratio["series"]),
        "registers": sample.read("registers"),
        "meters": store.meters.filter(SLOT.is_in(places["slot"].implode())),
    }
    return settle(tables, settings, store.timezone)


def _has_curves_and_registers(store: Store) -> bool:
    return all((store.index["table"] == table).any() for table in METERED)


def _telling_curves(sample: Store, with_ratio: pl.Series) -> pl.DataFrame:
    """Meters with a ratio show the side. A few others are enough for the day and the unit."""
    rows = sample.packed("readings", with_file=True)
    if not len(rows):
        return conform(sample.read("readings"), {"file": NAME})
    meters = rows.runs.select("series", file=rows.values["file"][rows.starts])
    distinct = meters.unique()
    few = distinct.filter(SERIES.rank("dense").over("file") <= METERS_PER_FILE)["series"]
    wanted = meters["series"].is_in(pl.concat([few, with_ratio]).implode()).to_numpy()
    return rows.picked(np.flatnonzero(wanted)).rows("series", "time")


def _curve_lines(
    lines: pl.LazyFrame, registers: pl.LazyFrame, ratio_slots: pl.Series
) -> pl.DataFrame:
    """Each file's most telling index lines: those with registers, a ratio and many days."""
    merits = {
        "registers": PLACE.is_in(registers.select(PLACE.unique()).collect().to_series().implode()),
        "ratio": SLOT.is_in(ratio_slots.unique().implode()),
        "days": (pl.col("last") - pl.col("first")).dt.total_days().clip(0, CURVE_DAYS),
    }
    lines = lines.with_columns(**merits)
    lines = lines.filter(pl.col("registers") | (pl.col("ratio") & pl.col("marked")))
    newest = lines.group_by("file").agg(pl.max("last")).top_k(SAMPLE_FILES, by=["last", "file"])
    files = newest.collect()["file"]
    # One number sorts several times faster than its parts. The index is in order of slot.
    merit = 16 * pl.col("registers") + 8 * pl.col("ratio") + pl.col("days")
    order = -(merit.cast(pl.Int64) * 2**20 + pl.col("month").cast(pl.Int64))
    lines = lines.filter(pl.col("file").is_in(files.implode())).sort(order, maintain_order=True)
    lines = lines.group_by("file").head(SAMPLE_AREAS)
    within_rows = (ROWS.cum_sum() - ROWS).over("file") < SAMPLE_ROWS / max(len(files), 1)
    return lines.filter(within_rows).select(registers.collect_schema().names()).collect()


def _other_sides(settled: Settled) -> pl.DataFrame:
    """A problem for each file that is read against what was presumed for it."""
    sides = {False: "problem.file_primary", True: "problem.file_secondary"}
    rows = [
        {"code": "other_side", "file": file, "message_record": Message(sides[secondary]).record()}
        for file, secondary in settled.file_sides.items()
    ]
    return pl.DataFrame(rows, PROBLEMS)


def _areas(store: Store, settings: Settings, window: Span) -> Iterator[Area]:
    """Cleaned areas. One that cannot be built is left for its batch to report."""
    with suppress(QuestionError):
        for area, build in stored_areas(store.during(window), Calendar().days(window), settings)[0]:
            with suppress(InputError, ValueError):
                if area != NO_AREA:
                    yield clean(build(), settings.check, settings.sentinels)


def _only(store: Store, areas: pl.Series, *tables: str) -> Store:
    """The store with just these areas and tables."""
    chosen = store.areas.filter(pl.col("area").is_in(areas.implode()))
    return replace(
        store,
        index=store.index.filter(TABLE.is_in(tables), SLOT.is_in(chosen["slot"].implode())),
        meters=store.meters.filter(pl.col("area").is_in(areas.implode())),
        areas=chosen,
    )


def _sample(store: Store, settings: Settings, span: Span, days: int) -> list[Area]:
    window = span & Span(span.last, span.last).widened(days - 1, 0)
    if store.during(window).index.is_empty():
        return []
    part = store.part(sample_slots(store, METERED, SAMPLE_AREAS, window))
    return list(_areas(part, settings, window))


def _roles(store: Store) -> pl.DataFrame:
    """Each area's number of `heads`, `customers` and `meters` that are in service."""
    role = pl.col("role")
    meters = store.meters.filter(pl.col("removed").is_null())
    return meters.group_by("area").agg(
        heads=role.eq("head").sum(), customers=role.eq("customer").sum(), meters=pl.len()
    )


def _without_one_head(store: Store) -> Store:
    """The areas that have no head meter, or so many that customers must be among them."""
    heads = pl.col("heads")
    areas = _roles(store).filter((heads == 0) | (heads > 2), pl.col("meters") > 2)
    return _only(store, areas["area"], *METERED)


def _head_questions(
    store: Store, settings: Settings, span: Span, roles_given: bool
) -> list[Question]:
    doubtful = _without_one_head(store)
    if roles_given and len(doubtful.areas) < 2:
        return []
    areas = _sample(doubtful, settings, span, 2 * CURVE_DAYS)
    return list(filter(None, [heads.head_question(areas, roles_given)]))


def _with_matching_heads(
    store: Store, usable: Store, settings: Settings, span: Span
) -> tuple[Store, int]:
    """In each such area, the meter that matches the sum of the others becomes the only head."""
    doubtful = _without_one_head(usable)
    window = span & Span(span.last, span.last).widened(REGISTER_DAYS - 1, 0)
    head_ids = {
        area.id: str(area.meters.ids[row])
        for slots in batches(doubtful, window, settings)
        for area in _areas(doubtful.part(slots), settings, window)
        if (row := heads.matching_meter(area)) is not None
    }
    head, role = (
        pl.col("area").replace_strict(head_ids, default=None, return_dtype=TEXT),
        pl.col("role"),
    )
    roles = (
        pl.when(head == pl.col("meter"))
        .then(pl.lit("head"))
        .when(head.is_not_null())
        .then(role.replace("head", "customer"))
        .otherwise(role)
    )
    return replace(store, meters=store.meters.with_columns(role=roles)), len(head_ids)


def _balance_questions(
    store: Store, settings: Settings, span: Span, balanced: bool
) -> list[Question]:
    """Supply against sales; if those agree, against the capacity and the other tables."""
    totals = {
        table: store.part(sample_slots(store, [table], SAMPLE_AREAS, None)).totals(
            table, settings.as_of
        )
        for table in TOTALS
        if table in store.spans
    }
    with_head = _roles(store).filter(pl.col("heads") > 0)
    if len(both := with_head.filter(pl.col("customers") > 0)):
        with_head = both
    elif not totals and not store.areas["capacity_kva"].count():
        return []
    metered: list[heads.RoughBalance] = []
    for tables, days in ((("registers",), REGISTER_DAYS), (METERED, CURVE_DAYS)):
        areas = _sample(_only(store, with_head["area"], *tables), settings, span, days)
        metered = list(filter(None, map(heads.rough_balance, areas))) or metered
        if 2 * sum(each.complete for each in metered) > len(areas):
            break
    samples = [metered, *(heads.totals_balances(rows) for rows in totals.values() if balanced)]
    if asked := list(filter(None, (heads.balance_question(each, balanced) for each in samples))):
        return asked
    day_kwh = {"heads": {each.area: each.supply_kwh for each in metered}}
    day_kwh |= {table: supply.totals_day_kwh(rows, table) for table, rows in totals.items()}
    return list(filter(None, [supply.question(day_kwh, store.areas, settings.check)]))


def without_impossible_totals(store: Store, settings: Settings) -> tuple[Store, pl.DataFrame]:
    """The store set to leave out the totals that cannot be true, and a problem for each area."""
    problems = [pl.DataFrame(schema=PROBLEMS)]
    for table in (table for table in TOTALS if table in store.spans):
        lines = store.index.filter(table=table)
        bounds = (
            lines.group_by(ROWS.cum_sum() // TOTALS_ROWS).agg(SLOT.min())["slot"].unique().sort()
        )
        parts = (store.part(range(a, b)) for a, b in zip(bounds, [*bounds[1:], SLOTS], strict=True))
        used = pl.col(WHEN[table]).is_between(store.spans[table].first, store.spans[table].last)
        cells = pl.concat(
            impossible_totals(part.read(table).filter(used), table, part.areas, settings.check)
            for part in parts
        )
        if len(cells):
            store = store.with_table(f"impossible_{table}", cells)
            problems.append(_totals_problems(cells, table, lines, store))
    return store, pl.concat(problems)


def _totals_problems(
    cells: pl.DataFrame, table: str, lines: pl.DataFrame, store: Store
) -> pl.DataFrame:
    when = pl.col(WHEN[table])
    areas = (
        cells.sort(when, "column")
        .group_by("area")
        .agg(
            pl.first("column", "value"),
            start=when.min().cast(TIME),
            end=when.max().cast(TIME),
            count=pl.len(),
        )
    )
    files = lines.group_by("slot", "month").agg(pl.min("file"))
    areas = areas.join(store.areas.select("area", "slot"), on="area").join(
        files,
        left_on=["slot", pl.col("start").dt.date().dt.month_start()],
        right_on=["slot", "month"],
        how="left",
    )
    facts = areas.select("count", "column", "value", date=pl.col("start").dt.date())
    records = [
        Message(
            "problem.impossible_total", **line | {"column": Message(f"heading.{line['column']}")}
        ).record()
        for line in facts.iter_rows(named=True)
    ]
    areas = areas.with_columns(
        pl.col("end").dt.offset_by("1mo" if table == "monthly" else "1d"),
        code=pl.lit("impossible_total"),
        message_record=pl.Series(records, dtype=TEXT),
    )
    return conform(areas, PROBLEMS).select(*PROBLEMS)
