"""A row per reading."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from taiqu.readers.headers.column import Column, unit_option
from taiqu.readers.headers.glossary import ENERGIES, REGISTERS, UNITLESS, Meaning, with_unit
from taiqu.readers.layouts import values as shared
from taiqu.readers.layouts.estimates import Estimates
from taiqu.readers.layouts.kinds import Kinds
from taiqu.readers.numbers import unless_sentinel
from taiqu.readers.piece import Piece
from taiqu.readers.questions import column_choices
from taiqu.readers.table.rows import Table
from taiqu.readers.table.timeline import STEP, Timeline


def with_units(table: Table, timeline: Timeline, columns: Sequence[Column]) -> list[Column]:
    """The value columns, each with a unit. One that has none yields to a twin that has."""
    known = [column for column in columns if column.name not in UNITLESS]
    for column in (column for column in columns if column.name in UNITLESS):
        twins = ("kvar",) if column.name == "reactive" else ("kw", "kwh", *REGISTERS, "supply_kwh")
        if any(c.name in twins and c.meaning.phase == column.meaning.phase for c in known):
            continue
        stated = table.columns.stated() or unit_option(table.options)
        unit = stated and stated.unit
        if column.name == "reactive":  # It takes the prefix of the active power beside it.
            power = next((c for c in known if c.name == "kw"), None)
            unit = (power.meaning.unit if power else None) or unit
        meaning = with_unit(replace(column.meaning, rank=1), unit) if unit else Meaning(None)
        if meaning.name:
            known.append(column.meant(meaning))
        elif column.name == "load" or not known:
            raise ask_unit(table, timeline, column)
    forward = next((column.meaning.unit for column in known if column.name == "kw"), None)
    return [
        c.meant(replace(c.meaning, unit=forward))
        if c.name == "kw_out" and c.meaning.rank > 0 and not c.meaning.unit
        else c
        for c in known
    ]


def unnamed_values(table: Table, timeline: Timeline) -> list[Column]:
    """The one column of numbers in a table whose headers name none, if its unit is known."""
    columns = table.columns
    numeric = [column for column in columns.unknown() if columns.is_numeric(column)]
    if not numeric:
        return []
    if timeline.dates_only and sum(column.header[-1].isdigit() for column in numeric) >= 20:
        raise table.refusal("odd_points", count=len(numeric), columns=shared.listed(numeric))
    stated = [column for column in numeric if column.meaning.unit]
    if len(stated or numeric) == 1:
        column = (stated or numeric)[0]
        given = columns.stated() or unit_option(table.options)
        # A day's energy under an unknown header might be anything, such as energy billed back.
        settled = timeline.within_hour or not columns.ids or table.options.unit
        if settled and (unit := column.meaning.unit or (given and given.unit)):
            return [column.meant(Meaning(unit.kind, unit, rank=1))]
    raise ask_unit(table, timeline, (stated or numeric)[0])


def ask_unit(table: Table, timeline: Timeline, column: Column) -> Exception:
    if not timeline.dates_only or timeline.count == 1:
        names = ["kw", "w", "mw", "kwh", "kvar", "volts", "amps", "import_kwh", "ignore"]
        return table.question("ask_column", column_choices(column.header, names), column)
    if "meter" in table.columns.ids:
        choices = column_choices(column.header, ("kwh", "import_kwh", "ignore"))
        return table.question("ask_column_per_meter", choices, column)
    names = ["supply_kwh", "supply_mwh", "sales_kwh", "import_kwh", "ignore"]
    return table.question("ask_column_daily", column_choices(column.header, names), column)


def read(table: Table, timeline: Timeline, values: Sequence[Column]) -> Iterator[Piece]:
    kinds, estimates = Kinds(table, in_day_rows=False), Estimates(table, values)
    energies = [column for column in values if column.name in ENERGIES]
    plain = not energies and all(column.plain for column in values)
    # Power goes in last, so that it wins over energy for the same interval.
    values = [*energies, *(column for column in values if column not in energies)]
    chunks = timeline.intervals(values, [*kinds.labels, *estimates.labels], bool(energies))
    for rows in estimates.blanked(chunks):
        for part, meanings in kinds.split(shared.owned(table, rows), values):
            channels = {}
            for column, meaning in zip(values, meanings, strict=True):
                value = pl.col(column.key)
                if meaning.name in ENERGIES:
                    table.note("energy")
                    value = unless_sentinel(
                        value, value * 60 / pl.col(STEP), table.options.sentinels
                    )
                channels[shared.channel_of(meaning)] = value
            yield shared.readings(
                table, part.select(*shared.owners(table), "time", **channels), plain
            )
    yield from estimates.pieces()
