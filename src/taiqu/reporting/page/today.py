"""The first screen: what needs the analyst today, in the fleet or in one office."""

from collections.abc import Iterator
from datetime import date

import polars as pl

from taiqu.reporting.columns import spelled
from taiqu.reporting.data.list_specs import BALANCE, CLASS_COUNTS
from taiqu.reporting.data.lists import BAD_CLASSES, LATE
from taiqu.reporting.data.tables import nonempty
from taiqu.reporting.data.totals import Totals
from taiqu.reporting.figures import fleet
from taiqu.reporting.figures.charts import CLASS_COLOURS, Chart, Json
from taiqu.reporting.page import blocks

LOW_HEIGHT = 188  # Two rows of these fit a laptop's first screen.
FIRST_ROWS = 6
AREA_ROWS = 10
WEEK_DAYS = 7
WORKLIST = ("rank", "area", "name", "cause", "meter", "kwh_per_day", "confidence")
PEAKS = ("area", "name", "warning", "peak_time", "peak_kw", "capacity_kw", "peak_share")
AREAS = ("area", "name", "office", "loss_class", "loss_rate", "supply_kwh", "loss_kwh")


def today(totals: Totals) -> blocks.Blocks:
    shown, has_loss = [blocks.tiles(_tiles(totals))], totals.last_date is not None
    leading = [fleet.loss_trend, fleet.classes] if has_loss else [fleet.total_forecast]
    charts = [chart for draw in (*leading, fleet.read_success) if (chart := draw(totals))]
    for first in (lists := list(_lists(totals))):
        beside = [blocks.figure(_low(charts.pop(0)), "third")] if charts else []
        shown += [first | {"width": "two-thirds" if beside else ""}, *beside]
    if not lists or (has_loss and not totals.lists.computed("worklist")):
        shown.append(_first(totals, "areas", "areas", (*AREAS, "read_success"), AREA_ROWS))
    months = totals.period == "day" and len(totals.balance("month")) > 1
    shown += blocks.paired(*charts, fleet.monthly_loss(totals) if months else None)
    return [*shown, _offices(totals)]


def _lists(totals: Totals) -> Iterator[Json]:
    if totals.lists.computed("worklist"):
        yield _first(totals, "worklist", "worklist", WORKLIST)
    peaks = totals["peaks"]
    if len(peaks) and peaks["warning"].count():
        yield _first(totals, "warnings", "warnings", PEAKS)
    elif len(peaks):
        title = totals.words("no_warning" if peaks["peak_share"].count() else "highest_peaks")
        columns = tuple(name for name in PEAKS if name != "warning")
        yield _first(totals, "peaks", "forecasts", columns) | {"title": title}


def _first(
    totals: Totals, name: str, tab: str, columns: tuple[str, ...], count: int = FIRST_ROWS
) -> Json:
    """The top of a list. It has its own rows, so that the first screen need not load the list."""
    rows, words = totals[name], totals.words
    return {
        "kind": "table",
        "id": name,
        "title": words(name),
        "columns": blocks.columns(nonempty(rows.head(count), columns), words),
        "top_of": {"tab": tab, "count": len(rows)},
    }


def _low(chart: Chart) -> Chart:
    for spec in chart.variants.values():
        top = 24 if spec["layout"]["showlegend"] else 6
        spec["layout"] |= {"height": LOW_HEIGHT, "margin": {"t": top}}
    return chart


def _offices(totals: Totals) -> Json | None:
    """Every office on the last day, those with no figures yet too."""
    last = totals.last_date
    if (
        totals.office
        or len(totals.stored.offices) < 2
        or not last
        or totals["office_loss"].is_empty()
    ):
        return None
    counts = (
        totals["areas"]
        .group_by("office")
        .agg(areas=pl.count("loss_class"), late_areas=(pl.col("loss_class") == LATE).sum())
    )
    day = totals["office_loss"].filter(period=totals.period, date=last)
    rows = counts.join(day, on="office", how="left", nulls_equal=True).with_columns(
        pl.col(CLASS_COUNTS).fill_null(0),
        pl.col("office").fill_null(totals.words("no_office")),
        loss_rate=pl.col("loss_kwh") / pl.col("supply_kwh"),
        pass_rate=pl.col("normal_areas").fill_null(0) / pl.col("areas"),
    )
    rows = rows.sort(-pl.col("loss_rate"), "office", nulls_last=True)
    late = ("late_areas",) if rows["late_areas"].sum() else ()
    rows = nonempty(rows, ("office", *BALANCE, "pass_rate", *CLASS_COUNTS, *late))
    title = totals.words("offices", when=last.strftime(fleet.STAMPS[totals.period]))
    return blocks.table(title, rows, totals.words, id="offices", rows=15)


def _tiles(totals: Totals) -> Iterator[Json]:
    words = totals.words
    if len(reads := totals.read_success):
        last = reads.row(-1, named=True)
        label = f"{words.heading('read_success')} · {last['date']:%m-%d}"
        note = words("read_of_due", read=last["read"], due=last["due"])
        yield blocks.tile(label, spelled("read_success", last["rate"]), note, view="data")
    if totals.last_date:
        yield _loss_rate(totals, totals.last_date)
        yield from _classes(totals)
    else:
        yield blocks.tile(words.heading("areas"), f"{len(totals['areas']):,}", view="areas")
    if totals.lists.computed("worklist"):
        count = len(totals["worklist"])
        note = words("at_stake", kwh=totals["worklist"]["kwh_per_day"].abs().sum()) if count else ""
        yield blocks.tile(words("worklist"), f"{count:,}", note, count > 0, view="worklist")
    if len(peaks := totals["peaks"]) and peaks["chance_heavy"].count():
        warned = peaks.drop_nulls("warning")
        count = warned["area"].n_unique()
        overloaded = warned.filter(pl.col("warning") != "heavy_load")["area"].n_unique()
        note = words("overloaded", count=overloaded) if count else ""
        yield blocks.tile(words("warnings"), f"{count:,}", note, count > 0, view="warnings")
    elif len(peaks):
        yield blocks.tile(words("warnings"), "–", words("no_capacity"))


def _loss_rate(totals: Totals, last: date) -> Json:
    words, daily, rate, note = totals.words, totals.period == "day", None, ""
    if len(rows := totals.balance(totals.period)):
        rate = rows.filter(date=last)["loss_rate"].first()
        before = rows.filter(pl.col("date") < last).tail(WEEK_DAYS if daily else 1)
        if supply_kwh := float(before["supply_kwh"].sum()):
            earlier = float(before["loss_kwh"].sum()) / supply_kwh
            note = words(f"{totals.period}s_before", rate=earlier, count=len(before))
    label = f"{words.heading('loss_rate')} · {last:{'%m-%d' if daily else '%Y-%m'}}"
    return blocks.tile(label, spelled("loss_rate", rate), note)  # type: ignore[arg-type]


def _classes(totals: Totals) -> Iterator[Json]:
    """Counted in the list that each tile opens, so the two cannot differ."""
    words, classes = totals.words, totals["areas"]["loss_class"]
    for name in (*CLASS_COLOURS, LATE):
        count, kind = int((classes == name).sum()), words.term("loss_class", name)
        if count or name != LATE:
            note, alert = words("of_areas", count=classes.count()), name in (*BAD_CLASSES, LATE)
            link = {"view": "areas", "query": {"areas.loss_class": kind}}
            yield blocks.tile(kind, f"{count:,}", note, alert and count > 0, **link)
