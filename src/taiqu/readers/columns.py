"""A sheet's columns by meaning, and which of them say who and when."""

import re
from dataclasses import dataclass, replace

import polars as pl

from taiqu.core.messages import InputError, Message
from taiqu.core.settings import ReadingOptions
from taiqu.readers.glossary import CURVES, Meaning, key_of, meaning_of, option_meaning, unit_of
from taiqu.readers.numbers import is_blank, parse_numbers, tidy
from taiqu.readers.sheet import Sheet, is_date
from taiqu.readers.stamps import clock_text

STAMPS = ("start", "time", "end", "date", "month")  # In order of preference.


# Found only in the tables of Chinese utilities' own systems.
CODED_HEADERS = {"phaseflag", "datapointflag", "datawholeflag", "datadate", "papr", "tppq", "lllr"}


@dataclass(frozen=True)
class Column:
    index: int
    header: str
    meaning: Meaning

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


@dataclass(frozen=True)
class When:
    """A stamp in one column, or split over two: a date and a time of day, or a year and a month."""

    main: Column
    second: Column | None = None

    @property
    def columns(self) -> list[Column]:
        return [self.main, *filter(None, [self.second])]


class Columns:
    def __init__(self, sheet: Sheet, options: ReadingOptions) -> None:
        self.sheet = sheet
        named = {key_of(header): _option(name) for header, name in options.column.items()}
        self.all = [
            Column(index, header, named.get(key_of(header)) or meaning_of(header))
            for index, header in enumerate(sheet.headers)
        ]
        self.coded = bool(CODED_HEADERS & set(map(key_of, sheet.headers)))
        self.chinese = self.coded or bool(re.search("[一-鿿]", "".join(sheet.headers)))
        self.when = self._when()
        meter, name = self.get("meter"), self.get("name")
        if meter is None or (key_of(meter.header) == "id" and not meter.by_option):
            meter = self.get("customer") or meter
        # Beside a meter, a bare `name` is the customer's.
        ids = {
            "area": self.get("area") or (None if meter and name and name.plain else name),
            "meter": meter,
        }
        self.ids = {
            name: column for name, column in ids.items() if column and not self._counts_rows(column)
        }

    def get(self, *names: str) -> Column | None:
        """The best column for the first of these names that has one."""
        for name in names:
            if found := [column for column in self.all if column.name == name]:
                return min(found, key=lambda column: column.meaning.rank)
        return None

    def each(self, *names: str) -> list[Column]:
        """The best column for each name and phase."""
        best: dict[tuple[str | None, str], Column] = {}
        for column in sorted(self.all, key=lambda column: column.meaning.rank):
            if column.name in names:
                best.setdefault((column.name, column.meaning.phase), column)
        return sorted(best.values(), key=lambda column: column.index)

    def unknown(self) -> list[Column]:
        """Columns with a header that the glossary lacks."""
        stamps = self.when.columns if self.when else []
        return [c for c in self.all if c.name is None and c.header and c not in stamps]

    def cells(self, column: Column) -> pl.Series:
        """The first cells that are not blank, as tidy text."""
        text = tidy(self.sheet.sample[column.key])
        return text.filter(~is_blank(text))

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

    def _when(self) -> When | None:
        found = [column for name in (*STAMPS, "clock") if (column := self.get(name))]
        found.sort(key=lambda column: not column.by_option)
        clocks = [c for c in found if c.name not in ("date", "month") and self._holds_clocks(c)]
        stamps = [column for column in found if column not in clocks and column.name != "clock"]
        if not stamps:  # Under any header, or none.
            others = (c for c in self.all[:20] if c.name in (None, "unused", "note", "clock"))
            stamps = [c for c in others if not c.by_option and self._holds_dates(c)][:1]
            if not stamps or self._is_archive():
                return None
        main = stamps[0]
        if main.name == "month" and (year := self.get("year")):
            short = self.cells(main).str.contains(r"^\d\d?(\.0)?月?$").any()
            return When(year, main) if short else When(main)
        # Excel and databases add 00:00 to any date.
        clock = r"[ t](0?[1-9]|[12]\d):" if main.name == "date" else ":"
        timed = not clocks or self.cells(main).str.contains(clock).any()
        return When(main) if timed else When(main, clocks[0])

    def _is_archive(self) -> bool:
        """Whether dates under an unknown header are only a detail of a meter or an area."""
        listing = self.get("role", "multiplier", "ct", "capacity_kva", "installed")
        listing = listing or (self.get("meter", "customer") and self.get("area"))
        valued = self.get(*CURVES, "load", "import_kwh", "import_end", "supply_kwh")
        return bool(listing) and not valued and len(self.all) < 24

    def _holds_clocks(self, column: Column) -> bool:
        kind = self.sheet.sample[column.key].dtype
        if kind.is_temporal():
            return kind == pl.Time
        cells = clock_text(self.cells(column))
        return 2 * cells.str.contains(r"^(上午|下午)? ?\d\d?([:时点]|$)").sum() > len(cells)

    def _holds_dates(self, column: Column) -> bool:
        cells = self.cells(column).head(20)
        return 2 * sum(map(is_date, cells)) > len(cells)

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


def unit_option(options: ReadingOptions) -> Meaning | None:
    if options.unit is None:
        return None
    if (unit := unit_of(options.unit)) is None or unit.kind not in CURVES:
        raise InputError(Message("read.unknown_unit", unit=options.unit))
    return Meaning(unit.kind, unit, rank=1)


def _option(name: str) -> Meaning:
    if (meaning := option_meaning(name)) is None:
        raise InputError(Message("read.unknown_name", name=name))
    return meaning
