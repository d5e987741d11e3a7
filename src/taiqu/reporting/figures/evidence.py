"""The figure for a finding: the excess loss, beside the energy that should explain it."""

from typing import Any

import numpy as np
import polars as pl

from taiqu.core.arrays import HOUR, ratio
from taiqu.reporting.data.area import AreaData
from taiqu.reporting.data.tables import gapless
from taiqu.reporting.figures import charts
from taiqu.reporting.figures.charts import BLUE, GREEN, INK, ORANGE, RED, SKY, Chart, Json
from taiqu.reporting.figures.energy import daily_loss

HEIGHT = 250
SEEN_BY_HOUR = ("clock_offset", "unregistered_generation", "unmetered_load")


def evidence(area: AreaData, finding: dict[str, Any]) -> Chart | None:
    rows, words = daily_loss(area), area.words
    if rows.is_empty() or not rows["loss_kwh"].count():
        return None
    if finding["cause"] == "technical":
        return _loss_against_supply(area, rows)
    fitted = "excess_kwh" in rows.columns
    column, name = ("excess_kwh", words("excess")) if fitted else ("loss_kwh", words("loss"))
    meters = (
        _meters(area, finding) if finding["cause"] not in ("clock_offset", "missing_reads") else []
    )
    rows = rows.filter(pl.col(column).is_not_null().cum_max())
    traces = [charts.bars(rows["date"], rows[column], name, ORANGE), *meters]
    if finding["cause"] == "missing_reads" and rows["estimated_sales_kwh"].sum():
        traces.append(
            charts.line(rows["date"], rows["estimated_sales_kwh"], words("estimated_sales"), GREEN)
        )
    traces += _attributed(area, finding)
    shapes = []
    if finding["since"] and len(rows) and finding["since"] > rows["date"][0]:
        day = str(finding["since"])
        upright = {"xref": "x", "yref": "paper", "x0": day, "x1": day, "y0": 0, "y1": 1}
        shapes.append(charts.level(0, f"{words.heading('since')} {day}", INK) | upright)
    spec = charts.over_time(traces, "kWh", shapes=shapes, height=HEIGHT, showlegend=True)
    title = words("meter_against_excess") if meters else name
    if finding["cause"] in SEEN_BY_HOUR and (hours := _mean_day(area)):
        variants = {words("by_hour"): hours, words("by_day"): spec}
        if finding["cause"] == "unmetered_load":  # Its start date is the better evidence.
            variants = dict(reversed(variants.items()))
        return Chart(
            words("head_against_customers"),
            variants,
            words("mean_day_note", days=area.settings.report.curve_days),
        )
    return Chart(title, {"": spec}, words("excess_note") if fitted else "")


def evidences(area: AreaData) -> Chart | None:
    """All the area's findings, for a notebook."""
    variants = {
        f"{finding['rank']}. {area.words.term('cause', finding['cause'])}": next(
            iter(figure.variants.values())
        )
        for finding in area["worklist"].iter_rows(named=True)
        if (figure := evidence(area, finding))
    }
    return Chart(area.words("worklist"), variants) if variants else None


def _meters(area: AreaData, finding: dict[str, Any]) -> list[Json]:
    """What the named meter recorded, or the shortlisted ones. Estimated days are not drawn."""
    if area["suspect_days"].is_empty():
        return []
    days = area["suspect_days"].filter(rank=finding["rank"])
    traces = []
    for rows, colour in zip(days.partition_by("meter"), (BLUE, INK, SKY), strict=False):
        name = area.words("meter_named", meter=charts.plain(rows["meter"][0]))
        every = gapless(rows, "date", "1d")
        traces.append(charts.line(every["date"], every["kwh"], name, colour))
    return traces


def _attributed(area: AreaData, finding: dict[str, Any]) -> list[Json]:
    """What the finding is taken to add to each day's loss."""
    if area["finding_days"].is_empty():
        return []
    same = (pl.col(name).eq_missing(finding[name]) for name in ("cause", "meter", "since"))
    if (days := area["finding_days"].filter(*same)).is_empty():
        return []
    days = gapless(days, "date", "1d").tail(area.settings.report.history_days)
    return [charts.line(days["date"], days["kwh"], area.words("attributed"), RED, "dot")]


def _mean_day(area: AreaData) -> Json | None:
    """The head meter beside its customers' sum, if every one of them was measured at every hour."""
    curves, words = area.curves, area.words
    if not curves or "kw" not in curves.values or area["last_registers"].is_empty():
        return None
    roles = dict(area["last_registers"].select("meter", "role").iter_rows())
    listed = {meter: role == "head" for meter, role in roles.items() if role != "generator"}
    if not listed or not listed.keys() <= set(curves.meters):
        return None
    kw = curves.measured("kw")
    known = ~np.isnan(kw)
    cells, size = (curves.meter * 24 + curves.minutes // 60 % 24)[known], 24 * len(curves.meters)
    means = ratio(np.bincount(cells, kw[known], size), np.bincount(cells, minlength=size))
    means = means.reshape(-1, 24)[[curves.meters.index(meter) for meter in listed]]
    if np.isnan(means).any():
        return None
    is_head = np.array(list(listed.values()))
    head, customers = means[is_head].sum(axis=0), means[~is_head].sum(axis=0)
    when = np.datetime64("2000-01-01T00:30") + np.arange(24) * HOUR
    traces = [
        charts.bars(when, head - customers, words("difference"), ORANGE),
        charts.line(when, head, words.term("role", "head"), BLUE),
        charts.line(when, customers, words("customers_sum"), INK, "dot"),
    ]
    spec = charts.over_time(traces, "kW", "%H:%M", height=HEIGHT)
    spec["layout"]["xaxis"] |= {"tickformat": "%H:%M", "tickformatstops": []}
    return spec


def _loss_against_supply(area: AreaData, rows: pl.DataFrame) -> Chart:
    """Technical loss grows with the square of the load."""
    words, rows = area.words, rows.drop_nulls("loss_kwh")
    series = {
        "loss_kwh": ("loss", BLUE, "circle-open"),
        "baseline_kwh": ("baseline", RED, "x-thin"),
    }
    traces = [
        {
            "type": "scatter",
            "mode": "markers",
            "x": charts.numbers(rows["supply_kwh"]),
            "y": charts.numbers(rows[column]),
            "text": rows["date"].cast(pl.String).to_list(),
            "name": words(name),
            "marker": {"color": colour, "symbol": symbol, "line": {"width": 1, "color": colour}},
        }
        for column, (name, colour, symbol) in series.items()
        if column in rows.columns
    ]
    layout = {
        "height": HEIGHT,
        "hovermode": "closest",
        "xaxis": {"title": {"text": words.heading("supply_kwh")}, "tickformat": ",~f"},
        "yaxis": {"title": {"text": "kWh"}, "rangemode": "tozero"},
    }
    return Chart(words("loss_against_supply"), {"": {"data": traces, "layout": layout}})
