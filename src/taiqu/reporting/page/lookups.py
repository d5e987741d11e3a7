"""The parts that an area's view asks for when the reader picks a day or a meter.

`days/AREA/MONTH` has each meter's registers, and `curves/AREA/DAY/METER` one meter's curves. DAY is
empty for the last days.
"""

from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from urllib.parse import quote

import numpy as np
import polars as pl

from taiqu.core.calendar import Span
from taiqu.reporting.data.area import in_reading_order
from taiqu.reporting.data.curves import read_curves
from taiqu.reporting.data.tables import ResultTables, by_key, nonempty
from taiqu.reporting.figures.charts import Json
from taiqu.reporting.figures.meters import curve_chart
from taiqu.reporting.page import blocks
from taiqu.reporting.words import Wording

METER_DAY = (
    *("date", "meter", "role", "source", "import_kwh", "export_kwh", "estimated_kwh"),
    *("multiplier", "import_start", "import_end", "export_start", "export_end"),
)
AREAS_AT_ONCE = 16
Parts = Iterator[tuple[str, Json]]


def part_prefix(kind: str, area: str) -> str:
    return f"{kind}/{quote(area, safe='')}/"


def meter_day_columns(rows: pl.DataFrame, words: Wording) -> list[Json]:
    return blocks.columns(nonempty(rows, METER_DAY), words)


def month_parts(stored: ResultTables, areas: Sequence[str], month: date) -> Parts:
    days = Span(month, (month + timedelta(31)).replace(day=1) - timedelta(1))
    tables = by_key(stored.read("meter_days", areas=areas, days=days), "area")
    for area in filter(tables.__contains__, areas):
        columns = meter_day_columns(in_reading_order(tables[area]), stored.words)
        yield f"{part_prefix('days', area)}{month:%Y-%m}", {"columns": columns}


def day_parts(stored: ResultTables, areas: Sequence[str]) -> Parts:
    """A few areas at a time, their latest month first. Only the months that are taken are read."""
    if "meter_days" not in stored:
        return
    first, last = (np.datetime64(stored.manifest[name], "M") for name in ("first_day", "last_day"))
    for start in range(0, len(areas), AREAS_AT_ONCE):
        for month in np.arange(first, last + 1)[::-1].tolist():
            yield from month_parts(stored, areas[start : start + AREAS_AT_ONCE], month)


def curve_parts(
    stored: ResultTables, areas: Sequence[str], meter: str | None = None, day: date | None = None
) -> Parts:
    """Of every meter of the areas, or of that one."""
    for area in areas:
        if not (curves := read_curves(stored, area, day)):
            continue
        for name in sorted(one for one in curves.meters if meter in (None, one)):
            if figure := blocks.figure(curve_chart(curves.of_meter(name), stored.words)):
                yield f"{part_prefix('curves', area)}{day or ''}/{name}", figure
