"""The parts that an area's view asks for when the reader picks a day or a meter.

`days/AREA/MONTH` has each meter's registers, and `curves/AREA/DAY/METER` one meter's curves. DAY is
empty for the last days.
"""

from collections.abc import Iterator, Sequence
from datetime import date
from urllib.parse import quote

import polars as pl

from taiqu.reporting.data.curves import meter_curves
from taiqu.reporting.data.tables import ResultTables, nonempty
from taiqu.reporting.figures.charts import Json
from taiqu.reporting.figures.meters import curve_chart
from taiqu.reporting.page import blocks
from taiqu.reporting.words import Wording

METER_DAY = (
    *("date", "meter", "role", "source", "import_kwh", "export_kwh", "estimated_kwh"),
    *("multiplier", "import_start", "import_end", "export_start", "export_end"),
)
MONTH = pl.col("date").dt.month_start()
Parts = Iterator[tuple[str, Json]]


def part_prefix(kind: str, area: str) -> str:
    return f"{kind}/{quote(area, safe='')}/"


def meter_day_columns(rows: pl.DataFrame, words: Wording) -> list[Json]:
    """Each day's head meter first, then the customers by their use."""
    rows = rows.sort(
        "date", pl.col("role") != "head", -pl.col("import_kwh"), "meter", nulls_last=True
    )
    return blocks.columns(nonempty(rows, METER_DAY), words)


def day_parts(stored: ResultTables, areas: Sequence[str], month: date | None = None) -> Parts:
    chosen = (
        [] if month is None else [pl.col("date").is_between(month, pl.lit(month).dt.month_end())]
    )
    days = stored.read("meter_days", *chosen, areas=areas)
    if days.is_empty():
        return
    months = days.with_columns(month=MONTH).partition_by("area", "month", as_dict=True)
    places = {area: place for place, area in enumerate(areas)}
    for area, start in sorted(months, key=lambda key: (-key[1].toordinal(), places[key[0]])):
        columns = meter_day_columns(months[area, start], stored.words)
        yield f"{part_prefix('days', area)}{start:%Y-%m}", {"columns": columns}


def curve_parts(
    stored: ResultTables, areas: Sequence[str], meter: str | None = None, day: date | None = None
) -> Parts:
    if "repaired" not in stored:
        return
    places = {area: place for place, area in enumerate(areas)}
    meters = meter_curves(stored, areas, meter, day)
    for rows in sorted(meters, key=lambda rows: (places[rows["area"][0]], rows["meter"][0])):
        if figure := blocks.figure(curve_chart(rows, stored.words)):
            yield f"{part_prefix('curves', rows['area'][0])}{day or ''}/{rows['meter'][0]}", figure
