"""Relations as a step of a run."""

from collections.abc import Mapping

import polars as pl

from taiqu.core.messages import Message
from taiqu.core.step import Batch, Context, Model, Outcome, Scope, Step
from taiqu.core.tables import Tables, quantity_of
from taiqu.jobs.relate.table import relations_table


def _run(batch: Batch, model: Model, context: Context) -> Tables:
    return {"relations": relations_table(batch.areas, context.settings.forecast.grey_resolution)}


def _finish(tables: Mapping[str, pl.LazyFrame], context: Context) -> Outcome:
    def commonest_best(score: pl.Expr) -> pl.Expr:
        best = score == score.max().over("area", "target")
        return pl.when(best).then("driver")

    if "relations" not in tables:
        return Outcome()
    leaders = (
        tables["relations"]
        .with_columns(
            grey=commonest_best(pl.col("grey_grade")),
            linear=commonest_best(pl.col("pearson").abs()),
        )
        .group_by(kind=pl.col("target").str.split("_").list.first())
        .agg(pl.col("grey", "linear").drop_nulls().mode().min(), count=pl.n_unique("area"))
        .sort("kind")
        .collect()
    )
    notes = [Message(f"relate.{row.pop('kind')}", **row) for row in leaders.iter_rows(named=True)]
    return Outcome(notes=notes or [Message("relate.nothing")])


def _lacks(context: Context) -> Message | None:
    has_target = {"kw", "volts"} & set(map(quantity_of, context.channels))
    return None if has_target else Message("relate.lacks_curves")


RELATE = Step(
    "relate",
    Scope.RECENT,
    _run,
    publishes=("relations",),
    settings=("forecast.grey_resolution",),
    lacks=_lacks,
    finish=_finish,
)
