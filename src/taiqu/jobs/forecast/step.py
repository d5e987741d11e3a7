"""Forecasts, warnings and office totals for a fleet."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl

from taiqu.core.arrays import Floats, Times
from taiqu.core.grid import grid_of
from taiqu.core.messages import Message
from taiqu.core.step import Batch, Context, Model, Outcome, Scope, Step
from taiqu.core.tables import DATE, NUMBER, TEXT, TIME, Tables
from taiqu.jobs.forecast.history import Forecast, Historian, History, known_span, wanted_span
from taiqu.jobs.forecast.methods import forecast_of, method_named
from taiqu.jobs.forecast.offices import ERRORS, SAMPLES, error_samples, office_totals
from taiqu.jobs.forecast.peaks import day_figures
from taiqu.jobs.load import LOAD

CURVES = {"area": TEXT, "time": TIME, "kw": NUMBER, "kw_p10": NUMBER, "kw_p90": NUMBER}
PEAKS = {
    "area": TEXT,
    "date": DATE,
    "peak_kw": NUMBER,
    "peak_kw_p10": NUMBER,
    "peak_kw_p90": NUMBER,
    "peak_time": TIME,
    "capacity_kva": NUMBER,
    "chance_heavy": NUMBER,
    "chance_overload": NUMBER,
    "chance_reverse_overload": NUMBER,
    "stale": pl.Boolean(),
    "silent_hours": NUMBER,
    "weather": pl.Boolean(),
    "method": TEXT,
    "reason_record": TEXT,
}
LIKELY = 0.5


def lacks_power(context: Context) -> Message | None:
    has_power = any(channel.startswith("kw") for channel in context.channels)
    return None if has_power else Message("forecast.lacks_power")


def lacks(context: Context) -> Message | None:
    method_named(context.settings.method_for("forecast"))
    return lacks_power(context)


def _histories(batch: Batch, context: Context) -> list[History]:
    return Historian(context, known_span(context)).histories(batch)


def _fit(batch: Batch, context: Context) -> Model:
    method = method_named(context.settings.method_for("forecast"))
    return method.fit(_histories(batch, context), context.settings)


def _run(batch: Batch, model: Model, context: Context) -> Tables:
    settings, span = context.settings, wanted_span(context)
    method = method_named(settings.method_for("forecast"))
    capacities_kva = dict(batch.tables["areas"].select("area", "capacity_kva").iter_rows())
    histories = _histories(batch, context)
    peaks: list[dict[str, Any]] = []
    times: list[Times] = [np.empty(0, "datetime64[us]")]
    quantiles: list[Floats] = [np.empty((3, 0))]
    errors: list[Floats] = [np.empty((0, SAMPLES), np.float32)]
    for history in histories:
        forecast = forecast_of(history, method, model, settings)
        grid = grid_of(span, 1440 // history.per_day, context.timezone)
        times.append(grid.times)
        quantiles.append(grid.from_days(forecast.kw))
        errors.append(error_samples(forecast))
        peaks += _peaks(history, forecast, capacities_kva.pop(history.area), context)
    reason = Message("forecast.no_load", days=settings.forecast.history_days).record()
    peaks += [
        {"area": area, "date": date, "capacity_kva": capacity_kva, "reason_record": reason}
        for area, capacity_kva in capacities_kva.items()
        for date in span.dates.tolist()
    ]
    areas = pl.Series([history.area for history in histories], dtype=TEXT)
    low, middle, high = np.concatenate(quantiles, axis=1)
    owners = np.repeat(np.arange(len(areas)), [len(own) for own in times[1:]])
    curves = (areas.gather(owners), np.concatenate(times), middle, low, high)
    samples = (
        areas.gather(np.repeat(np.arange(len(areas)), len(span))),
        np.tile(span.dates, len(areas)),
        np.repeat([1440 // history.per_day for history in histories], len(span)),
        np.concatenate(errors),
    )
    return {
        "forecast": pl.DataFrame(dict(zip(CURVES, curves, strict=True)), CURVES),
        "forecast_peaks": pl.DataFrame(peaks, PEAKS),
        "forecast_errors": pl.DataFrame(dict(zip(ERRORS, samples, strict=True)), ERRORS),
    }


def _peaks(
    history: History, forecast: Forecast, capacity_kva: float | None, context: Context
) -> Iterator[dict[str, Any]]:
    settings, span = context.settings, wanted_span(context)
    grid = grid_of(span, 1440 // history.per_day, context.timezone)
    kw = grid.from_days(forecast.kw[1])
    for ahead, date in enumerate(span.dates.tolist()):
        own = grid.index(slice(ahead, ahead + 1))
        yield day_figures(forecast, ahead, capacity_kva or 0, settings) | {
            "area": history.area,
            "date": date,
            "peak_time": grid.times[own][kw[own].argmax()].item(),
            "capacity_kva": capacity_kva,
            "stale": history.silent_hours >= settings.forecast.stale_hours,
            "silent_hours": history.silent_hours,
            "weather": bool(history.forecast_weather(history.wanted_days[ahead])),
            "method": forecast.fallback or settings.method_for("forecast"),
        }


def _finish(tables: Mapping[str, pl.LazyFrame], context: Context) -> Outcome:
    if "forecast" not in tables:
        return Outcome()

    def areas_where(condition: pl.Expr) -> pl.Expr:
        return pl.col("area").filter(condition).n_unique()

    made, asked = pl.col("peak_kw").is_not_null(), context.settings.method_for("forecast")
    counts = tables["forecast_peaks"].select(
        done=areas_where(made),
        rated=areas_where(pl.col("chance_heavy").is_not_null()),
        heavy=areas_where(pl.col("chance_heavy") >= LIKELY),
        overload=areas_where(pl.col("chance_overload") >= LIKELY),
        reverse=areas_where(pl.col("chance_reverse_overload") >= LIKELY),
        no_weather=areas_where(~pl.col("weather")),
        stale=areas_where(pl.col("stale")),
        stood_in=areas_where(pl.col("method") != asked),
        not_made=areas_where(~made),
    )
    found, span = counts.collect().row(0, named=True), wanted_span(context)
    notes = [Message("forecast.done", count=found["done"], first=span.first, last=span.last)]
    if found["rated"]:
        figures = {name: found[name] for name in ("rated", "heavy", "overload", "reverse")}
        notes.append(Message("forecast.warnings", **figures))
    notes += [
        Message(f"forecast.{name}", count=found[name])
        for name in ("no_weather", "stale", "stood_in", "not_made")
        if found[name]
    ]
    return Outcome({"forecast_offices": office_totals(tables, context)}, notes)


FORECAST = Step(
    "forecast",
    Scope.TOTALS,
    _run,
    publishes=("forecast", "forecast_peaks", "forecast_offices"),
    after=(LOAD,),
    reads=("load",),
    settings=(
        *("seed", "days", "forecast", "method.forecast"),
        *("loss.operating_hours", "loss.heavy_load_share", "loss.overload_share"),
    ),
    lacks=lacks,
    fit=_fit,
    finish=_finish,
)
