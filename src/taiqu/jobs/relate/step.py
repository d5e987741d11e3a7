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
    if "relations" not in tables:
        return Outcome()
    leaders = (
        tables["relations"]
        .filter(pl.col("rank") == 1, ~pl.col("own_channel"))
        .with_columns(kind=pl.col("target").str.split("_").list.first())
        .with_columns(count=pl.n_unique("area").over("kind"))
        .filter(pl.col("driver") == pl.col("driver").mode().min().over("kind"))
        .group_by("kind", "driver", "count")
        .agg(leading=pl.n_unique("area"), r=pl.median("pearson"))
        .sort("kind")
        .collect()
    )
    notes = [Message(f"relate.{row.pop('kind')}_driver", **row) for row in leaders.to_dicts()]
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
    span=lambda context: context.load_span,
    lacks=_lacks,
    finish=_finish,
)
