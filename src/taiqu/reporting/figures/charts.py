"""The look of figures, and their parts, as Plotly's plain JSON."""

import html
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

Json: TypeAlias = dict[str, Any]
Values: TypeAlias = pl.Series | NDArray[Any]

# Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, SKY, GREEN, ORANGE = "#0072b2", "#56b4e9", "#009e73", "#e69f00"
RED, PURPLE = "#d55e00", "#cc79a7"
INK, GREY, PALE = "#1c2733", "#7b8794", "#d5e3ee"
COLOURS = (BLUE, ORANGE, GREEN, PURPLE, SKY, RED)
CLASS_COLOURS = {"normal": "#d3dbe2", "high": RED, "negative": SKY, "uncomputable": "#4a4f55"}
HEIGHT = 260
MARKED_POINTS = 92
DAY_MS = 86_400_000
DENSE_POINTS = 400

_AXIS = {"automargin": True, "gridcolor": "#edf0f3", "zerolinecolor": "#9aa5b1"}
_TICKS = ((DAY_MS - 1, "%H:%M<br>%m-%d"), (27 * DAY_MS, "%m-%d"), (None, "%Y-%m"))
TEMPLATE = {
    "layout": {
        "font": {
            "family": "Segoe UI, Microsoft YaHei, PingFang SC, Noto Sans CJK SC, sans-serif",
            "size": 12,
            "color": "#43505e",
        },
        "colorway": COLOURS,
        "margin": {"l": 8, "r": 16, "t": 28, "b": 8},
        "legend": {
            "orientation": "h",
            "x": 0,
            "y": 1.02,
            "yanchor": "bottom",
            "traceorder": "normal",
        },
        "hovermode": "x unified",
        "hoverlabel": {"namelength": -1},
        "modebar": {"orientation": "v"},
        "xaxis": _AXIS | {"showgrid": False, "linecolor": "#c3ccd5", "ticks": "outside"},
        "yaxis": _AXIS
        | {"exponentformat": "none", "ticklabelstandoff": 4, "title": {"standoff": 8}},
    }
}
CONFIG = {
    "responsive": True,
    "displaylogo": False,
    "showSendToCloud": False,
    "showTips": False,
    "modeBarButtons": [["resetScale2d", "toImage"]],
}


@dataclass(frozen=True)
class Chart:
    """A Plotly figure under each label that the reader can choose; a lone one has no label."""

    title: str
    variants: dict[str, Json]
    note: str = ""


def plain(text: str) -> str:
    """Users' text, safe from Plotly's markup."""
    return html.escape(text, quote=False)


def _array(values: Values) -> NDArray[Any]:
    """Several times as fast as `np.asarray` on a short series."""
    return values.to_numpy() if isinstance(values, pl.Series) else values


def rounded(values: Values, digits: int) -> list[float | None]:
    """In NumPy, since a page has thousands of short series and polars is slow to start on each."""
    array = np.asarray(_array(values), float).round(digits) + 0.0  # Not -0.0.
    known = np.isfinite(array)
    if known.all():
        return list(array.tolist())
    listed = np.empty(len(array), object)  # All None.
    listed[known] = array[known]
    return list(listed.tolist())


def numbers(values: Values) -> list[float | None]:
    """Long curves are most of a page's bytes, so they keep only the digits that a tooltip shows."""
    array = np.asarray(_array(values), float)
    return rounded(array, 2 if len(array) > DENSE_POINTS and (np.abs(array) > 1).any() else 4)


def along(when: Values) -> Json:
    """A trace's dates or times. Evenly spaced ones are a start and a step."""
    times = _array(when)
    steps = np.diff(times.astype("datetime64[ms]").astype(np.int64))
    if len(steps) and steps.min() == steps.max():
        return {"x0": str(times[0].item()), "dx": int(steps[0])}
    unit = "D" if times.dtype == "M8[D]" else "m"
    return {"x": np.datetime_as_string(times, unit).tolist()}  # type: ignore[call-overload]


def line(when: Values, values: Values, name: str, colour: str, dash: str = "solid") -> Json:
    """Few points get markers, so that one between two gaps still shows."""
    return along(when) | {
        "type": "scatter",
        "mode": "lines+markers" if len(values) <= MARKED_POINTS and dash == "solid" else "lines",
        "y": numbers(values),
        "name": name,
        "line": {
            "color": colour,
            "width": 1.8 if len(values) <= DENSE_POINTS else 1.2,
            "dash": dash,
        },
        "marker": {"size": 4 if len(values) > 1 else 9},
    }


def dots(when: Values, values: Values, name: str, colour: str, symbol: str) -> Json:
    marker = {"color": colour, "symbol": symbol, "size": 7 if len(values) < 20 else 4}
    return line(when, values, name, colour) | {"mode": "markers", "marker": marker}


def rings(when: Values, values: Values, name: str, colour: str, symbol: str) -> Json:
    """Open marks around some of a line's points."""
    marker = {"color": colour, "symbol": f"{symbol}-open", "size": 11, "line": {"width": 1.6}}
    return line(when, values, name, colour) | {"mode": "markers", "marker": marker}


def bars(when: Values, values: Values, name: str, colour: str) -> Json:
    look = {"type": "bar", "name": name, "marker": {"color": colour}}
    return along(when) | look | {"y": numbers(values)}


def band(when: pl.Series, low: pl.Series, high: pl.Series, name: str) -> list[Json]:
    edge = {"mode": "lines", "line": {"width": 0}, "legendgroup": name, "hoverinfo": "skip"}
    fill = {"fill": "tonexty", "fillcolor": "rgba(230,159,0,0.25)"}
    return [
        line(when, low, name, ORANGE) | edge | {"showlegend": False},
        line(when, high, name, ORANGE) | edge | fill,
    ]


def ranged(rows: pl.DataFrame, when: str, column: str, name: str) -> Json:
    """A column as points, with whiskers from its `_p10` to its `_p90`."""
    up, down = rows[f"{column}_p90"] - rows[column], rows[column] - rows[f"{column}_p10"]
    whiskers = {"array": numbers(up), "arrayminus": numbers(down), "color": ORANGE, "width": 4}
    return dots(rows[when], rows[column], name, ORANGE, "diamond") | {"error_y": whiskers}


def level(value: float, label: str, colour: str = RED, dash: str = "dash") -> Json:
    """A limit across the figure, named in the legend."""
    return {
        "type": "line",
        "xref": "paper",
        "x0": 0,
        "x1": 1,
        "y0": value,
        "y1": value,
        "line": {"color": colour, "width": 1, "dash": dash},
        "name": label,
        "showlegend": True,
    }


def over_time(traces: list[Json], unit: str, stamp: str = "%Y-%m-%d", **layout: Any) -> Json:
    """`unit` is `%` for fractions. `stamp` formats a point's time, and so says how fine it is."""
    yaxis: Json = {"title": {"text": unit}, "hoverformat": ",.2~f", "tickformat": ",~f"}
    if unit == "%":
        yaxis = {"tickformat": ".2~%", "hoverformat": ".2%"}
    stops = [{"dtickrange": [None, most], "value": shown} for most, shown in _TICKS]
    xaxis: Json = {"type": "date", "hoverformat": stamp, "tickformatstops": stops, "tickangle": 0}
    points = max(len(trace.get("y", ())) for trace in traces)
    for trace in traces:
        if trace["type"] == "bar" and len(trace["y"]) == 1:  # Else it is a millisecond wide.
            trace["width"] = 0.8 * DAY_MS * (1 if "%d" in stamp else 30)
    if "%H" not in stamp and 0 < points < 10:  # Else ticks would fall between the points.
        xaxis["dtick"] = DAY_MS if "%d" in stamp else "M1"
    yaxis |= layout.pop("yaxis", {})
    keyed = len(traces) > 1 or bool(layout.get("shapes"))
    frame = {"height": HEIGHT, "xaxis": xaxis, "yaxis": yaxis, "showlegend": keyed}
    return {"data": traces, "layout": frame | layout}


def sideways(labels: list[str], series: dict[str, pl.Series], number_format: str) -> Json:
    """Bars for named things, from the top down, each with its value."""
    traces = [
        {
            "type": "bar",
            "orientation": "h",
            "y": [plain(label) for label in labels],
            "x": values.fill_nan(None).to_list(),
            "name": name,
            "texttemplate": f"%{{x:{number_format}}}",
            "textposition": "outside",
            "cliponaxis": False,
        }
        for name, values in series.items()
    ]
    layout: Json = {
        "height": max(150, 70 + len(labels) * (7 + 14 * len(series))),
        "hovermode": False,
        "showlegend": len(series) > 1,
        "margin": {"r": 50},
        "xaxis": {"showgrid": True, "tickformat": number_format, "ticks": ""},
        "yaxis": {"type": "category", "autorange": "reversed", "ticksuffix": " "},
    }
    if (least := np.nanmin([0, *np.concatenate(list(series.values()))])) < 0:
        layout["xaxis"]["autorangeoptions"] = {
            "include": float(least) * 1.25
        }  # Room for its label.
    return {"data": traces, "layout": layout}
