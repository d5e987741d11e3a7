"""Classification as a step of a run."""

from collections.abc import Mapping

import polars as pl

from taiqu.core.messages import Message
from taiqu.core.step import Batch, Context, Model, Outcome, Scope, Step
from taiqu.core.tables import Tables
from taiqu.jobs.classify.tables import DAYS, classified_tables, day_curves
from taiqu.jobs.known_load import known_span, lacks_power


def _run(batch: Batch, model: Model, context: Context) -> Tables:
    return {"day_curves": day_curves(batch.areas, batch.strays, batch.period)}


def _finish(tables: Mapping[str, pl.LazyFrame], context: Context) -> Outcome:
    curves, settings = tables.get("day_curves", pl.LazyFrame(schema=DAYS)), context.settings
    areas, days = (
        tables["areas"].select("area", "office"),
        context.calendar.days(known_span(context)),
    )
    table, swaps = classified_tables(curves, areas, days, settings)
    labelled, filed = table.drop_nulls("area"), table.filter(pl.col("area").is_null())
    if labelled.is_empty():
        notes = [Message("classify.too_short", days=settings.forecast.classify_block_days)]
    else:
        share = (labelled["area"] == labelled["predicted_area"]).mean()
        count = swaps["area"].n_unique()
        notes = [Message("classify.done", curves=len(labelled), share=share, count=count)]
    if len(filed):
        notes.append(Message("classify.filed", count=filed["meter"].n_unique()))
    return Outcome({"classified": table, "swaps": swaps}, notes)


CLASSIFY = Step(
    "classify",
    Scope.MONTHS,
    _run,
    publishes=("classified", "swaps"),
    settings=(),
    span=lambda context: context.load_span,
    lacks=lacks_power,
    finish=_finish,
)
