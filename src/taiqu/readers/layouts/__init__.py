"""Which layout a sheet has. Each layout is a module that turns a `Table` into pieces."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice

import polars as pl

from taiqu.core.messages import InputError
from taiqu.core.questions import Question, QuestionError
from taiqu.core.settings import ReadingOptions
from taiqu.readers.headers.glossary import METERED, TOTALS, WEATHER, hints_at
from taiqu.readers.headers.slots import slots_of
from taiqu.readers.layouts import (
    answers,
    day_rows,
    events,
    long,
    periods,
    registers,
    totals,
    unknown,
    weather,
    wide,
)
from taiqu.readers.layouts.estimates import refuse_forecasts
from taiqu.readers.layouts.values import listed
from taiqu.readers.piece import Piece
from taiqu.readers.questions import UnrecognisedError, unrelated
from taiqu.readers.sheet import InputSheet
from taiqu.readers.table.columns import Columns
from taiqu.readers.table.reshape import reshaped
from taiqu.readers.table.rows import Table
from taiqu.readers.table.timeline import Timeline

MOST_ROUNDS = 4  # Of questions about one sheet.


def read_sheet(sheet: InputSheet, options: ReadingOptions) -> Iterator[Piece]:
    try:
        yield from _read(sheet, options)
    except QuestionError as error:
        asked, assumed = list(error.questions), options
        latest = asked
        for _ in range(MOST_ROUNDS):  # Reading on, as if they were answered, finds the next ones.
            for question in latest:
                assumed = assumed.updated(question.choices[0].settings)
            known = [question.message for question in asked]
            if not (latest := [q for q in _questions(sheet, assumed) if q.message not in known]):
                break
            asked = asked + latest
        unnamed = assumed.model_copy(update={"column": options.column})
        is_data = unknown.shows_data(Table(reshaped(Columns(sheet, unnamed), unnamed), unnamed))
        raise (QuestionError if is_data else UnrecognisedError)(*asked) from None


def _questions(sheet: InputSheet, options: ReadingOptions) -> Sequence[Question]:
    """Those that come up before the first few pieces."""
    try:
        list(islice(_read(sheet, options), 3))
    except InputError as error:
        return error.questions if isinstance(error, QuestionError) else ()
    return ()


def _table(columns: Columns, options: ReadingOptions) -> Table:
    table = Table(columns := reshaped(columns, options), options)
    valued = bool(
        columns.get(*METERED, *TOTALS, *WEATHER, "event") or slots_of(table.sheet.headers)
    )
    valued |= any(hints_at("energy", column.header) for column in columns.unknown())
    lists_meters = "meter" in columns.ids and columns.get("role", "multiplier", "address")
    if columns.when and lists_meters and not valued and Timeline(table).count == 1:
        columns.when = None  # An archive with the date of its export.
        return Table(columns, options)
    return table


def _read(sheet: InputSheet, options: ReadingOptions) -> Iterator[Piece]:
    is_answers = answers.holds_answers(columns := Columns(sheet, options))
    table = Table(columns, options) if is_answers else _table(columns, options)
    pieces = answers.read(table) if is_answers else _pieces(table)
    # The last two are filled while the first is read.
    for piece in chain(pieces, table.listing.pieces(), table.faults.pieces()):
        yield replace(piece, chinese=table.columns.chinese)
    unused = [c for c in table.columns.all if c.header and c.index not in table.used]
    if unused and not is_answers:
        table.note("unused", columns=listed(unused))
    notes = tuple(dict.fromkeys(table.notes))
    yield Piece("problems", pl.DataFrame(), notes, row_counts=table.row_counts())


def _pieces(table: Table) -> Iterator[Piece]:
    columns, slots = table.columns, slots_of(table.sheet.headers)
    refuse_forecasts(table)
    valued = bool(slots or columns.get(*METERED, "event"))
    if len(columns.named("own_result")) > valued:  # Beside values, one such header may be chance.
        raise unrelated("own_report", table.sheet.place)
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
    elif values := values or ([] if has_weather else long.unnamed_values(table, timeline)):
        unknown.check_ids(table, values)
        counted, values_left = registers.split(table, timeline, values)
        used, values_left = periods.split(table, timeline, values_left, bool(counted))
        summed, curves = totals.split(table, timeline, values_left, bool(counted or used))
        if counted or used or curves:
            unknown.check_multiplier(table, values)
            unknown.check_export(table, values)
        readers = (registers.read, periods.read, totals.read, long.read)
        for read, share in zip(readers, (counted, used, summed, curves), strict=True):
            yield from read(table, timeline, share) if share else ()
    if has_weather:
        yield from weather.read(table, timeline, alone=not values)
    elif not values:  # Archives of several days, or some other list.
        _read_archive(table, valued=False)


def _read_archive(table: Table, valued: bool) -> None:
    columns, listing = table.columns, table.listing
    lists = bool(columns.ids) and (bool(listing.columns) or len(columns.ids) == 2)
    values = [] if columns.when else columns.each(*METERED, *TOTALS, *WEATHER)
    # An archive may state a rated voltage or current, but no table of values lacks its stamps.
    rated = lists and all(not c.plain and c.name in ("volts", "amps", "load") for c in values)
    if valued or (values and not rated):
        undated = table.refusal("no_time", columns=listed(columns.all))
        if not ("meter" in columns.ids and columns.get("role", "multiplier", "ct")):
            raise undated
        table.faults.add_whole(undated.message)  # Its roles and ratios are of use all the same.
    unknown.check_archive_ids(table)
    if columns.ids:
        unknown.check_multiplier(table, [])
    if not lists:
        raise unrelated(
            "unknown_table", table.sheet.place, columns=listed(columns.unknown() or columns.all)
        )
    if not sum(map(len, table.rows())) and not table.faults.first():
        raise table.no_rows()
