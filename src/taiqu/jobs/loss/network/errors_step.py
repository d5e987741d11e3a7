"""The table `meter_errors`: the audit's verdicts, and those of a long history of daily energies."""

from collections.abc import Mapping
from datetime import date, timedelta

import polars as pl

from taiqu.core.area import NO_AREA
from taiqu.core.messages import Message
from taiqu.core.stacking import stacked
from taiqu.core.step import Batch, Context, Model, Outcome, Scope, Step
from taiqu.core.tables import TEXT, Tables
from taiqu.jobs.loss.balance.step import lacks_meters
from taiqu.jobs.loss.network import history
from taiqu.jobs.loss.network.step import AUDIT, ERRORS, KEYS, VERDICT_KEYS, error_columns
from taiqu.jobs.loss.network.verdicts import VERDICTS

VERDICT = pl.col("verdict")
# With these, a loss as large as a customer is at work, and it may keep a sound customer's hours.
CLOUDING_CAUSES = ("wrong_area", "meter_stopped", "missing_reads", "technical")
OLDEST_AUDIT = timedelta(14)  # No weekly step is so far behind.


def _run_packing(batch: Batch, model: Model, context: Context) -> Tables:
    return {"packed_days": history.packed_days(batch.areas, batch.period)}


def _run(batch: Batch, model: Model, context: Context) -> Tables:
    table = batch.tables.get(
        "recent_errors", pl.DataFrame(schema=dict.fromkeys(KEYS, TEXT) | ERRORS)
    )
    packed = batch.tables.get("packed_days")
    if packed is not None and len(context.span) >= history.LEAST_DAYS:
        parts = [
            (area, error_columns(errors, "daily", context.settings.loss))
            for area, errors in history.errors_by_area(packed, context.span)
        ]
        table = _with_history(table, stacked(parts, ERRORS))
    return {"meter_errors": table}


def _with_history(recent: pl.DataFrame, daily: pl.DataFrame) -> pl.DataFrame:
    """For each meter the recent verdict, or else the daily one, or else the narrower band."""
    rows = pl.concat([recent, daily.join(recent, on=KEYS, how="semi")], how="diagonal_relaxed")
    unknown, width = VERDICT == "unknown", pl.col("error_p90") - pl.col("error_p10")
    order = (*KEYS, unknown, pl.when(unknown).then(width).otherwise(0))
    return rows.sort(order, nulls_last=True, maintain_order=True).unique(
        KEYS, keep="first", maintain_order=True
    )


def _doubted(errors: pl.LazyFrame, findings: pl.LazyFrame) -> pl.DataFrame:
    """The meters whose figures the diagnosis contradicts, or can explain by a hidden customer."""
    cause, judged = pl.col("cause"), errors.filter(pl.col("error").is_not_null())
    named = findings.filter(cause.str.starts_with("meter_"), pl.col("until").is_null()).select(KEYS)
    clouded = findings.filter(cause.is_in(CLOUDING_CAUSES)).select("area")
    failed = VERDICT == "out_of_tolerance"
    contradicted = judged.remove(failed).join(named, on=KEYS, how="semi")
    explained = (
        judged.filter(failed).join(clouded, on="area", how="semi").join(named, on=KEYS, how="anti")
    )
    return pl.concat([contradicted, explained]).select(KEYS).collect(engine="streaming")


def _archive_changes(
    errors: pl.LazyFrame, tables: Mapping[str, pl.LazyFrame], today: date
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The customers that have come since their area's audit, and those that have gone."""
    installed, removed = pl.col("installed"), pl.col("removed")
    lines = tables["meters"].filter(pl.col("role") == "customer", pl.col("area") != NO_AREA)
    dated = (day.is_between(today - OLDEST_AUDIT, today) for day in (installed, removed))
    lately = lines.filter(pl.any_horizontal(dated)).join(tables["failed_areas"], "area", "anti")
    in_service = (installed <= today).fill_null(True) & (removed > today).fill_null(True)
    if (meters := lately.select(KEYS).collect(engine="streaming")).is_empty():
        return meters, meters
    changed = lines.join(meters.lazy(), KEYS, "semi").group_by(KEYS).agg(here=in_service.any())
    here, listed = changed.collect(engine="streaming"), errors.join(meters.lazy(), KEYS, "semi")
    audited = listed.select(KEYS).collect(engine="streaming")
    come = here.filter("here").select(KEYS).join(audited, KEYS, "anti")
    return come, audited.join(here.filter("here"), KEYS, "anti")


def _finish(tables: Mapping[str, pl.LazyFrame], context: Context) -> Outcome:
    """The table is written anew only if it changes: a city's has millions of rows."""
    if "meter_errors" not in tables:
        return Outcome()
    table = batches = tables["meter_errors"]
    unknown, gone = _archive_changes(table, tables, context.span.last)
    if "findings" in tables:
        unknown = pl.concat([unknown, _doubted(table, tables["findings"]).join(gone, KEYS, "anti")])
    if len(replaced := pl.concat([unknown, gone])):
        kept = table.join(replaced.lazy(), KEYS, "anti", maintain_order="left")
        blank = unknown.sort(KEYS).lazy().with_columns(verdict=pl.lit("unknown"))
        table = pl.concat([kept, blank], how="diagonal_relaxed")
    counts = table.select(**{name: VERDICT.eq(name).sum() for name in VERDICTS})
    values = counts.collect(engine="streaming").row(0, named=True)
    judged = values["out_of_tolerance"] or values["within"]
    return Outcome(
        {} if table is batches else {"meter_errors": table},
        [Message("network.meter_errors", **values)] if judged else [],
    )


def _lacks_history(context: Context) -> Message | None:
    """Days are packed as soon as months close, or the first use would read them all again."""
    short = len(context.span) < min(history.LEAST_DAYS, context.settings.recent_days + 1)
    return Message("network.short", days=history.LEAST_DAYS) if short else lacks_meters(context)


PACKING = Step(
    "packed_days", Scope.MONTHS, _run_packing, settings=(), lacks=_lacks_history, weekly=True
)
METER_ERRORS = Step(
    "meter_errors",
    Scope.TOTALS,
    _run,
    publishes=("meter_errors",),
    after=(AUDIT, PACKING),
    reads=("recent_errors", "packed_days"),
    settings=VERDICT_KEYS,
    lacks=lacks_meters,
    finish=_finish,
    weekly=True,
)
