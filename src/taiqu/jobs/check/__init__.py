"""The check job: what was read, how much of what was due, and what is wrong with it."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import polars as pl

from taiqu.core.area import NO_AREA, Area
from taiqu.core.calendar import Span
from taiqu.core.messages import Message
from taiqu.core.step import Batch, Context, Model, Outcome, Scope, Segmented, Step
from taiqu.core.tables import DATE, NUMBER, TEXT, Tables
from taiqu.jobs.check.coverage import Coverage, coverage
from taiqu.jobs.check.detect import detect
from taiqu.jobs.check.inspection import Inspection
from taiqu.jobs.check.problems import area_problems, condensed, problems_table
from taiqu.jobs.check.readings import readings_tables

COUNTS = {"due": pl.Int64(), "read": pl.Int64()}
READ_SUCCESS = {"area": TEXT, "date": DATE, "meters": pl.Int64(), **COUNTS, "rate": NUMBER}
UNREAD = {"area": TEXT, "meter": TEXT, "date": DATE, **COUNTS}
OTHER_PROBLEMS = ("input_problems", "loss_problems", "case_problems")
CODES_IN_SUMMARY = 6


def _run(batch: Batch, model: Model, context: Context) -> Tables:
    areas, settings = [*batch.areas, *batch.strays], context.settings.check
    first_registers = dict(batch.tables["areas"].select("area", "first_register").iter_rows())
    problems, coverages = [], []
    for area in areas:
        period = area.days.index(batch.period)
        inspection = Inspection(area, period, settings, context.settings.sentinels)
        first_register = np.datetime64(first_registers.get(area.id), "us")
        covered = coverage(inspection, context.span.last, first_register)
        problems += [(area.id, problem) for problem in covered.problems + detect(inspection)]
        coverages += [covered] * (area.id != NO_AREA)
    return {
        **_counts(batch.areas, coverages, batch.period & context.span),
        "area_problems": area_problems(problems, settings.named_meters),
    }


def _readings(
    batch: Batch, periods: Sequence[Span], model: Model, context: Context
) -> Iterator[Tables]:
    tables = readings_tables([*batch.areas, *batch.strays], periods, context.channels)
    return ({"readings": table} for table in tables)


def _counts(areas: Sequence[Area], coverages: Sequence[Coverage], days: Span) -> Tables:
    """`read_success` and `unread`."""
    if not areas or not len(days):
        return {
            "read_success": pl.DataFrame(schema=READ_SUCCESS),
            "unread": pl.DataFrame(schema=UNREAD),
        }
    columns = areas[0].days.index(days)
    due = np.concatenate(
        [each.due[:, columns] for each in coverages], dtype=np.int64, casting="unsafe"
    )
    read = np.concatenate(
        [each.read[:, columns] for each in coverages], dtype=np.int64, casting="unsafe"
    )
    sizes = np.array([len(area.meters) for area in areas])
    ids = pl.Series([area.id for area in areas], dtype=TEXT)
    sums = {
        name: np.add.reduceat(values, sizes.cumsum() - sizes, dtype=np.int64).ravel()
        for name, values in (("meters", due > 0), ("due", due), ("read", read))
    }
    success = pl.DataFrame(
        {
            "area": ids[np.arange(len(ids)).repeat(len(days))],
            "date": np.tile(days.dates, len(ids)),
            **sums,
        }
    ).filter(pl.col("due") > 0)
    rows, day = np.nonzero(read < due)
    meters = pl.Series([meter for area in areas for meter in area.meters.ids.tolist()], dtype=TEXT)
    unread = (
        ids[np.arange(len(ids)).repeat(sizes)[rows]],
        meters[rows],
        days.dates[day],
        due[rows, day],
        read[rows, day],
    )
    return {
        "read_success": success.with_columns(rate=pl.col("read") / pl.col("due")),
        "unread": pl.DataFrame(dict(zip(UNREAD, unread, strict=True)), UNREAD),
    }


def _finish(tables: Mapping[str, pl.LazyFrame], context: Context) -> Outcome:
    named_meters = context.settings.check.named_meters
    # With only totals, or where every area failed, there is neither table.
    by_area = tables.get("area_problems", area_problems([], named_meters).lazy())
    success = tables.get("read_success", pl.LazyFrame(schema=READ_SUCCESS))
    others = [tables[name].collect() for name in OTHER_PROBLEMS if name in tables]
    problems = problems_table(condensed(by_area, named_meters).collect(), others)

    notes = []
    due, read = success.select(pl.sum("due", "read")).collect().row(0)
    if due:
        notes.append(Message("problem.read_success", rate=read / due, due=due))
    faults = problems.remove(code="vacancy")  # An empty home is nothing wrong with the data.
    counts = faults["code"].value_counts().sort("count", "code", descending=[True, False])
    codes = [f"{code} × {count}" for code, count in counts.head(CODES_IN_SUMMARY).iter_rows()]
    listed = ", ".join(codes + ["…"] * (len(counts) > CODES_IN_SUMMARY))
    notes.append(
        Message("problem.found" if codes else "problem.none", count=len(faults), codes=listed)
    )
    return Outcome({"problems": problems}, notes)


CHECK = Step(
    "check",
    Scope.MONTHS,
    _run,
    publishes=("read_success", "unread"),
    settings=(),
    span=lambda context: context.load_span,
)
READINGS = Step(
    "readings",
    Scope.MONTHS,
    Segmented(_readings),
    publishes=("readings",),
    span=lambda context: context.load_span,
)
# The files' own problems are listed even where there are only totals to check.
PROBLEM_LIST = Step(
    "problems", Scope.TOTALS, publishes=("problems",), after=(CHECK,), settings=(), finish=_finish
)
STEPS: tuple[Step, ...] = (PROBLEM_LIST, CHECK, READINGS)
