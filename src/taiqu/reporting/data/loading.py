"""Forecast peaks against capacity, and spells past an operating limit."""

import polars as pl

from taiqu.core.messages import Message
from taiqu.jobs.forecast.step import LIKELY
from taiqu.reporting.data.tables import ResultTables, among, ensured

CHECK, WORST = pl.col("check"), pl.col("worst")
EXTREME = (  # A spell's worst value, in its own unit.
    pl.when(CHECK.str.ends_with("voltage"))
    .then(pl.format("{} V", WORST.round(1)))
    .when(CHECK == "phase_overcurrent")
    .then(pl.format("{} A", WORST.round(1)))
    .otherwise(pl.format("{}%", (WORST * 100).round(1)))
    .alias("extreme")
)


def peaks(stored: ResultTables, rows: pl.LazyFrame) -> pl.LazyFrame:
    """Rows of `forecast_peaks`, most dangerous first, each with its warning if it has one.

    A day that is likely to feed in too much gets a second row, with a peak below zero.
    """
    stale = pl.when("stale").then(pl.lit(Message("report.stale").record()))
    rows = rows.with_columns(
        capacity_kw=pl.col("capacity_kva") * stored.settings.forecast.power_factor,
        note_record=pl.coalesce("reason_record", stale),
    )
    drawn = rows.with_columns(
        warning=pl.when(pl.col("chance_overload") >= LIKELY)
        .then(pl.lit("overload"))
        .when(pl.col("chance_heavy") >= LIKELY)
        .then(pl.lit("heavy_load"))
    )
    both = pl.concat([drawn, *_feed_in_peaks(stored, rows)], how="diagonal")
    rated = pl.when(pl.col("capacity_kw") > 0)
    both = both.with_columns(peak_share=rated.then(pl.col("peak_kw").abs() / pl.col("capacity_kw")))
    warning = pl.col("warning")
    danger = warning.is_not_null().cast(pl.Int8) + (warning != "heavy_load").fill_null(False)
    order = (danger, "peak_share", "peak_kw")
    return both.sort(order, descending=True, nulls_last=True, maintain_order=True)


def _feed_in_peaks(stored: ResultTables, rows: pl.LazyFrame) -> list[pl.LazyFrame]:
    likely = rows.filter(pl.col("chance_reverse_overload") >= LIKELY)
    days = likely.drop("peak_time", "peak_kw", "peak_kw_p10", "peak_kw_p90").with_columns(
        warning=pl.lit("reverse_overload")
    )
    if "reverse_peak_kw" in days.collect_schema():
        return [
            days.with_columns(peak_time="reverse_peak_time", peak_kw=-pl.col("reverse_peak_kw"))
        ]
    # Results of format 1 have only the curve, whose lowest point stands in.
    if (warned := days.collect()).is_empty() or "forecast" not in stored:
        return []
    curves = stored.scan("forecast", among(warned["area"].to_list()))
    lowest = curves.group_by("area", date=pl.col("time").dt.date()).agg(
        peak_time=pl.col("time").sort_by("kw", "time").first(), peak_kw=pl.min("kw")
    )
    return [warned.lazy().join(lowest, on=["area", "date"], maintain_order="left")]


def spells_by_area(stored: ResultTables, rows: pl.LazyFrame) -> pl.LazyFrame:
    """The recent rows of `operating`, summed for each area, limit and kind of meter.

    Spells and hours are those of the worst meter: customers' spells overlap, so do not add up.
    """
    recent = pl.col("end").dt.date() >= stored.first_day(stored.settings.report.history_days)
    worst = pl.when(CHECK.first() == "under_voltage").then(WORST.min()).otherwise(WORST.max())
    keys = ("area", "check", "role")
    by_meter = (
        ensured(rows.filter(recent), keys)
        .group_by(*keys, "meter")
        .agg(pl.sum("hours"), spells=pl.len(), worst=worst, last_end=pl.max("end"))
    )
    sums = by_meter.group_by(keys).agg(
        pl.col("hours", "spells").sort_by("hours", "spells").last(),
        pl.max("last_end"),
        meters=pl.len(),
        worst=worst,
    )
    order = (pl.col("last_end").dt.date(), "hours", *keys)
    return sums.sort(order, descending=[True, True, False, False, False]).with_columns(EXTREME)
