"""Totals per office. Areas' errors partly cancel, by as much as they did on past days."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from taiqu.core.arrays import Floats, ratio
from taiqu.core.calendar import Span
from taiqu.core.grid import midnights
from taiqu.core.tables import DATE, NUMBER, TEXT
from taiqu.jobs.forecast.history import ERROR_DAYS, LoadForecast
from taiqu.jobs.forecast.peaks import standard_errors
from taiqu.stats.bands import band_of_sum

SAMPLES_PER_DAY = 8
SAMPLES = ERROR_DAYS * SAMPLES_PER_DAY
ERRORS = {
    "area": TEXT,
    "date": DATE,
    "step_minutes": pl.Int64(),
    "errors": pl.Array(pl.Float32, SAMPLES),
}


def error_samples(forecast: LoadForecast) -> Floats:
    """[day wanted, sample]: past errors at a few times of day, as large as that day's band."""
    per_day = forecast.kw.shape[-1]
    slots = ((np.arange(SAMPLES_PER_DAY) + 0.5) * per_day / SAMPLES_PER_DAY).astype(int)
    errors = standard_errors(forecast.errors_kw[..., slots])
    # An area with few past errors must not look independent: the weather moves it as well.
    errors = np.where(errors.any(axis=1, keepdims=True), errors, 1)
    errors /= np.linalg.norm(errors, axis=1, keepdims=True)
    widths = (forecast.kw[2] - forecast.kw[0])[:, None, slots]
    return (errors * widths).reshape(len(errors), SAMPLES).astype(np.float32)


def office_totals(
    tables: Mapping[str, pl.LazyFrame], span: Span, timezone: str | None
) -> pl.DataFrame:
    """At the coarsest step of each office's areas. `kw` is the plain sum of theirs."""
    offices = tables["areas"].select("area", "office")
    errors = tables["forecast_errors"].join(offices, on="area")
    steps = errors.select("area", "office", "step_minutes").unique().collect()
    steps = steps.with_columns(
        office_minutes=pl.col("step_minutes")
        .map_batches(_common_step, pl.Int64, returns_scalar=True)
        .over("office")
    )
    starts = midnights(span, timezone)
    minutes = (pl.col("time") - starts[0]).dt.total_minutes()
    start = pl.lit(starts[0]) + pl.duration(minutes=minutes - minutes % pl.col("office_minutes"))
    share = pl.col("step_minutes") / pl.col("office_minutes")
    # Whole micro-kW add up to the same sum in any order.
    sums = (pl.col("kw", "kw_p10", "kw_p90") * share * 1e6).round().cast(pl.Int128).sum()
    totals = (
        tables["forecast"]
        .join(steps.lazy(), on="area")
        .group_by("office", time=start)
        .agg(sums.cast(NUMBER) / 1e6, areas=share.sum().round().cast(pl.Int64))
        .collect(engine="streaming")
    )
    dates = span.dates[np.searchsorted(starts, totals["time"].to_numpy(), "right") - 1]
    totals = totals.with_columns(date=pl.Series(dates, dtype=DATE)).join(
        _uncancelled_shares(errors), on=["office", "date"], nulls_equal=True
    )
    p10, p90 = band_of_sum(*map(pl.col, ("kw", "kw_p10", "kw_p90", "uncancelled")))
    totals = totals.sort("office", "time")
    return totals.select("office", "time", "areas", "kw", kw_p10=p10, kw_p90=p90)


def _common_step(steps_minutes: pl.Series) -> int:
    return int(np.lcm.reduce(steps_minutes.to_numpy(), initial=1))


def _uncancelled_shares(errors: pl.LazyFrame) -> pl.DataFrame:
    """By office and date, the size of the summed errors over the sum of their sizes."""
    rows = []
    for date in errors.select(pl.col("date").unique()).collect()["date"]:
        day = errors.filter(date=date).sort("area").select("office", "errors").collect()
        for (office,), areas in day.group_by("office"):
            samples = areas["errors"].to_numpy().astype(float)
            whole, parts = np.linalg.norm(samples.sum(axis=0)), np.linalg.norm(samples, axis=1)
            rows.append((office, date, float(ratio(np.asarray(whole), parts.sum(), 1))))
    return pl.DataFrame(rows, {"office": TEXT, "date": DATE, "uncancelled": NUMBER}, orient="row")
