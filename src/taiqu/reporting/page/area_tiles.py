"""The headline figures of one area."""

from collections.abc import Iterator

from taiqu.reporting.columns import spelled
from taiqu.reporting.data.area import AreaData
from taiqu.reporting.data.lists import BAD_CLASSES
from taiqu.reporting.figures.charts import Json
from taiqu.reporting.page.blocks import tile


def area_tiles(area: AreaData) -> Iterator[Json]:
    for tiles in (_loss, _reads, _peak, _supply, _outlook):
        yield from tiles(area)


def _loss(area: AreaData) -> Iterator[Json]:
    name, when = ("loss", "date") if len(area["loss"]) else ("loss_monthly", "month")
    if area[name].is_empty():
        return
    words, last = area.words, area[name].sort(when).row(-1, named=True)
    kind = words.term("loss_class", last["loss_class"])
    label = f"{words.heading('loss_rate')} · {str(last[when])[: 10 if when == 'date' else 7]}"
    if last["loss_rate"] is None:
        yield tile(label, kind, last["reason"] or "")
        return
    if last.get("bad_days"):
        kind = words("bad_run", kind=kind, count=last["bad_days"])
    if last.get("margin_kwh") is not None:
        kind = words("small_area_class", kind=kind)
    bad = last["loss_class"] in BAD_CLASSES
    yield tile(label, spelled("loss_rate", last["loss_rate"]), kind, bad)
    if last["loss_kwh"] is not None:
        note = words("supply_less_sales", supply=last["supply_kwh"], sales=last["sales_kwh"])
        yield tile(words.heading("loss_kwh"), spelled("kwh", last["loss_kwh"]), note)


def _reads(area: AreaData) -> Iterator[Json]:
    if len(area["read_success"]):
        words, last = area.words, area["read_success"].sort("date").row(-1, named=True)
        note = words("read_of_due", read=last["read"], due=last["due"])
        label = f"{words.heading('read_success')} · {last['date']}"
        yield tile(label, spelled("read_success", last["rate"]), note)


def _peak(area: AreaData) -> Iterator[Json]:
    """The same peak as in the lists: the most dangerous one."""
    if len(area["peaks"]) and (peak := area["peaks"].row(0, named=True))["peak_kw"] is not None:
        words, warning = area.words, peak["warning"]
        note = [f"{peak['peak_time']:%m-%d %H:%M}"]
        if peak["peak_share"] is not None:
            note.append(words("share_of", share=peak["peak_share"], kw=peak["capacity_kw"]))
        if warning:
            note.append(words.term("warning", warning))
        value = spelled("kw", peak["peak_kw"])
        yield tile(words.heading("peak_kw"), value, " · ".join(note), bool(warning))


def _supply(area: AreaData) -> Iterator[Json]:
    """The month under way, if there is one, and the next."""
    rows = area["supply"].sort("month").to_dicts() if len(area["supply"]) else []
    for month in rows[: 2 if rows and rows[0].get("measured_share") else 1]:
        if month["supply_kwh"]:
            note = area.words("range", low=month["supply_kwh_p10"], high=month["supply_kwh_p90"])
            label = area.words("supply_of", month=month["month"])
            yield tile(label, f"{month['supply_kwh']:,.0f}", note)


def _outlook(area: AreaData) -> Iterator[Json]:
    words = area.words
    for month in area["outlook"].iter_rows(named=True):
        if month["loss_rate"] is not None:
            code = month["loss_class"]
            note = words(
                "chance_of", kind=words.term("loss_class", code), chance=month[f"p_{code}"]
            )
            value = spelled("loss_rate", month["loss_rate"])
            yield tile(words("outlook_of", month=month["month"]), value, note, code in BAD_CLASSES)
