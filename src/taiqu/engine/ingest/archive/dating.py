"""When each change of the archive took effect, and whether it corrects an old mistake instead.

A dated row says so. Else the readings do, for a meter that came or went. Else the balance does.
If it cannot tell, the change holds from the day after the old archive was last seen.
"""

from collections import defaultdict
from dataclasses import replace
from datetime import date, timedelta
from typing import Any

import numpy as np
import polars as pl

from taiqu.core.arrays import Floats
from taiqu.core.calendar import Span
from taiqu.core.messages import Message
from taiqu.core.step import Context
from taiqu.core.tables import DATE, TEXT
from taiqu.engine.execution.workers import Workers
from taiqu.engine.ingest.archive.assembly import AMENDMENTS, Archive, assemble
from taiqu.engine.ingest.archive.balance import Alternatives, best_candidate
from taiqu.engine.ingest.archive.energy import daily_energies
from taiqu.engine.ingest.archive.history import BASIS, KEY, LISTED, NUMBER, earlier, with_earlier
from taiqu.engine.ingest.archive.sheets import AREA, METER, MULTIPLIER, STATE, VALID_FROM
from taiqu.engine.store.tables import Store

DAY = timedelta(1)
LOOK_BACK = timedelta(120)  # How long the archive may lag behind the field.
SETTLING = timedelta(14)  # A change is dated afresh each night for this long.
FIRST_READ, LAST_READ, SEEN_ON = pl.col("first_read"), pl.col("last_read"), pl.col("seen_on")
DATED = {"meter": TEXT, "number": pl.Int64(), "valid_from": DATE, "basis": TEXT}


def with_dated_changes(
    archive: Archive, store: Store, context: Context, workers: Workers
) -> Archive:
    """The archive with its changes dated, and with the rows that the records lack."""
    span, past = context.span, archive.given.past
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
    assumed, rivals = _assumed(archive.assumed, span), _rivals(archive.meters, pending, span)
    wanted = pl.concat(
        part.select("meter", "first", "last", area=area)
        for part in (pending, assumed, rivals)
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
        history = history.with_columns(
            settled=pl.col("settled") | (span.last >= SEEN_ON + SETTLING)
        )
        refuted = balances.dated(assumed).drop_nulls("valid_from")
        parts = (refuted.select("meter", unknown_until="valid_from"), _gone(rivals, extents, dates))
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


def _rivals(meters: pl.DataFrame, pending: pl.DataFrame, span: Span) -> pl.DataFrame:
    """Meters that are still listed, though their customer has been given a `successor`."""
    added = METER.is_in(pending.filter(~earlier("listed"))["meter"].implode())
    link = ["area", "customer", "role"]
    new = meters.filter(added | pl.col("installed").is_between(span.first, span.last, "right"))
    new = new.select(*link, successor="meter", start="installed")
    old = meters.filter(pl.col("removed").is_null()).join(new, on=link)
    old = old.remove((pl.col("successor") == METER) | (pl.col("installed") >= pl.col("start")))
    start = pl.col("start").fill_null(span.last)
    return old.select(
        *("meter", "area", "successor", "start"),
        area_before=AREA,
        first=pl.max_horizontal(start - LOOK_BACK, span.first),
        last=pl.lit(span.last),
    )


def _gone(rivals: pl.DataFrame, extents: pl.DataFrame, dates: pl.DataFrame) -> pl.DataFrame:
    """Those whose readings end where their successor's begin were replaced by it."""
    starts = dates.select(successor="meter", dated="valid_from")
    rows = rivals.join(starts, on="successor", how="left").join(extents, on="meter")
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
    read = area_days.filter(pl.col("supply_kwh").is_not_nan()).group_by("area")
    read = read.agg(area_first=pl.min("date"), area_last=pl.max("date"))
    rows = pending.with_columns(area=pl.coalesce("area", earlier("area")))
    rows = rows.join(extents, on="meter", how="left").join(read, on="area", how="left")
    is_head, first, last = pl.col("role") == "head", pl.col("first"), pl.col("last")
    first = pl.when(is_head).then(first).otherwise(pl.max_horizontal(first, "area_first"))
    last = pl.when(is_head).then(last).otherwise(pl.min_horizontal(last, "area_last"))
    came = rows.filter(~earlier("listed"), (first + DAY < FIRST_READ).fill_null(True))
    went = rows.filter(~LISTED, (last > LAST_READ).fill_null(True)).with_columns(
        ended=pl.coalesce(LAST_READ + DAY, "first"), customer=earlier("customer")
    )
    installed = changes.filter(~earlier("listed"), BASIS == "dated_row").filter(
        pl.col("seen_on") >= pending["seen_on"].min()
    )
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


class Balances:
    """Areas' daily supply and loss, kept in step with the dates that their changes are given."""

    def __init__(self, span: Span, area_days: pl.DataFrame, meter_days: pl.DataFrame) -> None:
        self._days = span.dates
        self._areas = self._arrays(area_days, "area", ("supply_kwh", "loss_kwh"))
        self._meters = self._arrays(meter_days, "meter", ("imported", "exported"))

    def _arrays(self, rows: pl.DataFrame, key: str, names: tuple[str, str]) -> dict[str, Floats]:
        arrays: dict[str, Floats] = defaultdict(lambda: np.full((2, len(self._days)), np.nan))
        for (name,), own in rows.group_by(key):
            days = np.searchsorted(self._days, own["date"].to_numpy())
            arrays[name][:, days] = own.select(names).to_numpy().T
        return arrays

    def dated(self, changes: pl.DataFrame) -> pl.DataFrame:
        """`DATED`. Meters that one archive moved between the same two areas share a date."""
        together = pl.when(AREA.eq_missing(earlier("area")) | (BASIS == "assumed")).then(METER)
        keys = ["area_before", "area", "together", "seen_on", "valid_from_before", "valid_from"]
        changes = changes.with_columns(together=together).sort(*keys, "meter")
        groups = [rows.to_dicts() for rows in changes.partition_by(keys)]
        for _ in range(2):  # The second time, each change sees the others' dates.
            for group in groups:
                self._date(group)
        dated = [[change[name] for name in DATED] for group in groups for change in group]
        return pl.DataFrame(dated, DATED, orient="row")

    def _date(self, group: list[dict[str, Any]]) -> None:
        change = group[0]
        first, last = change["first"], change["last"]
        earliest = max(first, change["valid_from_before"] or first) + DAY
        days = Span(earliest, change["seen_on"] + DAY).dates.tolist()
        # With no new day between two archives, the second is an edit of the first.
        default = change["seen_before"] + DAY if change["seen_before"] < change["seen_on"] else None
        if only_day := change.get("only_day"):
            days, default = [only_day], None
        candidates: list[date | None] = [None, *reversed(days)]
        is_new = np.array([self._from(day or change["valid_from_before"]) for day in candidates])
        areas = self._alternatives(group)
        window = self._from(first) & ~self._from(last + DAY)
        seen = [Alternatives(a.old_kwh[:, window], a.new_kwh[:, window]) for a in areas.values()]
        fallback = candidates.index(default) if default in candidates else 0
        best = best_candidate(seen, is_new[:, window], fallback)
        chosen = fallback if best is None else best
        for area, alternatives in areas.items():
            if not only_day:
                self._areas[area] = alternatives.under(is_new[chosen])
        for each in group:
            each["valid_from"] = candidates[chosen]
            each["basis"] = "archive_date" if best is None else "balance"

    def _from(self, day: date | None) -> np.ndarray:
        return self._days >= np.datetime64(day or date.min)

    def _alternatives(self, group: list[dict[str, Any]]) -> dict[str, Alternatives]:
        """Each area's balance without the change, and with it on all days."""
        change = group[0]
        applied = np.zeros(len(self._days), bool)
        if change["basis"] or change["area_before"] is None:  # As `history.with_past` has it.
            applied = self._from(change["valid_from"] or change["valid_from_before"])
        if change.get("only_day"):
            applied = self._from(change["valid_from_before"])
        found = {}
        for area in {change["area_before"], change["area"]} - {None}:
            old, new = (
                sum(self._share_kwh(c, c[multiplier]) for c in group if c[listed_in] == area)
                for listed_in, multiplier in (("area_before", "multiplier_before"), STATE)
            )
            now = self._areas[area]
            found[area] = Alternatives(
                np.where(applied, now - new + old, now), np.where(applied, now, now - old + new)
            )
        return found

    def _share_kwh(self, change: dict[str, Any], multiplier: float | None) -> Floats:
        """[supply or loss, day]: what a meter adds to its area under this multiplier."""
        flows = self._meters[change["meter"]]
        read = ~np.isnan(flows[0])
        mean = flows[:, read].mean(axis=1, keepdims=True) if read.any() else np.zeros((2, 1))
        imported, exported = np.where(read, flows, mean) * (multiplier or np.nan)
        if change["role"] == "head":
            return np.array([imported, imported - exported])
        return np.array([exported, exported - imported]) * (change["role"] == "customer")


def _notes(changes: pl.DataFrame, day: date) -> list[Message]:
    """The summary's line on the changes that are still being dated."""
    recent = changes.filter(day - SETTLING < SEEN_ON, day >= SEEN_ON)
    if recent.is_empty():
        return []
    corrections = int((recent["kind"] == "correction").sum())
    counts = {"changes": len(recent) - corrections, "corrections": corrections}
    return [Message("archive.changes", days=SETTLING.days, **counts)]
