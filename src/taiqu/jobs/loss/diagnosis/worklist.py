"""The fleet's worklist: every area's findings, with wrongly listed meters paired up, by size."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from taiqu.core.calendar import Span
from taiqu.core.messages import Message
from taiqu.core.step import Batch, Context, Model, Outcome, Scope, Step
from taiqu.core.tables import TEXT, Tables
from taiqu.jobs.loss.balance.totals import KWH_DIGITS, LOSS, lacks_totals
from taiqu.jobs.loss.diagnosis.finding import FINDINGS, SETTLED_CHANCE
from taiqu.jobs.loss.diagnosis.ledger import totals_ledger
from taiqu.jobs.loss.diagnosis.partners import matches
from taiqu.jobs.loss.diagnosis.step import DIAGNOSIS, Casebook, limits_by_area

AREA, CAUSE, METER = pl.col("area"), pl.col("cause"), pl.col("meter")


def _run(batch: Batch, model: Model, context: Context) -> Tables:
    """Diagnose the areas that have only ready daily totals."""
    last = context.span.last
    period = Span(last, last).widened(context.settings.recent_days - 1, 0) & context.span
    book, limits = Casebook(period, context), limits_by_area(batch, context)
    if "loss" in batch.tables:
        days = batch.tables["loss"].filter(pl.col("date").is_between(period.first, period.last))
        days = days.drop_nulls("loss_kwh").filter((pl.col("basis") == "totals").all().over("area"))
        for (area,), own in days.group_by("area", maintain_order=True):
            ledger = totals_ledger(
                *(own[n].to_numpy() for n in ("date", "supply_kwh", "sales_kwh"))
            )
            book.examine(area, ledger, limits[area], np.zeros(0, bool), blind=False)
    return book.tables()


def paired(tables: Mapping[str, pl.LazyFrame], context: Context) -> pl.DataFrame:
    """The meters whose true area was found."""
    settings = context.settings.loss
    strangers = tables["strangers"].sort("area", "meter").collect()
    if strangers.is_empty():
        return strangers
    offices = tables["areas"].select("area", "office").collect()
    return matches(strangers, tables["residuals"], offices, context.settings.seed).filter(
        pl.col("confidence") >= settings.naming_confidence,
        pl.col("kwh_per_day").abs() >= settings.least_kwh_per_day,
    )


def _with_pairs(findings: pl.DataFrame, pairs: pl.DataFrame) -> pl.DataFrame:
    """A pair gives a row in both areas, in place of what each had guessed on its own."""
    if pairs.is_empty():
        return findings
    sides = []
    for code, area, partner, sign in (
        ("loss.listed_here", "area", "partner_area", -1),
        ("loss.fed_here", "partner_area", "area", 1),
    ):
        records = [
            Message(code, area=other, kwh=round(kwh, 1), correlation=round(correlation, 2)).record()
            for other, kwh, correlation in pairs[partner, "kwh_per_day", "correlation"].iter_rows()
        ]
        sides.append(
            pairs.select(
                "meter",
                "since",
                pl.col("confidence").round(3),
                area=area,
                partner_area=partner,
                cause=pl.lit("wrong_area"),
                kwh_per_day=sign * pl.col("kwh_per_day"),
                evidence_record=pl.Series(records, dtype=TEXT),
            )
        )
    rows = pl.concat(sides)
    # A guess that is far larger than the moved meters is some other fault.
    moved = rows.group_by("area").agg(
        moved_kwh=pl.col("kwh_per_day").abs().sum(), moved_since=pl.min("since")
    )
    guessed = METER.is_null() | (CAUSE == "head_ratio") | (pl.col("confidence") < SETTLED_CHANCE)
    guessed |= (CAUSE == "meter_under") & (pl.col("since") <= pl.col("moved_since"))
    guessed &= ~CAUSE.is_in(["missing_reads", "clock_offset"])
    small = pl.col("kwh_per_day").abs() < 2 * pl.col("moved_kwh")
    kept = findings.join(rows, on=["area", "meter"], how="anti").join(moved, on="area", how="left")
    kept = kept.remove(
        guessed & (small | ((CAUSE == "technical") & pl.col("moved_kwh").is_not_null()))
    )
    return pl.concat([kept.drop("moved_kwh", "moved_since"), rows], how="diagonal")


def _rebased(baseline: pl.LazyFrame, pairs: pl.DataFrame) -> pl.DataFrame:
    """Where a moved meter's use was taken for technical loss, it becomes excess."""
    fed = pairs.select("kwh_per_day", "since", area="partner_area").lazy()
    seen = baseline.join(fed, on="area").filter(pl.col("date") >= pl.col("since"))
    shift = seen.group_by("area", "date").agg(pl.sum("kwh_per_day"), pl.first("excess_kwh"))
    missed = (pl.col("kwh_per_day") - pl.col("excess_kwh").mean().over("area")).clip(0)
    shift = shift.select("area", "date", shift=missed)
    moved = pl.min_horizontal(pl.col("shift").fill_null(0), "baseline_kwh")
    return (
        baseline.join(shift, on=["area", "date"], how="left")
        .select("area", "date", pl.col("baseline_kwh") - moved, pl.col("excess_kwh") + moved)
        .with_columns(pl.col("baseline_kwh", "excess_kwh").round(KWH_DIGITS))
        .sort("area", "date")
        .collect()
    )


def _finish(tables: Mapping[str, pl.LazyFrame], context: Context) -> Outcome:
    if "loss_findings" not in tables:
        return Outcome()
    findings, pairs = tables["loss_findings"].select(*FINDINGS).collect(), paired(tables, context)
    offices = tables["areas"].select("area", "office").collect()
    worklist = (
        _with_pairs(findings, pairs)
        .join(offices, on="area")
        .sort(-pl.col("kwh_per_day").abs(), "area", "cause", "meter", "since")
    )
    days = (pl.lit(context.span.last) - pl.col("since")).dt.total_days() + 1
    billed = CAUSE.str.starts_with("meter_") | (CAUSE == "unmetered_load")
    unbilled = pl.when(billed).then(pl.col("kwh_per_day") * days)
    unknown = pl.lit(None, pl.Float64)
    worklist = worklist.with_columns(
        confidence=pl.when(CAUSE != "unexplained").then("confidence"),
        unbilled_kwh=unbilled,
        unbilled_kwh_p10=unknown,
        unbilled_kwh_p90=unknown,
        correction_factor=unknown,
    )
    results = {
        "findings": worklist.with_columns(until=pl.lit(None, pl.Date)).sort("area", "since"),
        "worklist": worklist.with_row_index("rank", offset=1),
    }
    if len(pairs):
        results["baseline"] = _rebased(tables["baseline"], pairs)
    counts = {
        "count": len(worklist),
        "areas": worklist["area"].n_unique(),
        "named": worklist["meter"].drop_nulls().n_unique(),
    }
    return Outcome(results, [Message("loss.worklist", **counts)])


WORKLIST = Step(
    "worklist",
    Scope.TOTALS,
    _run,
    publishes=("findings", "worklist", "baseline", "loss_problems"),
    after=(LOSS, DIAGNOSIS),
    reads=("loss",),
    lacks=lacks_totals,
    finish=_finish,
)
