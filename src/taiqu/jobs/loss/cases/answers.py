"""The field's answers: which are new, which are in force, and how often the findings were right."""

from datetime import date

import polars as pl

from taiqu.core.records import RECORDS, SAVED_AT
from taiqu.core.tables import OUTCOMES, TEXT

OUTCOME, FIXED_ON, FILE = pl.col("outcome"), pl.col("fixed_on"), pl.col("file")
CONTENT = ["case", "outcome", "fixed_on", "by", "note"]
AS_FOUND = ["area", "cause", "meter", "kwh_per_day", "confidence", "reopened"]
EPISODE = ["case", "reopened"]  # A case from its opening, or from one reopening, to the next.
KNOWN = pl.col("reopened").is_not_null()
DISAGREE = (OUTCOME.n_unique() > 1) | (FIXED_ON.drop_nulls().n_unique() > 1)
CONFIDENCE_BANDS = {"0.99-1": 0.99, "0.95-0.99": 0.95, "0.8-0.95": 0.8, "0-0.8": 0.0}


def attached(given: pl.DataFrame, cases: pl.DataFrame, day: date | None) -> pl.DataFrame:
    """Answers as rows of the records, each with what its case says at present."""
    rows = given.select(*CONTENT, "file").join(
        cases.select("case", *AS_FOUND), on="case", how="left", maintain_order="left"
    )
    rows = rows.with_columns(answered_on=pl.lit(day, pl.Date)).select(*RECORDS["answers"])
    return rows.with_columns(pl.lit(None, TEXT).alias(SAVED_AT))


def unsaved(given: pl.DataFrame, saved: pl.DataFrame) -> pl.DataFrame:
    """Those of tonight's answers that are news. Both tables are rows of the records.

    A file that is read again says nothing new, also after its case was reopened or answered at
    the desk. But it counts again once it is edited back to an earlier answer, or once the answer
    that it conflicted with is taken out of the inputs.
    """
    given, saved = (rows.with_columns(known=KNOWN) for rows in (given, saved))
    seen = saved.select(*CONTENT, "known").unique().with_columns(seen=True)
    last = _with_rounds(saved).filter(pl.col("round") == pl.max("round").over("case"))
    gone = last.join(given, on=CONTENT, how="anti", nulls_equal=True)
    edited = last.join(gone, on="case", how="semi").select(*EPISODE, "file").unique()
    given = given.join(seen, on=[*CONTENT, "known"], how="left", nulls_equal=True)
    given = given.join(edited.with_columns(edited=True), on=edited.columns, how="left")
    news = given.filter(pl.col("seen").is_null() | pl.col("edited").is_not_null())
    news = news.sort(*CONTENT, "file").unique(CONTENT, keep="first", maintain_order=True)
    return news.drop("known", "seen", "edited")


def _with_rounds(answers: pl.DataFrame) -> pl.DataFrame:
    """Number the rounds: the answers that one run read, or a single one typed at the desk."""
    starts = pl.col(SAVED_AT).ne_missing(pl.col(SAVED_AT).shift()) | FILE.is_null()
    return answers.with_columns(round=(starts | FILE.shift().is_null()).cum_sum())


def _last_rounds(answers: pl.DataFrame) -> pl.DataFrame:
    """A row per answered episode, from its last round. A value that is in dispute is left empty."""
    rows = _with_rounds(answers).filter(KNOWN)
    # A later file that gives no date leaves the date that an earlier answer gave.
    rows = rows.with_columns(desk_rounds=FILE.is_null().cum_sum().over("case")).with_columns(
        earlier_date=FIXED_ON.forward_fill().over(*EPISODE, "outcome", "desk_rounds"),
        first_cause=pl.first("cause").over(EPISODE),
        first_confidence=pl.first("confidence").over(EPISODE),
    )
    rows = rows.filter(pl.col("round") == pl.max("round").over(EPISODE))
    merged = rows.group_by(EPISODE).agg(
        pl.when(OUTCOME.n_unique() == 1).then(OUTCOME.first()),
        pl.when(~DISAGREE).then(pl.coalesce(FIXED_ON.max(), pl.last("earlier_date"))),
        pl.col("by", "note").drop_nulls().unique(maintain_order=True).str.join("; "),
        pl.last("round", "answered_on", "first_cause", "first_confidence"),
        pl.last("area", "cause", "meter", "kwh_per_day").name.prefix("answered_"),
        conflict=DISAGREE,
    )
    return merged.with_columns(pl.col("by", "note").replace("", None))


def answered(cases: pl.DataFrame, answers: pl.DataFrame) -> pl.DataFrame:
    """Each case with the answer in force: the last round since it was last reopened."""
    return cases.join(_last_rounds(answers), on=EPISODE, how="left", maintain_order="left")


def answers_table(answers: pl.DataFrame, cases: pl.DataFrame) -> pl.DataFrame:
    """The published table: every answer, and what became of it."""
    in_force = answered(cases.select(EPISODE), answers).select("case", "round", "conflict")
    rows = _with_rounds(answers).join(
        in_force, on=["case", "round"], how="left", maintain_order="left"
    )
    status = (
        pl.when(~KNOWN)
        .then(pl.lit("unknown_case"))
        .when(pl.col("conflict").is_null())
        .then(pl.lit("superseded"))
        .when("conflict")
        .then(pl.lit("conflicting"))
        .otherwise(pl.lit("used"))
    )
    return rows.select(*CONTENT, "answered_on", "file", status=status)


def visits(answers: pl.DataFrame) -> pl.DataFrame:
    """What the diagnosis is told: each visit's result, also from before a case was reopened."""
    named = (pl.col(f"answered_{name}").alias(name) for name in ("area", "meter", "cause"))
    rows = _last_rounds(answers).drop_nulls("outcome")
    return rows.select(*named, "outcome", "fixed_on", "answered_on")


def confidence_band(confidence: pl.Expr) -> pl.Expr:
    bands = CONFIDENCE_BANDS.items()
    return pl.coalesce(pl.when(confidence >= least).then(pl.lit(band)) for band, least in bands)


def hit_rate(answers: pl.DataFrame) -> pl.DataFrame:
    """The share of visits that confirmed the finding, as it stood when it was first answered."""
    rows = _last_rounds(answers).drop_nulls("outcome").sort(EPISODE)
    groups = {
        "all": pl.lit(None, TEXT),
        "cause": pl.col("first_cause"),
        "confidence": confidence_band(pl.col("first_confidence")),
    }
    tables = [
        rows.with_columns(grouping=pl.lit(grouping), group=group)
        .filter(pl.col("group").is_not_null() | (grouping == "all"))
        .group_by("grouping", "group")
        .agg(
            pl.len().alias("answered"),
            *(OUTCOME.eq(outcome).sum().alias(outcome) for outcome in OUTCOMES),
            hit_rate=(OUTCOME == "confirmed").mean(),
            mean_confidence=pl.mean("first_confidence").round(3),
        )
        for grouping, group in groups.items()
    ]
    return pl.concat(tables).sort("grouping", "group")
