"""A row per time, and a column per meter."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from taiqu.core.messages import Message
from taiqu.core.questions import Choice
from taiqu.readers.faults import shown
from taiqu.readers.headers.column import Column, unit_option
from taiqu.readers.headers.glossary import ENERGIES, REVERSE, WEATHER, Meaning, hints_at
from taiqu.readers.ids import RUINED, clean_ids
from taiqu.readers.layouts import periods, registers
from taiqu.readers.layouts import values as shared
from taiqu.readers.layouts.long import ask_unit
from taiqu.readers.numbers import unless_sentinel
from taiqu.readers.piece import PERIOD_KWH, Piece
from taiqu.readers.questions import column_choices, unit_choices
from taiqu.readers.sheet import ROW
from taiqu.readers.table.rows import Table
from taiqu.readers.table.timeline import STEP, Timeline, started, waits_of, with_steps

DIRECTION = r"(?i)[ _-]*((?<![a-z])(im|ex)port(ed)?(?![a-z])|[正反]向(有功)?)[ _-]*"
LOAD_WORDS = "(?i)load|power|total|demand|负荷|功率"  # Only to pick the example in a question.


def meter_columns(table: Table, timeline: Timeline, has_weather: bool) -> list[Column]:
    """The meters' columns with their units, or none if the table is not wide."""
    columns = table.columns
    if "meter" in columns.ids or ("area" in columns.ids and not timeline.within_hour):
        return []
    numeric = [column for column in columns.unknown() if columns.is_numeric(column)]
    stated = [column for column in numeric if column.meaning.unit]
    given = columns.stated() or unit_option(table.options)
    outnumber = given and len(numeric) > max(2, len(columns.each(*WEATHER, "weather")))
    if stated and (has_weather or not given):
        numeric = stated if has_weather or 2 * len(stated) >= len(numeric) else numeric
    elif has_weather and not outnumber:
        return []
    if len(numeric) == 1 and not re.fullmatch(r"(?!column\d).*\d.*", numeric[0].header):
        return _directed(table, [_meant(numeric[0], given)]) if has_weather else []
    if numeric and not given and not all(column.meaning.unit for column in numeric):
        if not timeline.within_hour and not all(c.header[-1].isdigit() for c in numeric):
            raise ask_unit(table, timeline, numeric[0])
        likely = max(numeric, key=lambda column: bool(re.search(LOAD_WORDS, column.header)))
        choices = unit_choices(["kwh"])
        if timeline.within_hour:
            only = Message("read.as_only_load", column=shown(likely.header))
            choices = [*unit_choices(), Choice(only, {"column": {likely.header: "kw"}})]
        raise table.question("ask_wide", choices, likely, *numeric, columns=shared.listed(numeric))
    return _directed(table, [_meant(column, given) for column in numeric])


def read(table: Table, timeline: Timeline, meters: Sequence[Column]) -> Iterator[Piece]:
    table.note("wide", count=len(meters))
    cumulative = registers.is_cumulative(table, meters)
    for name in dict.fromkeys(str(column.name) for column in meters):
        alike = [column for column in meters if column.name == name]
        if name in ENERGIES and cumulative:
            table.note("cumulative", columns=shared.listed(alike))
            for rows in timeline.rows(alike):
                stacked = _stacked(table, rows, alike).rename(
                    {"value": registers.AS_REGISTER[name]}
                )
                yield registers.piece(table, stacked, timeline.dates_only)
        elif name in ENERGIES and timeline.dates_only:
            covered = periods.Periods(table, timeline, alike)
            for rows in timeline.rows(alike):
                stacked, owners = _stacked(table, rows, alike), [*table.columns.ids, "meter"]
                energy = {PERIOD_KWH[name]: pl.col("value")}
                yield periods.piece(table, stacked, covered.bounds(stacked), owners, energy)
        elif timeline.within_hour or (timeline.count == 1 and name not in ENERGIES):
            yield from _curves(table, timeline, alike)
        else:
            raise table.refusal("not_intervals", column=shown(alike[0].header))


def _curves(table: Table, timeline: Timeline, alike: Sequence[Column]) -> Iterator[Piece]:
    table.note("stamps_end" if timeline.ends else "stamps_start")
    waits, is_energy = None, alike[0].name in ENERGIES
    if timeline.ends or is_energy:
        waits = pl.concat(
            waits_of(_stacked(table, rows, alike), ["meter"], ["value"])
            for rows in timeline.rows(alike)
        )
    for rows in timeline.rows(alike):
        stacked, value = _stacked(table, rows, alike), pl.col("value")
        if waits is not None:
            stacked = with_steps(stacked, ["meter"], waits, timeline.step_minutes, ["value"])
            stacked = started(stacked) if timeline.ends else stacked
        if is_energy:
            table.note("energy")
            value = unless_sentinel(value, value * 60 / pl.col(STEP), table.options.sentinels)
        channel = value.alias(shared.channel_of(alike[0].meaning))
        yield shared.readings(table, stacked.select(*table.columns.ids, "meter", "time", channel))


def _meant(column: Column, given: Meaning | None) -> Column:
    unit = column.meaning.unit
    meaning = Meaning(unit.kind, unit, rank=1) if unit else given
    assert meaning
    return column.meant(meaning)


def _directed(table: Table, meters: list[Column]) -> list[Column]:
    """Each column under its meter's id. A meter may have a second column for its export."""
    headers = [
        re.sub(r"\s*[(（\[][^()（）]*[)）\]]$", "", c.header)
        if table.columns.all[c.index].meaning.unit
        else c.header
        for c in meters
    ]
    bare = [re.sub(DIRECTION, " ", header).strip(" _-") for header in headers]
    outward = [b != h and hints_at("export", h) for b, h in zip(bare, headers, strict=True)]
    inward = {name for name, out in zip(bare, outward, strict=True) if not out}
    paired = inward & {name for name, out in zip(bare, outward, strict=True) if out}
    ids = [name if name in paired else header for name, header in zip(bare, headers, strict=True)]
    directed = []
    for column, meter, out in zip(
        meters, clean_ids(pl.Series(ids, dtype=pl.String), totals=False), outward, strict=True
    ):
        if out and (meter not in paired or column.name not in REVERSE):
            choices = column_choices(column.header, ["ignore"])
            raise table.question("ask_export_meter", choices, column)
        if meter == RUINED:
            about = {ROW: [1], "column": [shown(column.header)], "value": [column.header]}
            table.faults.add("ruined_id", table.sheet.place, pl.DataFrame(about))
        elif meter:
            column = column.renamed(REVERSE[str(column.name)]) if out else column
            directed.append(replace(column, header=meter))
    return directed


def _stacked(table: Table, rows: pl.DataFrame, meters: Sequence[Column]) -> pl.DataFrame:
    ids = pl.Series([column.header for column in meters])
    return pl.concat(
        [rows.select(*table.columns.ids, "time")] * len(meters), rechunk=True
    ).with_columns(
        meter=ids.cast(pl.Categorical)[np.repeat(np.arange(len(meters)), len(rows))],
        value=pl.concat([rows[column.key] for column in meters], rechunk=True),
    )
