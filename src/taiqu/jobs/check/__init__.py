"""The check job: what was read, how much of what was due, and what is wrong with it."""

from collections.abc import Mapping
from datetime import timedelta

import numpy as np
import polars as pl

from taiqu.core.area import NO_AREA
from taiqu.core.grid import midnights
from taiqu.core.messages import Message
from taiqu.core.step import Batch, Context, Model, Outcome, Scope, Step
from taiqu.core.tables import DATE, NUMBER, TEXT, Tables
from taiqu.jobs.check.coverage import coverage
from taiqu.jobs.check.findings import findings
from taiqu.jobs.check.problems import condensed, findings_table, problems_table
from taiqu.jobs.check.readings import readings_table
from taiqu.jobs.check.scene import Scene

READ_SUCCESS = {
    "area": TEXT,
    "date": DATE,
    "meters": pl.Int64(),
    "due": pl.Int64(),
    "read": pl.Int64(),
    "rate": NUMBER,
}
OTHER_PROBLEMS = ("input_problems", "loss_problems")
CODES_IN_SUMMARY = 6


def _run(batch: Batch, model: Model, context: Context) -> Tables:
    areas, settings = [*batch.areas, *batch.strays], context.settings.check
    found, counts = [], np.zeros((3, len(batch.areas), len(batch.period)), np.int64)
    for number, area in enumerate(areas):
        scene = Scene(area, area.days.index(batch.period), settings, context.settings.sentinels)
        covered = coverage(scene)
        found += [(area.id, problem) for problem in covered.problems + findings(scene)]
        if area.id != NO_AREA:
            daily = (covered.due > 0, covered.due, covered.read)
            counts[:, number] = [each[:, scene.period].sum(axis=0) for each in daily]
    columns = {
        "area": [area.id for area in batch.areas for _ in range(len(batch.period))],
        "date": np.tile(batch.period.dates, len(batch.areas)),
        **dict(zip(("meters", "due", "read"), counts.reshape(3, -1), strict=True)),
    }
    success = pl.DataFrame(columns, {name: READ_SUCCESS[name] for name in columns})
    return {
        "readings": readings_table(areas, batch.period, context.channels),
        "read_success": success.filter(pl.col("due") > 0).with_columns(
            rate=pl.col("read") / pl.col("due")
        ),
        "findings": findings_table(found, settings.named_meters),
    }


def _finish(tables: Mapping[str, pl.LazyFrame], context: Context) -> Outcome:
    named_meters = context.settings.check.named_meters
    # Where every area failed, there is neither table.
    found = tables.get("findings", findings_table([], named_meters).lazy())
    success = tables.get("read_success", pl.LazyFrame(schema=READ_SUCCESS))
    by_area = success.group_by("area").agg(pl.max("date"), pl.sum("due", "read")).collect()
    others = [tables[name].collect() for name in OTHER_PROBLEMS if name in tables]
    others.append(_silent_areas(by_area, context))
    problems = problems_table(condensed(found, named_meters).collect(), others)

    notes = []
    if due := int(by_area["due"].sum()):
        notes.append(
            Message("problem.read_success", rate=int(by_area["read"].sum()) / due, due=due)
        )
    counts = problems["code"].value_counts().sort("count", "code", descending=[True, False])
    codes = [f"{code} × {count}" for code, count in counts.head(CODES_IN_SUMMARY).iter_rows()]
    listed = ", ".join(codes + ["…"] * (len(counts) > CODES_IN_SUMMARY))
    notes.append(
        Message("problem.found" if codes else "problem.none", count=len(problems), codes=listed)
    )
    return Outcome({"problems": problems}, notes)


def _silent_areas(by_area: pl.DataFrame, context: Context) -> pl.DataFrame:
    """Nothing is due after an area's last reading, so an area that went off line has no gaps."""
    span, edges = context.span, midnights(context.span, context.timezone)
    ended = by_area.filter(
        pl.col("date") <= span.last - timedelta(context.settings.check.silent_days)
    )
    days = (span.last - ended["date"]).dt.total_days() if len(ended) else pl.Series(dtype=pl.Int64)
    records = [Message("problem.silent_area", count=count).record() for count in days]
    return ended.select("area").with_columns(
        code=pl.lit("silent_area"),
        start=pl.Series(edges[len(span) - days.to_numpy()]),
        end=pl.lit(edges[-1].item(), pl.Datetime("us")),
        count=days,
        message_record=pl.Series(records, dtype=TEXT),
    )


CHECK = Step(
    "check",
    Scope.MONTHS,
    _run,
    publishes=("readings", "problems", "read_success"),
    settings=(),
    finish=_finish,
)
STEPS: tuple[Step, ...] = (CHECK,)
