"""Rows that say in a cell what they hold: a phase, a `DATA_TYPE` code, or the quantity in words."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from taiqu.readers.faults import shown
from taiqu.readers.headers.column import Column, unit_option
from taiqu.readers.headers.glossary import CURVES, REGISTERS, UNITLESS, Meaning, with_unit
from taiqu.readers.numbers import tidy, unless_sentinel
from taiqu.readers.questions import column_choices, unit_choices
from taiqu.readers.table.kind_rows import kind_labels, kind_of
from taiqu.readers.table.rows import Table

PHASES = {
    "": ("", "abc", "总", "合", "三", "单", "total", "all", "-"),
    "_a": ("a", "1", "l1", "u"),
    "_b": ("b", "2", "l2", "v"),
    "_c": ("c", "3", "l3", "w"),
    "_n": ("n", "0", "零", "零线", "零序", "中性线"),
}
_POWERS = [(name, phase) for name in ("kw", "kvar") for phase in ("", "_a", "_b", "_c")]
# By what the columns hold. Codes that are absent here, such as reactive energy, are passed over.
TYPE_CODES = {
    "kw": dict(enumerate(_POWERS, 1)),
    "kwh": {1: ("kwh", ""), 5: ("kwh_out", "")},
    "import_kwh": {1: ("import_kwh", ""), 5: ("export_kwh", "")},
}
USED = (*CURVES, "kw_out", "kwh_out", *REGISTERS)


class Kinds:
    def __init__(self, table: Table, in_day_rows: bool) -> None:
        """In a row per reading, words have become columns, and a phase may be mere wiring."""
        self._table, columns = table, table.columns
        self._phase = columns.get("phase")
        self.words = kind_labels(columns) if in_day_rows else []
        self.words += [columns.unit] if columns.unit and in_day_rows else []
        coded = columns.get("data_type")
        self._code = coded if coded not in self.words and (in_day_rows or columns.coded) else None
        keys, sample = [column.key for column in columns.ids.values()], table.sheet.sample
        phase = self._phase if keys and not in_day_rows else None
        if phase and phase.plain and sample.n_unique([*keys, phase.key]) == sample.n_unique(keys):
            self._phase = None
        self.labels = [column for column in (self._phase, self._code, *self.words) if column]

    def split(
        self, rows: pl.DataFrame, values: Sequence[Column]
    ) -> Iterator[tuple[pl.DataFrame, list[Meaning]]]:
        """The rows of each kind in plain units, and what these columns hold in them."""
        meanings = [column.meaning for column in values]
        if not self.labels:
            yield rows, meanings
            return
        keys = [column.key for column in self.labels]
        rows = rows.with_columns(pl.col(keys).cast(pl.String))
        for cells, part in rows.partition_by(keys, as_dict=True).items():
            by_column = dict(zip(self.labels, cells, strict=True))
            kinds = {meaning: self._kind(meaning, by_column) for meaning in set(meanings)}
            if None in kinds.values():
                self._table.note("rows_passed_over", kind=" ".join(map(shown, cells)))
                self._table.set_aside(len(part))
                continue
            held = [kind for meaning in meanings if (kind := kinds[meaning])]
            yield part.with_columns(self._converted(values, held)), held

    def _converted(self, values: Sequence[Column], kinds: Sequence[Meaning]) -> Iterator[pl.Expr]:
        """Where a row's label states a unit of its own."""
        for column, kind in zip(values, kinds, strict=True):
            factor = _factor(kind) / _factor(column.meaning)
            if factor != 1:
                value = pl.col(column.key)
                yield unless_sentinel(value, value * factor, self._table.options.sentinels)

    def _kind(self, meaning: Meaning, cells: dict[Column, str | None]) -> Meaning | None:
        kind = self._coded(meaning, cells[self._code]) if self._code else meaning
        kind = kind and (kind_of(kind, [cells[c] for c in self.words]) if self.words else kind)
        if kind and kind.name in UNITLESS:
            if (
                given := self._table.columns.stated() or unit_option(self._table.options)
            ) is None or not given.unit:
                raise self._table.question("ask_unit", unit_choices(), *self.words)
            kind = with_unit(kind, given.unit)
        if kind is None or kind.name not in USED or kind.tariff:
            return None
        phase = self._phase_of(cells[self._phase]) if self._phase else ""
        if phase is None or (phase == "_n" and kind.name != "amps"):
            return None
        return replace(kind, phase=kind.phase or phase) if kind.name in CURVES else kind

    def _phase_of(self, cell: str | None) -> str | None:
        word = tidy(pl.Series([cell or ""])).str.replace_all(r"相|phase| |\.0$", "").item()
        phase = next((phase for phase, spellings in PHASES.items() if word in spellings), None)
        assert self._phase
        usual = r"^(phase)? ?([abcn0-3]|l[123])(相|\.0)?$"
        if phase is None and not self._table.columns.mostly(self._phase, usual):
            raise self._unknown_code(self._phase, cell)
        return phase

    def _coded(self, meaning: Meaning, cell: str | None) -> Meaning | None:
        assert self._code
        text = (cell or "").strip().removesuffix(".0")
        if text.isdecimal() and meaning.name in TYPE_CODES:
            name, phase = TYPE_CODES[meaning.name].get(int(text), (None, ""))
            return replace(meaning, name=name, phase=phase) if name else None
        codes = self._table.columns.cells(self._code)
        if text.isdecimal() or codes.n_unique() <= 1:
            return meaning
        if self._table.columns.mostly(self._code, r"^\d+(\.0)?$"):
            return None
        raise self._unknown_code(self._code, cell)

    def _unknown_code(self, column: Column, cell: str | None) -> Exception:
        choices = column_choices(column.header, ["ignore"])
        return self._table.question("bad_code", choices, column, value=shown(cell))


def _factor(meaning: Meaning) -> float:
    return meaning.unit.factor if meaning.unit else 1
