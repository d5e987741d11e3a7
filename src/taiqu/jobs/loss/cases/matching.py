"""Which of tonight's findings continues which case."""

from datetime import date, timedelta

import polars as pl

from taiqu.jobs.loss.cases.answers import FIXED_ON, OUTCOME
from taiqu.jobs.loss.cases.states import IS_ACTIVE, STATUS

NEW_FAULT_DAYS = 14  # A finding of another cause that began this lately is another fault.
NO_LOSS_CAUSES = ["missing_reads", "clock_offset"]  # They leave the mean loss as it is.


def new(name: str) -> pl.Expr:
    """A column of the finding, in a table that has its case's too."""
    return pl.col(f"{name}_new")


FOUND = new("finding").is_not_null()
LISTED = FOUND & new("until").is_null()  # On the worklist.


def match(cases: pl.DataFrame, findings: pl.DataFrame, day: date) -> pl.DataFrame:
    """`case` and `finding` (a row number), each at most once.

    `cases` has the answers in force. A finding with no `until` is on the worklist. An active case
    follows its finding through a change of cause, and gains or loses a meter's name, but never
    passes from one meter to another: a crew may be on its way to the first.
    """
    meter, lasts = pl.col("meter"), new("until").is_null()
    same_cause, same_meter = pl.col("cause") == new("cause"), meter == new("meter")
    unnamed = meter.is_null() | new("meter").is_null()
    certain = ((OUTCOME == "confirmed") & meter.is_not_null()) | FIXED_ON.is_not_null()
    same_sign = pl.col("kwh_per_day").sign() == new("kwh_per_day").sign()
    # A finding that was withdrawn never was a fault, so a later one is not its return.
    withdrawn = (STATUS == "withdrawn") & OUTCOME.is_null() & (new("since") > pl.col("closed"))
    could_return = (same_sign | meter.is_not_null()) & ~withdrawn
    same_loss = (
        same_sign
        & (new("since") <= pl.max_horizontal("opened", day - timedelta(NEW_FAULT_DAYS)))
        & ~pl.col("cause").is_in(NO_LOSS_CAUSES)
        & ~new("cause").is_in(NO_LOSS_CAUSES)
    )
    same = same_cause & meter.eq_missing(new("meter")) & (IS_ACTIVE | could_return)
    rules = (  # From the closest match to the loosest.
        same & (lasts | (pl.col("cause") != "unexplained") | ~IS_ACTIVE),
        same_meter & (IS_ACTIVE | (OUTCOME == "not_found")),
        same_cause & unnamed & IS_ACTIVE & ~same,
        same_loss & unnamed & IS_ACTIVE & ~certain.fill_null(False),
        same,
    )
    overlaps = (new("until") >= pl.col("since")) & (new("since") <= pl.col("until").fill_null(day))
    pairs = cases.join(findings.select(pl.all().name.suffix("_new"), "area"), on="area")
    pairs = pairs.filter(lasts | overlaps)
    preferred = (IS_ACTIVE, lasts, new("since"), new("kwh_per_day").abs(), "day", "case")
    pairs = pairs.sort(*preferred, new("finding"), descending=True)
    matched = pairs.select("case", finding=new("finding")).clear()
    for rule in rules:
        left = pairs.filter(rule).select("case", finding=new("finding"))
        while len(left := _unmatched(left, matched)):
            firsts = left.filter(pl.all_horizontal(pl.all().is_first_distinct()))
            matched = pl.concat([matched, firsts])
    return matched


def _unmatched(pairs: pl.DataFrame, matched: pl.DataFrame) -> pl.DataFrame:
    taken = (pl.col(name).is_in(matched[name].implode()) for name in pairs.columns)
    return pairs.remove(pl.any_horizontal(taken))
