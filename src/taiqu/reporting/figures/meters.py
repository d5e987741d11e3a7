"""Figures of an area's meters: what was read, what was estimated, voltage and imbalance."""

import base64
from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import reduce

import numpy as np

from taiqu.core.arrays import Floats, Ints, Mask, Times, ratio
from taiqu.core.tables import CHANNELS, quantity_of
from taiqu.jobs.loss import voltage_limits
from taiqu.reporting.data.area import AreaData
from taiqu.reporting.data.curves import ABSENT, ESTIMATED, STATES, RepairedRows, run_starts
from taiqu.reporting.data.states import MAP_METERS, StateMap
from taiqu.reporting.figures import charts
from taiqu.reporting.figures.charts import BLUE, INK, ORANGE, PALE, Chart, Json
from taiqu.reporting.figures.fleet import CLOCK
from taiqu.reporting.words import Wording

STATE_COLOURS = ("white", PALE, ORANGE, INK)  # They differ in lightness, so grey prints show them.
UNITS = {"kw": "kW", "volts": "V", "amps": "A", "kvar": "kvar"}  # In order of interest.
BY_INTEREST = sorted(CHANNELS, key=lambda name: list(UNITS).index(quantity_of(name)))
PHASES = {"a": ORANGE, "b": BLUE, "c": INK}  # Not the usual green and red: colour-blind safe.
CURVE_METERS = 3
MOST_CURVES = 4
MOST_POINTS = 4032  # Two weeks of five-minute readings.


def state_map(area: AreaData) -> Chart | None:
    words = area.words
    maps = {words("of_curves"): area.curve_states, words("of_days"): area.day_states}
    present = sorted(((k, m) for k, m in maps.items() if m), key=lambda pair: -len(pair[1].meters))
    if not present:
        return None
    most = len(present[0][1].meters)
    note = words("map_note", shown=MAP_METERS, count=most) if most > MAP_METERS else ""
    return Chart(words("map"), {label: _heatmap(states, words) for label, states in present}, note)


def _heatmap(states: StateMap, words: Wording) -> Json:
    count, daily = len(STATES), states.step == timedelta(1)
    cells = {
        "type": "heatmap",
        "runs": _runs(states.cells),
        "x0": str(states.start),
        "dx": states.step.total_seconds() * 1000,
        "y": [charts.plain(meter) for meter in states.meters[:MAP_METERS]],
        "zmin": -0.5,
        "zmax": count - 0.5,
        "colorscale": [[(n + e) / count, c] for n, c in enumerate(STATE_COLOURS) for e in (0, 1)],
        "showscale": False,
        "xgap": int(daily),
        "ygap": 1,
        "hovertemplate": "%{y}<br>%{x}<extra></extra>",
    }
    keys = [
        {"type": "scatter", "x": [None], "y": [None], "mode": "markers"}
        | {
            "name": words.term("source", name),
            "marker": {"color": c, "symbol": "square", "size": 11},
        }
        for name, c in zip(STATES[1:], STATE_COLOURS[1:], strict=True)
    ]
    spec = charts.over_time([cells, *keys], "", "%Y-%m-%d" if daily else CLOCK, hovermode="closest")
    spec["layout"]["xaxis"].pop("dtick", None)
    yaxis = {
        "type": "category",
        "autorange": "reversed",
        "showgrid": False,
        "tickfont": {"size": 10},
    }
    spec["layout"] |= {"yaxis": yaxis, "height": min(110 + 12 * len(states.cells), 480)}
    return spec


def _runs(cells: Ints) -> Json:
    """In place of Plotly's `z`, which is twenty times as long. The page's script expands it."""
    starts = run_starts(states := cells.ravel())
    lengths = np.diff(starts, append=len(states))
    return {"values": states[starts].tolist(), "lengths": lengths.tolist()}


def with_cells(trace: Json) -> Json:
    """A map's runs as Plotly's `z`, for a figure outside the page. Other traces stay."""
    if not (runs := trace.get("runs")):
        return trace
    cells = np.repeat(np.array(runs["values"], np.int8), runs["lengths"])
    z = {"dtype": "i1", "shape": f"{len(trace['y'])},{len(cells) // len(trace['y'])}"}
    z["bdata"] = base64.b64encode(cells.tobytes()).decode()
    return {name: value for name, value in trace.items() if name != "runs"} | {"z": z}


def _channels(rows: RepairedRows) -> list[str]:
    return [name for name in BY_INTEREST if name in rows.values]


def _curve(rows: RepairedRows, channel: str, words: Wording) -> Json:
    """One channel at its own interval. Of too long a curve, the part around its last estimate."""
    due = np.flatnonzero(rows.states[channel] != ABSENT)
    minutes, first = np.unique(rows.minutes[due], return_index=True)
    step = np.diff(minutes).min() if len(minutes) > 1 else 60
    slots = (minutes - minutes[0]) // step
    values, estimated = np.full(slots[-1] + 1, np.nan), np.zeros(slots[-1] + 1, bool)
    values[slots] = rows.values[channel][due[first]]
    estimated[slots] = rows.states[channel][due[first]] == ESTIMATED
    end = np.flatnonzero(estimated)[-1] + MOST_POINTS // 2 if estimated.any() else len(values)
    shown = np.arange(len(values))[: max(end, MOST_POINTS)][-MOST_POINTS:]
    when, values, estimated = rows.times(minutes[0] + shown * step), values[shown], estimated[shown]

    def only(kept: Mask) -> Floats:
        return np.where(kept, values, np.nan)

    traces = [charts.line(when, only(~estimated), words.term("source", "measured"), BLUE)]
    if estimated.any():
        name, beside = words.term("source", "estimated"), np.convolve(estimated, [1, 1, 1])[1:-1]
        bridge = charts.line(when, only(beside > 0), name, ORANGE)
        traces.append(bridge | {"mode": "lines", "showlegend": False, "hoverinfo": "skip"})
        traces.append(charts.dots(when[estimated], values[estimated], name, ORANGE, "circle"))
    return charts.over_time(traces, UNITS[quantity_of(channel)], CLOCK, showlegend=True)


def curve_chart(
    rows: RepairedRows, words: Wording, channels: Sequence[str] | None = None
) -> Chart | None:
    """One meter's curves, by default of all its channels."""
    variants = {
        words.term("driver", name): _curve(rows, name, words)
        for name in channels or _channels(rows)
    }
    return Chart(words("repaired_curves"), variants) if variants else None


def leading_curves(area: AreaData) -> dict[str, Chart]:
    """By meter: each leading meter's first channel, then their other channels with estimates."""
    if not area.curves or not area.curve_states:
        return {}
    meters = {name: area.curves.of_meter(name) for name in area.curve_states.meters[:CURVE_METERS]}
    candidates = [
        (place, meter, name)
        for meter, rows in meters.items()
        for place, name in enumerate(_channels(rows))
        if not place or (rows.states[name] == ESTIMATED).any()
    ]
    chosen: dict[str, list[str]] = {}
    for _, meter, name in sorted(candidates, key=lambda candidate: candidate[0])[:MOST_CURVES]:
        chosen.setdefault(meter, []).append(name)
    drawn = {
        meter: curve_chart(meters[meter], area.words, names) for meter, names in chosen.items()
    }
    return {meter: chart for meter, chart in drawn.items() if chart}


def _head(area: AreaData) -> RepairedRows | None:
    """The curves of the first head meter, or of the only meter."""
    if not (curves := area.curves):
        return None
    if len(curves.meters) == 1:
        return curves.of_meter(curves.meters[0])
    heads = area["heads"]
    return (
        curves.of_meter(head)
        if len(heads) and (head := heads["meter"][0]) in curves.meters
        else None
    )


def _hours(rows: RepairedRows) -> tuple[Times, Ints]:
    """Every hour from the first row's to the last's, and each row's place among them."""
    hours = rows.minutes // 60
    first = hours.min()
    return rows.times(np.arange(first, hours.max() + 1) * 60), hours - first


def _hourly_means(rows: RepairedRows, values: Floats) -> tuple[Times, Floats]:
    (hours, places), known = _hours(rows), ~np.isnan(values)
    sums = np.bincount(places[known], values[known], len(hours))
    return hours, ratio(sums, np.bincount(places[known], minlength=len(hours)))


def _volts(rows: RepairedRows) -> list[str]:
    return [name for name in _channels(rows) if quantity_of(name) == "volts"]


def voltage(area: AreaData) -> Chart | None:
    curves, words = area.curves, area.words
    if not curves or not (measured := [curves.measured(name) for name in _volts(curves)]):
        return None
    hours, places = _hours(curves)
    lows, highs = np.full((2, len(hours)), np.nan)
    np.fmin.at(lows, places, reduce(np.fmin, measured))
    np.fmax.at(highs, places, reduce(np.fmax, measured))
    if np.isnan(lows).all():
        return None
    spread = charts.bars(hours, highs - lows, words("voltage_range"), "#d3dbe2")
    traces = [spread | {"base": charts.numbers(lows), "hoverinfo": "skip"}]
    if head := _head(area):
        for name in _volts(head):
            colour = PHASES.get(name.partition("_")[2], BLUE)
            label = name.partition("_")[2].upper() or words.term("driver", name)
            traces.append(charts.line(*_hourly_means(head, head.measured(name)), label, colour))
    shapes = _spells(area, hours[0].item(), "over_voltage", "under_voltage")
    low, high = voltage_limits(area.settings.loss, area.country)
    reach = [float(np.nanmin(lows)), float(np.nanmax(highs))]
    if low / 2 < np.nanmedian(lows) < high * 1.25:  # The limits are for phase voltages.
        label = f"{low:.4g}–{high:.4g} V"
        shapes += [
            charts.level(low, label, INK),
            charts.level(high, "", INK) | {"showlegend": False},
        ]
        reach += [low, high]
    yaxis = {"range": [min(reach) - 2, max(reach) + 2]}
    spec = charts.over_time(traces, "V", CLOCK, shapes=shapes, yaxis=yaxis, bargap=0)
    return Chart(words("voltage"), {"": spec}, words("voltage_note"))


def _spells(area: AreaData, first: datetime, *checks: str) -> list[Json]:
    """Shading for the spells of the `operating` table."""
    if area["operating"].is_empty():
        return []
    spells = zip(*(area["operating"][name] for name in ("start", "end", "check")), strict=True)
    # Many customers' spells overlap. Shaded one over another, they would hide the curves.
    merged: list[list[datetime]] = []
    for start, end, _ in sorted(one for one in spells if one[2] in checks and one[1] > first):
        if merged and start <= merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], end)
        else:
            merged.append([start, end])
    look = {"type": "rect", "yref": "paper", "y0": 0, "y1": 1, "line": {"width": 0}}
    look |= {"fillcolor": "rgba(213,94,0,0.18)", "name": area.words("listed_spell")}
    return [
        look | {"x0": str(max(start, first)), "x1": str(end), "showlegend": not number}
        for number, (start, end) in enumerate(merged)
    ]


def imbalance(area: AreaData) -> Chart | None:
    head, words = _head(area), area.words
    phases = [f"amps_{phase}" for phase in PHASES]
    if not head or not set(phases) <= head.values.keys():
        return None
    amps = np.abs([head.measured(name) for name in phases])
    largest = amps.max(axis=0)
    hours, shares = _hourly_means(head, ratio(largest - amps.min(axis=0), largest))
    limit = area.settings.loss.imbalance_limit
    spells = _spells(area, head.times(head.minutes).min().item(), "current_imbalance")
    spec = charts.over_time(
        [charts.line(hours, shares, words("imbalance"), BLUE)],
        "%",
        CLOCK,
        shapes=[charts.level(limit, words("limit", limit=limit), INK), *spells],
        yaxis={"range": [0, 1]},
    )
    return Chart(words("imbalance"), {"": spec}, words("imbalance_note"))
