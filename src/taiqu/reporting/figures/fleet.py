"""Figures of the whole fleet, or of one office."""

import math

import numpy as np
import polars as pl

from taiqu.reporting.columns import worded
from taiqu.reporting.data.list_specs import CLASS_COUNTS
from taiqu.reporting.data.tables import gapless
from taiqu.reporting.data.totals import Totals
from taiqu.reporting.figures import charts
from taiqu.reporting.figures.charts import BLUE, CLASS_COLOURS, GREEN, GREY, INK, RED, Chart, Json
from taiqu.reporting.words import Wording

STAMPS = {"day": "%Y-%m-%d", "month": "%Y-%m"}
STEPS = {"day": "1d", "month": "1mo"}
CLOCK = "%Y-%m-%d %H:%M"


def loss_trend(totals: Totals, period: str | None = None) -> Chart | None:
    period = period or totals.period
    rows, words = totals.balance(period), totals.words
    if rows.is_empty() or rows["loss_rate"].is_null().all():
        return None
    rows = gapless(rows, "date", STEPS[period])
    traces = [charts.line(rows["date"], rows["loss_rate"], words.heading("loss_rate"), BLUE)]
    if period == "month":
        rows = rows.with_columns(
            month="date",
            part_month=pl.col("date").is_in(totals.part_months),
            part_estimated=pl.col("estimated_sales_kwh") != 0,
        )
        traces += month_marks(rows, words)
    spec = charts.over_time(traces, "%", STAMPS[period], yaxis={"rangemode": "tozero"})
    return Chart(words(f"loss_by_{period}"), {"": spec})


def month_marks(rows: pl.DataFrame, words: Wording) -> list[Json]:
    """Marks on the loss rates of the months that are `part_month`, or `part_estimated`."""
    months, rates = rows["month"].to_numpy(), rows["loss_rate"].to_numpy()
    return [
        charts.rings(months[marked], rates[marked], words(name), colour, symbol)
        for name, colour, symbol in (
            ("part_month", INK, "square"),
            ("part_estimated", GREY, "circle"),
        )
        if (marked := rows[name].to_numpy().astype(bool) & ~np.isnan(rates)).any()
    ]


def monthly_loss(totals: Totals) -> Chart | None:
    return loss_trend(totals, "month")


def classes(totals: Totals) -> Chart | None:
    """Normal areas are left out, or in a city they would dwarf the rest."""
    rows, words = totals.balance(totals.period), totals.words
    if rows.is_empty():
        return None
    traces = [
        charts.bars(rows["date"], rows[f"{name}_areas"], words.term("loss_class", name), colour)
        for name, colour in CLASS_COLOURS.items()
        if name != "normal"
    ]
    few = rows.select(pl.sum_horizontal(CLASS_COUNTS[1:]).max()).item() <= 5
    yaxis = {"rangemode": "nonnegative"} | ({"dtick": 1} if few else {})
    spec = charts.over_time(traces, "", STAMPS[totals.period], barmode="stack", yaxis=yaxis)
    return Chart(words("classes"), {"": spec})


def read_success(totals: Totals) -> Chart | None:
    return read_success_of(totals.read_success, totals.words)


def read_success_of(rows: pl.DataFrame, words: Wording) -> Chart | None:
    if rows.is_empty():
        return None
    rows, title = gapless(rows, "date", "1d"), words.heading("read_success")
    lowest = min(rows["rate"].drop_nulls().to_list(), default=1)
    margin = max(1 - lowest, 0.05) / 10
    yaxis = {"range": [min(lowest, 0.95) - margin, 1 + margin]}
    trace = charts.line(rows["date"], rows["rate"], title, GREEN)
    return Chart(title, {"": charts.over_time([trace], "%", yaxis=yaxis)})


def total_forecast(totals: Totals) -> Chart | None:
    """The sum of all the offices in `totals` first, then each of them."""
    rows, words = totals["office_forecast"], totals.words
    if rows.is_empty():
        return None
    offices = rows.sort("office", "time").partition_by("office")
    if len(offices) == 1:
        label = "" if totals.office else offices[0]["office"][0] or ""
        return Chart(words("total_forecast"), {label: _forecast(offices[0], words)})
    variants = {words("page_all_offices"): _forecast(_summed(offices), words)}
    variants |= {one["office"][0] or words("no_office"): _forecast(one, words) for one in offices}
    return Chart(words("total_forecast"), variants, words("total_forecast_note"))


def _summed(offices: list[pl.DataFrame]) -> pl.DataFrame:
    """At a step that all the offices share. Their bands do not add up, so the sum has none."""
    steps = (rows["time"].diff().dt.total_minutes().mode().first() or 1 for rows in offices)
    start = pl.col("time").dt.truncate(f"{math.lcm(*steps)}m")  # type: ignore[arg-type]
    means = pl.concat(offices).group_by("office", start).agg(pl.mean("kw"))
    return means.sort("office").group_by("time").agg(pl.sum("kw")).sort("time")


def _forecast(rows: pl.DataFrame, words: Wording) -> Json:
    traces = [charts.line(rows["time"], rows["kw"], words("forecast"), RED)]
    if "kw_p10" in rows.columns:
        traces[:0] = charts.band(rows["time"], rows["kw_p10"], rows["kw_p90"], words("band"))
    return charts.over_time(traces, "kW", CLOCK, yaxis={"rangemode": "tozero"})


def problem_kinds(totals: Totals) -> Chart | None:
    if totals["office_problems"].is_empty():
        return None
    counts = totals["office_problems"].group_by("code").agg(pl.sum("areas").cast(pl.Int64))
    rows = worded(counts.sort(-pl.col("areas"), "code"), totals.words)
    spec = charts.sideways(rows["code"].to_list(), {"": rows["areas"]}, ",d")
    spec["layout"]["xaxis"] = {"visible": False}
    return Chart(totals.words("problem_counts"), {"": spec})
