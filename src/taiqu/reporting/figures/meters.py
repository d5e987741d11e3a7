"""Figures of an area's meters: what was read, what was estimated, voltage and imbalance."""

import base64
from collections.abc import Sequence
from datetime import datetime, time, timedelta

import numpy as np
import polars as pl

from taiqu.core.arrays import Floats, Mask, ratio
from taiqu.core.tables import CHANNELS, quantity_of
from taiqu.jobs.loss import voltage_limits
from taiqu.reporting.data.area import AreaData
from taiqu.reporting.data.curves import MAP_METERS, MEASURED, STATES, StateMap, measured
from taiqu.reporting.data.tables import by_key, gapless
from taiqu.reporting.figures import charts
from taiqu.reporting.figures.charts import BLUE, INK, ORANGE, PALE, Chart, Json
from taiqu.reporting.figures.fleet import CLOCK
from taiqu.reporting.words import Wording

STATE_COLOURS = ("white", PALE, ORANGE, INK)  # They differ in lightness, so grey prints show them.
DAY_STATES = {"split": 2, "estimated": 2, "missing": 3}  # Any other source is measured.
UNITS = {"kw": "kW", "volts": "V", "amps": "A", "kvar": "kvar"}  # In order of interest.
BY_INTEREST = sorted(CHANNELS, key=lambda name: list(UNITS).index(quantity_of(name)))
PHASES = {"a": ORANGE, "b": BLUE, "c": INK}  # Not the usual green and red: colour-blind safe.
MOST_CURVES = 4
MOST_POINTS = 4032  # Two weeks of five-minute readings.


def state_map(area: AreaData) -> Chart | None:
    words = area.words
    maps = {words("of_curves"): area.states, words("of_days"): _day_states(area["meter_days"])}
    present = sorted(((k, m) for k, m in maps.items() if m), key=lambda pair: -pair[1].of_meters)
    if not present:
        return None
    most = present[0][1].of_meters
    note = words("map_note", shown=MAP_METERS, count=most) if most > MAP_METERS else ""
    return Chart(words("map"), {label: _heatmap(states, words) for label, states in present}, note)


def _day_states(days: pl.DataFrame) -> StateMap | None:
    if days.is_empty():
        return None
    state = pl.col("source").replace_strict(DAY_STATES, default=MEASURED, return_dtype=pl.Int8)
    days = days.with_columns(state=state, day=(pl.col("date") - pl.min("date")).dt.total_days())
    meters = days.group_by("meter").agg(pl.col("role").eq("head").any(), pl.sum("state"))
    meters = meters.sort(~pl.col("role"), -pl.col("state"), "meter").select("meter")
    cells = days.join(meters.head(MAP_METERS).with_row_index("row"), on="meter")
    shown, first = meters["meter"].head(MAP_METERS).to_list(), days["date"].sort()[0]
    states = np.zeros((len(shown), days["day"].to_numpy().max() + 1), np.int8)
    states[cells["row"], cells["day"]] = cells["state"]
    return StateMap(shown, len(meters), datetime.combine(first, time()), timedelta(1), states)


def _heatmap(states: StateMap, words: Wording) -> Json:
    count, daily = len(STATES), states.step == timedelta(1)
    cells = {
        "type": "heatmap",
        "z": {
            "dtype": "i1",
            "shape": "{},{}".format(*states.cells.shape),
            "bdata": base64.b64encode(states.cells.tobytes()).decode(),
        },
        "x0": str(states.start),
        "dx": states.step.total_seconds() * 1000,
        "y": [charts.plain(meter) for meter in states.meters],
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
    spec["layout"] |= {"yaxis": yaxis, "height": min(110 + 12 * len(states.meters), 480)}
    return spec


def _channels(rows: pl.DataFrame) -> list[str]:
    return [
        name for name in BY_INTEREST if name in rows.columns and rows[name].null_count() < len(rows)
    ]


def _curve(rows: pl.DataFrame, channel: str, words: Wording) -> Json:
    """One channel at its own interval. Of too long a curve, the part around its last estimate."""
    flags = rows[f"{channel}_estimated"].to_numpy()
    due = ~np.isnan(flags)
    times, first = np.unique(rows["time"].to_numpy()[due], return_index=True)
    step = np.diff(times).min() if len(times) > 1 else np.timedelta64(1, "h")
    slots = (times - times[0]) // step
    values, estimated = np.full(slots[-1] + 1, np.nan), np.zeros(slots[-1] + 1, bool)
    values[slots] = rows[channel].to_numpy()[due][first]
    estimated[slots] = flags[due][first] > 0
    end = np.flatnonzero(estimated)[-1] + MOST_POINTS // 2 if estimated.any() else len(values)
    shown = np.arange(len(values))[: max(end, MOST_POINTS)][-MOST_POINTS:]
    when, values, estimated = times[0] + shown * step, values[shown], estimated[shown]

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
    rows: pl.DataFrame, words: Wording, channels: Sequence[str] | None = None
) -> Chart | None:
    """One meter's curves, by default of all its channels."""
    variants = {
        words.term("driver", name): _curve(rows, name, words)
        for name in channels or _channels(rows)
    }
    return Chart(words("repaired_curves"), variants) if variants else None


def leading_curves(area: AreaData) -> dict[str, Chart]:
    """By meter: each leading meter's first channel, then their other channels with estimates."""
    meters = by_key(area["curves"], "meter")
    candidates = [
        (place, meter, name)
        for meter, rows in meters.items()
        for place, name in enumerate(_channels(rows))
        if not place or rows[f"{name}_estimated"].sum()
    ]
    chosen: dict[str, list[str]] = {}
    for _, meter, name in sorted(candidates, key=lambda candidate: candidate[0])[:MOST_CURVES]:
        chosen.setdefault(meter, []).append(name)
    drawn = {
        meter: curve_chart(meters[meter], area.words, names) for meter, names in chosen.items()
    }
    return {meter: chart for meter, chart in drawn.items() if chart}


def _head(area: AreaData, quantity: str) -> pl.DataFrame:
    """One quantity's measured channels at the first head meter, or at the only meter."""
    rows, heads = area["curves"], area["heads"]
    if area.states and area.states.of_meters == 1:
        heads = rows
    if rows.is_empty() or heads.is_empty():
        return pl.DataFrame()
    rows = rows.filter(meter=heads["meter"][0])
    names = [name for name in _channels(rows) if quantity_of(name) == quantity]
    if not names:
        return pl.DataFrame()
    return rows.select("time", *map(measured, names))


def _hourly(rows: pl.DataFrame) -> pl.DataFrame:
    return gapless(rows.group_by(pl.col("time").dt.truncate("1h")).mean(), "time", "1h")


def voltage(area: AreaData) -> Chart | None:
    hours, head, words = area["voltage_range"], _head(area, "volts"), area.words
    if hours.is_empty() or not hours["low"].count():
        return None
    hours = gapless(hours, "time", "1h")
    ranges = {"base": charts.numbers(hours["low"]), "hoverinfo": "skip"}
    spread = charts.bars(
        hours["time"], hours["high"] - hours["low"], words("voltage_range"), "#d3dbe2"
    )
    traces = [spread | ranges]
    head = _hourly(head) if len(head) else head
    for name in head.columns[1:]:
        colour = PHASES.get(name.partition("_")[2], BLUE)
        label = name.partition("_")[2].upper() or words.term("driver", name)
        traces.append(charts.line(head["time"], head[name], label, colour))
    shapes = _spells(area, hours["time"], "over_voltage", "under_voltage")
    low, high = voltage_limits(area.settings.loss, area.country)
    lows, highs = (hours[name].drop_nulls().to_numpy() for name in ("low", "high"))
    reach = [float(lows.min()), float(highs.max())]
    if low / 2 < np.median(lows) < high * 1.25:  # The limits are for phase voltages.
        label = f"{low:.4g}–{high:.4g} V"
        shapes += [
            charts.level(low, label, INK),
            charts.level(high, "", INK) | {"showlegend": False},
        ]
        reach += [low, high]
    yaxis = {"range": [min(reach) - 2, max(reach) + 2]}
    spec = charts.over_time(traces, "V", CLOCK, shapes=shapes, yaxis=yaxis, bargap=0)
    return Chart(words("voltage"), {"": spec}, words("voltage_note"))


def _spells(area: AreaData, times: pl.Series, *checks: str) -> list[Json]:
    """Shading for the spells of the `operating` table."""
    if area["operating"].is_empty():
        return []
    rows = area["operating"].filter(pl.col("check").is_in(checks), pl.col("end") > times[0])
    # Many customers' spells overlap. Shaded one over another, they would hide the curves.
    starts_anew = (pl.col("start") > pl.col("end").cum_max().shift()).fill_null(True)
    runs = rows.sort("start").group_by(run=starts_anew.cum_sum(), maintain_order=True)
    rows = runs.agg(pl.min("start"), pl.max("end"))
    look = {"type": "rect", "yref": "paper", "y0": 0, "y1": 1, "line": {"width": 0}}
    look |= {"fillcolor": "rgba(213,94,0,0.18)", "name": area.words("listed_spell")}
    return [
        look | {"x0": str(max(start, times[0])), "x1": str(end), "showlegend": not number}
        for number, (start, end) in enumerate(rows.select("start", "end").iter_rows())
    ]


def imbalance(area: AreaData) -> Chart | None:
    head, words = _head(area, "amps"), area.words
    phases = [f"amps_{phase}" for phase in PHASES]
    if not set(phases) <= set(head.columns):
        return None
    amps = head.select(pl.col(phases).abs()).to_numpy()
    largest = amps.max(axis=1)
    share = pl.Series(ratio(largest - amps.min(axis=1), largest), nan_to_null=True)
    hours = _hourly(head.select("time", share=share))
    limit, spells = (
        area.settings.loss.imbalance_limit,
        _spells(area, head["time"], "current_imbalance"),
    )
    spec = charts.over_time(
        [charts.line(hours["time"], hours["share"], words("imbalance"), BLUE)],
        "%",
        CLOCK,
        shapes=[charts.level(limit, words("limit", limit=limit), INK), *spells],
        yaxis={"range": [0, 1]},
    )
    return Chart(words("imbalance"), {"": spec}, words("imbalance_note"))
