"""A case's state, from what the data last showed and the answer in force."""

import polars as pl

from taiqu.core.messages import Message
from taiqu.jobs.loss.cases.answers import FIXED_ON, OUTCOME, answered

STATUS = pl.col("status")
STATES = ("open", "answered", "recovered", "dismissed")
STATE = (
    pl.when((OUTCOME == "not_found") | ((STATUS == "withdrawn") & OUTCOME.is_null()))
    .then(pl.lit("dismissed"))
    .when(STATUS == "ended")
    .then(pl.lit("recovered"))
    .when(OUTCOME.is_not_null())
    .then(pl.lit("answered"))
    .otherwise(pl.lit("open"))
    .alias("state")
)
IS_ACTIVE = STATE.is_in(["open", "answered"])
REMARKS = {  # The first that applies.
    "conflict": pl.col("conflict"),
    "repair_failed": (pl.col("failed_repair") == FIXED_ON) & IS_ACTIVE,
    "returned": (pl.col("reopened") > 0) & IS_ACTIVE,
    "still_there": (OUTCOME == "not_found") & (STATUS == "lasting"),
    "withdrawn": (STATUS == "withdrawn") & OUTCOME.ne_missing("not_found") & FIXED_ON.is_null(),
    "ended_unanswered": (STATUS == "ended") & OUTCOME.is_null(),
}
SHOWN = (
    *("case", "area", "cause", "meter", "opened", "state", "outcome", "fixed_on", "note"),
    *("loss_rate_before", "loss_rate_after", "by", "answered_on", "assigned_to"),
    *("customer", "office", "manager", "since", "until", "closed", "kwh_per_day", "confidence"),
    *("recovered_kwh", "days_after", "reopened", "remark_record"),
)


def latest(rows: pl.DataFrame) -> pl.DataFrame:
    """Each case's last row in a table of the records."""
    return rows.unique("case", keep="last", maintain_order=True)


def cases_table(
    cases: pl.DataFrame, answers: pl.DataFrame, assignments: pl.DataFrame
) -> pl.DataFrame:
    """The published table, from each case's row with its `customer`, `office` and `manager`."""
    remark = pl.coalesce(
        pl.when(applies).then(pl.lit(Message(f"cases.remark_{code}").record()))
        for code, applies in REMARKS.items()
    )
    closed = pl.when(OUTCOME == "not_found").then("answered_on").when(~IS_ACTIVE).then("closed")
    rows = answered(cases, answers).join(latest(assignments), on="case", how="left")
    rows = rows.with_columns(STATE, closed=closed, remark_record=remark)
    order = (pl.col("state").cast(pl.Enum(STATES)), -pl.col("kwh_per_day").abs(), "case")
    return rows.sort(order).select(SHOWN)
