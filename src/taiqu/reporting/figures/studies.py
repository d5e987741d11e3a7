"""Figures of `backtest` and `relate`."""

from itertools import cycle, product

import polars as pl

from taiqu.reporting.columns import worded
from taiqu.reporting.figures import charts
from taiqu.reporting.figures.charts import BLUE, SKY, Chart, Json
from taiqu.reporting.words import Wording

MEASURES = ("grey_grade", "pearson", "entropy_weight")
MOST_METRICS = 6
HATCHES = ("", "/")  # For more methods than there are colours.


def backtests(rows: pl.DataFrame, words: Wording) -> list[Chart]:
    """A figure for each of the first metrics, with the methods side by side."""
    figures = []
    for metric, scores in _by_metric(rows, words)[:MOST_METRICS]:
        patterns = scores.group_by("pattern", maintain_order=True)
        figures.append(Chart(metric, {pattern: _methods(own) for (pattern,), own in patterns}))
    return figures


def backtest_cases(rows: pl.DataFrame, words: Wording) -> Chart | None:
    """Every method in every case, for the metric that the reader picks."""
    variants = {}
    for metric, scores in _by_metric(rows, words):
        methods = scores.partition_by("method")
        traces = [
            {"type": "bar", "name": own["method"][0], "x": own["pattern"].to_list()}
            | {
                "y": own["value"].to_list(),
                "marker": {"color": colour, "pattern": {"shape": shape}},
            }
            for own, (shape, colour) in zip(methods, cycle(product(HATCHES, charts.COLOURS)))
        ]
        axes = {"xaxis": {"type": "category"}, "yaxis": {"hoverformat": ",.4~r"}}
        variants[metric] = {"data": traces, "layout": axes | {"height": 320, "showlegend": True}}
    return Chart(words("scores_by_case"), variants) if variants else None


def _by_metric(rows: pl.DataFrame, words: Wording) -> list[tuple[str, pl.DataFrame]]:
    if rows.is_empty():
        return []
    known = rows.filter(pl.col("value").is_finite(), pl.col("metric") != "count")
    known = worded(known.sort(pl.col("metric") == "seconds", maintain_order=True), words)
    return [(own["metric"][0], own) for own in known.partition_by("metric")]


def _methods(scores: pl.DataFrame) -> Json:
    methods = scores["method"].to_list()
    spec = charts.sideways(methods, {"": scores["value"]}, ",.3~r")
    spec["data"][0]["marker"] = {"color": [BLUE if name == "auto" else SKY for name in methods]}
    return spec


def relations(rows: pl.DataFrame, words: Wording) -> Chart | None:
    """Each driver's measures, averaged over the areas in `rows`."""
    if rows.is_empty():
        return None
    means = rows.group_by("target", "driver").agg(pl.col(MEASURES).mean())
    means = means.sort("target", -pl.col("grey_grade"), "driver", nulls_last=True)
    variants = {}
    for (target,), own in means.group_by("target", maintain_order=True):
        drivers = [words.term("driver", name) for name in own["driver"]]
        series = {words.heading(name): own[name] for name in MEASURES}
        variants[words.term("target", target)] = charts.sideways(drivers, series, ".2f")
    count = rows["area"].n_unique()
    return Chart(words("relations"), variants, words("mean_of", count=count) if count > 1 else "")
