"""A night's review: open cases for new findings, and see what has become of the others."""

from datetime import date

import polars as pl

from taiqu.core.calendar import Span
from taiqu.core.records import RECORDS, WHOLE
from taiqu.jobs.loss.cases.answers import FIXED_ON, OUTCOME, answered, confidence_band
from taiqu.jobs.loss.cases.ids import new_ids
from taiqu.jobs.loss.cases.matching import FOUND, LISTED, match, new
from taiqu.jobs.loss.cases.recovery import (
    BEFORE,
    COMPARED_DAYS,
    DAY,
    LEAST_SHIFT,
    RECENT_DAYS,
    SINCE,
    UNTIL,
    judged,
)
from taiqu.jobs.loss.cases.states import IS_ACTIVE, STATUS

STEADY_SHARE = 0.9  # A fault on a smaller share of its days comes and goes.
GROWTH = 2  # A dismissed finding that grows by this factor is new evidence.
ESTIMATES = ("correction_factor", "unbilled_kwh", "unbilled_kwh_p10", "unbilled_kwh_p90")
FINDING = ("area", "cause", "meter", "since", "until", "kwh_per_day", "confidence", *ESTIMATES)
CASE_ROW = RECORDS["cases"]


def review(
    cases: pl.DataFrame,
    answers: pl.DataFrame,
    findings: pl.DataFrame,
    finding_days: pl.LazyFrame,
    loss: pl.LazyFrame,
    window: Span,
    last_review: date | None,
) -> pl.DataFrame:
    """Every case's row as of the last day of `window`, the days that the diagnosis looked at.

    `findings` are the worklist's rows and the ended findings. `loss` is the daily table, less any
    areas that failed. The column `finding` is the row of `findings` that a case stands for.
    """
    day = window.last
    findings = findings.select(pl.col(name).cast(CASE_ROW[name]) for name in FINDING)
    findings = findings.with_row_index("finding")
    rows = answered(cases.select(*CASE_ROW), answers)
    matched = match(rows, findings, day)
    fresh = findings.filter(UNTIL.is_null()).join(matched, on="finding", how="anti")
    fresh = fresh.sort("area", "cause", "meter", "since")
    opened = fresh.select("area", "finding").with_columns(
        new_ids(fresh, cases["case"].to_list()), opened=pl.lit(day), reopened=pl.lit(0, WHOLE)
    )
    rows = pl.concat([rows.join(matched, on="case", how="left"), opened], how="diagonal")
    rows = rows.join(
        findings.select(pl.all().name.suffix("_new"), "finding"), on="finding", how="left"
    )
    final = (STATUS == "ended") & (pl.col("day") >= UNTIL + COMPARED_DAYS * DAY) & ~LISTED
    unchanged = (final | ((STATUS == "withdrawn") & ~IS_ACTIVE & ~FOUND)).fill_null(False)
    reviewed = _continued(_present_spell(rows.remove(unchanged), finding_days), window)
    reviewed = judged(reviewed, loss, day, last_review or day)
    parts = (reviewed.with_columns(day=pl.lit(day)), rows.filter(unchanged))
    return pl.concat(part.select(*CASE_ROW, "finding") for part in parts).sort("case")


def _present_spell(rows: pl.DataFrame, finding_days: pl.LazyFrame) -> pl.DataFrame:
    """Each finding without the days of an earlier fault, and without sound days after its repair.

    The diagnosis may take a fault that has come back for one fault on scattered days. A correction
    factor is dropped where it holds only on some of the days.
    """
    keys = ["area", "cause", "meter", "since"]
    ends = (pl.when(STATUS == "ended", LISTED).then(UNTIL), "earlier_until", "fixed_on")
    found = rows.filter(FOUND).select("case", *(new(key).alias(key) for key in keys), *ends)
    days = found.lazy().join(finding_days, on=keys, nulls_equal=True).drop(keys)
    day, kwh = pl.col("date"), pl.col("kwh")

    def start_after(end: str) -> pl.Expr:
        start = day.filter(kwh != 0, day > pl.col(end)).min()
        return pl.when(start > pl.first(end) + RECENT_DAYS * DAY).then(start)

    bounds = days.group_by("case").agg(
        start=pl.coalesce(start_after("until"), start_after("earlier_until")),
        last_faulty=day.filter(kwh != 0).max(),
        all_kwh=kwh.sum(),
        all_days=pl.len(),
    )
    outside = (day < pl.col("start")) | ((day >= FIXED_ON) & (day > pl.col("last_faulty")))
    spells = (
        days.join(bounds, on="case")
        .remove(outside)
        .group_by("case")
        .agg(
            pl.first("start"),
            shorter=pl.len() < pl.first("all_days"),
            spell_kwh_per_day=kwh.mean().round(2),
            spell_share=kwh.sum() / pl.first("all_kwh"),
            scattered=(kwh != 0).mean() < STEADY_SHARE,
        )
    )
    shorter = pl.when("shorter")
    unbilled = [new(name) for name in ESTIMATES if name.startswith("unbilled")]
    return rows.join(spells.collect(), on="case", how="left").with_columns(
        *(each * shorter.then("spell_share").otherwise(1) for each in unbilled),
        since_new=pl.max_horizontal("start", new("since")),
        kwh_per_day_new=shorter.then("spell_kwh_per_day").otherwise(new("kwh_per_day")),
        correction_factor_new=pl.when("scattered").then(None).otherwise(new("correction_factor")),
    )


def _continued(rows: pl.DataFrame, window: Span) -> pl.DataFrame:
    """Cases take over what their findings now say. A fault that has come back reopens its case."""
    came_back = (STATUS == "ended") & (new("since") > UNTIL)
    new_evidence = (OUTCOME == "not_found") & (
        (new("since") > pl.col("answered_on"))
        | (new("kwh_per_day").abs() >= GROWTH * pl.col("answered_kwh_per_day").abs())
    )
    again = (LISTED & (came_back | new_evidence)).fill_null(False)
    # The diagnosis cannot see a start before its window.
    older = (window.first > SINCE) & (new("since") < window.first + RECENT_DAYS * DAY) & ~again
    same_cause = pl.col("cause") == new("cause")
    taken = {name: new(name) for name in FINDING} | {
        "since": pl.when(older).then(SINCE).otherwise(new("since")),
        "meter": pl.coalesce(new("meter"), pl.when(same_cause).then("meter")),
        "status": pl.when(LISTED).then(pl.lit("lasting")).otherwise(pl.lit("ended")),
    }
    return rows.with_columns(
        *(pl.when(FOUND).then(value).otherwise(name).alias(name) for name, value in taken.items()),
        pl.when(~again).then(pl.col("outcome", "fixed_on")),
        reopened=pl.col("reopened") + again,
        earlier_until=pl.when(again & came_back).then(UNTIL).otherwise("earlier_until"),
    )


def worth_recording(now: pl.DataFrame, before: pl.DataFrame) -> pl.DataFrame:
    """The rows that are new or have changed. Figures that drift a little each night are not."""

    def old(name: str) -> pl.Expr:
        return pl.col(f"{name}_old")

    exact = ("status", "cause", "meter", "since", "until", "reopened", "failed_repair")
    changed = pl.any_horizontal(
        *(pl.col(name).ne_missing(old(name)) for name in exact),
        confidence_band(pl.col("confidence")).ne_missing(confidence_band(old("confidence"))),
        (pl.col("kwh_per_day") - old("kwh_per_day")).abs() > old("kwh_per_day").abs() / 4,
        (BEFORE - old("loss_rate_before")).abs() > LEAST_SHIFT,
        (pl.col("days_after") // RECENT_DAYS).ne_missing(old("days_after") // RECENT_DAYS),
        (UNTIL + COMPARED_DAYS * DAY).is_between(old("day"), "day", "right"),
    )
    both = now.join(before, on="case", how="left", suffix="_old", maintain_order="left")
    return both.filter(changed).select(*CASE_ROW)
