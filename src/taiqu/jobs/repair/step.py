"""Repair as steps of a run."""

from collections.abc import Iterator, Mapping, Sequence

import polars as pl

from taiqu.core.area import Area
from taiqu.core.arrays import Ints
from taiqu.core.calendar import Span
from taiqu.core.messages import Message
from taiqu.core.settings import method_name
from taiqu.core.step import Batch, Context, Model, Outcome, Scope, Segmented, Step
from taiqu.core.tables import Tables
from taiqu.jobs.repair.backtest import backtest
from taiqu.jobs.repair.gaps import training_panels
from taiqu.jobs.repair.methods import METHODS
from taiqu.jobs.repair.plan import gap_states
from taiqu.jobs.repair.reconcile.spans import whole_spans
from taiqu.jobs.repair.table import repaired_tables

SAMPLE_AREAS = 8
# A day later, the gaps that were open have their far ends. Later days improve the profile.
REMADE_AFTER_DAYS = (1, 5)
SETTLED_HISTORY_DAYS = 28


def _lacks(context: Context) -> Message | None:
    METHODS.create(context.settings)  # Refuses an unknown method before any work is done.
    return None if "readings" in context.tables else Message("repair.lacks_curves")


def _fit(sample: Batch, context: Context) -> Model:
    settings = context.settings
    return METHODS.fit(training_panels([*sample.areas, *sample.strays], settings), settings)


def _run(batch: Batch, periods: Sequence[Span], model: Model, context: Context) -> Iterator[Tables]:
    areas, method = [*batch.areas, *batch.strays], METHODS.load(model, context.settings)
    for table, counts in repaired_tables(areas, method, periods, context.channels):
        yield {"repaired": table, "repair_counts": counts}


def _states(area: Area, context: Context) -> Sequence[Ints]:
    return gap_states(area, context.settings)


def _study(sample: Batch, context: Context) -> Outcome:
    table, notes = backtest([*sample.areas, *sample.strays], context.settings)
    return Outcome({"backtest": table}, notes)


def _finish(tables: Mapping[str, pl.LazyFrame], context: Context) -> Outcome:
    if "repair_counts" not in tables:
        return Outcome()
    total = tables["repair_counts"].drop("area").sum().collect().row(0, named=True)
    share = total["estimated"] / max(total["measured"] + total["estimated"], 1)
    method, settings = method_name(context.settings.method_for("repair")), context.settings.repair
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
    Segmented(_run, _states, whole_spans, REMADE_AFTER_DAYS, SETTLED_HISTORY_DAYS),
    ("repaired",),
    settings=("repair", "method.repair"),
    span=lambda context: context.load_span,
    lacks=_lacks,
    fit=_fit,
    sample_areas=SAMPLE_AREAS,
    finish=_finish,
)
REPAIR_BACKTEST = Step(
    "repair_backtest",
    Scope.RECENT,
    publishes=("backtest",),
    settings=(),
    span=lambda context: context.load_span,
    lacks=_lacks,
    sample_areas=SAMPLE_AREAS,
    study=_study,
)
