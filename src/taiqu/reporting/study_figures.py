"""Figures of `backtest` and `relate`."""

import polars as pl

from taiqu.reporting import charts
from taiqu.reporting.charts import BLUE, SKY, Figure, Json
from taiqu.reporting.words import Words

MEASURES = ("grey_grade", "pearson", "entropy_weight")


def backtests(rows: pl.DataFrame, words: Words) -> list[Figure]:
    """A figure per metric, with the methods side by side for the pattern that the reader picks."""
    if rows.is_empty():
        return []
    figures = []
    known = rows.filter(pl.col("value").is_finite())
    for (metric,), scores in known.group_by("metric", maintain_order=True):
        patterns = scores.group_by("pattern", maintain_order=True)
        variants = {pattern or "": _methods(own) for (pattern,), own in patterns}
        figures.append(Figure(words.term("metric", metric), variants))
    return figures


def _methods(scores: pl.DataFrame) -> Json:
    methods = scores["method"].to_list()
    spec = charts.sideways(methods, {"": scores["value"]}, ",.3~r")
    spec["data"][0]["marker"] = {"color": [BLUE if name == "auto" else SKY for name in methods]}
    return spec


def relations(rows: pl.DataFrame, words: Words) -> Figure | None:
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
    return Figure(words("relations"), variants, words("mean_of", count=count) if count > 1 else "")
