"""Which layout a sheet has. Each layout is a module that turns a `Table` into pieces."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import polars as pl

from taiqu.core.settings import ReadingOptions
from taiqu.readers.glossary import CURVES, ENDS, OUTWARD, REGISTERS, TOTALS, UNITLESS, WEATHER
from taiqu.readers.layouts import answers, day_rows, events, long, registers, totals, weather, wide
from taiqu.readers.layouts.estimates import refuse_forecasts
from taiqu.readers.layouts.values import listed
from taiqu.readers.piece import Piece
from taiqu.readers.sheet import Sheet, is_date
from taiqu.readers.slots import slots_of
from taiqu.readers.table import Table
from taiqu.readers.timeline import Timeline

METERED = (*CURVES, *OUTWARD.values(), *UNITLESS, *REGISTERS, *ENDS)


def read_sheet(sheet: Sheet, options: ReadingOptions) -> Iterator[Piece]:
    table = Table(sheet, options)
    if answers.holds_answers(table):
        yield from answers.read(table)
        return
    if sheet.in_report:
        return
    refuse_forecasts(table)
    # The last two are filled while the first is read.
    for piece in chain(_pieces(table), table.listing.pieces(), table.faults.pieces()):
        yield replace(piece, chinese=table.columns.chinese)
    if unused := [c for c in table.columns.all if c.header and c.index not in table.used]:
        table.note("unused", columns=listed(unused))
    yield Piece("problems", pl.DataFrame(), tuple(dict.fromkeys(table.notes)))


def _pieces(table: Table) -> Iterator[Piece]:
    columns, slots = table.columns, slots_of(table.sheet.headers)
    if columns.when is None:
        _read_archive(table, valued=bool(slots))
    elif events.holds_events(table):
        yield from events.read(table)
    elif slots and day_rows.has_dates(table):
        yield from day_rows.read(table, slots)
    else:
        yield from _stamped(table, Timeline(table))


def _stamped(table: Table, timeline: Timeline) -> Iterator[Piece]:
    """One row may hold curves, registers, totals and weather together."""
    columns = table.columns
    values = long.with_units(table, timeline, columns.each(*METERED, *TOTALS))
    has_weather = bool(columns.get(*WEATHER) or (columns.get("weather") and not columns.unknown()))
    if not values and (meters := wide.meter_columns(table, timeline, has_weather)):
        yield from wide.read(table, timeline, meters)
        values = meters
    else:
        values = values or ([] if has_weather else long.unnamed_values(table, timeline))
        counted, energies = registers.split(table, timeline, values)
        summed, curves = totals.split(table, timeline, energies, bool(counted))
        if counted:
            yield from registers.read(table, timeline, counted)
        if summed:
            yield from totals.read(table, timeline, summed)
        if curves:
            yield from long.read(table, timeline, curves)
    if has_weather:
        yield from weather.read(table, timeline, alone=not values)
    elif not values and columns.ids and table.listing.columns:  # An archive with its export date.
        _read_archive(table, valued=False)


def _read_archive(table: Table, valued: bool) -> None:
    columns = table.columns
    lists = bool(columns.ids) and (bool(table.listing.columns) or len(columns.ids) == 2)
    values = columns.each(*METERED, *TOTALS, *WEATHER)
    if sum(map(is_date, table.sheet.headers)) > 2:
        raise table.refusal("dates_across")
    # An archive may state a rated voltage or current, but no table of values lacks its stamps.
    rated = lists and all(not c.plain and c.name in ("volts", "amps", "load") for c in values)
    if valued or (values and not rated):
        raise table.refusal("no_time", columns=listed(columns.all))
    if lists:
        if "meter" not in columns.ids and columns.get("role"):
            raise table.refusal("no_ids", name="meter", columns=listed(columns.all))
        if not sum(map(len, table.rows())):
            raise table.refusal("no_rows")
    elif columns.get("multiplier", "ct", "role", "capacity_kva"):
        name = "area" if columns.get("capacity_kva") else "meter"
        raise table.refusal("no_ids", name=name, columns=listed(columns.all))
    elif columns.ids and (unknown := columns.unknown()):
        raise table.refusal("unknown_table", columns=listed(unknown))
