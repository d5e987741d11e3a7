"""A sheet's columns of values, as numbers in the plain units."""

from collections import defaultdict
from collections.abc import Sequence
from math import isfinite

import polars as pl

from taiqu.core.messages import InputError, Message
from taiqu.core.settings import ReadingOptions
from taiqu.readers.columns import Column
from taiqu.readers.faults import Faults, shown
from taiqu.readers.glossary import Unit, plain_unit
from taiqu.readers.listing import RATIOS
from taiqu.readers.numbers import (
    decimal_shown,
    is_blank,
    parse_numbers,
    parse_ratios,
    tidy,
    unless_sentinel,
)
from taiqu.readers.sheet import ROW
from taiqu.readers.stamps import by_distinct


class Quantities:
    """The decimal mark is the option's, or else the first that the cells prove."""

    def __init__(self, options: ReadingOptions, faults: Faults) -> None:
        self.decimal: str | None = options.decimal
        self._sentinels, self._faults = options.sentinels, faults

    def look_at(self, frame: pl.DataFrame, columns: Sequence[Column]) -> None:
        if self.decimal is None and columns:
            self.decimal = decimal_shown(_stacked(frame, columns))

    def read(self, frame: pl.DataFrame, columns: Sequence[Column], place: str) -> pl.DataFrame:
        """The frame with these columns as Float64, and null for a gap."""
        if not columns:
            return frame
        worded: dict[Unit | None, list[Column]] = defaultdict(list)
        schema, keys = frame.schema, [column.key for column in columns]
        for column in columns:
            if not schema[column.key].is_numeric():
                worded[column.meaning.unit or plain_unit(column.name)].append(column)
        for unit, group in worded.items():
            values, size = self._parsed(frame, group, unit, place), len(frame)
            frame = frame.with_columns(
                values.slice(n * size, size).alias(column.key) for n, column in enumerate(group)
            )
        frame = frame.cast(dict.fromkeys(keys, pl.Float64))
        changes = []
        for column, total in zip(columns, frame.select(pl.sum(*keys)).row(0), strict=True):
            value, unit = pl.col(column.key), column.meaning.unit
            scaled = unit and (unit.factor, unit.offset) != (1, 0)
            if unit and scaled:
                value = unless_sentinel(value, value * unit.factor + unit.offset, self._sentinels)
            if scaled or not isfinite(total):
                changes.append(pl.when(value.is_finite()).then(value))
        return frame.with_columns(changes) if changes else frame

    def _parsed(
        self, frame: pl.DataFrame, group: list[Column], unit: Unit | None, place: str
    ) -> pl.Series:
        """The cells of some text columns, one column after another."""
        self.look_at(frame, group)
        cells = _stacked(frame, group)
        values = cells.str.strip_chars().cast(pl.Float64, strict=False)
        rest = values.is_null() & cells.is_not_null()
        if self.decimal == ",":
            rest |= cells.str.contains(".", literal=True)
        if not len(places := rest.arg_true()):
            return values

        def parse(text: pl.Series) -> pl.DataFrame:
            numbers = parse_numbers(text, self.decimal or ".", unit)
            unsure = text.filter(numbers.is_not_null() & text.str.contains(","))
            if self.decimal is None and len(unsure):
                raise InputError(Message("read.ask_decimal", file=place, value=shown(unsure.min())))
            if any(column.name in RATIOS for column in group):
                numbers = numbers.fill_null(parse_ratios(text))
            bad = numbers.is_null() & ~is_blank(tidy(text))
            return pl.DataFrame({"value": numbers, "bad": bad})

        parsed = by_distinct(cells[places], parse)
        if len(bad := places.filter(parsed["bad"])):
            column, row = divmod(bad[0], len(frame))
            about = {"row": frame[ROW][row], "column": group[column].header}
            cause = Message("read.bad_number", file=place, value=shown(cells[bad[0]]), **about)
            self._faults.add(cause, len(bad), cells.count())
        return values.scatter(places, parsed["value"])


def _stacked(frame: pl.DataFrame, columns: Sequence[Column]) -> pl.Series:
    return pl.concat([frame[column.key].cast(pl.String) for column in columns], rechunk=True)
