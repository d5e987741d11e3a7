"""The repair job: fill gaps in power, current and voltage, and say how each value was made."""

from collections.abc import Mapping

import polars as pl

from taiqu.core.messages import Message
from taiqu.core.step import Batch, Context, Model, Outcome, Scope, Step
from taiqu.core.tables import Tables
from taiqu.jobs.repair import backtest
from taiqu.jobs.repair.engine import practice_panels, repair_area
from taiqu.jobs.repair.methods import method_named
from taiqu.jobs.repair.table import repaired_table


def _lacks(context: Context) -> Message | None:
    method_named(context.settings.method_for("repair"))
    return None if "readings" in context.tables else Message("repair.lacks_curves")


def _fit(sample: Batch, context: Context) -> Model:
    settings = context.settings
    panels = practice_panels([*sample.areas, *sample.strays], settings)
    return method_named(settings.method_for("repair")).fit(panels, settings)


def _run(batch: Batch, model: Model, context: Context) -> Tables:
    name = context.settings.method_for("repair")
    table, counts = repaired_table(
        [*batch.areas, *batch.strays],
        lambda area: repair_area(area, name, model, context.settings, batch.period),
        batch.period,
        context.channels,
    )
    return {"repaired": table, "repair_counts": counts}


def _finish(tables: Mapping[str, pl.LazyFrame], context: Context) -> Outcome:
    if "repair_counts" not in tables:
        return Outcome()
    total = tables["repair_counts"].drop("area").sum().collect().row(0, named=True)
    share = total["estimated"] / max(total["measured"] + total["estimated"], 1)
    method, settings = context.settings.method_for("repair"), context.settings.repair
    notes = [Message("repair.filled", count=total["estimated"], share=share, method=method)]
    if total["registers"] or total["balance"] or total["outage"]:
        parts = {name: total[name] for name in ("registers", "balance", "outage")}
        notes.append(Message("repair.grounds", **parts))
    if total["missing"]:
        notes.append(Message("repair.left", count=total["missing"], days=settings.longest_gap_days))
    return Outcome(notes=notes)


REPAIR = Step(
    "repair",
    Scope.MONTHS,
    _run,
    ("repaired",),
    settings=("seed", "repair", "method.repair"),
    lacks=_lacks,
    fit=_fit,
    sample_areas=8,
    finish=_finish,
)
STEPS = (REPAIR,)
BACKTEST = (
    Step(
        "repair_backtest",
        Scope.RECENT,
        publishes=("backtest",),
        lacks=_lacks,
        sample_areas=8,
        study=backtest.study,
    ),
)
