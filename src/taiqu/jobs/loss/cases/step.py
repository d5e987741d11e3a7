"""Cases in a run: the answers go to the diagnosis, and its findings come back as cases."""

from collections.abc import Mapping
from datetime import date
from typing import TypeAlias

import polars as pl

from taiqu.core.calendar import Span
from taiqu.core.messages import Message
from taiqu.core.records import run_days, unsaved_run
from taiqu.core.step import Context, Outcome, Scope, Step
from taiqu.core.tables import PROBLEMS, TEXT, Tables, conform
from taiqu.jobs.loss.balance.totals import lacks_totals
from taiqu.jobs.loss.cases.answers import (
    DISAGREE,
    KNOWN,
    answered,
    answers_table,
    attached,
    hit_rate,
    unsaved,
    visits,
)
from taiqu.jobs.loss.cases.billing import back_billing
from taiqu.jobs.loss.cases.ids import as_issued
from taiqu.jobs.loss.cases.review import review, worth_recording
from taiqu.jobs.loss.cases.states import STATES, cases_table, latest
from taiqu.jobs.loss.diagnosis import WORKLIST

FleetTables: TypeAlias = Mapping[str, pl.LazyFrame]
NAMED_IN_SUMMARY = 5


def _review_days(tables: FleetTables) -> list[date]:
    """The days on which the cases of tonight's areas were reviewed."""
    runs, areas = tables["recorded_case_runs"].collect(), tables["areas"].collect()
    changed = tables["recorded_cases"].join(tables["areas"], on="area", how="semi")
    days = pl.concat([run_days(runs, areas), changed.select("day").collect().to_series()])
    return days.unique().sort().to_list()


def _looks_back(tables: FleetTables, day: date) -> bool:
    """A run for an earlier day than the last review shows that day's cases, and records nothing."""
    return day < max(_review_days(tables), default=day)


def _recorded(
    tables: FleetTables, name: str, until: date | None, when: str = "day"
) -> pl.DataFrame:
    rows = tables[f"recorded_{name}"]
    return (rows.filter(pl.col(when) <= until) if until else rows).collect()


def _prepare(tables: FleetTables, context: Context) -> Outcome:
    day = context.span.last
    until = day if _looks_back(tables, day) else None
    cases = latest(_recorded(tables, "cases", until))
    saved = _recorded(tables, "answers", until, "answered_on")
    given = tables["given_answers"].with_columns(case=as_issued(pl.col("case"))).collect()
    given = attached(given.clear() if until else given, cases, day)
    news = unsaved(given, saved)
    answers = pl.concat([saved, news])
    problems, notes = _answer_problems(given)
    if len(news):
        notes.insert(0, Message("cases.answers_read", count=len(news)))
    found = {"visits": visits(answers), "all_answers": answers, "case_problems": problems}
    return Outcome(found, notes, {"answers": news})


def _answer_problems(given: pl.DataFrame) -> tuple[pl.DataFrame, list[Message]]:
    """The answers in tonight's inputs that name no case, or that disagree."""
    kinds = {"unknown_case": ~KNOWN, "conflicting_answers": KNOWN & DISAGREE.over("case")}
    problems, notes = [], []
    for code, applies in kinds.items():
        rows = given.filter(applies).group_by("case", "area", "meter", "file").agg(count=pl.len())
        rows = rows.sort("case", "file")
        records = [Message(f"cases.{code}", case=case).record() for case in rows["case"]]
        rows = rows.with_columns(code=pl.lit(code), message_record=pl.Series(records, dtype=TEXT))
        problems.append(conform(rows, PROBLEMS).select(*PROBLEMS))
        if len(ids := rows["case"].unique(maintain_order=True)):
            named = ", ".join(ids[:NAMED_IN_SUMMARY]) + ", …" * (len(ids) > NAMED_IN_SUMMARY)
            notes.append(Message(f"cases.{code}_count", count=len(ids), cases=named))
    return pl.concat(problems), notes


def _finish(tables: FleetTables, context: Context) -> Outcome:
    if "worklist" not in tables or "all_answers" not in tables:
        return Outcome()
    day, areas = context.span.last, tables["areas"].select("area", "office").collect()
    until = day if _looks_back(tables, day) else None
    window = Span(day, day).widened(context.settings.recent_days - 1, 0)
    # Other areas' cases stay in the records as they are.
    here = pl.col("area").is_in(areas["area"].implode()).fill_null(True)
    before = latest(_recorded(tables, "cases", until))
    answers = tables["all_answers"].filter(here).collect()
    worklist = tables["worklist"].collect()
    ended = tables["findings"].drop_nulls("until").collect()
    findings = pl.concat([worklist, ended], how="diagonal_relaxed")
    loss = tables["loss"].join(tables["failed_areas"], on="area", how="anti")
    reviewed = _review_days(tables)
    last_review = max((each for each in reviewed if each <= day), default=None)
    now = review(before, answers, findings, tables["finding_days"], loss, window, last_review)
    now = now.filter(here)
    if until:  # No id is given out that the records will not know.
        now = now.join(before, on="case", how="semi")

    cases = cases_table(_placed(now, tables), answers, tables["recorded_assignments"].collect())
    saved = _recorded(tables, "statements", until).filter(here)
    bills, new_bills = back_billing(answered(now, answers), saved, tables.get("meter_days"), day)
    bills = bills.join(cases["case", "customer"], on="case", how="left", maintain_order="left")
    keys = ("case", "area", "meter", "customer")
    results = {
        "worklist": _work_orders(_placed(worklist, tables), now, cases),
        "cases": cases,
        "answers": answers_table(answers, now),
        "hit_rate": hit_rate(answers),
        "back_billing": bills.select(*keys, pl.exclude(keys)),
    }
    notes = _summary(results, day)
    if until:
        return Outcome(results, [*notes, Message("cases.looking_back", day=reviewed[-1])])
    records = {
        "cases": worth_recording(now, before),
        "statements": new_bills,
        "case_runs": unsaved_run(tables["recorded_case_runs"].collect(), areas, day),
    }
    return Outcome(results, notes, records)


def _placed(rows: pl.DataFrame, tables: FleetTables) -> pl.DataFrame:
    """With the customer of each named meter, and each area's office and manager."""
    named = pl.col("meter").is_in(rows["meter"].drop_nulls().implode())
    customers = tables["customers"].filter(named).collect()
    areas = tables["areas"].select("area", "office", "manager").collect()
    rows = rows.drop("office", strict=False)
    rows = rows.join(customers, on="meter", how="left", maintain_order="left")
    return rows.join(areas, on="area", how="left", maintain_order="left")


def _work_orders(worklist: pl.DataFrame, now: pl.DataFrame, cases: pl.DataFrame) -> pl.DataFrame:
    """The worklist with each row's case, less the cases that are closed."""
    progress = cases.select("case", "assigned_to", "state", "remark_record")
    progress = now.select("case", "finding").join(progress, on="case")
    rows = worklist.drop("rank").with_row_index("finding")
    rows = rows.join(progress, on="finding", how="left", maintain_order="left")
    rows = rows.remove(pl.col("state").is_in(["recovered", "dismissed"]))
    rows = rows.select("case", pl.exclude("case", "finding"))
    return rows.with_row_index("rank", offset=1)


def _summary(results: Tables, day: date) -> list[Message]:
    worklist, cases = results["worklist"], results["cases"]
    areas, named = worklist["area"].n_unique(), worklist["meter"].drop_nulls().n_unique()
    notes = [Message("loss.worklist", count=len(worklist), areas=areas, named=named)]
    if cases.is_empty():
        return notes
    counts = {state: int((cases["state"] == state).sum()) for state in STATES}
    notes.append(Message("cases.states", new=int((cases["opened"] == day).sum()), **counts))
    failed = cases["remark_record"] == Message("cases.remark_repair_failed").record()
    if failed.any():
        notes.append(Message("cases.repairs_failed", count=int(failed.sum())))
    for row in results["hit_rate"].filter(grouping="all").iter_rows(named=True):
        values = {name: row[name] for name in ("answered", "confirmed", "hit_rate")}
        notes.append(Message("cases.hit_rate", **values))
    return notes


CASES = Step(
    "cases",
    Scope.TOTALS,
    publishes=("cases", "answers", "hit_rate", "back_billing"),
    after=(WORKLIST,),
    settings=(),
    lacks=lacks_totals,
    prepare=_prepare,
    finish=_finish,
)
