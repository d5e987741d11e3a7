"""Back-billing (追补电量): a statement for each confirmed fault, which can be checked by hand.

| Method | Unbilled kWh |
|---|---|
| `correction_factor` | metered kWh times (correction factor - 1) |
| `reverse_register` | what a reversed meter counted as export |
| `daily_use` | the estimated kWh a day, times the days |
"""

from datetime import date, timedelta
from typing import Any

import polars as pl

from taiqu.core.messages import Message
from taiqu.core.records import RECORDS
from taiqu.core.tables import DATE, NUMBER, TEXT, conform
from taiqu.jobs.loss.cases.answers import EPISODE, FIXED_ON, OUTCOME
from taiqu.jobs.loss.cases.states import STATUS

STATEMENT = RECORDS["statements"]
FIRST, LAST, METHOD = pl.col("first_day"), pl.col("last_day"), pl.col("method")
METERED, FACTOR = pl.col("metered_kwh"), pl.col("correction_factor")
REVERSED = pl.col("cause") == "meter_reversed"
READINGS = ("register_start", "register_end", "multiplier", "metered_kwh")
ROUNDING_KWH = 0.05


def back_billing(
    cases: pl.DataFrame, saved: pl.DataFrame, meter_days: pl.LazyFrame | None, day: date
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """All statements, and the final ones that are yet to be recorded.

    `cases` has the answers in force. A final statement stands, though later days would change its
    estimate a little, unless the fault turns out to have ended on another day or not at all.
    """
    saved = saved.select(*STATEMENT).unique(EPISODE, keep="last")
    repaired = (pl.col("since") < FIXED_ON) & FIXED_ON.ne_missing(pl.col("failed_repair"))
    # The crew's date stands, unless the loss shows that the fault ended on an earlier day.
    end = pl.min_horizontal(pl.when(repaired).then(FIXED_ON - timedelta(1)), "until", day)
    due = cases.filter(OUTCOME == "confirmed", pl.col("unbilled_kwh").is_not_null())
    due = due.with_columns(fault_end=end, final=STATUS == "ended")
    due = due.join(saved.with_columns(final=True), on=[*EPISODE, "fault_end", "final"], how="anti")
    tonight = _statements(due.with_columns(day=pl.lit(day)), meter_days)
    # A confirmation that was taken back takes its statement with it.
    saved = saved.join(cases.filter(OUTCOME.ne_missing("confirmed")), on=EPISODE, how="anti")
    rows = pl.concat([saved.with_columns(final=True), tonight]).unique(EPISODE, keep="last")
    rows = rows.sort("area", *EPISODE).drop("reopened", "day", "fault_end")
    records = [_working(row).record() for row in rows.iter_rows(named=True)]
    shown = rows.with_columns(working_record=pl.Series(records, dtype=TEXT))
    return shown, tonight.filter("final")


def _statements(cases: pl.DataFrame, meter_days: pl.LazyFrame | None) -> pl.DataFrame:
    """Each case's statement, for the days from `since` to `fault_end` that the inputs have."""
    rows = cases.with_columns(first_day="since", last_day="fault_end")
    rows = rows.join(_readings(rows, meter_days), on="case", how="left")
    method = (
        pl.when(METERED.is_not_null(), REVERSED)
        .then(pl.lit("reverse_register"))
        .when(METERED > 0, FACTOR > 0)
        .then(pl.lit("correction_factor"))
        .otherwise(pl.lit("daily_use"))
    )
    by_use = METHOD == "daily_use"
    rows = rows.with_columns(method=method).with_columns(
        first_day=pl.when(by_use).then(FIRST).otherwise("first_read"),
        last_day=pl.when(by_use).then(LAST).otherwise("last_read"),
        correction_factor=pl.when(METHOD == "correction_factor").then(FACTOR.round(3)),
        # A reversed meter adds twice its use to the loss.
        kwh_per_day=pl.when(by_use).then((pl.col("kwh_per_day") / (1 + REVERSED)).round(2)),
    )
    days = (LAST - FIRST).dt.total_days() + 1
    unbilled = pl.coalesce(METERED * (FACTOR - 1), pl.col("kwh_per_day") * days, METERED)
    band = pl.col("unbilled_kwh_p10", "unbilled_kwh_p90") / pl.col("unbilled_kwh") * unbilled
    rows = rows.with_columns(
        pl.when(METHOD != "reverse_register").then(band.round(1)),
        unbilled_kwh=unbilled.round(1),
        days=days,
    )
    return conform(rows, STATEMENT).select(*STATEMENT, "final")


def _readings(rows: pl.DataFrame, meter_days: pl.LazyFrame | None) -> pl.DataFrame:
    """What each case's meter showed over the days of its fault."""
    named = rows.drop_nulls("meter").select("case", "area", "meter", "cause", FIRST, LAST)
    if meter_days is None or named.is_empty():
        days_read = {"case": TEXT, "first_read": DATE, "last_read": DATE}
        return pl.DataFrame(schema=days_read | dict.fromkeys(READINGS, NUMBER))

    def shown(name: str) -> pl.Expr:
        return pl.when(REVERSED).then(f"export_{name}").otherwise(f"import_{name}")

    # The dates spare a city the files of the other months.
    dated = pl.col("date").is_between(*named.select(FIRST.min(), LAST.max()).row(0))
    days = meter_days.filter(dated, pl.col("meter").is_in(named["meter"].implode()))
    days = days.join(named.lazy(), on=["area", "meter"]).filter(
        pl.col("date").is_between(FIRST, LAST), shown("kwh").is_not_null()
    )
    multiplier = pl.col("multiplier")
    return (
        days.sort("date")
        .group_by("case")
        .agg(
            first_read=pl.min("date"),
            last_read=pl.max("date"),
            register_start=shown("start").first(),
            register_end=shown("end").last(),
            multiplier=pl.when(multiplier.n_unique() == 1).then(multiplier.first()),
            metered_kwh=shown("kwh").sum().round(2),
        )
        .collect(engine="streaming")
    )


def _working(row: dict[str, Any]) -> Message:
    """A statement's sum, in words."""
    if row["method"] == "daily_use":
        values = {name: row[name] for name in ("kwh_per_day", "days", "unbilled_kwh")}
        return Message("cases.by_daily_use", **values)
    start, end, multiplier, kwh = (row[name] for name in READINGS)
    metered = Message("cases.metered_days", days=row["days"], kwh=kwh)
    read = None not in (start, end, multiplier)
    if read and abs((end - start) * multiplier - kwh) < ROUNDING_KWH:
        metered = Message("cases.metered", start=start, end=end, multiplier=multiplier, kwh=kwh)
    if row["method"] == "reverse_register":
        return Message("cases.by_reverse_register", metered=metered)
    values = {"kwh": kwh, "factor": row["correction_factor"], "unbilled_kwh": row["unbilled_kwh"]}
    return Message("cases.by_correction_factor", metered=metered, **values)
