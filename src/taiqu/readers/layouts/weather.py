"""Weather at any step, alone or beside load."""

from collections.abc import Iterator

import polars as pl

from taiqu.readers.headers.glossary import WEATHER, folded
from taiqu.readers.layouts.values import without_sentinels
from taiqu.readers.piece import Piece
from taiqu.readers.table.rows import Table
from taiqu.readers.table.timeline import Timeline

TAKEN = ("area", "meter", "time", "key", "slot", "group", "route")  # By the store's own columns.


def read(table: Table, timeline: Timeline, alone: bool) -> Iterator[Piece]:
    """Only a table that holds nothing else gives its unknown numbers as weather too."""
    columns = table.columns
    known = [
        c for c in columns.each(*WEATHER) if c.plain or c.meaning.unit or _has_numbers(table, c.key)
    ]
    places = [c for c in columns.all if c.name == "temp_c" and c.meaning.rank == 100]
    others = [c for c in columns.all if c.name == "weather"] + (columns.unknown() if alone else [])
    others = [c for c in others if columns.is_numeric(c) and folded(c.header) not in TAKEN]
    others = [
        c for c in others if c.header.strip() not in WEATHER and not c.header.endswith("_unknown")
    ]
    values = list(dict.fromkeys([*known, *places, *others]))
    number = {column: without_sentinels(table, pl.col(column.key)) for column in values}
    drivers = {str(c.name): number[c] for c in known} | {
        c.header.strip(): number[c] for c in others
    }
    if columns.get("temp_c") in places:
        drivers["temp_c"] = pl.mean_horizontal(number[column] for column in places)
        table.note("mean_of_places", count=len(places))
    elif "temp_c" not in drivers and {"temp_max_c", "temp_min_c"} <= set(drivers):
        drivers["temp_c"] = (drivers["temp_max_c"] + drivers["temp_min_c"]) / 2
        table.note("mean_of_extremes")
    humidity = next((c for c in known if c.name == "humidity_pct" and not c.plain), None)
    first = table.first_rows([humidity]) if humidity else None
    if first is not None and (first.select(drivers["humidity_pct"].max()).item() or 100) <= 1.5:
        drivers["humidity_pct"] *= 100
        table.note("humidity_fraction")
    keys = [name for name in columns.ids if name == "area"]
    for rows in timeline.rows(values, strict=False) if drivers else ():
        weather = rows.select(
            *keys, "time", *(value.alias(name) for name, value in drivers.items())
        )
        yield Piece("weather", weather if alone else weather.unique(maintain_order=True))


def _has_numbers(table: Table, key: str) -> bool:
    """A `wind` column may hold words, such as a direction."""
    cells = table.sheet.sample[key].cast(pl.String).drop_nulls()
    return (
        2 * cells.str.contains(r"^\W*\d").sum() >= len(cells)
        or not cells.str.contains(r"\w{2}").any()
    )
