"""Rows that say in words what they hold: a quantity, a direction of flow, a tariff or a unit."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import polars as pl

from taiqu.core.messages import Message
from taiqu.readers.faults import shown
from taiqu.readers.headers import glossary
from taiqu.readers.headers.column import Column
from taiqu.readers.headers.glossary import CURVES, METERED, TOTALS, Meaning
from taiqu.readers.headers.slots import slots_of
from taiqu.readers.sheet import SOURCE_ROWS, UNUSED, Chunk, InputSheet
from taiqu.readers.table.columns import Columns

MOST_KINDS = 40  # A column with more different cells than this does not label kinds of value.
NAMED_KINDS = 5
KIND, AGAIN = "#kind", "#again"


def kind_labels(columns: Columns) -> list[Column]:
    """The columns whose cells say what a row holds, such as 电压, 反向 or 峰."""

    def labels_kinds(column: Column) -> bool:
        cells = columns.sheet.sample[column.key]
        if cells.dtype.is_numeric() or len(cells := cells.drop_nulls().unique()) > MOST_KINDS:
            return False
        count = sum(map(_names_kind, cells.cast(pl.String)))
        return count > 0 if column.name else 2 * count > len(cells)

    return [c for c in (*columns.named("data_type"), *columns.unknown()[:20]) if labels_kinds(c)]


def kind_of(column: Meaning, cells: Sequence[str | None]) -> Meaning | None:
    """What a column holds in the rows with these labels. None if they are not used."""
    meaning: Meaning | None = column
    for cell in (cell for cell in cells if cell and cell.strip()):
        unit = glossary.unit_of(cell)
        if meaning and unit and unit.kind in CURVES:  # Its size is for `Quantities` to apply.
            meaning = glossary.with_unit(meaning, glossary.Unit(unit.kind))
        elif meaning:
            meaning = glossary.qualified(meaning, cell)
    return meaning if meaning and meaning.name else None


def kinds_as_columns(columns: Columns) -> InputSheet | None:
    """The rows of one meter and time become one, with a column for each kind."""
    sheet = columns.sheet
    if columns.when is None or slots_of(sheet.headers):
        return None
    labels, values = kind_labels(columns), columns.each(*METERED)
    if not values and len(numeric := list(filter(columns.is_numeric, columns.unknown()[:3]))) == 1:
        values = numeric
    if columns.unit and any(column.name in (None, "load") for column in values):
        labels.append(columns.unit)
    if not labels or not values or not (pivot := _Pivot(columns, labels, values)).sources:
        return None
    replaced = {column.index for column in (*labels, *values) if column != columns.unit}
    meanings = dict.fromkeys(replaced, Meaning("unused"))
    meanings |= dict(enumerate(pivot.sources, len(sheet.headers)))
    unused = (Message("read.rows_passed_over", kind=kind) for kind in pivot.unused[:NAMED_KINDS])
    return replace(
        sheet,
        headers=[
            *("" if n in replaced else h for n, h in enumerate(sheet.headers)),
            *pivot.headers,
        ],
        chunks=pivot.chunks,
        sample=pivot.widened(sheet.sample).drop(UNUSED, SOURCE_ROWS),
        meanings={**sheet.meanings, **meanings},
        notes=(*sheet.notes, *unused),
    )


class _Pivot:
    """A kind is one combination of the labels' cells, and has a number."""

    def __init__(self, columns: Columns, labels: list[Column], values: list[Column]) -> None:
        assert columns.when
        self._sheet, self._labels = columns.sheet, [column.key for column in labels]
        self._values = [column.index for column in values]
        loose = (*METERED, *TOTALS, "data_type", "unused", "note", "clock", None)
        keys = (
            *columns.when.columns,
            columns.unit,
            *(c for c in columns.all if c.name not in loose),
        )
        self._keys = list(dict.fromkeys(column.key for column in keys if column))
        self._kinds = self._all_kinds()
        # For each new column: by the old column that it draws on, the kinds of row.
        self.sources: dict[Meaning, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        self.headers: list[str] = []
        self.unused: list[str] = []
        self._used: list[int] = []
        by_tariff = self._repeats_times() or not columns.has_times_of_day()
        for kind, *cells in self._kinds.iter_rows():
            words = " ".join(map(shown, filter(None, cells)))
            meant = [(c, m) for c in values if (m := kind_of(c.meaning, cells))]
            for column, meaning in meant:
                # On a curve with one row for each time, a tariff only tells the time of day.
                meaning = replace(meaning, rank=1, tariff=meaning.tariff if by_tariff else "")
                self.headers += [f"{column.header} [{words}]"] * (meaning not in self.sources)
                self.sources[meaning][column.key].append(kind)
            self._used += [kind] * bool(meant)
            self.unused += [words] * bool(words and not meant)

    def chunks(self, wanted: Collection[int], numbers: Collection[int]) -> Iterator[Chunk]:
        old = {n for n in wanted if n < len(self._sheet.headers)}
        old |= {*map(int, self._keys + self._labels), *self._values}
        chunks = self._sheet.chunks(old, self._values if numbers else ())
        summed = any(meaning.tariff or meaning.name in TOTALS for meaning in self.sources)
        for place, rows in _whole(chunks) if summed else chunks:
            yield place, self.widened(rows)

    def widened(self, rows: pl.DataFrame) -> pl.DataFrame:
        rows, kind = rows.cast(dict.fromkeys(self._labels, pl.String)), pl.col(KIND)
        rows = rows.join(self._kinds, self._labels, "left", nulls_equal=True, maintain_order="left")
        spread = {
            str(number): pl.coalesce(
                pl.when(kind.is_in(kinds)).then(key) for key, kinds in old.items()
            )
            for number, old in enumerate(self.sources.values(), len(self._sheet.headers))
        }
        rows = rows.with_columns(
            (~kind.is_in(self._used)).fill_null(True).alias(UNUSED),
            # A repeated row stays a row of its own, so that the two can be compared.
            pl.int_range(pl.len()).over(*self._keys, KIND).alias(AGAIN),
            *([] if SOURCE_ROWS in rows.columns else [pl.lit(1.0).alias(SOURCE_ROWS)]),
            **spread,
        )
        groups = rows.group_by(*self._keys, UNUSED, AGAIN, maintain_order=True)
        firsts = pl.exclude(SOURCE_ROWS, KIND).drop_nulls().first()
        return groups.agg(firsts, pl.sum(SOURCE_ROWS)).drop(AGAIN)

    def _all_kinds(self) -> pl.DataFrame:
        chunks = (rows for _, rows in self._sheet.chunks(list(map(int, self._labels)), ()))
        cells = (
            r.select(self._labels).cast(pl.String).unique() for r in (self._sheet.sample, *chunks)
        )
        return pl.concat(cells).unique().sort(pl.all()).head(10 * MOST_KINDS).with_row_index(KIND)

    def _repeats_times(self) -> bool:
        sample = self._sheet.sample
        return sample.n_unique(list({*self._keys, *self._labels})) > sample.n_unique(self._keys)


def _names_kind(cell: str) -> bool:
    if cell.isascii() and (len(cell.strip()) < 2 or cell.strip()[-1].isdigit()):
        return False  # U or T1 is more likely an id.
    terms = glossary.terms_of(cell)
    directed = terms and (terms.tariff or terms.has("import", "export"))
    return bool(directed) or glossary.meaning_of(cell).name in (*METERED, *TOTALS)


def _whole(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    """Each place's rows at once, since those that belong together may lie far apart."""
    by_place: dict[str, list[pl.DataFrame]] = defaultdict(list)
    for place, rows in chunks:
        by_place[place].append(rows)
    return ((place, pl.concat(parts, how="vertical_relaxed")) for place, parts in by_place.items())
