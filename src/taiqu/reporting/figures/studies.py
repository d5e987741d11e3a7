"""Figures of `backtest` and `relate`."""

from itertools import cycle, product

import polars as pl

from taiqu.core.tables import QUANTITIES
from taiqu.reporting.columns import worded
from taiqu.reporting.data.list_specs import MEASURES
from taiqu.reporting.figures import charts
from taiqu.reporting.figures.charts import BLUE, PALE, Chart, Json
from taiqu.reporting.words import Wording

MOST_METRICS = 6
HATCHES = ("", "/")  # For more methods than there are colours.
VALUE, METRIC = pl.col("value"), pl.col("metric")
BAND_SHARE = 0.8  # Of true values, what P10 to P90 should hold.
# How far a score is from the ideal. A count of the data itself, such as `newly_bad`, has none.
SHORTFALL = (
    pl.when(METRIC.str.starts_with("covered"))
    .then((VALUE - BAND_SHARE).abs())
    .when(METRIC.str.contains("^(accuracy|recall|newly_bad_)"))
    .then(-VALUE)
    .when(METRIC != "newly_bad")
    .then(VALUE.abs())
)
QUANTITY = pl.col("driver").str.split("_").list.first()
# Channels that follow from the target itself. Only the total power counts as driving a voltage.
OWN_CHANNEL = QUANTITY.is_in(QUANTITIES) & (
    (pl.col("target") == "kw") | ~pl.col("driver").is_in(["kw", "kvar"])
)


def backtests(rows: pl.DataFrame, words: Wording) -> list[Chart]:
    """One job's first metrics, each with the methods side by side."""
    return [
        Chart(
            f"{metric} ({unit})" if (unit := _unit(scores)) else metric,
            {one["pattern"][0]: _methods(one, words) for one in scores.partition_by("pattern")},
        )
        for metric, scores in _by_metric(rows, words)[:MOST_METRICS]
    ]


def backtest_cases(rows: pl.DataFrame, words: Wording) -> Chart | None:
    """Every method in every case, for the metric that the reader picks."""
    variants = {}
    for metric, scores in _by_metric(rows, words):
        looks = cycle(product(HATCHES, charts.COLOURS))
        traces = [
            {
                "type": "bar",
                "name": charts.plain(one["method"][0]),
                "x": one["pattern"].to_list(),
                "y": one["value"].to_list(),
                "marker": {"color": colour, "pattern": {"shape": shape}},
            }
            for one, (shape, colour) in zip(scores.partition_by("method"), looks, strict=False)
        ]
        yaxis: Json = {"hoverformat": ",.4~r", "title": {"text": _unit(scores)}}
        if _unit(scores) == "%":
            yaxis = {"hoverformat": ".2%", "tickformat": ".1~%"}
        layout = {"xaxis": {"type": "category"}, "yaxis": yaxis, "height": 320, "showlegend": True}
        label = f"{scores['job'][0]} · {metric}" if rows["job"].n_unique() > 1 else metric
        variants[label] = {"data": traces, "layout": layout}
    return Chart(words("scores_by_case"), variants) if variants else None


def _by_metric(rows: pl.DataFrame, words: Wording) -> list[tuple[str, pl.DataFrame]]:
    if rows.is_empty():
        return []
    known = rows.filter(VALUE.is_finite(), METRIC != "count").with_columns(
        best=SHORTFALL.min().over("job", "pattern", "metric") == SHORTFALL,
        percent=pl.col("unit").eq_missing("fraction"),
        unit=pl.when(METRIC != "seconds").then("unit"),  # Its name has its unit.
    )
    known = worded(known.sort(METRIC == "seconds", maintain_order=True), words)
    return [(scores["metric"][0], scores) for scores in known.partition_by("job", "metric")]


def _unit(scores: pl.DataFrame) -> str:
    return "%" if scores["percent"][0] else scores["unit"][0] or ""


def _methods(scores: pl.DataFrame, words: Wording) -> Json:
    """The best is named as well as coloured, unless all are alike."""
    best = scores["best"].fill_null(False)
    best = best & (not best.all())
    labels = [
        words("best", method=method) if is_best else method
        for method, is_best in zip(scores["method"], best, strict=True)
    ]
    spec = charts.sideways(
        labels, {"": scores["value"]}, ".1%" if scores["percent"][0] else ",.3~r"
    )
    spec["data"][0]["marker"] = {"color": [BLUE if is_best else PALE for is_best in best]}
    return spec


def relations(rows: pl.DataFrame, words: Wording) -> Chart | None:
    """The outside drivers by their strength, averaged over the areas in `rows`.

    The target's own channels, such as the currents that make up a load, are entries apart.
    """
    if rows.is_empty():
        return None
    means = rows.group_by("target", "driver").agg(pl.col(MEASURES).mean())
    means = means.with_columns(own_channel=OWN_CHANNEL).sort(
        "own_channel", "target", -pl.col("pearson").abs(), "driver", nulls_last=True
    )
    variants = {}
    for drivers in means.partition_by("own_channel", "target"):
        label = words.term("target", drivers["target"][0])
        label = words("own_channels", target=label) if drivers["own_channel"][0] else label
        series = {words.heading(name): drivers[name] for name in ("pearson", *MEASURES)}
        names = [words.term("driver", name) for name in drivers["driver"]]
        variants[label] = charts.sideways(names, series, ".2f")
    count = rows["area"].n_unique()
    notes = [words("relations_note"), *[words("mean_of", count=count)] * (count > 1)]
    return Chart(words("relations"), variants, " ".join(notes))
