"""The first screen: what needs the analyst today, in the fleet or in one office."""

from collections.abc import Iterator

import polars as pl

from taiqu.reporting.columns import spelled
from taiqu.reporting.data.lists import BAD_CLASSES, BALANCE
from taiqu.reporting.data.totals import CLASS_COUNTS, Totals
from taiqu.reporting.figures import fleet
from taiqu.reporting.figures.charts import Chart, Json
from taiqu.reporting.page import blocks

LOW_HEIGHT = 188  # Two rows of these fit a laptop's first screen.
FIRST_ROWS = 6
WEEK_DAYS = 7
WORKLIST = ("rank", "area", "name", "cause", "meter", "kwh_per_day", "confidence")
WARNINGS = ("area", "name", "warning", "peak_time", "peak_kw", "peak_share", "chance_overload")


def today(scope: Totals) -> list[Json | None]:
    words, found = scope.words, [blocks.tiles(_tiles(scope))]
    leading = [fleet.loss_trend, fleet.classes]
    wanted = [
        *(leading if len(scope.loss) else [fleet.total_forecast]),
        fleet.read_success,
    ]
    figures = [drawn for figure in wanted if (drawn := figure(scope))]
    for first in (lists := list(_lists(scope))):
        beside = [blocks.figure(_low(figures.pop(0)), "third")] if figures else []
        found += [first | {"width": "two-thirds" if beside else ""}, *beside]
    if not lists or (len(scope.loss) and not scope.worklist.width):
        found.append(_first(scope, "areas", "areas") | {"first": 10})
    monthly = fleet.monthly_loss(scope) if scope.period == "day" else None
    if monthly and len(scope.balance("month")) < 2:
        monthly = None
    found += blocks.paired(*figures, monthly)
    if len(scope.loss) and scope.loss["office"].n_unique() > 1:
        last = scope.loss.filter(period=scope.period).filter(pl.col("date") == pl.max("date"))
        rows = last.sort("loss_rate", descending=True, nulls_last=True)
        rows = rows.select("office", *BALANCE, *CLASS_COUNTS)
        found.append(blocks.table(words("offices", when=_when(scope)), rows, words, rows=15))
    return found


def _lists(scope: Totals) -> Iterator[Json]:
    if scope.worklist.width:
        yield _first(scope, "worklist", "worklist") | {"show": WORKLIST}
    if len(scope.peaks) and scope.peaks["warning"].count():
        yield _first(scope, "warnings", "warnings") | {"show": WARNINGS}
    elif len(scope.peaks):
        title = scope.words("no_warning" if scope.peaks["peak_share"].count() else "highest_peaks")
        shown = [name for name in WARNINGS if name != "warning"]
        yield _first(scope, "peaks", "forecasts") | {"show": shown, "title": title}


def _first(scope: Totals, name: str, tab: str) -> Json:
    return blocks.shared_table(name, scope.words) | {"first": FIRST_ROWS, "more": tab}


def _low(figure: Chart) -> Chart:
    for spec in figure.variants.values():
        top = 24 if spec["layout"]["showlegend"] else 6
        spec["layout"] |= {"height": LOW_HEIGHT, "margin": {"t": top}}
    return figure


def _when(scope: Totals) -> str:
    last = scope.loss.filter(period=scope.period)["date"].sort()[-1]
    return last.strftime(fleet.STAMPS[scope.period])


def _tiles(scope: Totals) -> Iterator[Json]:
    words = scope.words
    if len(reads := scope.read_success):
        last = reads.row(-1, named=True)
        label = f"{words.heading('read_success')} · {last['date']:%m-%d}"
        note = words("read_of_due", read=last["read"], due=last["due"])
        yield blocks.tile(label, spelled("read_success", last["rate"]), note, view="data")
    if len(rows := scope.balance(scope.period)):
        yield from _loss_tiles(scope, rows)
    else:
        yield blocks.tile(words("areas"), f"{len(scope.areas):,}", view="areas")
    if scope.worklist.width:
        count = len(scope.worklist)
        note = words("at_stake", kwh=scope.worklist["kwh_per_day"].abs().sum()) if count else ""
        yield blocks.tile(words("findings"), f"{count:,}", note, count > 0, view="worklist")
    if len(scope.peaks) and scope.peaks["chance_heavy"].count():
        warned = scope.peaks.drop_nulls("warning")
        count = warned["area"].n_unique()
        overloaded = warned.filter(pl.col("warning") != "heavy_load")["area"].n_unique()
        note = words("overloaded", count=overloaded) if count else ""
        yield blocks.tile(words("warnings"), f"{count:,}", note, count > 0, view="warnings")
    elif len(scope.peaks):
        yield blocks.tile(words("warnings"), "–", words("no_capacity"))


def _loss_tiles(scope: Totals, rows: pl.DataFrame) -> Iterator[Json]:
    words, last, note = scope.words, rows.row(-1, named=True), ""
    before = rows.head(-1).tail(WEEK_DAYS if scope.period == "day" else 1)
    if supply_kwh := float(before["supply_kwh"].sum()):
        rate = float(before["loss_kwh"].sum()) / supply_kwh
        note = words(f"{scope.period}s_before", rate=rate, count=len(before))
    when = f"{last['date']:%m-%d}" if scope.period == "day" else _when(scope)
    label = f"{words.heading('loss_rate')} · {when}"
    yield blocks.tile(label, spelled("loss_rate", last["loss_rate"]), note)
    total = sum(last[name] for name in CLASS_COUNTS)
    for name in ("normal", *BAD_CLASSES, "uncomputable"):
        count, kind = last[f"{name}_areas"], words.term("loss_class", name)
        note = words("of_areas", count=total)
        alert = count > 0 and name in BAD_CLASSES
        yield blocks.tile(kind, f"{count:,}", note, alert, view="areas", query={"loss_class": kind})
