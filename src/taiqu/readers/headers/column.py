"""What a column means, by its header, the options, the title and the columns beside it."""

from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace

from taiqu.core.messages import InputError, Message
from taiqu.core.settings import ReadingOptions
from taiqu.readers.headers import glossary
from taiqu.readers.headers.glossary import (
    CURVES,
    ENDS,
    ENERGIES,
    REGISTERS,
    REVERSE,
    TOTALS,
    Meaning,
    Unit,
    key_of,
    unit_of,
)


@dataclass(frozen=True)
class Column:
    index: int
    header: str
    meaning: Meaning
    # The columns that sum to this one. If the sheet has no total, this is the first of them.
    parts: tuple["Column", ...] = ()

    @property
    def key(self) -> str:
        """Its name in a chunk."""
        return str(self.index)

    @property
    def name(self) -> str | None:
        return self.meaning.name

    @property
    def plain(self) -> bool:
        """Whether it is headed as in the plain tables."""
        return self.meaning.rank == 0

    @property
    def by_option(self) -> bool:
        return self.meaning.rank < 0

    def meant(self, meaning: Meaning) -> "Column":
        return replace(self, meaning=meaning)

    def renamed(self, name: str) -> "Column":
        return self.meant(replace(self.meaning, name=name, rank=1))


def columns_of(
    headers: Sequence[str], titles: str, settled: Mapping[int, Meaning], options: ReadingOptions
) -> list[Column]:
    """`settled` has the meanings of the columns that reshaping made."""
    named = {key_of(header): option_of(name) for header, name in options.column.items()}
    columns = [
        Column(
            n, header, settled.get(n) or named.get(key_of(header)) or glossary.meaning_of(header)
        )
        for n, header in enumerate(headers)
    ]
    return _with_tariffs(_with_stated_units(columns, titles), settled)


def unit_option(options: ReadingOptions) -> Meaning | None:
    if options.unit is None:
        return None
    if (unit := unit_of(options.unit)) is None or unit.kind not in CURVES:
        raise InputError(Message("read.unknown_unit", unit=options.unit))
    return Meaning(unit.kind, unit, rank=1)


def option_of(name: str) -> Meaning:
    if (meaning := glossary.option_meaning(name)) is None:
        raise InputError(Message("read.unknown_name", name=name))
    return meaning


def _with_stated_units(columns: list[Column], titles: str) -> list[Column]:
    """A header with no unit takes that of the title, or else the one that its like all state."""
    titled = glossary.units_in(titles)
    # Beside energies, a title gives their unit and not that of the dial.
    dials = (*ENDS, *REGISTERS) if any(c.name in (*ENERGIES, *TOTALS) for c in columns) else ENDS
    stated: dict[tuple[str, bool], set[Unit]] = defaultdict(set)
    for column in columns:
        if column.name and (unit := column.meaning.unit) and not column.by_option:
            stated[unit.kind, column.name in dials].add(unit)

    def completed(column: Column) -> Column:
        meaning, plain = column.meaning, glossary.plain_unit(column.name)
        if meaning.unit or meaning.rank <= 0 or not plain or plain.kind not in CURVES:
            return column
        alike = stated[plain.kind, column.name in dials]
        unit = None if column.name in dials else titled.get(plain.kind)
        return column.meant(
            replace(meaning, unit=unit or (min(alike) if len(alike) == 1 else None))
        )

    return list(map(completed, columns))


def _with_tariffs(columns: list[Column], settled: Container[int]) -> list[Column]:
    """With the tariff columns as parts of their total."""
    tariffs: dict[str, dict[str, Column]] = {}
    total = None
    for column in columns:
        if tariff := column.meaning.tariff:
            name = (
                str(column.name) if column.index in settled else _total_name(column, total, tariffs)
            )
            tariffs.setdefault(name, {}).setdefault(tariff, column)
        elif column.name in (*ENERGIES, *REGISTERS, *ENDS):
            total = column
    if not tariffs:
        return columns
    columns = [c.meant(Meaning("unused")) if c.meaning.tariff else c for c in columns]
    for name, by_tariff in tariffs.items():
        parts = tuple(by_tariff.values())
        totals = [c for c in columns if c.name == name and not c.meaning.phase]
        if totals:
            total = min(totals, key=lambda column: column.meaning.rank)
            columns[total.index] = replace(total, parts=parts)
        elif len(parts) > 1:
            meaning = replace(parts[0].meaning, name=name, tariff="")
            columns[parts[0].index] = replace(parts[0], meaning=meaning, parts=parts)
    return columns


def _total_name(column: Column, before: Column | None, taken: dict[str, dict[str, Column]]) -> str:
    """Bare tariff headers follow their total, and come twice: forward, and then reverse."""
    name, terms = str(column.name), glossary.terms_of(column.header)
    if terms is None or terms.has("import", "export"):
        return name
    if before and terms.groups <= {"active", "filler"}:
        name = str(before.name)
    elif before and before.name == REVERSE.get(name):
        name = REVERSE[name]
    return REVERSE.get(name, name) if column.meaning.tariff in taken.get(name, ()) else name
