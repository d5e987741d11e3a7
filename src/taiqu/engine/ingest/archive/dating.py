"""When each change of the archive took effect, and whether it corrects an old mistake instead.

A dated row says so. Else the readings do, for a meter that came or went. Else the balance does.
If it cannot tell, the change holds from the day after the old archive was last seen.
"""

from dataclasses import replace
from datetime import date, timedelta

import polars as pl

from taiqu.core.calendar import Span
from taiqu.core.messages import Message
from taiqu.core.step import Context
from taiqu.core.tables import DATE
from taiqu.engine.execution.workers import Workers
from taiqu.engine.hashed import among
from taiqu.engine.ingest.archive.assembly import AMENDMENTS, Archive, assemble
from taiqu.engine.ingest.archive.balance import DAY, Balances
from taiqu.engine.ingest.archive.energy import daily_energies
from taiqu.engine.ingest.archive.history import BASIS, KEY, LISTED, NUMBER, earlier, with_earlier
from taiqu.engine.ingest.archive.sheets import AREA, METER, MULTIPLIER, VALID_FROM
from taiqu.engine.store.tables import Store

LOOK_BACK = timedelta(120)  # How long the archive may lag behind the field.
SETTLING = timedelta(14)  # A change is dated afresh each night for this long.
SETTLING_BY_READINGS = timedelta(3)  # Only readings that arrive late could move its date.
FIRST_READ, LAST_READ, SEEN_ON = pl.col("first_read"), pl.col("last_read"), pl.col("seen_on")


def with_dated_changes(
    archive: Archive, store: Store, context: Context, workers: Workers
) -> Archive:
    """The archive with its changes dated, and with the rows that the records lack."""
    span, past = context.span, archive.given.past
    installed = archive.meters["installed"].is_between(span.first, span.last, "right").any()
    if archive.history.is_empty() and archive.assumed.is_empty() and not installed:
        return replace(archive, records=past.additions(archive.history, archive.areas, span.last))
    last_run = past.last_day(archive.areas) or span.last
    new = (NUMBER > 0) & SEEN_ON.is_null()
    history = archive.history.with_columns(
        seen_on=pl.when(new).then(span.last).otherwise(SEEN_ON),
        seen_before=pl.when(new).then(min(last_run, span.last)).otherwise("seen_before"),
    )
    pending = with_earlier(history).filter(~pl.col("settled") | BASIS.is_null())
    pending = pending.filter(BASIS.is_null() | (span.last >= last_run)).with_columns(
        first=pl.max_horizontal(pl.col("seen_before") - LOOK_BACK, span.first),
        last=pl.min_horizontal(SEEN_ON + SETTLING, span.last),
        role=pl.coalesce("role", earlier("role"), pl.lit("customer")),
    )
    if not archive.given.multiplied:
        pending = pending.with_columns(multiplier=1.0, multiplier_before=1.0)
    assumed, superseded = (
        _assumed(archive.assumed, span),
        _superseded(archive.meters, pending, span),
    )
    wanted = pl.concat(
        part.select("meter", "first", "last", area=area)
        for part in (pending, assumed, superseded)
        for area in ("area", "area_before")
    ).drop_nulls("area")
    amendments = pl.DataFrame(schema=AMENDMENTS)
    if len(wanted):
        area_days, meter_days = daily_energies(wanted, store, context, workers)
        extents = meter_days.group_by("meter").agg(
            first_read=pl.min("date"), last_read=pl.max("date")
        )
        by_readings = _dated_by_readings(pending, extents, area_days, with_earlier(history))
        balances = Balances(span, area_days, meter_days)
        dates = pl.concat(
            [by_readings, balances.dated(pending.join(by_readings, on=KEY, how="anti"))]
        )
        history = history.update(dates, on=KEY, include_nulls=True)
        settling = pl.when(basis="readings").then(SETTLING_BY_READINGS).otherwise(SETTLING)
        history = history.with_columns(
            settled=pl.col("settled") | (SEEN_ON + settling <= span.last)
        )
        refuted = balances.dated(assumed).drop_nulls("valid_from")
        parts = (
            refuted.select("meter", unknown_until="valid_from"),
            _gone(superseded, extents, dates),
        )
        amendments = pl.concat([amendments, *parts], how="diagonal")
    if len(amendments) or not history.equals(archive.history):
        archive = assemble(archive.given, history, amendments)
    notes = archive.notes + _notes(archive.tables["archive_changes"], span.last)
    return replace(archive, notes=notes, records=past.additions(history, archive.areas, span.last))


def _assumed(lines: pl.DataFrame, span: Span) -> pl.DataFrame:
    """Each assumed line as a change on its `only_day`, from being unlisted or of unknown ratio."""
    until, scaled = pl.col("assumed_until"), MULTIPLIER != 1
    return lines.filter(until > span.first, until <= span.last).select(
        *("meter", "area", "multiplier", "role"),
        number=pl.lit(0, pl.Int64),
        area_before=pl.when(scaled).then(AREA),
        multiplier_before=pl.lit(None, pl.Float64),
        valid_from=pl.lit(None, DATE),
        valid_from_before="installed",
        basis=pl.lit("assumed"),
        only_day=until,
        seen_on=until,
        seen_before=until,
        first=pl.max_horizontal(until - SETTLING * 2, span.first),
        last=pl.min_horizontal(until + SETTLING, span.last),
    )


def _superseded(meters: pl.DataFrame, pending: pl.DataFrame, span: Span) -> pl.DataFrame:
    """Meters that are still listed, though their customer has been given a `successor`."""
    added = METER.is_in(pending.filter(~earlier("listed"))["meter"].implode())
    link = ["area", "customer", "role"]
    new = meters.filter(added | pl.col("installed").is_between(span.first, span.last, "right"))
    new = new.select(*link, successor="meter", start="installed")
    old = meters.filter(among(meters[link], new[link]))
    old = old.filter(pl.col("removed").is_null()).join(new, on=link)
    old = old.remove((pl.col("successor") == METER) | (pl.col("installed") >= pl.col("start")))
    start = pl.col("start").fill_null(span.last)
    return old.select(
        *("meter", "area", "successor", "start"),
        area_before=AREA,
        first=pl.max_horizontal(start - LOOK_BACK, span.first),
        last=pl.lit(span.last),
    )


def _gone(superseded: pl.DataFrame, extents: pl.DataFrame, dates: pl.DataFrame) -> pl.DataFrame:
    """Those whose readings end where their successor's begin were replaced by it."""
    starts = dates.select(successor="meter", dated="valid_from")
    rows = superseded.join(starts, on="successor", how="left").join(extents, on="meter")
    rows = rows.with_columns(gone_on=pl.coalesce("dated", "start"))
    ended = (pl.col("gone_on") >= LAST_READ) & (pl.col("last") > LAST_READ)
    return rows.filter(ended).select("meter", "gone_on")


def _dated_by_readings(
    pending: pl.DataFrame, extents: pl.DataFrame, area_days: pl.DataFrame, changes: pl.DataFrame
) -> pl.DataFrame:
    """The meters that came with their first reading, or went with their last.

    The day of a replacement belongs to the new meter. Until then the old one stays listed, also
    if it fell silent earlier.
    """
    read = area_days.filter(pl.col("supply_kwh").is_not_nan())
    read = read.group_by("area").agg(area_first=pl.min("date"), area_last=pl.max("date"))
    rows = pending.with_columns(area=pl.coalesce("area", earlier("area")))
    rows = rows.join(extents, on="meter", how="left").join(read, on="area", how="left")
    is_head, first, last = pl.col("role") == "head", pl.col("first"), pl.col("last")
    first = pl.when(is_head).then(first).otherwise(pl.max_horizontal(first, "area_first"))
    last = pl.when(is_head).then(last).otherwise(pl.min_horizontal(last, "area_last"))
    came = rows.filter(~earlier("listed"), (first + DAY < FIRST_READ).fill_null(True))
    went = rows.filter(~LISTED, (last > LAST_READ).fill_null(True)).with_columns(
        ended=pl.coalesce(LAST_READ + DAY, "first"), customer=earlier("customer")
    )
    installed = changes.filter(~earlier("listed"), BASIS == "dated_row")
    new = pl.concat(
        [
            came.select("area", "role", "customer", new="meter", began=FIRST_READ - DAY),
            installed.with_columns(pl.col("role").fill_null("customer")).select(
                "area", "role", "customer", new="meter", began=VALID_FROM
            ),
        ]
    )
    gap = pl.col("began") - pl.col("ended")
    same_customer = (pl.col("customer") == pl.col("customer_right")) | is_head
    pairs = went.join(new, on=["area", "role"]).filter(
        (gap >= -DAY).fill_null(True), same_customer.fill_null(gap <= timedelta(0))
    )
    pairs = pairs.select("meter", "new", day=pl.max_horizontal("began", "ended"))
    went = went.join(pairs.group_by("meter").agg(pl.min("day")), on="meter", how="left")
    came = came.join(pairs.group_by(meter="new").agg(pl.max("day")), on="meter", how="left")
    known = pl.col("day").is_not_null() | FIRST_READ.is_not_null()
    parts = (
        went.select(*KEY, valid_from=pl.coalesce("day", "ended"), basis=pl.lit("readings")),
        came.select(
            *KEY,
            valid_from=pl.coalesce("day", FIRST_READ, pl.col("seen_before") + DAY),
            basis=pl.when(known).then(pl.lit("readings")).otherwise(pl.lit("archive_date")),
        ),
    )
    return pl.concat(parts)


def _notes(changes: pl.DataFrame, day: date) -> list[Message]:
    """The summary's line on the changes that are still being dated."""
    recent = changes.filter(day - SETTLING < SEEN_ON, day >= SEEN_ON)
    if recent.is_empty():
        return []
    corrections = int((recent["kind"] == "correction").sum())
    counts = {"changes": len(recent) - corrections, "corrections": corrections}
    return [Message("archive.changes", days=SETTLING.days, **counts)]
