"""Load forecasts as steps of a run, with warnings and office totals."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl

from taiqu.core.arrays import Floats, Times
from taiqu.core.calendar import Span
from taiqu.core.grid import Grid
from taiqu.core.messages import Message
from taiqu.core.settings import Settings, method_name
from taiqu.core.step import Batch, Context, Model, Outcome, Scope, Step
from taiqu.core.tables import DATE, NUMBER, TEXT, TIME, Tables
from taiqu.jobs.forecast.backtest import backtest
from taiqu.jobs.forecast.history import HistoryBuilder, LoadForecast, LoadHistory
from taiqu.jobs.forecast.methods import METHODS, bounded_forecast
from taiqu.jobs.forecast.offices import ERRORS, SAMPLES, error_samples, office_totals
from taiqu.jobs.forecast.papers.refiling import CLASSIFY_FIRST, refiled_load
from taiqu.jobs.forecast.peaks import day_figures
from taiqu.jobs.known_load import known_span, lacks_power
from taiqu.jobs.load import LOAD

CURVES = {"area": TEXT, "time": TIME, "kw": NUMBER, "kw_p10": NUMBER, "kw_p90": NUMBER}
PEAKS = {
    "area": TEXT,
    "date": DATE,
    "peak_kw": NUMBER,
    "peak_kw_p10": NUMBER,
    "peak_kw_p90": NUMBER,
    "peak_time": TIME,
    "reverse_peak_kw": NUMBER,
    "reverse_peak_kw_p10": NUMBER,
    "reverse_peak_kw_p90": NUMBER,
    "reverse_peak_time": TIME,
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


def _lacks(context: Context) -> Message | None:
    METHODS.create(context.settings)  # Refuses an unknown method before any work is done.
    return lacks_power(context)


def _wanted_span(context: Context) -> Span:
    return Span(context.as_of, context.as_of).widened(-1, context.settings.days)


def _histories(batch: Batch, context: Context) -> list[LoadHistory]:
    """Of the batch's areas that have load. Copied days are gaps."""
    if "load" not in batch.tables or (load := batch.tables["load"]).is_empty():
        return []
    ahead_days = context.settings.days
    builder = HistoryBuilder(known_span(context), ahead_days, context.calendar, context.timezone)
    runs = load.select(pl.col("area").rle()).unnest("area")
    cuts = runs["len"].cum_sum().to_list()[:-1]
    load_kw = np.where(load["copied"].to_numpy(), np.nan, load["kw"].to_numpy())
    whole = (load["time"].to_numpy(), load_kw, load["step_minutes"].to_numpy())
    columns = (np.split(column, cuts) for column in whole)
    return [
        history
        for area, times, kw, steps in zip(runs["value"], *columns, strict=True)
        if (history := builder.from_rows(area, times, kw, steps, batch.weather(area)))
    ]


def _fit(batch: Batch, context: Context) -> Model:
    return METHODS.fit(_histories(batch, context), context.settings)


def _run(batch: Batch, model: Model, context: Context) -> Tables:
    settings, span = context.settings, _wanted_span(context)
    method = METHODS.load(model, settings)
    capacities_kva = dict(batch.tables["areas"].select("area", "capacity_kva").iter_rows())
    histories = _histories(batch, context)
    peaks: list[dict[str, Any]] = []
    times: list[Times] = [np.empty(0, "datetime64[us]")]
    quantiles: list[Floats] = [np.empty((3, 0))]
    errors: list[Floats] = [np.empty((0, SAMPLES), np.float32)]
    for history in histories:
        forecast = bounded_forecast(method, history)
        grid = history.wanted_grid(context.timezone)
        times.append(grid.times)
        quantiles.append(grid.from_days(forecast.kw))
        errors.append(error_samples(forecast))
        peaks += _peaks(history, forecast, grid, capacities_kva.pop(history.area), settings)
    reason = Message("forecast.no_load", days=settings.forecast.history_days).record()
    peaks += [
        {"area": area, "date": date, "capacity_kva": capacity_kva, "reason_record": reason}
        for area, capacity_kva in capacities_kva.items()
        for date in span.dates.tolist()
    ]
    areas = pl.Series([history.area for history in histories], dtype=TEXT)
    low, middle, high = np.concatenate(quantiles, axis=1)
    owners = np.repeat(np.arange(len(areas)), [len(each) for each in times[1:]])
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
    history: LoadHistory,
    forecast: LoadForecast,
    grid: Grid,
    capacity_kva: float | None,
    settings: Settings,
) -> Iterator[dict[str, Any]]:
    kw = grid.from_days(forecast.kw[1])
    for ahead, row in enumerate(history.wanted_days):
        day = grid.index(slice(ahead, ahead + 1))
        figures = day_figures(forecast, ahead, capacity_kva or 0, settings)
        lowest_at = grid.times[day][kw[day].argmin()].item()
        yield figures | {
            "area": history.area,
            "date": history.days.dates[row].item(),
            "peak_time": grid.times[day][kw[day].argmax()].item(),
            "reverse_peak_time": lowest_at if "reverse_peak_kw" in figures else None,
            "capacity_kva": capacity_kva,
            "stale": history.silent_hours >= settings.forecast.stale_hours,
            "silent_hours": history.silent_hours,
            "weather": bool(history.forecast_weather(row)),
            "method": forecast.fallback or method_name(settings.method_for("forecast")),
        }


def _refiled(tables: Mapping[str, pl.LazyFrame], context: Context) -> Outcome:
    """The tables, with the areas that `classify` found misfiled forecast again from their own days.

    Batches cannot do this, since an area's days may lie in another batch.
    """
    if "classified" not in tables:
        return Outcome()
    misfiled = tables["classified"].filter("misfiled").collect()
    if misfiled.is_empty():
        return Outcome()
    ids = pl.concat([misfiled["area"], misfiled["predicted_area"]])
    affected = pl.col("area").is_in(ids.implode())
    areas = tables["areas"].filter(affected).collect()
    load = refiled_load(tables["load"].filter(affected), misfiled, context.timezone)
    no_weather = pl.DataFrame(schema={"area": TEXT})  # The paper's methods use none.
    batch = Batch({"areas": areas, "load": load, "weather": no_weather}, context.span)
    again = _run(batch, {}, context)
    had_weather = tables["forecast_peaks"].select("area", "date", "weather").collect()
    again["forecast_peaks"] = again["forecast_peaks"].update(had_weather, on=["area", "date"])
    joined = {
        name: pl.concat([tables[name].remove(affected).collect(), rows]).sort(
            "area", maintain_order=True
        )
        for name, rows in again.items()
    }
    return Outcome(joined, [Message("forecast.refiled", days=len(misfiled), count=len(areas))])


def _finish(tables: Mapping[str, pl.LazyFrame], context: Context) -> Outcome:
    if "forecast" not in tables:
        return Outcome()
    refiled = _refiled(tables, context)
    tables = {**tables, **{name: rows.lazy() for name, rows in refiled.tables.items()}}

    def areas_where(condition: pl.Expr) -> pl.Expr:
        return pl.col("area").filter(condition).n_unique()

    made = pl.col("peak_kw").is_not_null()
    asked = method_name(context.settings.method_for("forecast"))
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
    count, span = counts.collect().row(0, named=True), _wanted_span(context)
    notes = [Message("forecast.done", count=count["done"], first=span.first, last=span.last)]
    if count["rated"]:
        figures = {name: count[name] for name in ("rated", "heavy", "overload", "reverse")}
        notes.append(Message("forecast.warnings", **figures))
    notes += [
        Message(f"forecast.{name}", count=count[name])
        for name in ("no_weather", "stale", "stood_in", "not_made")
        if count[name]
    ]
    offices = office_totals(tables, span, context.timezone)
    return Outcome({**refiled.tables, "forecast_offices": offices}, [*notes, *refiled.notes])


def _study(sample: Batch, context: Context) -> Outcome:
    known = sample.period & Span(sample.period.first, context.as_of)
    table, note = backtest(sample.areas, known, context.settings)
    return Outcome({"backtest": table}, [note])


FORECAST = Step(
    "forecast",
    Scope.TOTALS,
    _run,
    publishes=("forecast", "forecast_peaks", "forecast_offices"),
    after=(LOAD, CLASSIFY_FIRST),
    reads=("load",),
    days={"load": lambda context: [known_span(context)]},
    settings=(
        *("days", "forecast", "method.forecast"),
        *("loss.operating_hours", "loss.heavy_load_share", "loss.overload_share"),
    ),
    lacks=_lacks,
    fit=_fit,
    finish=_finish,
)
FORECAST_BACKTEST = Step(
    "forecast_backtest",
    Scope.RECENT,
    publishes=("backtest",),
    settings=(),
    span=lambda context: context.load_span,
    lacks=_lacks,
    study=_study,
)
