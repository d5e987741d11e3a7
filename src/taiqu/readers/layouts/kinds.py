"""Rows that say in a cell what they hold: a phase, a `DATA_TYPE` code, or the quantity in words."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from taiqu.readers.columns import unit_option
from taiqu.readers.faults import shown
from taiqu.readers.glossary import CURVES, OUTWARD, REGISTERS, Meaning, meaning_of, with_unit
from taiqu.readers.layouts.values import NEUTRAL, phases_of
from taiqu.readers.numbers import unless_sentinel
from taiqu.readers.table import Table

PHASES = ("", "_a", "_b", "_c")
# By what the columns hold. Codes that are absent here, such as reactive energy, are passed over.
TYPE_CODES = {
    "kw": dict(enumerate(((name, phase) for name in ("kw", "kvar") for phase in PHASES), 1)),
    "kwh": {1: ("kwh", ""), 5: ("kwh_out", "")},
    "import_kwh": {1: ("import_kwh", ""), 5: ("export_kwh", "")},
}
KNOWN = (*CURVES, *OUTWARD.values(), *REGISTERS)


class Kinds:
    def __init__(self, table: Table, needs_repeats: bool = False) -> None:
        """With `needs_repeats`, a plain `phase` that never varies within a meter is its wiring."""
        self._table, columns = table, table.columns
        self.phase, self.type = columns.get("phase"), columns.get("data_type")
        if self.type and needs_repeats and not self.in_rows(table):
            self.type = None
        if self.phase and needs_repeats and self.phase.plain:
            keys = [column.key for column in columns.ids.values()]
            sample = table.sheet.sample
            if keys and sample.n_unique([*keys, self.phase.key]) == sample.n_unique(keys):
                self.phase = None
        self.labels = [column for column in (self.phase, self.type) if column]
        self._own_units: set[Meaning] = set()

    @staticmethod
    def in_rows(table: Table) -> bool:
        """Whether a column names the quantity of each row in words."""
        column = table.columns.get("data_type")
        words = table.columns.cells(column).unique() if column else ()
        return any(meaning_of(word).name in (*KNOWN, "load") for word in words)

    def split(
        self, rows: pl.DataFrame, meanings: Sequence[Meaning]
    ) -> Iterator[tuple[pl.DataFrame, list[Meaning]]]:
        """The rows of each kind, and what columns with these meanings hold in them."""
        if not self.labels:
            yield rows, list(meanings)
            return
        keys = [column.key for column in self.labels]
        rows = rows.with_columns(pl.col(keys).cast(pl.String))
        phases = phases_of(self._table, self.phase, rows[self.phase.key]) if self.phase else {}
        for cells, part in rows.partition_by(keys, as_dict=True).items():
            phase = phases[cells[0]] if self.phase else ""
            found = [self._typed(m, cells[-1]) if self.type else m for m in meanings]
            known = [
                replace(m, phase=m.phase or phase) if m.name in CURVES else m for m in found if m
            ]
            if (phase == NEUTRAL and any(m.name != "amps" for m in known)) or len(known) < len(
                found
            ):
                self._table.note("rows_passed_over", kind=" ".join(map(shown, cells)))
            else:
                self._own_units |= {
                    m for m, old in zip(known, meanings, strict=True) if m.unit != old.unit
                }
                yield part, known

    def converted(self, value: pl.Expr, meaning: Meaning) -> pl.Expr:
        """In the plain unit, where the rows state one of their own."""
        if meaning.unit and meaning in self._own_units:
            return unless_sentinel(
                value, value * meaning.unit.factor, self._table.options.sentinels
            )
        return value

    def _typed(self, meaning: Meaning, cell: str | None) -> Meaning | None:
        assert self.type
        text = (cell or "").strip().removesuffix(".0")
        if text.isdecimal() and meaning.name in TYPE_CODES:
            name, phase = TYPE_CODES[meaning.name].get(int(text), (None, ""))
            return replace(meaning, name=name, phase=phase) if name else None
        if text.isdecimal() and meaning.name in KNOWN:
            return meaning
        found = meaning_of(text)
        if found.name in ("load", "reactive"):
            given = unit_option(self._table.options)
            unit = meaning.unit or (given.unit if given else None)
            if unit is None:
                raise self._table.refusal("ask_unit")
            found = with_unit(found, unit)
        if found.name in KNOWN:
            return replace(found, unit=found.unit or meaning.unit)
        if meaning.name in KNOWN and self._table.columns.cells(self.type).n_unique() <= 1:
            return meaning
        if text and not text.isdecimal() and self.in_rows(self._table):
            return None  # Another quantity, such as the power factor.
        raise self._table.refusal("bad_code", column=self.type.header, value=shown(cell))
