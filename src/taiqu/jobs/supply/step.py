"""Supply forecasts as steps of a run."""

from collections.abc import Mapping
from datetime import date

import polars as pl

from taiqu.core.messages import Message
from taiqu.core.months import months_to_forecast
from taiqu.core.settings import method_name
from taiqu.core.step import Batch, Context, Model, Outcome, Scope, Step
from taiqu.core.tables import Tables
from taiqu.jobs.load import LOAD
from taiqu.jobs.supply.backtest import backtest
from taiqu.jobs.supply.history import SupplyHistory, histories
from taiqu.jobs.supply.methods import METHODS
from taiqu.jobs.supply.offices import mean_correlation, totals
from taiqu.jobs.supply.tables import supply_tables

READS = ("daily", "monthly", "load_daily")


def _lacks(context: Context) -> Message | None:
    METHODS.create(context.settings)  # Refuses an unknown method before any work is done.
    has_power = any(channel.startswith("kw") for channel in context.channels)
    if has_power or context.tables & {"daily", "monthly", "registers"}:
        return None
    return Message("supply.lacks")


def _months(context: Context, after: int) -> list[date]:
    return months_to_forecast(context.last_month, context.as_of, after)


def _histories(batch: Batch, context: Context, ahead: int) -> list[SupplyHistory]:
    return list(
        histories(batch.tables, context.last_month, ahead, context.calendar, context.timezone)
    )


def _fit(batch: Batch, context: Context) -> Model:
    months = context.settings.supply.stale_months
    sample = [history for history in _histories(batch, context, 1) if not history.is_stale(months)]
    return METHODS.fit(sample, context.settings)


def _run(batch: Batch, model: Model, context: Context) -> Tables:
    method = METHODS.load(model, context.settings)
    ahead = len(_months(context, context.settings.months))
    return supply_tables(_histories(batch, context, ahead), method)


def _study(sample: Batch, context: Context) -> Outcome:
    table, notes = backtest(_histories(sample, context, 1), context.settings)
    return Outcome({"backtest": table}, notes)


def _finish(tables: Mapping[str, pl.LazyFrame], context: Context) -> Outcome:
    if "supply" not in tables:
        return Outcome()
    supply = tables["supply"].join(tables["areas"].select("area", "office"), on="area", how="left")
    rows = supply.sort("area", "month").collect()
    correlation = mean_correlation(tables["supply_changes"])
    shown, notes = rows.filter(pl.col("month").is_in(_months(context, 1))), []
    for fleet in totals(shown, ["month"], correlation).filter(pl.col("areas") > 0).to_dicts():
        share = shown.filter(month=fleet["month"])["measured_share"].mean()
        fleet["month"] = f"{fleet['month']:%Y-%m}"
        notes.append(Message("supply.total", **fleet))
        if share:
            notes.append(Message("supply.under_way", month=fleet["month"], share=share))
    last = shown.filter(pl.col("month") == pl.max("month"))
    asked = method_name(context.settings.method_for("supply"))
    counts = {
        "supply.past_weather": last["weather"].is_in(["past_years", "partly"]).sum(),
        "supply.other_method": (last["method"] != asked).sum(),
        "supply.without_forecast": last["supply_kwh"].null_count(),
        "supply.conflicts": tables["supply_conflicts"].select(pl.len()).collect().item(),
    }
    notes += [Message(code, count=count) for code, count in counts.items() if count]
    return Outcome({"supply_offices": totals(rows, ["office", "month"], correlation)}, notes)


SUPPLY = Step(
    "supply",
    Scope.TOTALS,
    _run,
    publishes=("supply", "supply_daily", "supply_offices", "supply_conflicts"),
    after=(LOAD,),
    reads=READS,
    settings=("months", "supply", "method.supply"),
    lacks=_lacks,
    fit=_fit,
    sample_areas=128,
    finish=_finish,
)
SUPPLY_BACKTEST = Step(
    "supply-backtest",
    Scope.TOTALS,
    publishes=("backtest",),
    after=(LOAD,),
    reads=READS,
    settings=(),
    lacks=_lacks,
    study=_study,
)
