"""Sheets that are arranged for the eye, as sheets with one kind of cell in each column."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from typing import Any

import polars as pl

from taiqu.core.messages import InputError, Message
from taiqu.core.settings import ReadingOptions
from taiqu.readers.faults import shown
from taiqu.readers.headers.glossary import (
    ENDS,
    ENERGIES,
    METERED,
    RATIOS,
    REGISTERS,
    TOTALS,
    Meaning,
    key_of,
)
from taiqu.readers.headers.slots import NUMBERED_COUNTS, slots_of
from taiqu.readers.sheet import Chunk, InputSheet
from taiqu.readers.stamps import by_distinct
from taiqu.readers.table.columns import Columns
from taiqu.readers.table.date_columns import MONTH_LABEL, dates_as_rows, title_date
from taiqu.readers.table.kind_rows import kinds_as_columns

SLOT_WORDS = ("period", "interval", "时段", "hh")  # These may also head other things.
_DAY = r"(?:\d{1,4}[-/.年]\d\d?[-/.月]\d{1,4}日?|\d{8})"
_CLOCK = r"\d\d?:\d\d(?::\d\d)?(?:z|[-+]\d\d:\d\d)?(?: ?[ap]m)?"
_PERIOD = (
    rf"(?i)^\s*(?P<start>{_DAY}(?:[ t]{_CLOCK})?)\s*(?:to|--|[-~～至到–—/])\s*"
    rf"(?P<end>{_DAY}(?:[ t]{_CLOCK})?|{_CLOCK})\s*$"
)


def reshaped(columns: Columns, options: ReadingOptions) -> Columns:
    for reshape in (
        _filled_down,
        dates_as_rows,
        _periods_split,
        _slots_as_times,
        _dated_by_title,
        kinds_as_columns,
    ):
        if changed := reshape(columns):
            columns = Columns(changed, options)
    return columns


def _filled_down(columns: Columns) -> InputSheet | None:
    """Cells that were merged downwards, in a file that no longer says so."""
    sheet, meter = columns.sheet, columns.ids.get("meter")
    keys = [*columns.ids.values(), *([columns.when.main] if columns.when else [])]
    if sheet.origin == "typed" or not any(sheet.sample[c.key].has_nulls() for c in keys):
        return None
    written = sheet.sample.remove(pl.all_horizontal(pl.all().is_null()))
    if not (merged := [c for c in keys if not c.plain and _looks_merged(written[c.key])]):
        return None
    # What describes a meter was merged along with its id.
    facts = columns.each("role", *RATIOS, "customer") if meter in merged else []
    anchors = {c.key: c.key for c in merged} | {c.key: str(meter and meter.key) for c in facts}

    def filled(rows: pl.DataFrame) -> pl.DataFrame:
        return rows.with_columns(
            pl.col(key).forward_fill().over(pl.col(anchor).is_not_null().cum_sum())
            for key, anchor in anchors.items()
        )

    def chunks(wanted: Collection[int], numbers: Collection[int]) -> Iterator[Chunk]:
        last = pl.DataFrame()
        for place, rows in sheet.chunks({*wanted, *map(int, anchors)}, numbers):
            cells = filled(pl.concat([last, rows.select(*anchors)], how="diagonal"))
            last = cells.tail(1)
            yield place, rows.with_columns(cells.tail(len(rows)))

    note = Message("read.filled_down", columns=", ".join(shown(c.header) for c in merged))
    return replace(sheet, chunks=chunks, sample=filled(sheet.sample), notes=(*sheet.notes, note))


def _looks_merged(cells: pl.Series) -> bool:
    """Half the cells or more are empty, and none repeats the one above it."""
    if len(cells) < 4 or cells[0] is None or 2 * cells.null_count() < len(cells):
        return False
    return not (cells == cells.shift()).any()


def _periods_split(columns: Columns) -> InputSheet | None:
    """A cell such as `2025-01-01 00:00 to 00:30` gives a start and an end."""
    sheet = columns.sheet
    texts = (c for c in columns.all[:20] if sheet.sample[c.key].dtype == pl.String)
    tops = {c: sheet.sample[c.key].head(5).to_list() for c in texts}
    period = next((c for c in tops if any(re.search(_PERIOD, t or "") for t in tops[c])), None)
    if period is None or not columns.mostly(period, _PERIOD):
        return None
    # A contract's term in an archive, or a billing period beside each day's own date.
    is_archive = columns.get("role", "installed", *RATIOS) and not columns.get(*METERED, *TOTALS)
    if is_archive or (
        columns.when and columns.when.main != period and columns.when.main.name != "month"
    ):
        return None
    end = len(sheet.headers)

    def split(cells: pl.Series) -> pl.DataFrame:
        parts = cells.str.extract_groups(_PERIOD).struct.unnest()
        return parts.select(
            pl.coalesce("start", cells).alias(period.key), pl.nth(1).alias(str(end))
        )

    meanings = {period.index: Meaning("start", rank=-1), end: Meaning("end", rank=1)}
    sheet = _extended(sheet, period.index, lambda _, rows: by_distinct(rows[period.key], split))
    return replace(sheet, meanings={**sheet.meanings, **meanings})


def _slots_as_times(columns: Columns) -> InputSheet | None:
    """Beside a date, a column that numbers the day's intervals, such as 1 to 96."""
    sheet, when = columns.sheet, columns.when
    if when is None or columns.has_times_of_day():
        return None
    unnamed = (c for c in columns.unknown() if key_of(c.header) in SLOT_WORDS)
    likely = (*columns.named("slot"), *when.after[:1], *unnamed)
    if not (slot := next((c for c in likely if columns.mostly(c, r"^\d{1,4}(\.0)?$")), None)):
        return None
    number = pl.col(slot.key).cast(pl.String).str.strip_chars().cast(pl.Float64, strict=False)
    chunks = (rows.select(number.unique()) for _, rows in sheet.chunks([slot.index], ()))
    numbers = pl.concat([sheet.sample.select(number), *chunks]).to_series().drop_nulls().to_list()
    first, last, is_clock = min(numbers), max(numbers), slot in when.after
    if is_clock and last <= 24:  # Hours.
        return None
    if is_clock and 100 <= last <= 2400 and all(n % 100 < 60 for n in numbers):  # 130 for 01:30.
        minutes = (number // 100 * 60 + number % 100).cast(pl.Int64)
    elif first <= 1 and (count := int(last - first + 1)) in NUMBERED_COUNTS:
        minutes = ((number - first) * (1440 // count)).cast(pl.Int64)
    else:
        about = {"column": shown(slot.header), "first": first, "last": last}
        raise InputError(Message("read.odd_slots", file=sheet.place, **about))
    name = slot.name if is_clock and last > 288 else "start"
    clock = pl.format("{}:{}", minutes // 60, (minutes % 60).cast(pl.String).str.zfill(2))
    timed = _extended(sheet, slot.index, lambda *_: [clock.alias(str(len(sheet.headers)))])
    meanings = {slot.index: Meaning("unused"), len(sheet.headers): Meaning(name, rank=-1)}
    headers = ["" if n == slot.index else header for n, header in enumerate(timed.headers)]
    return replace(timed, headers=headers, meanings={**sheet.meanings, **meanings})


def _dated_by_title(columns: Columns) -> InputSheet | None:
    """One day's or month's table, whose date stands in its title or its sheet's name."""
    sheet = columns.sheet
    valued = columns.get(*ENERGIES, *REGISTERS, *ENDS, *TOTALS) or slots_of(sheet.headers)
    if (
        columns.when
        or not valued
        or columns.get("installed")
        or re.search("档案|台账", sheet.titles)
    ):
        return None
    dates = {place: title_date(titles) for place, titles in sheet.titles_by_place.items()}
    if not dates or not all(dates.values()):
        return None
    index, monthly = len(sheet.headers), MONTH_LABEL.fullmatch(str(dates[sheet.place]))
    dated = _extended(sheet, 0, lambda place, _: [pl.lit(dates[place]).alias(str(index))])
    return replace(
        dated,
        meanings={**sheet.meanings, index: Meaning("month" if monthly else "date", rank=1)},
        notes=(*sheet.notes, Message("read.dated_by_title")),
    )


def _extended(
    sheet: InputSheet, needs: int, made: Callable[[str, pl.DataFrame], Any]
) -> InputSheet:
    """With one more column, which is among those that are `made` from each chunk."""

    def chunks(wanted: Collection[int], numbers: Collection[int]) -> Iterator[Chunk]:
        for place, rows in sheet.chunks({*wanted, needs} - {len(sheet.headers)}, numbers):
            yield place, rows.with_columns(made(place, rows))

    sample = sheet.sample.with_columns(made(sheet.place, sheet.sample))
    return replace(sheet, headers=[*sheet.headers, ""], chunks=chunks, sample=sample)
