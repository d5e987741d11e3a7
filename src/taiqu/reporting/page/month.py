"""The month's report: loss by office and manager, and the areas that keep offending."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from taiqu.reporting.columns import spelled
from taiqu.reporting.data.totals import Totals
from taiqu.reporting.figures import fleet
from taiqu.reporting.figures.charts import Json
from taiqu.reporting.page import blocks
from taiqu.reporting.page.blocks import fleet_list

RANKING = (  # The workbook has the other columns too.
    *("month", "place", "manager", "office", "days", "supply_kwh", "loss_rate", "change_on_month"),
    *("change_on_year", "loss_rate_to_date", "pass_rate", "computable_rate", "areas"),
    *("new_abnormal_areas", "recovery_rate"),
)


def month(totals: Totals) -> blocks.Blocks:
    office = totals.office or totals.stored.office
    months = totals["month_offices" if office else "month_fleet"]
    chart = blocks.figure(fleet.monthly_loss(totals))
    if months.is_empty():  # Results of format 1 have no monthly report.
        return [chart, fleet_list(totals, "offices_month"), fleet_list(totals, "last_months")]
    whole = months.filter(~pl.col("month").is_in(totals.part_months))
    last = (whole if len(whole) else months).row(0, named=True)
    preset = {"month": f"{last['month']:%Y-%m}"}
    ranked = not office and totals.stored.offices
    return [
        blocks.tiles(_tiles(totals, last, is_whole=len(whole) > 0)),
        chart,
        fleet_list(totals, "month_offices", show=RANKING, preset=preset) if ranked else None,
        fleet_list(totals, "month_managers", show=RANKING, preset=preset),
        fleet_list(totals, "last_months", preset=preset),
        fleet_list(
            totals,
            "month_offices" if office else "month_fleet",
            id="months",
            show=RANKING,
            title=totals.words("month_fleet"),
        ),
    ]


def _tiles(totals: Totals, row: dict[str, Any], is_whole: bool) -> Iterator[Json]:
    words = totals.words
    when = f"{row['month']:%Y-%m}" + ("" if is_whole else f" · {words('part_month')}")
    changes = [
        words(name, points=row[name])
        for name in ("change_on_month", "change_on_year")
        if row[name] is not None
    ]
    label = f"{words.heading('loss_rate')} · {when}"
    yield blocks.tile(label, spelled("loss_rate", row["loss_rate"]), " · ".join(changes))
    notes = {
        "loss_rate_to_date": "",
        "pass_rate": words("normal_of_areas", normal=row["normal_areas"], count=row["areas"]),
        "computable_rate": "",
        "new_abnormal_areas": "",
        "recovery_rate": words("recovered_areas", count=row["recovered_areas"] or 0),
    }
    for name, note in notes.items():
        if row[name] is not None:
            yield blocks.tile(words.heading(name), spelled(name, row[name]), note)
