"""Figures of one area's energy, loss and load. Each is None where the results lack its data."""

from datetime import timedelta

import numpy as np
import polars as pl

from taiqu.core.arrays import ratio
from taiqu.reporting.columns import spelled
from taiqu.reporting.data.area import AreaData
from taiqu.reporting.data.tables import gapless
from taiqu.reporting.figures import charts, studies
from taiqu.reporting.figures.charts import BLUE, GREEN, GREY, ORANGE, RED, SKY, Chart, Json
from taiqu.reporting.figures.fleet import CLOCK, STAMPS, month_marks, read_success_of
from taiqu.reporting.words import Wording

SOURCE_COLOURS = {"measured": BLUE, "split": SKY, "estimated": GREY, "forecast": ORANGE}
LOSS_MONTHS = 24
MONTH_BAR_DAYS = 24


def daily_loss(area: AreaData) -> pl.DataFrame:
    """A row for every recent day, with the baseline where one was fitted."""
    rows = area["recent_loss"]
    return gapless(rows, "date", "1d") if len(rows) else rows


def supply_and_sales(area: AreaData) -> Chart | None:
    rows, words, period = daily_loss(area), area.words, "day"
    if rows.is_empty() and len(months := area["loss_monthly"]):
        rows, period = gapless(months.rename({"month": "date"}), "date", "1mo"), "month"
    if rows.is_empty() or not rows["sales_kwh"].count():
        return None
    traces = [
        charts.line(rows["date"], rows["supply_kwh"], words("supply_kwh"), BLUE),
        charts.line(rows["date"], rows["sales_kwh"], words("sales"), ORANGE, "dot"),
    ]
    if np.nan_to_num(rows["estimated_sales_kwh"].to_numpy()).any():
        traces.append(
            charts.bars(rows["date"], rows["estimated_sales_kwh"], words("estimated_sales"), GREY)
        )
    spec = charts.over_time(traces, "kWh", STAMPS[period], yaxis={"rangemode": "tozero"})
    return Chart(words("supply_and_sales"), {"": spec})


def _rates(area: AreaData, traces: list[Json], period: str) -> Json:
    """Loss rates against the area's own limits."""
    low_limit, high_limit = area.facts["negative_below"], area.facts["high_above"]
    shapes = [charts.level(high_limit, area.words("high_limit", limit=high_limit))]
    if low_limit:
        shapes.append(charts.level(low_limit, area.words("negative_limit", limit=low_limit), BLUE))
    yaxis = {"autorangeoptions": {"include": [low_limit, high_limit * 1.2]}}
    return charts.over_time(traces, "%", STAMPS[period], shapes=shapes, yaxis=yaxis)


def loss_trend(area: AreaData) -> Chart | None:
    rows, words = daily_loss(area), area.words
    if rows.is_empty() or not rows["loss_rate"].count():
        return None
    traces = [charts.line(rows["date"], rows["loss_rate"], words.heading("loss_rate"), BLUE)]
    if "baseline_kwh" in rows.columns:
        rate = ratio(rows["baseline_kwh"].to_numpy(), rows["supply_kwh"].to_numpy().clip(min=0))
        traces.append(charts.line(rows["date"], rate, words("baseline"), GREEN, "dot"))
    return Chart(words("loss_by_day"), {"": _rates(area, traces, "day")})


def outlook(area: AreaData) -> Chart | None:
    months, ahead, words, traces = area["loss_monthly"], area["outlook"], area.words, []
    if len(months) and months["loss_rate"].count():
        rows = gapless(months, "month", "1mo").tail(LOSS_MONTHS)
        traces.append(
            charts.line(rows["month"], rows["loss_rate"], words.heading("loss_rate"), BLUE)
        )
        traces += month_marks(rows, words)
    if len(ahead) and ahead["loss_rate"].count():
        traces.append(charts.ranged(ahead, "month", "loss_rate", words("ranged_forecast")))
    if not traces:
        return None
    title = words("outlook_figure" if len(ahead) else "loss_by_month")
    return Chart(title, {"": _rates(area, traces, "month")})


def monthly_supply(area: AreaData) -> Chart | None:
    months, ahead, words = area["supply_months"], area["supply"], area.words
    traces = _supply_bars(months, words) if len(months) else []
    if len(ahead) and ahead["supply_kwh"].count():
        traces.append(charts.ranged(ahead, "month", "supply_kwh", words("ranged_forecast")))
    if not traces:
        return None
    spec = charts.over_time(
        traces,
        "kWh",
        STAMPS["month"],
        yaxis={"rangemode": "tozero"},
        showlegend=True,
        barmode="overlay",
    )
    return Chart(words("monthly_supply"), {"": spec})


def _supply_bars(months: pl.DataFrame, words: Wording) -> list[Json]:
    """Whole measured months; and apart, those with estimates and those with days absent."""
    month, kwh, part, estimated = (
        months[name].to_numpy() for name in ("month", "supply_kwh", "part_month", "estimated")
    )
    kinds = (
        (words("supply_kwh"), ~part & ~estimated, {"color": SKY}),
        (words("part_estimated"), ~part & estimated, {"color": GREY}),
        (words("part_month"), part, {"color": SKY, "pattern": {"shape": "/"}}),
    )
    look = {"width": MONTH_BAR_DAYS * charts.DAY_MS}
    return [
        charts.bars(month[which], kwh[which], name, SKY) | look | {"marker": marker}
        for name, which, marker in kinds
        if which.any()
    ]


def daily_supply(area: AreaData) -> Chart | None:
    if area["supply_daily"].is_empty():
        return None
    rows, traces = gapless(area["supply_daily"], "date", "1d"), []
    sources, all_kwh = rows["source"].to_numpy(), rows["supply_kwh"].to_numpy()
    for source, colour in SOURCE_COLOURS.items():
        kwh = np.where(sources == source, all_kwh, np.nan)
        if not np.isnan(kwh).all():
            traces.append(charts.bars(rows["date"], kwh, area.words.term("source", source), colour))
    if not traces:
        return None
    spec = charts.over_time(traces, "kWh", barmode="overlay", bargap=0, showlegend=True)
    return Chart(area.words("daily_supply"), {"": spec})


def forecast(area: AreaData) -> Chart | None:
    load, ahead, words, traces = area["load"], area["forecast"], area.words, []
    if len(load):
        rows = gapless(load, "time", timedelta(minutes=load["step_minutes"][-1]))
        traces.append(charts.line(rows["time"], rows["kw"], words("load"), BLUE))
        if (estimated := load["estimated"].to_numpy()).any():
            when, kw = (load[name].to_numpy()[estimated] for name in ("time", "kw"))
            traces.append(charts.dots(when, kw, words("part_estimated"), GREY, "circle-open"))
    if len(ahead):
        traces += charts.band(ahead["time"], ahead["kw_p10"], ahead["kw_p90"], words("band"))
        traces.append(charts.line(ahead["time"], ahead["kw"], words("forecast"), RED))
    if not traces:
        return None
    shapes, settings, reach, notes = [], area.settings.forecast, [0.0], []
    if peaks := [row for row in area["peaks"].to_dicts() if row["peak_kw"] is not None]:
        traces.append(_peak_marks(sorted(peaks, key=lambda row: row["peak_time"]), words))
        notes.append(words("peak_above_curve"))
    if capacity_kva := area.facts["capacity_kva"]:
        limits = area.settings.loss
        shares = {"heavy_load": limits.heavy_load_share, "overload": limits.overload_share}
        if any((rows["kw"].to_numpy() < 0).any() for rows in (load, ahead) if len(rows)):
            shares["reverse_overload"] = -settings.reverse_overload_share
        for check, share in shares.items():
            kw = share * capacity_kva * settings.power_factor
            label = words("limit_kw", limit=words.term("check", check), kw=kw)
            shapes.append(
                charts.level(kw, label, charts.INK, "dot" if check == "heavy_load" else "dash")
            )
            reach.append(kw * 1.1)
        notes.append(words("capacity_note", kva=capacity_kva, factor=settings.power_factor))
    yaxis = {"autorangeoptions": {"include": reach}}
    spec = charts.over_time(traces, "kW", CLOCK, shapes=shapes, yaxis=yaxis, height=280)
    return Chart(words("load_and_forecast" if len(ahead) else "load"), {"": spec}, " ".join(notes))


def _peak_marks(peaks: list[Json], words: Wording) -> Json:
    """The peaks of the lists, each with its value."""
    when = np.array([row["peak_time"] for row in peaks], "datetime64[us]")
    peak_kw = [row["peak_kw"] for row in peaks]
    marks = charts.dots(when, np.array(peak_kw), words.heading("peak_kw"), charts.INK, "diamond")
    labels = [spelled("peak_kw", kw) for kw in peak_kw]
    place = ["bottom left" if kw < 0 else "top left" for kw in peak_kw]
    return marks | {
        "mode": "markers+text",
        "text": labels,
        "textposition": place,
        "cliponaxis": False,
    }


def read_success(area: AreaData) -> Chart | None:
    return read_success_of(area["read_success"], area.words)


def relations(area: AreaData) -> Chart | None:
    return studies.relations(area["relations"], area.words)
