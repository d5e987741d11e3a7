"""A sheet's columns of values, as numbers in the plain units."""

from collections import defaultdict
from collections.abc import Sequence
from math import isfinite

import polars as pl

from taiqu.core.messages import Message
from taiqu.core.questions import Choice
from taiqu.core.settings import ReadingOptions
from taiqu.readers.faults import Faults, shown
from taiqu.readers.headers.column import Column
from taiqu.readers.headers.glossary import RATIOS, Unit, plain_unit, unit_of
from taiqu.readers.numbers import (
    decimal_shown,
    is_blank,
    is_sentinel,
    last_digit,
    parse_numbers,
    parse_ratios,
    tidy,
    unless_sentinel,
)
from taiqu.readers.questions import question
from taiqu.readers.sheet import ROW
from taiqu.readers.stamps import by_distinct
from taiqu.readers.table.columns import Columns

DECIMAL_CHOICES = [
    Choice(Message("read.as_thousands"), {"decimal": "."}),
    Choice(Message("read.as_decimals"), {"decimal": ","}),
]
TARIFF_SLACK = 1e-4  # Of the total, beyond rounding.


class Quantities:
    """The decimal mark is the option's, or else the first that the cells prove."""

    def __init__(self, columns: Columns, options: ReadingOptions, faults: Faults) -> None:
        self.decimal: str | None = options.decimal
        self._columns, self._sentinels, self._faults = columns, options.sentinels, faults

    def look_at(self, frame: pl.DataFrame, columns: Sequence[Column]) -> None:
        if self.decimal is None and columns:
            self.decimal = decimal_shown(_stacked(frame, columns))

    def read(self, frame: pl.DataFrame, columns: Sequence[Column], place: str) -> pl.DataFrame:
        """The frame with these columns as Float64, and null for a gap."""
        if not columns:
            return frame
        frame = self._numbers(frame, with_parts(columns), place)
        for column in columns:
            if column.parts:
                frame = self._summed(frame, column, place)
        return frame

    def _numbers(self, frame: pl.DataFrame, columns: Sequence[Column], place: str) -> pl.DataFrame:
        worded: dict[Unit | None, list[Column]] = defaultdict(list)
        schema, keys = frame.schema, [column.key for column in columns]
        for column in columns:
            if not schema[column.key].is_numeric():
                worded[_unit(column)].append(column)
        for unit, group in worded.items():
            values, size = self._parsed(frame, group, unit, place), len(frame)
            frame = frame.with_columns(
                values.slice(n * size, size).alias(column.key) for n, column in enumerate(group)
            )
        if any(schema[key] != pl.Float64 for key in keys):
            frame = frame.cast(dict.fromkeys(keys, pl.Float64))
        factors = {unit: self._factor(frame, unit) for unit in set(map(_unit, columns))}
        changes = []
        for column in columns:
            value, unit = pl.col(column.key), _unit(column)
            if (factor := factors[unit]) is not None:
                converted = value * factor + (unit.offset if unit else 0)
                value = unless_sentinel(value, converted, self._sentinels)
            if factor is not None or not isfinite(frame[column.key].sum()):
                changes.append(pl.when(value.is_finite()).then(value))
        return frame.with_columns(changes) if changes else frame

    def _factor(self, frame: pl.DataFrame, unit: Unit | None) -> pl.Expr | None:
        """What takes cells to the plain unit, unless they are in it. A row's own unit wins."""
        factor, column = unit.factor if unit else 1.0, self._columns.unit
        if column and column.key in frame.columns:
            units = {cell: unit_of(cell) for cell in frame[column.key].drop_nulls().unique()}
            by_cell = {
                cell: float(stated.factor)
                for cell, stated in units.items()
                if stated and (unit is None or stated.kind == unit.kind) and stated.factor != factor
            }
            if by_cell:
                return pl.col(column.key).replace_strict(by_cell, default=float(factor))
        return pl.lit(factor) if factor != 1 else None

    def _summed(self, frame: pl.DataFrame, column: Column, place: str) -> pl.DataFrame:
        """With the sum of a column's parts in its place or, if the sheet has it, checked."""
        ids = [name for name in ("area", "meter") if name in frame.columns]
        parts = [pl.col(part.key) for part in column.parts]
        parts = [pl.when(~is_sentinel(part, self._sentinels)).then(part) for part in parts]
        # A tariff that a meter never uses may be empty.
        absent = [p.is_null() & (p.count().over(ids) if ids else p.count()).gt(0) for p in parts]
        whole = ~pl.any_horizontal(absent) & pl.any_horizontal(p.is_not_null() for p in parts)
        summed = pl.when(whole).then(pl.sum_horizontal(parts).round(6))
        if column.index == column.parts[0].index:
            return frame.with_columns(summed.alias(column.key))
        rows = frame.select(ROW, *ids, total=column.key, sum=summed).drop_nulls(["total", "sum"])
        rows = rows.remove(is_sentinel(pl.col("total"), self._sentinels) | (pl.col("sum") == 0))
        slack = len(parts) * last_digit(rows["sum"]) + TARIFF_SLACK * pl.col("total")
        excess = pl.col("sum") - pl.col("total")
        # Where most sums fall short, the sheet only omits a tariff.
        complete = 2 * len(rows.filter(excess < -slack)) <= len(rows)
        rows = rows.filter((excess.abs() if complete else excess) > slack)
        rows = rows.with_columns(column=pl.lit(shown(column.header)))
        self._faults.add("tariffs_differ", place, rows, code="tariffs_differ")
        # Some meters give only their tariffs. Beside an empty total, zeros are no reading.
        total = pl.col(column.key).fill_null(pl.when(summed > 0).then(summed))
        return frame.with_columns(total) if complete and len(parts) > 1 else frame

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
                sheet, sample = self._columns.sheet.place, self._columns.sample_rows(group)
                value = shown(unsure.min())
                raise question("ask_decimal", sheet, DECIMAL_CHOICES, None, sample, value=value)
            if any(column.name in RATIOS for column in group):
                numbers = numbers.fill_null(parse_ratios(text))
            bad = numbers.is_null() & ~is_blank(tidy(text))
            return pl.DataFrame({"value": numbers, "bad": bad})

        parsed = by_distinct(cells[places], parse)
        if len(bad := places.filter(parsed["bad"])):
            headers = pl.Series([shown(column.header) for column in group])
            rows = frame.select(ROW, pl.col("^(area|meter)$"))[bad % len(frame)]
            rows = rows.with_columns(column=headers[bad // len(frame)], value=cells[bad])
            self._faults.add("bad_number", place, rows.sort(ROW, maintain_order=True))
        return values.scatter(places, parsed["value"])


def with_parts(columns: Sequence[Column]) -> list[Column]:
    """These columns, and those that sum to them, each once."""
    return list({c.index: c for column in columns for c in (column, *column.parts)}.values())


def _unit(column: Column) -> Unit | None:
    return column.meaning.unit or plain_unit(column.name)


def _stacked(frame: pl.DataFrame, columns: Sequence[Column]) -> pl.Series:
    return pl.concat([frame[column.key].cast(pl.String) for column in columns], rechunk=True)
