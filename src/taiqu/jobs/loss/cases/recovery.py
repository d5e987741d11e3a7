"""What an area's loss says of its cases: the rate before and after, and any recovery."""

from datetime import date, timedelta

import polars as pl

from taiqu.core.records import WHOLE
from taiqu.jobs.loss.cases.answers import FIXED_ON, OUTCOME
from taiqu.jobs.loss.cases.matching import FOUND, LISTED, NO_LOSS_CAUSES
from taiqu.jobs.loss.cases.states import STATUS

COMPARED_DAYS = 30  # The most days in the loss before, and in the loss after.
RECENT_DAYS = 5  # The days that it takes to tell whether the loss has come back to normal.
LEAST_SHIFT = 0.005  # A loss rate that moves by less has not moved.
SHARE_RECOVERED = 2 / 3  # Of what a finding adds to the loss.
DAY = timedelta(1)
SINCE, UNTIL, BEFORE = pl.col("since"), pl.col("until"), pl.col("loss_rate_before")
SIGN = pl.col("kwh_per_day").sign()
MOVES_LOSS = ~pl.col("cause").is_in(NO_LOSS_CAUSES)
# These put the balance out, but nobody is billed too little or too much.
OF_THE_ARCHIVE = pl.col("cause").is_in(["wrong_area", "head_ratio"])
BEFORE_REPAIR = pl.when(FIXED_ON > SINCE).then(FIXED_ON - DAY)


def judged(rows: pl.DataFrame, loss: pl.LazyFrame, day: date, last_review: date) -> pl.DataFrame:
    """The cases, each beside its finding if it has one, with their status and figures on `day`."""
    totals = _running_totals(loss, rows, min(day, last_review))
    last_seen = pl.when(FOUND).then(day).otherwise(last_review)
    last_faulty = pl.min_horizontal(pl.coalesce(UNTIL, BEFORE_REPAIR), last_seen)
    first_compared = pl.max_horizontal(SINCE, last_faulty - (COMPARED_DAYS - 1) * DAY)
    rows = _with_rate(rows, totals, "before", first_compared, last_faulty)
    # The stored rate stands once the finding is gone: correcting the archive also mends the past.
    before = pl.when(FOUND).then(pl.coalesce("before_rate", BEFORE)).otherwise(BEFORE)
    rows = _with_status(rows.with_columns(loss_rate_before=before), totals, day, last_review)

    first_after = pl.coalesce(UNTIL, BEFORE_REPAIR) + DAY
    last_after = pl.min_horizontal(first_after + (COMPARED_DAYS - 1) * DAY, day)
    rows = _with_rate(rows, totals, "after", first_after, last_after)
    ended, seen = STATUS == "ended", pl.col("after_days") > 0
    gain_kwh = (BEFORE - pl.col("after_rate")) * pl.col("after_supply_kwh")
    real = MOVES_LOSS & ~OF_THE_ARCHIVE
    visible = gain_kwh * SIGN > 0  # Another fault in the area may hide the gain.
    figures = {
        "loss_rate_after": pl.col("after_rate").round(6),
        "days_after": pl.col("after_days"),
        "recovered_kwh": pl.when(ended, real, visible).then(gain_kwh.round(1)),
    }
    return rows.with_columns(
        BEFORE.round(6),
        *(pl.when(seen).then(v).when(ended).then(name).alias(name) for name, v in figures.items()),
        closed=pl.when(STATUS != "lasting").then(pl.coalesce("closed", day)),
        failed_repair=pl.when(~ended, pl.col("after_days") >= RECENT_DAYS).then(FIXED_ON),
    )


def _with_status(
    rows: pl.DataFrame, totals: pl.DataFrame, day: date, last_review: date
) -> pl.DataFrame:
    """Where the loss and the diagnosis disagree on whether a fault has ended, the loss decides."""
    latest = pl.max_horizontal(day - (RECENT_DAYS - 1) * DAY, BEFORE_REPAIR + DAY)
    first = pl.coalesce(UNTIL + DAY, latest)
    rows = _with_rate(
        rows, totals, "next", first, pl.min_horizontal(first + (RECENT_DAYS - 1) * DAY, day)
    )
    days, shift = pl.col("next_days"), (BEFORE - pl.col("next_rate")) * SIGN
    share = pl.col("kwh_per_day").abs() * days / pl.col("next_supply_kwh")
    enough = pl.max_horizontal(SHARE_RECOVERED * share, LEAST_SHIFT)
    # Late readings or another setting may show that the loss was never there.
    past_revised = (BEFORE - pl.col("before_rate")) * SIGN >= enough
    unreal = (past_revised & OUTCOME.is_null() & ~OF_THE_ARCHIVE).fill_null(False)
    moved_back = (shift >= enough) & ~unreal
    waited = day >= BEFORE_REPAIR + RECENT_DAYS * DAY
    all_normal = pl.col("next_normal_days") == days

    vanished = ~FOUND & (STATUS != "ended") & (days > 0)
    was_closed = pl.col("closed").is_not_null() & BEFORE_REPAIR.is_not_null()
    repaired = LISTED & MOVES_LOSS & (waited | was_closed) & moved_back
    recovered = repaired | (vanished & (moved_back | ~MOVES_LOSS | (waited & all_normal)))
    unnamed = pl.col("meter").is_null() & FIXED_ON.is_null()
    gave_way = FOUND & ~LISTED & MOVES_LOSS & unnamed & (shift <= 0)
    return rows.with_columns(
        status=pl.when(recovered)
        .then(pl.lit("ended"))
        .when(vanished | gave_way)
        .then(pl.lit("withdrawn"))
        .otherwise(STATUS),
        until=pl.when(recovered)
        .then(pl.coalesce(BEFORE_REPAIR, last_review))
        .when(gave_way)
        .then(None)
        .otherwise(UNTIL),
    )


def _running_totals(loss: pl.LazyFrame, cases: pl.DataFrame, reviewed: date) -> pl.DataFrame:
    """Sums up to each `date`, over the computable days that these cases can be judged by."""
    first = pl.min_horizontal(UNTIL, BEFORE_REPAIR, reviewed).min() - COMPARED_DAYS * DAY
    days = loss.join(cases.group_by("area").agg(first=first).lazy(), on="area")
    days = days.filter(pl.col("date") >= pl.col("first"), pl.col("loss_kwh").is_not_null())
    days = days.select(
        "area",
        "date",
        "supply_kwh",
        "loss_kwh",
        days=pl.col("loss_kwh").is_not_null().cast(WHOLE),
        normal_days=(pl.col("loss_class") == "normal").cast(WHOLE),
    )
    summed = pl.exclude("area", "date").cum_sum().over("area")
    return days.collect(engine="streaming").sort("area", "date").with_columns(summed)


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
