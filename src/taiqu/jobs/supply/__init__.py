"""Each area's supply for the coming months, and its history day by day."""

from collections.abc import Mapping

import polars as pl

from taiqu.core.messages import Message
from taiqu.core.step import Batch, Context, Model, Outcome, Scope, Step
from taiqu.core.tables import Tables
from taiqu.jobs.load import LOAD
from taiqu.jobs.supply.backtest import study
from taiqu.jobs.supply.history import histories
from taiqu.jobs.supply.methods import method_named
from taiqu.jobs.supply.offices import shared_share, totals
from taiqu.jobs.supply.results import result_tables

READS = ("daily", "monthly", "load_daily")


def _lacks(context: Context) -> Message | None:
    method_named(context.settings.method_for("supply"))
    has_power = any(channel.startswith("kw") for channel in context.channels)
    if has_power or context.tables & {"daily", "monthly", "registers"}:
        return None
    return Message("supply.lacks")


def _fit(batch: Batch, context: Context) -> Model:
    sample = histories(batch, context, context.last_month, 1)
    fresh = [one for one in sample if not one.is_stale(context.settings.supply.stale_months)]
    return method_named(context.settings.method_for("supply")).fit(fresh)


def _run(batch: Batch, model: Model, context: Context) -> Tables:
    settings = context.settings
    method = method_named(settings.method_for("supply"))
    return result_tables(
        list(histories(batch, context, context.last_month, settings.months)),
        lambda history: method.forecast(history, model, settings),
        settings.supply.stale_months,
    )


def _finish(tables: Mapping[str, pl.LazyFrame], context: Context) -> Outcome:
    if "supply" not in tables:
        return Outcome()
    supply = tables["supply"].join(tables["areas"].select("area", "office"), on="area", how="left")
    rows, shared = supply.sort("area", "month").collect(), shared_share(tables["supply_surprises"])
    first = rows.filter(pl.col("month") == pl.min("month"))
    fleet = totals(first, ["month"], shared).row(0, named=True)
    fleet["month"] = f"{fleet['month']:%Y-%m}"
    notes = [Message("supply.total", **fleet)] if fleet["areas"] else []
    counts = {
        "supply.past_weather": first["weather"].is_in(["past_years", "partly"]).sum(),
        "supply.other_method": (first["method"] != context.settings.method_for("supply")).sum(),
        "supply.without_forecast": fleet["areas_without_forecast"],
        "supply.conflicts": tables["supply_conflicts"].select(pl.len()).collect().item(),
    }
    notes += [Message(code, count=count) for code, count in counts.items() if count]
    return Outcome({"supply_offices": totals(rows, ["office", "month"], shared)}, notes)


SUPPLY = Step(
    "supply",
    Scope.TOTALS,
    _run,
    publishes=("supply", "supply_daily", "supply_offices", "supply_conflicts"),
    after=(LOAD,),
    reads=READS,
    settings=("seed", "months", "supply", "method.supply"),
    lacks=_lacks,
    fit=_fit,
    sample_areas=128,
    finish=_finish,
)
STEPS = (SUPPLY,)
BACKTEST = (
    Step(
        "supply-backtest",
        Scope.TOTALS,
        publishes=("backtest",),
        after=(LOAD,),
        reads=READS,
        lacks=_lacks,
        study=study,
    ),
)
