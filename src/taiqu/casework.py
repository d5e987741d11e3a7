"""Work on a results folder's cases between runs, or during one.

Each answer and assignment is saved at once, in the folder's records. The next run takes it into
the result tables and the diagnosis.
"""

from datetime import date
from os import PathLike
from pathlib import Path

import polars as pl

from taiqu.core.messages import InputError, Message
from taiqu.core.records import run_days
from taiqu.core.tables import DATE, OUTCOMES, TEXT, conform
from taiqu.engine.records.database import Records
from taiqu.engine.results.folder import open_results
from taiqu.engine.results.outward import worded
from taiqu.jobs.loss.cases.answers import CONTENT, answers_table, attached
from taiqu.jobs.loss.cases.ids import as_issued
from taiqu.jobs.loss.cases.states import cases_table, latest

PEOPLE = {"customer": TEXT, "office": TEXT, "manager": TEXT}
NIGHTLY = ("kwh_per_day", "confidence", "loss_rate_before", "loss_rate_after", "recovered_kwh")


def read_cases(out: str | PathLike[str]) -> pl.DataFrame:
    """The `cases` table, with the answers and assignments that were saved since the last run.

    Parameters
    ----------
    out
        A results folder.

    Examples
    --------
    >>> import polars as pl, taiqu
    >>> day = {"area": "A", "date": ["2026-03-01"], "supply_kwh": 500.0, "sales_kwh": 400.0}
    >>> results = taiqu.loss(pl.DataFrame(day))
    >>> read_cases(results.folder)["area", "state"].rows()
    [('A', 'open')]
    """
    results, records = open_results(Path(out)), Records(Path(out))
    areas = results.read("areas") if "areas" in results else pl.DataFrame(schema={"area": TEXT})
    cases = conform(latest(records.read("cases")).join(areas, on="area", how="semi"), PEOPLE)
    if "cases" in results:  # The records keep a figure only when it has changed much.
        last_review = run_days(records.read("case_runs"), areas).max()
        current = results.manifest["last_day"] == str(last_review)
        figures = (*NIGHTLY, "days_after") if current else ()
        cases = cases.update(results.read("cases").select("case", *PEOPLE, *figures), on="case")
    table = cases_table(cases, records.read("answers"), records.read("assignments"))
    return worded(table, results.manifest["settings"]["lang"])


def read_answers(out: str | PathLike[str], case: str | None = None) -> pl.DataFrame:
    """Every answer that was ever received, or those for one case, the oldest first.

    Parameters
    ----------
    out
        A results folder.
    case
        A case's id, as the worklist gives it.

    Examples
    --------
    >>> import polars as pl, taiqu
    >>> day = {"area": "A", "date": ["2026-03-01"], "supply_kwh": 500.0, "sales_kwh": 400.0}
    >>> results = taiqu.loss(pl.DataFrame(day))
    >>> out, case = results.folder, results.worklist["case"][0]
    >>> save_answer(out, case, "not_found")
    >>> save_answer(out, case, "confirmed")
    >>> read_answers(out, case)["outcome", "status"].rows()
    [('not_found', 'superseded'), ('confirmed', 'used')]
    """
    records, case = Records(Path(out)), case and _issued(case)
    return answers_table(records.read("answers", case), latest(records.read("cases", case)))


def save_answer(
    out: str | PathLike[str],
    case: str,
    outcome: str,
    fixed_on: date | str | None = None,
    by: str | None = None,
    note: str | None = None,
) -> None:
    """Record what a visit found. It takes the place of earlier answers, which are kept.

    Parameters
    ----------
    out
        A results folder.
    case
        A case's id, as the worklist gives it.
    outcome
        `confirmed`, `not_found` or `other_cause`.
    fixed_on
        The day of the repair, as a date or as `2026-03-31`.
    by, note
        Who made the visit, and what they saw.

    Examples
    --------
    >>> import polars as pl, taiqu
    >>> day = {"area": "A", "date": ["2026-03-01"], "supply_kwh": 500.0, "sales_kwh": 400.0}
    >>> results = taiqu.loss(pl.DataFrame(day))
    >>> out, case = results.folder, results.worklist["case"][0]
    >>> save_answer(out, case, "confirmed", note="The seal is broken.")
    >>> read_cases(out)["state"].to_list()
    ['answered']
    """
    records = Records(Path(out))
    row = _case(records, case)
    if outcome not in OUTCOMES:
        raise InputError(Message("cases.bad_outcome", value=outcome, known=", ".join(OUTCOMES)))
    if isinstance(fixed_on, str):
        try:
            fixed_on = date.fromisoformat(fixed_on.strip()) if fixed_on.strip() else None
        except ValueError as error:
            raise InputError(Message("cases.bad_date", value=fixed_on)) from error
    values = (row["case"].item(), outcome, fixed_on, _text(by), _text(note), None)
    schema = dict.fromkeys((*CONTENT, "file"), TEXT) | {"fixed_on": DATE}
    day = max([row["day"].item(), *records.read("case_runs")["day"].tail(1)])
    records.append({"answers": attached(pl.DataFrame([values], schema, orient="row"), row, day)})


def assign_case(out: str | PathLike[str], case: str, person: str | None) -> None:
    """Give a case to a person or a crew, or with None to nobody.

    Parameters
    ----------
    out
        A results folder.
    case
        A case's id, as the worklist gives it.
    person
        Any name.

    Examples
    --------
    >>> import polars as pl, taiqu
    >>> day = {"area": "A", "date": ["2026-03-01"], "supply_kwh": 500.0, "sales_kwh": 400.0}
    >>> results = taiqu.loss(pl.DataFrame(day))
    >>> out, case = results.folder, results.worklist["case"][0]
    >>> assign_case(out, case, "Crew 2")
    >>> read_cases(out)["assigned_to"].to_list()
    ['Crew 2']
    """
    records = Records(Path(out))
    row = _case(records, case).select("case", assigned_to=pl.lit(_text(person), TEXT))
    records.append({"assignments": row})


def _case(records: Records, case: str) -> pl.DataFrame:
    if (row := latest(records.read("cases", _issued(case)))).is_empty():
        raise InputError(Message("cases.no_such_case", case=case, folder=records.folder))
    return row


def _issued(case: str) -> str:
    return str(pl.select(as_issued(pl.lit(case, TEXT))).item())


def _text(typed: str | None) -> str | None:
    return (typed or "").strip() or None
