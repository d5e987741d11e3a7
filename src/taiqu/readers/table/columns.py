"""A sheet's columns by meaning, and which of them say who and when."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from taiqu.core.settings import ReadingOptions
from taiqu.readers.faults import shown
from taiqu.readers.headers import glossary
from taiqu.readers.headers.column import Column, columns_of
from taiqu.readers.headers.glossary import (
    CURVES,
    METERED,
    PATTERN_RANK,
    TOTALS,
    Meaning,
    Unit,
    key_of,
    unit_of,
)
from taiqu.readers.headers.slots import EXCEL_DAY, slots_of
from taiqu.readers.numbers import is_blank, parse_numbers, tidy
from taiqu.readers.sheet import COMPACT_DATE, InputSheet, is_date
from taiqu.readers.stamps import clock_text

STAMPS = ("start", "time", "end", "date", "month", "clock")  # In order of preference.
# Found only in the tables of Chinese utilities' own systems.
CODED_HEADERS = {"phaseflag", "datapointflag", "datawholeflag", "datadate", "papr", "tppq", "lllr"}
SAMPLE_ROWS, SAMPLE_COLUMNS = 5, 8
_DIGITS = re.compile(r"[0-9][0-9 :./-]*[0-9]")  # Most stamps and numbers, which need no tidying.


@dataclass(frozen=True)
class When:
    """A stamp in one column, or spread over several."""

    main: Column  # The day or, in a monthly table, the month.
    before: tuple[Column, ...] = ()  # The year and the month.
    after: tuple[Column, ...] = ()  # The time of day, or the hour and the minute.

    @property
    def columns(self) -> list[Column]:
        return [*self.before, self.main, *self.after]


class Columns:
    def __init__(self, sheet: InputSheet, options: ReadingOptions) -> None:
        self.sheet = sheet
        self._cells: dict[int, pl.Series] = {}
        self.all = columns_of(sheet.headers, sheet.titles, sheet.meanings, options)
        self.coded = bool(CODED_HEADERS & set(map(key_of, sheet.headers)))
        self.chinese = self.coded or bool(re.search("[一-鿿]", "".join(sheet.headers)))
        self.unit = self._unit_column()
        for column in (c for c in self.named("unit") if c != self.unit):  # 单位 is also an office.
            is_office = self.mostly(column, "(所|局|公司|中心|班)\\d*$")
            self.all[column.index] = column.meant(
                Meaning("office" if is_office else None, rank=PATTERN_RANK)
            )
        meter, name = self.get("meter"), self.get("name")
        if meter is None or (key_of(meter.header) == "id" and not meter.by_option):
            meter = self.get("customer") or meter
        # Beside a meter, a bare `name` is the customer's.
        area = self.get("area") or (None if meter and name and name.plain else name)
        self.ids = {name: c for name, c in {"area": area, "meter": meter}.items() if c}
        if meter and not self.get("role"):
            self._find_roles()
        self.when = self._when()
        self.ids = {name: c for name, c in self.ids.items() if not self._counts_rows(c)}

    def get(self, *names: str) -> Column | None:
        """The best column for the first of these names that has one."""
        for name in names:
            if matching := self.named(name):
                return matching[0]
        return None

    def named(self, *names: str) -> list[Column]:
        """Every column for these names, the best first."""
        matching = (column for column in self.all if column.name in names)
        return sorted(
            matching, key=lambda column: (names.index(str(column.name)), column.meaning.rank)
        )

    def each(self, *names: str) -> list[Column]:
        """The best column for each name and phase."""
        best: dict[tuple[str | None, str], Column] = {}
        for column in self.named(*names):
            best.setdefault((column.name, column.meaning.phase), column)
        return sorted(best.values(), key=lambda column: column.index)

    def unknown(self) -> list[Column]:
        """Columns with a header that the glossary lacks."""
        taken = [*(self.when.columns if self.when else ()), self.unit]
        return [c for c in self.all if c.name is None and c.header and c not in taken]

    def stated(self) -> Meaning | None:
        """What a column of units, or else the title, says that the values are."""
        units = map(unit_of, self.cells(self.unit).unique()) if self.unit else ()
        if len(kinds := {unit.kind for unit in units if unit}) == 1:
            return Meaning(kind := kinds.pop(), Unit(kind))
        return glossary.quantity_in(self.sheet.titles)

    def cells(self, column: Column) -> pl.Series:
        """The first cells that are not blank, as tidy text."""
        if column.index not in self._cells:
            text = self.sheet.sample[column.key].cast(pl.String)
            if not all(cell and _DIGITS.fullmatch(cell) for cell in text.to_list()):
                text = (text := tidy(text)).filter(~is_blank(text))
            self._cells[column.index] = text
        return self._cells[column.index]

    def is_numeric(self, column: Column) -> bool:
        """Judged by the first rows; a column that starts empty may hold numbers later."""
        sample = self.sheet.sample[column.key]
        if sample.dtype != pl.String:
            return sample.dtype.is_numeric()
        if 2 * sample.cast(pl.Float64, strict=False).count() > sample.count():
            return True
        cells = self.cells(column)
        counts = (parse_numbers(cells, mark, column.meaning.unit).count() for mark in ".,")
        return 2 * max(counts) >= len(cells)

    def mostly(self, column: Column, pattern: str) -> bool:
        cells = self.cells(column).to_list()
        return 2 * sum(map(bool, map(re.compile(pattern).search, cells))) > len(cells)

    def has_times_of_day(self) -> bool:
        return bool(self.when and self.mostly(self.when.columns[-1], r"[1-9]\d?:\d\d|:[1-5]\d"))

    def sample_rows(
        self, about: Sequence[Column] = (), rows: pl.DataFrame | None = None
    ) -> list[list[str]]:
        """For a question. Text under an unknown header is hidden, since it may be a name."""
        rows = self.sheet.sample if rows is None else rows
        context = [*self.ids.values(), *(self.when.columns if self.when else ())]
        wanted = {c.index: c for c in (*about, *context, *self.each(*METERED, *TOTALS))}
        wanted = {n: c for n, c in wanted.items() if c.key in rows.columns}
        columns = [wanted[index] for index in sorted(list(wanted)[:SAMPLE_COLUMNS])]
        cells = [
            [
                "…" if c.name is None and c not in context and _is_prose(cell) else shown(cell)
                for cell in rows[c.key].head(SAMPLE_ROWS)
            ]
            for c in columns
        ]
        return [[shown(c.header) for c in columns], *map(list, zip(*cells, strict=True))]

    def _find_roles(self) -> None:
        """Under any header, a column of heads and customers holds the roles."""
        for column in self.all[:40]:
            cells = self.sheet.sample[column.key]
            if column.name is None and cells.dtype == pl.String and cells.n_unique() < 12:
                roles = set(map(glossary.role_of, cells.drop_nulls().unique()))
                if {"head", "customer"} <= roles:
                    self.all[column.index] = column.meant(Meaning("role", rank=PATTERN_RANK))

    def _unit_column(self) -> Column | None:
        for column in self.named("unit") + [c for c in self.all[:40] if c.name is None]:
            cells = self.sheet.sample[column.key].drop_nulls().head(20)
            if cells.dtype == pl.String and len(cells):
                units = [unit_of(cell) for cell in cells if column.name or len(cell.strip()) > 1]
                if 2 * sum(bool(unit and unit.kind in CURVES) for unit in units) > len(cells):
                    return column
        return None

    def _when(self) -> When | None:
        named = sorted(self.named(*STAMPS), key=lambda column: not column.by_option)
        clocks = [c for c in named if c.name not in ("date", "month") and self._holds_clocks(c)]
        stamps = [
            c
            for c in named
            if c not in clocks and c.name != "clock"
            if c.meaning.rank < PATTERN_RANK or self._holds_dates(c)
        ]
        if not stamps:  # Under any header, or none.
            others = (c for c in self.all[:20] if c.name in (None, "unused", "note", "clock"))
            stamps = [c for c in others if not c.by_option and self._holds_dates(c)][:1]
            if not stamps or self._is_archive():
                return None
        main, before = stamps[0], self._before(stamps[0])
        # Excel and databases add 00:00 to any date.
        clock = r"[ t](0?[1-9]|[12]\d):" if main.name == "date" else ":"
        if main.name == "month" or any(map(re.compile(clock).search, self.cells(main).to_list())):
            return When(main, before)
        after = clocks[:1] or self._unnamed_clock([*before, main])
        if after and (minute := self.get("minute")) and not self.mostly(after[0], ":"):
            after.append(minute)
        return When(main, before, tuple(after))

    def _before(self, main: Column) -> tuple[Column, ...]:
        """The columns that complete a bare day or month."""
        if not self.mostly(main, r"^\d\d?(\.0)?[月日号]?$|^\d\d?月\d\d?日$|^[a-z]{3,9}$"):
            return ()
        larger = self.get("year" if main.name == "month" or self.mostly(main, "月") else "month")
        if larger is None or larger == main:
            return ()
        return (*self._before(larger), larger) if larger.name == "month" else (larger,)

    def _unnamed_clock(self, day: list[Column]) -> list[Column]:
        """A column of times of day counts if it tells rows apart, unlike the time of a peak."""
        sample, keys = self.sheet.sample, [c.key for c in (*self.ids.values(), *day)]
        for column in (c for c in self.all[:20] if c.name is None and c not in day):
            if self.mostly(column, ":") and self._holds_clocks(column):
                apart = sample.n_unique([*keys, column.key]) > sample.n_unique(keys)
                if apart or self.cells(column).n_unique() == 1:
                    return [column]
        return []

    def _is_archive(self) -> bool:
        """Whether dates under an unknown header are only a detail of a meter or an area."""
        listing = self.get("role", "multiplier", "ct", "capacity_kva", "installed")
        valued = self.get(*CURVES, "load", "import_kwh", "import_end", "supply_kwh", "input_kwh")
        if self.get("installed") and not slots_of(self.sheet.headers):
            return True
        return bool(listing or len(self.ids) == 2) and not valued and len(self.all) < 24

    def _holds_clocks(self, column: Column) -> bool:
        kind = self.sheet.sample[column.key].dtype
        if kind.is_temporal():
            return kind == pl.Time
        if self.mostly(column, rf"^(?!{EXCEL_DAY})\d{{4}}[-/]\d\d?[-/]"):
            return False
        cells = clock_text(self.cells(column))
        return 2 * cells.str.contains(r"^(上午|下午)? ?\d\d?([:时点]|\.0$|$)").sum() > len(cells)

    def _holds_dates(self, column: Column) -> bool:
        cells = self.cells(column).head(20)
        compact = len(cells) > 0 and all(map(COMPACT_DATE.fullmatch, cells))
        return compact or 2 * sum(map(is_date, cells)) > len(cells)

    def _counts_rows(self, column: Column) -> bool:
        """Whether a bare `id` only numbers rows that the other columns tell apart."""
        keys = [*(self.when.columns if self.when else ()), *self.each("area")]
        if column.by_option or key_of(column.header) != "id" or not keys:
            return False
        sample = self.sheet.sample
        numbers = sample[column.key].cast(pl.Int64, strict=False)
        stamps = sample.select(c.key for c in keys)
        return (
            len(sample) > 2 and (numbers.diff() == 1).sum() + 1 == len(sample) == stamps.n_unique()
        )


def _is_prose(cell: object) -> bool:
    return cell is not None and not re.fullmatch(
        r"(?a)[\w.,:+/-]*\d[\w.,:+/%-]*", str(cell).strip()
    )
