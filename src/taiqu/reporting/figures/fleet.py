"""Figures of the whole fleet, or of one office."""

import polars as pl

from taiqu.reporting.columns import worded
from taiqu.reporting.data.tables import gapless
from taiqu.reporting.data.totals import CLASS_COUNTS, Totals
from taiqu.reporting.figures import charts
from taiqu.reporting.figures.charts import BLUE, CLASS_COLOURS, GREEN, RED, Chart
from taiqu.reporting.words import Wording

STAMPS = {"day": "%Y-%m-%d", "month": "%Y-%m"}
STEPS = {"day": "1d", "month": "1mo"}
CLOCK = "%Y-%m-%d %H:%M"


def loss_trend(scope: Totals, period: str | None = None) -> Chart | None:
    period = period or scope.period
    rows, words = scope.balance(period), scope.words
    if rows.is_empty() or rows["loss_rate"].is_null().all():
        return None
    rows = gapless(rows, "date", STEPS[period])
    trace = charts.line(rows["date"], rows["loss_rate"], words.heading("loss_rate"), BLUE)
    spec = charts.over_time([trace], "%", STAMPS[period], yaxis={"rangemode": "tozero"})
    return Chart(words(f"loss_by_{period}"), {"": spec})


def monthly_loss(scope: Totals) -> Chart | None:
    return loss_trend(scope, "month")


def classes(scope: Totals) -> Chart | None:
    """Normal areas are left out, or in a city they would dwarf the rest."""
    rows, words = scope.balance(scope.period), scope.words
    if rows.is_empty():
        return None
    traces = [
        charts.bars(rows["date"], rows[f"{name}_areas"], words.term("loss_class", name), colour)
        for name, colour in CLASS_COLOURS.items()
        if name != "normal"
    ]
    few = rows.select(pl.sum_horizontal(CLASS_COUNTS[1:]).max()).item() <= 5
    yaxis = {"rangemode": "nonnegative"} | ({"dtick": 1} if few else {})
    spec = charts.over_time(traces, "", STAMPS[scope.period], barmode="stack", yaxis=yaxis)
    return Chart(words("classes"), {"": spec})


def read_success(scope: Totals) -> Chart | None:
    return read_success_of(scope.read_success, scope.words)


def read_success_of(rows: pl.DataFrame, words: Wording) -> Chart | None:
    if rows.is_empty():
        return None
    rows, title = gapless(rows, "date", "1d"), words.heading("read_success")
    lowest = min(rows["rate"].drop_nulls().to_list(), default=1)
    margin = max(1 - lowest, 0.05) / 10
    yaxis = {"range": [min(lowest, 0.95) - margin, 1 + margin]}
    trace = charts.line(rows["date"], rows["rate"], title, GREEN)
    return Chart(title, {"": charts.over_time([trace], "%", yaxis=yaxis)})


def total_forecast(scope: Totals) -> Chart | None:
    rows, words = scope.forecast, scope.words
    if rows.is_empty():
        return None
    variants = {}
    for (office,), own in rows.sort("office", "time").group_by("office", maintain_order=True):
        traces = [
            *charts.band(own["time"], own["kw_p10"], own["kw_p90"], words("band")),
            charts.line(own["time"], own["kw"], words("forecast"), RED),
        ]
        variants[office or (words("no_office") if rows["office"].count() else "")] = (
            charts.over_time(traces, "kW", CLOCK, yaxis={"rangemode": "tozero"})
        )
    return Chart(words("total_forecast"), variants)


def problem_kinds(scope: Totals) -> Chart | None:
    if scope.problems.is_empty():
        return None
    counts = scope.problems.group_by("code").agg(pl.sum("areas").cast(pl.Int64))
    rows = worded(counts.sort(-pl.col("areas"), "code"), scope.words)
    spec = charts.sideways(rows["code"].to_list(), {"": rows["areas"]}, ",d")
    spec["layout"]["xaxis"] = {"visible": False}
    return Chart(scope.words("problem_counts"), {"": spec})
