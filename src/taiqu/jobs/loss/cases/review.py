"""A night's review: open cases for new findings, and see what has become of the others."""

from datetime import date, timedelta

import polars as pl

from taiqu.core.calendar import Span
from taiqu.core.records import RECORDS, WHOLE
from taiqu.jobs.loss.cases.answers import FIXED_ON, OUTCOME, answered, confidence_band
from taiqu.jobs.loss.cases.ids import new_ids
from taiqu.jobs.loss.cases.matching import NO_LOSS_CAUSES, match, new
from taiqu.jobs.loss.cases.states import IS_ACTIVE, STATUS

COMPARED_DAYS = 30  # The most days in the loss before, and in the loss after.
RECENT_DAYS = 5  # The days that it takes to tell whether the loss has come back to normal.
LEAST_SHIFT = 0.005  # A loss rate that moves by less has not moved.
GROWTH = 2  # A dismissed finding that grows by this factor is new evidence.
ESTIMATES = ("correction_factor", "unbilled_kwh", "unbilled_kwh_p10", "unbilled_kwh_p90")
FINDING = ("area", "cause", "meter", "since", "until", "kwh_per_day", "confidence", *ESTIMATES)
CASE_ROW = RECORDS["cases"]
DAY = timedelta(1)
SINCE, UNTIL = pl.col("since"), pl.col("until")
BEFORE, AFTER = pl.col("loss_rate_before"), pl.col("loss_rate_after")
FOUND = new("finding").is_not_null()
LISTED = FOUND & new("until").is_null()


def review(
    cases: pl.DataFrame,
    answers: pl.DataFrame,
    findings: pl.DataFrame,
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
    reviewed = _judged(_continued(rows.remove(unchanged), window), loss, day, last_review or day)
    parts = (reviewed.with_columns(day=pl.lit(day)), rows.filter(unchanged))
    return pl.concat(part.select(*CASE_ROW, "finding") for part in parts).sort("case")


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
    )


def _judged(rows: pl.DataFrame, loss: pl.LazyFrame, day: date, last_review: date) -> pl.DataFrame:
    """The loss before and after, and whether a case whose finding has vanished has recovered."""
    totals = _running_totals(loss, rows["area"])
    before_repair = pl.when(FIXED_ON > SINCE).then(FIXED_ON - DAY)
    last_faulty = pl.min_horizontal(pl.coalesce(UNTIL, before_repair), day)
    first_compared = pl.max_horizontal(SINCE, last_faulty - (COMPARED_DAYS - 1) * DAY)
    rows = _with_rate(rows, totals, "before", first_compared, last_faulty)
    first_recent = pl.max_horizontal(day - (RECENT_DAYS - 1) * DAY, before_repair + DAY)
    rows = _with_rate(rows, totals, "recent", first_recent, pl.lit(day))
    # The stored rate stands once the finding is gone: correcting the archive also mends the past.
    rows = rows.with_columns(
        loss_rate_before=pl.when(FOUND).then(pl.coalesce("before_rate", BEFORE)).otherwise(BEFORE)
    )

    share = pl.col("kwh_per_day") * pl.col("recent_days") / pl.col("recent_supply_kwh")
    shift = (BEFORE - pl.col("recent_rate")) * share.sign()
    waited = before_repair + RECENT_DAYS * DAY <= day
    recovered = (
        (shift >= pl.max_horizontal(share.abs() / 2, LEAST_SHIFT))
        | pl.col("cause").is_in(NO_LOSS_CAUSES)
        | (waited & (pl.col("recent_normal_days") == pl.col("recent_days")))
    ).fill_null(False)
    vanished = ~FOUND & (STATUS != "ended") & (pl.col("recent_days") > 0)
    verdict = pl.when(recovered).then(pl.lit("ended")).otherwise(pl.lit("withdrawn"))
    rows = rows.with_columns(
        status=pl.when(vanished).then(verdict).otherwise(STATUS),
        until=pl.when(vanished & recovered)
        .then(pl.coalesce(before_repair, last_review))
        .otherwise(UNTIL),
    )

    first_after = pl.coalesce(UNTIL, before_repair) + DAY
    last_after = pl.min_horizontal(first_after + (COMPARED_DAYS - 1) * DAY, day)
    rows = _with_rate(rows, totals, "after", first_after, last_after)
    ended, seen = STATUS == "ended", pl.col("after_days") > 0
    gain_kwh = (BEFORE - pl.col("after_rate")) * pl.col("after_supply_kwh")
    figures = {
        "loss_rate_after": pl.col("after_rate"),
        "days_after": pl.col("after_days"),
        "recovered_kwh": pl.when(ended, ~pl.col("cause").is_in(NO_LOSS_CAUSES)).then(gain_kwh),
    }
    return rows.with_columns(
        *(pl.when(seen).then(v).when(ended).then(name).alias(name) for name, v in figures.items()),
        closed=pl.when(STATUS != "lasting").then(pl.coalesce("closed", day)),
        failed_repair=pl.when(~ended, pl.col("after_days") >= RECENT_DAYS).then(FIXED_ON),
    ).with_columns(BEFORE.round(6), AFTER.round(6), pl.col("recovered_kwh").round(1))


def _running_totals(loss: pl.LazyFrame, areas: pl.Series) -> pl.DataFrame:
    """For these areas, sums over the computable days up to each `date`."""
    days = loss.filter(pl.col("area").is_in(areas.implode()), pl.col("loss_kwh").is_not_null())
    days = days.select(
        "area",
        "date",
        "supply_kwh",
        "loss_kwh",
        days=pl.col("loss_kwh").is_not_null().cast(WHOLE),
        normal_days=(pl.col("loss_class") == "normal").cast(WHOLE),
    )
    summed = pl.exclude("area", "date").cum_sum().over("area")
    return days.sort("area", "date").with_columns(summed).collect()


def _with_rate(
    rows: pl.DataFrame, totals: pl.DataFrame, name: str, first: pl.Expr, last: pl.Expr
) -> pl.DataFrame:
    """With `NAME_rate`, and the sums behind it, over each row's days from `first` to `last`."""

    def up_to(day: pl.Expr) -> pl.DataFrame:
        days = rows.select("area", date=day).with_row_index().sort("area", "date")
        sums = days.join_asof(totals, on="date", by="area", check_sortedness=False)
        return sums.sort("index").drop("index", "area", "date").fill_null(0)

    sums = (up_to(last) - up_to(first - DAY)).hstack(rows.select(valid=first <= last))
    sums = sums.select(pl.when("valid").then(pl.exclude("valid")).otherwise(0))
    rate = pl.when(pl.col("days") > 0).then(pl.col("loss_kwh") / pl.col("supply_kwh"))
    return rows.hstack(sums.with_columns(rate=rate).select(pl.all().name.prefix(f"{name}_")))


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
        (old("day") < pl.col("day")) & (pl.col("day") >= UNTIL + COMPARED_DAYS * DAY),
    )
    both = now.join(before, on="case", how="left", suffix="_old", maintain_order="left")
    return both.filter(changed).select(*CASE_ROW)
