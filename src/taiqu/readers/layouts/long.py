"""A row per reading."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from taiqu.core.tables import CHANNELS
from taiqu.readers.columns import Column, unit_option
from taiqu.readers.faults import shown
from taiqu.readers.glossary import UNITLESS, Meaning, quantity_in, with_unit
from taiqu.readers.layouts import values as shared
from taiqu.readers.layouts.estimates import Estimates
from taiqu.readers.layouts.kinds import Kinds
from taiqu.readers.numbers import unless_sentinel
from taiqu.readers.piece import EXPORT_KW, Piece
from taiqu.readers.table import Table
from taiqu.readers.timeline import STEP, Timeline


def with_units(table: Table, timeline: Timeline, columns: Sequence[Column]) -> list[Column]:
    """The value columns, each with a unit. One that has none yields to a twin that has."""
    if Kinds.in_rows(table) and (load := table.columns.get("load")):
        return [load]
    found = [column for column in columns if column.name not in UNITLESS]
    stated = unit_option(table.options) or quantity_in(table.sheet.titles)
    for column in (column for column in columns if column.name in UNITLESS):
        twins = (
            ("kvar",) if column.name == "reactive" else ("kw", "kwh", "import_kwh", "supply_kwh")
        )
        if any(c.name in twins and c.meaning.phase == column.meaning.phase for c in found):
            continue
        unit = stated and stated.unit
        if column.name == "reactive":  # It takes the prefix of the active power beside it.
            power = next((c for c in found if c.name == "kw"), None)
            unit = (power.meaning.unit if power else None) or unit
        meaning = with_unit(replace(column.meaning, rank=1), unit) if unit else Meaning(None)
        if meaning.name:
            found.append(column.meant(meaning))
        elif column.name == "load" or not found:
            raise ask_unit(table, timeline, column)
    return found


def unnamed_values(table: Table, timeline: Timeline) -> list[Column]:
    """The one column of numbers in a table whose headers name none, if its unit is known."""
    columns = table.columns
    numeric = [column for column in columns.unknown() if columns.is_numeric(column)]
    if not numeric:
        is_log = not columns.ids and (columns.unknown() or columns.get("unused", "note", "event"))
        if is_log or (columns.ids and table.listing.columns):
            return []
        raise table.refusal("no_values", columns=shared.listed(columns.all))
    if timeline.dates_only and sum(column.header[-1].isdigit() for column in numeric) >= 20:
        raise table.refusal("odd_points", count=len(numeric), columns=shared.listed(numeric))
    stated = [column for column in numeric if column.meaning.unit]
    if len(stated or numeric) == 1:
        column = (stated or numeric)[0]
        given = unit_option(table.options) or quantity_in(table.sheet.titles)
        if unit := column.meaning.unit or (given and given.unit):
            return [column.meant(Meaning(unit.kind, unit, rank=1))]
    raise ask_unit(table, timeline, (stated or numeric)[0])


def ask_unit(table: Table, timeline: Timeline, column: Column) -> Exception:
    code = "ask_column_daily" if timeline.dates_only and timeline.count > 1 else "ask_column"
    return table.refusal(code, column=shown(column.header))


def read(table: Table, timeline: Timeline, values: Sequence[Column]) -> Iterator[Piece]:
    kinds = Kinds(table, needs_repeats=True)
    estimates = Estimates(table, values)
    _check_ids(table, values, kinds)
    plain = all(column.plain and column.name not in shared.ENERGIES for column in values)
    steps = bool(kinds.type) or any(column.name in shared.ENERGIES for column in values)
    chunks = timeline.intervals(values, [*kinds.labels, *estimates.labels], steps)
    for rows in estimates.blanked(chunks):
        rows = shared.owned(table, rows)
        for part, meanings in kinds.split(rows, [column.meaning for column in values]):
            channels = {}
            # Power goes in last, so that it wins over energy for the same interval.
            pairs = sorted(zip(values, meanings, strict=True), key=lambda p: p[1].name != "kwh")
            for column, meaning in pairs:
                value = kinds.converted(pl.col(column.key), meaning)
                if meaning.name in shared.ENERGIES:
                    table.note("energy")
                    value = unless_sentinel(
                        value, value * 60 / pl.col(STEP), table.options.sentinels
                    )
                channel = shared.channel_of(meaning)
                if channel not in (*CHANNELS, EXPORT_KW):
                    raise table.refusal("ask_column", column=shown(column.header))
                channels[channel] = (
                    value if plain else shared.on_primary_side(table, value, channel)
                )
            yield shared.readings(
                table, part.select(*shared.owners(table), "time", **channels), plain
            )
    yield from estimates.pieces()


def _check_ids(table: Table, values: Sequence[Column], kinds: Kinds) -> None:
    """Most stamps coming again with other values means that the meters' column was not found."""
    columns = table.columns
    if "meter" in columns.ids or kinds.labels or table.sheet.sample.height < 4:
        return
    if (rows := table.first_rows(values)) is None:
        return
    keys = [*columns.ids, "time"]
    rows = rows.head(200_000).unique([*keys, *(column.key for column in values)])
    if rows.select(keys).n_unique() < 0.6 * len(rows):
        unknown = [c for c in columns.unknown() if c.index not in table.used]
        texts = [column for column in unknown if not columns.is_numeric(column)]
        header = shown((texts or unknown)[0].header) if unknown else "HEADER"
        raise table.refusal("ask_meter", column=header)
