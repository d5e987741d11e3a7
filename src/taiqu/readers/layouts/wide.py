"""A row per time, and a column per meter."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from taiqu.readers.columns import Column, unit_option
from taiqu.readers.faults import shown
from taiqu.readers.glossary import WEATHER, Meaning, quantity_in
from taiqu.readers.ids import clean_ids
from taiqu.readers.layouts import registers
from taiqu.readers.layouts import values as shared
from taiqu.readers.layouts.long import ask_unit
from taiqu.readers.numbers import unless_sentinel
from taiqu.readers.piece import Piece
from taiqu.readers.table import Table
from taiqu.readers.timeline import STEP, Timeline, started, waits_of, with_steps

LOAD_WORDS = "(?i)load|power|total|demand|负荷|功率"  # Only to pick the example in a question.


def meter_columns(table: Table, timeline: Timeline, has_weather: bool) -> list[Column]:
    """The meters' columns with their units, or none if the table is not wide."""
    columns = table.columns
    if "meter" in columns.ids:
        return []
    found = [column for column in columns.unknown() if columns.is_numeric(column)]
    stated = [column for column in found if column.meaning.unit]
    given = quantity_in(table.sheet.titles) or unit_option(table.options)
    outnumber = given and len(found) > max(2, len(columns.each(*WEATHER, "weather")))
    if stated and (has_weather or not given):
        found = stated if has_weather or 2 * len(stated) >= len(found) else found
    elif has_weather and not outnumber:
        return []
    if len(found) == 1 and not re.fullmatch(r"(?!column\d).*\d.*", found[0].header):
        return [] if not has_weather else [_meant(found[0], given)]
    if found and not given and not all(column.meaning.unit for column in found):
        if not timeline.within_hour:
            raise ask_unit(table, timeline, found[0])
        likely = max(found, key=lambda column: bool(re.search(LOAD_WORDS, column.header)))
        raise table.refusal("ask_wide", columns=shared.listed(found), column=shown(likely.header))
    return [_meant(column, given) for column in found]


def read(table: Table, timeline: Timeline, meters: Sequence[Column]) -> Iterator[Piece]:
    table.note("wide", count=len(meters))
    if registers.is_cumulative(table, meters):
        table.note("cumulative", columns=shared.listed(meters))
        for rows in timeline.rows(meters):
            stacked = _stacked(table, rows, meters).rename({"value": "import_kwh"})
            yield registers.piece(stacked, timeline.dates_only)
        return
    if not timeline.within_hour and (timeline.count > 1 or any(c.name == "kwh" for c in meters)):
        raise table.refusal("not_intervals", column=shown(meters[0].header))
    table.note("stamps_end" if timeline.ends else "stamps_start")
    for name in dict.fromkeys(column.name for column in meters):
        own = [column for column in meters if column.name == name]
        waits = None
        if timeline.ends or name == "kwh":
            waits = pl.concat(
                waits_of(_stacked(table, rows, own), ["meter"], ["value"])
                for rows in timeline.rows(own)
            )
        for rows in timeline.rows(own):
            stacked, value = _stacked(table, rows, own), pl.col("value")
            if waits is not None:
                stacked = with_steps(stacked, ["meter"], waits, timeline.step_minutes, ["value"])
                stacked = started(stacked) if timeline.ends else stacked
            if name == "kwh":
                table.note("energy")
                value = unless_sentinel(value, value * 60 / pl.col(STEP), table.options.sentinels)
            channel = value.alias(shared.channel_of(own[0].meaning))
            yield shared.readings(
                table, stacked.select(*table.columns.ids, "meter", "time", channel)
            )


def _meant(column: Column, given: Meaning | None) -> Column:
    unit = column.meaning.unit
    meaning = Meaning(unit.kind, unit, rank=1) if unit else given
    assert meaning
    return column.meant(meaning)


def _stacked(table: Table, rows: pl.DataFrame, meters: Sequence[Column]) -> pl.DataFrame:
    headers = [
        re.sub(r"\s*[(（\[][^()（）]*[)）\]]$", "", c.header)
        if table.columns.all[c.index].meaning.unit
        else c.header
        for c in meters
    ]
    ids = clean_ids(pl.Series(headers), table.sheet.place, headers[0], totals=False)
    return pl.concat(
        [rows.select(*table.columns.ids, "time")] * len(meters), rechunk=True
    ).with_columns(
        meter=ids.cast(pl.Categorical)[np.repeat(np.arange(len(meters)), len(rows))],
        value=pl.concat([rows[column.key] for column in meters], rechunk=True),
    )
