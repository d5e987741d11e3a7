"""Each area's loss rate and class for the coming month."""

from collections.abc import Mapping
from datetime import timedelta

import polars as pl

from taiqu.core.messages import Message
from taiqu.core.step import Batch, Context, Model, Outcome, Scope, Step
from taiqu.core.tables import Tables
from taiqu.jobs.loss import CLASSES, LOSS
from taiqu.jobs.outlook.backtest import study
from taiqu.jobs.outlook.cases import months_after, training_cases
from taiqu.jobs.outlook.methods import method_named
from taiqu.jobs.outlook.results import outlook_table

READS = ("loss", "loss_monthly")
SAMPLE_AREAS = 2000


def _lacks(context: Context) -> Message | None:
    method_named(context.settings.method_for("outlook"))
    return LOSS.lacks(context)


def _fit(batch: Batch, context: Context) -> Model:
    settings = context.settings
    cases = training_cases(batch, context.last_month, settings)
    return method_named(settings.method_for("outlook")).fit(cases, settings)


def _run(batch: Batch, model: Model, context: Context) -> Tables:
    settings, month = context.settings, months_after(context.last_month, 1)
    method = method_named(settings.method_for("outlook"))
    last_day = max(context.span.last, month - timedelta(1))
    return {"outlook": outlook_table(batch, method, model, month, last_day, settings)}


def _finish(tables: Mapping[str, pl.LazyFrame], context: Context) -> Outcome:
    if "outlook" not in tables:
        return Outcome()
    coming, asked = pl.col("loss_class"), context.settings.method_for("outlook")
    found = tables["outlook"].select(
        *((coming == name).sum().alias(name) for name in CLASSES),
        newly=(coming.is_in(["high", "negative"]) & (pl.col("last_loss_class") == "normal")).sum(),
        used=pl.col("method").drop_nulls().first(),
    )
    counts = found.collect().row(0, named=True)
    used, month = counts.pop("used"), f"{months_after(context.last_month, 1):%Y-%m}"
    if used is None:
        return Outcome(notes=[Message("outlook.none")])
    notes = [Message("outlook.classes", month=month, **counts)]
    return Outcome(
        notes=notes + [Message("outlook.other_method", asked=asked, used=used)] * (used != asked)
    )


OUTLOOK = Step(
    "outlook",
    Scope.TOTALS,
    _run,
    publishes=("outlook",),
    after=(LOSS,),
    reads=READS,
    settings=("seed", "outlook", "loss", "method.outlook"),
    lacks=_lacks,
    fit=_fit,
    sample_areas=SAMPLE_AREAS,
    finish=_finish,
)
STEPS = (OUTLOOK,)
BACKTEST = (
    Step(
        "outlook-backtest",
        Scope.TOTALS,
        publishes=("backtest",),
        after=(LOSS,),
        reads=READS,
        lacks=_lacks,
        study=study,
        sample_areas=SAMPLE_AREAS,
    ),
)
