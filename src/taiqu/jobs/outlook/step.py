"""The loss outlook as steps of a run."""

from collections.abc import Mapping
from datetime import timedelta

import polars as pl

from taiqu.core.messages import Message
from taiqu.core.months import months_to_forecast
from taiqu.core.settings import method_name
from taiqu.core.step import Batch, Context, Model, Outcome, Scope, Step
from taiqu.core.tables import Tables
from taiqu.jobs.loss import CLASSES, LIMIT_KEYS, LOSS
from taiqu.jobs.loss.balance.classes import ABNORMAL
from taiqu.jobs.outlook.backtest import backtest
from taiqu.jobs.outlook.cases import training_cases
from taiqu.jobs.outlook.methods import METHODS
from taiqu.jobs.outlook.table import outlook_table

READS = ("loss", "loss_monthly")
SAMPLE_AREAS = 2000


def _lacks(context: Context) -> Message | None:
    METHODS.create(context.settings)  # Refuses an unknown method before any work is done.
    return LOSS.lacks(context)


def _fit(batch: Batch, context: Context) -> Model:
    settings = context.settings
    return METHODS.fit(training_cases(batch.tables, context.last_month, settings), settings)


def _run(batch: Batch, model: Model, context: Context) -> Tables:
    method = METHODS.load(model, context.settings)
    months = months_to_forecast(context.last_month, context.as_of)
    last_day = max(context.span.last, months[0] - timedelta(1))
    return {"outlook": outlook_table(batch.tables, method, months, last_day)}


def _study(sample: Batch, context: Context) -> Outcome:
    table, note = backtest(sample.tables, context.last_month, context.settings)
    return Outcome({"backtest": table}, [note])


def _finish(tables: Mapping[str, pl.LazyFrame], context: Context) -> Outcome:
    if "outlook" not in tables:
        return Outcome()
    coming, asked = pl.col("loss_class"), method_name(context.settings.method_for("outlook"))
    months = (
        tables["outlook"]
        .group_by(pl.col("month").dt.to_string("%Y-%m"))
        .agg(
            *((coming == name).sum().alias(name) for name in CLASSES),
            newly=(coming.is_in(ABNORMAL) & (pl.col("last_loss_class") == "normal")).sum(),
            used=pl.col("method").drop_nulls().first(),
            share=pl.col("measured_share").filter(pl.col("method").is_not_null()).mean(),
        )
    )
    notes, used = [], None
    for counts in months.sort("month").collect().drop_nulls("used").to_dicts():
        used, share = counts.pop("used"), counts.pop("share")
        notes.append(Message("outlook.classes", **counts))
        if share:
            notes.append(Message("outlook.under_way", month=counts["month"], share=share))
    if used and used != asked:
        notes.append(Message("outlook.other_method", asked=asked, used=used))
    return Outcome(notes=notes or [Message("outlook.none")])


OUTLOOK = Step(
    "outlook",
    Scope.TOTALS,
    _run,
    publishes=("outlook",),
    after=(LOSS,),
    reads=READS,
    settings=("outlook", *LIMIT_KEYS, "method.outlook"),
    lacks=_lacks,
    fit=_fit,
    sample_areas=SAMPLE_AREAS,
    finish=_finish,
)
OUTLOOK_BACKTEST = Step(
    "outlook-backtest",
    Scope.TOTALS,
    publishes=("backtest",),
    after=(LOSS,),
    reads=READS,
    settings=(),
    lacks=_lacks,
    study=_study,
    sample_areas=SAMPLE_AREAS,
)
