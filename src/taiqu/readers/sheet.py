"""A table as its file holds it, and how its header is found among titles and notes."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise

import polars as pl

from taiqu.core.messages import InputError, Message
from taiqu.core.settings import ReadingOptions
from taiqu.readers.headers.glossary import (
    CELLS,
    Meaning,
    folded,
    key_of,
    meaning_of,
    unit_of,
    units_in,
)
from taiqu.readers.headers.slots import EXCEL_DAY, slots_of

ROW = "#row"  # In each chunk: the row's number in its file, as the user sees it.
OVERFLOW = "#overflow"  # In a chunk of text: the first cell beyond the header.
SOURCE_ROWS = "#source_rows"  # In a reshaped chunk: how many of the file's rows a row stands for.
UNUSED = "#unused"  # In a reshaped chunk: the row holds a quantity that is not used.
TOP_ROWS = 60  # The header must be among these.
MANY_DATES = 7  # No row of values holds so many.
MOST_COLUMNS = 20_000

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_DATE = re.compile(
    rf"(?!{EXCEL_DAY})(\d{{1,4}}|{_MONTH})[-/.年 ](\d\d?|{_MONTH})[-/.月, ]+\d{{1,4}}"
    r"(日.*|[ t]\d\d?[:.].*| ?(to|[-~至到]) ?\d.*|)"
)
COMPACT_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d([0-2]\d([0-5]\d){1,2})?")
# A day or a month as a header, and then perhaps what the column holds.
DATE_HEADER = re.compile(
    rf"(?!{EXCEL_DAY})(?P<date>(\d{{4}}年)?\d\d?月(\d\d?[日号])?|\d\d?[日号]|(19|20)\d\d[01]\d([0-3]\d)?"
    rf"|4\d{{4}}|(\d\d?[- ])?{_MONTH}[- ](\d\d?, )?\d{{4}}"
    r"|(\d{4}[-/.]\d\d?([-/.]\d\d?)?|\d\d?[-/.]\d\d?[-/.]\d{4})([ t]\d\d?:\d\d(:\d\d)?)?)"
    r"份?[ _]?(?P<rest>(\D.*)?)"
)
_CLOCK = re.compile(r"\d\d?:\d\d(:\d\d)?")

TextRows = Sequence[Sequence[str]]
Chunk = tuple[str, pl.DataFrame]
Chunks = Callable[[Collection[int], Collection[int]], Iterator[Chunk]]


@dataclass(frozen=True)
class InputSheet:
    """`chunks(columns, numbers)` gives the rows in parts, each with the place to name in messages.

    A chunk's columns are named by their position. It has at least `columns` and `numbers`; the
    latter may come parsed. It can be called again for another pass.
    """

    place: str  # For messages: the file, and the member or sheet within it.
    name: str  # The id of a table that holds none.
    headers: Sequence[str]
    chunks: Chunks
    sample: pl.DataFrame  # The first rows.
    # For each place that its rows come from: the sheet's name, and the text above its header.
    titles_by_place: Mapping[str, str] = field(default_factory=dict)
    origin: str = "typed"  # Or `text`, or `workbook`.
    meanings: Mapping[int, Meaning] = field(default_factory=dict)  # Of reshaped columns.
    notes: tuple[Message, ...] = ()  # How it was reshaped.

    @property
    def titles(self) -> str:
        return self.titles_by_place.get(self.place, "")

    def __post_init__(self) -> None:
        check_width(len(self.headers), self.place)


@dataclass(frozen=True)
class Heading:
    headers: list[str]
    first_row: int  # Of the data, from 0.
    titles: str
    known: int  # How many of the headers the glossary has.


def check_width(count: int, place: str) -> None:
    if count > MOST_COLUMNS:
        raise InputError(
            Message("read.too_many_columns", file=place, count=count, limit=MOST_COLUMNS)
        )


def is_date(cell: str) -> bool:
    return not cell.replace(".", "", 1).isdigit() and bool(_DATE.fullmatch(folded(cell)))


def date_headers(row: Sequence[str]) -> dict[int, re.Match[str]]:
    """The columns of a table that has one for each date or month, beside a column of ids."""
    matches = {n: DATE_HEADER.fullmatch(folded(cell)) for n, cell in enumerate(row) if cell}
    dates = {
        n: m for n, m in matches.items() if m and (not m["rest"] or meaning_of(m["rest"]).name)
    }
    if len({match["date"] for match in dates.values()}) < 2:
        return {}
    # In a line of export details, a label stands between the dates.
    together = any(a in dates and b in dates for a, b in pairwise(matches))
    names = {meaning_of(row[n]).name for n in matches if n not in dates}
    # Beside a column of stamps, bare numbers are the ids of meters.
    if names & {"time", "date"} and all(match["date"].isdecimal() for match in dates.values()):
        return {}
    written = sum(not match["date"].isdecimal() for match in dates.values())
    has_ids = names & {"meter", "customer", "area", "name"}
    return dates if together and (has_ids or (names and written >= MANY_DATES)) else {}


def footnotes(rows: TextRows) -> str:
    """Lone cells below a table that state a unit."""
    lone = (cells[0] for row in rows if len(cells := [cell for cell in row if cell]) == 1)
    return " ".join(cell for cell in lone if units_in(cell))


def find_heading(top: TextRows, options: ReadingOptions) -> Heading | None:
    """None if the rows have neither a known header nor dates."""
    known = partial(_known, named=set(map(key_of, options.column)))
    width = max(map(len, top), default=0)
    rows = [[cell.strip() for cell in row] + [""] * (width - len(row)) for row in top]
    filled = [sum(map(bool, row)) for row in rows]
    dated = [filled[n] > 1 and _holds_date(row) for n, row in enumerate(rows)]
    # Export details may hold a date too, but a table's rows do so one after another.
    end = next((n for n in range(len(rows) - 3) if all(dated[n : n + 4])), len(rows))
    scores = {n: known(rows[n]) for n in range(end) if filled[n] > 1 and not dated[n]}
    typical = sorted(count for count in filled if count)[sum(map(bool, filled)) // 2 :][:1]
    ranked = [
        (2 * filled[n] > typical[0], score, filled[n], -n) for n, score in scores.items() if score
    ]
    if ranked and (max(ranked)[0] or not any(dated)):
        at = -max(ranked)[3]
    elif any(dated):
        first = next(n for n in range(len(rows)) if dated[n] and (n == end or end == len(rows)))
        at = max((n for n in range(first) if filled[n]), default=-1)
        if at < 0 or filled[at] < max(2, filled[first] - 1):
            return Heading(_invented(rows[first]), first, _joined(rows[:first]), 0)
    else:
        return None
    headers, above, below = rows[at], at, at + 1
    if below < len(rows) and _is_subheader(rows[below], bool(date_headers(headers))):
        headers, below = _merged(headers, rows[below]), below + 1
    elif at and filled[at - 1] > 1 and not dated[at - 1]:
        merged = _merged(rows[at - 1], headers)
        if known(merged) > known(headers) or _is_subheader(headers):
            headers, above = merged, at - 1
    return Heading(headers, below, _joined(rows[:above]), known(headers))


def _known(row: Sequence[str], named: Collection[str]) -> int:
    slots = slots_of(row)
    words = (cell for cell in row if cell and not cell[0].isdigit())
    count = sum(bool(meaning_of(cell).name) or key_of(cell) in named for cell in words)
    return count + 24 * bool(slots or date_headers(row))


def _holds_date(row: Sequence[str]) -> bool:
    return any(map(is_date, row[:TOP_ROWS])) and not date_headers(row[:TOP_ROWS])


def _is_subheader(row: Sequence[str], under_dates: bool = False) -> bool:
    cells = [cell for cell in row if cell]
    if under_dates and all(meaning_of(cell).name for cell in cells):
        return bool(cells)
    words = all(unit_of(cell) or folded(cell) in CELLS["subheaders"] for cell in cells)
    return bool(cells) and (words or bool(slots_of(row) and not any(map(is_date, cells))))


def _merged(upper: Sequence[str], lower: Sequence[str]) -> list[str]:
    """Two header rows as one. A merged cell above spans the empty ones to its right."""
    headers, group = [], ""
    for top, bottom in zip(upper, lower, strict=True):
        group = top or group
        if bottom in ("", "-") or bottom == top:
            headers.append(top)
        elif unit_of(bottom) and top:
            headers.append(
                top if meaning_of(top).unit or "(" in folded(top) else f"{top}({bottom})"
            )
        elif DATE_HEADER.fullmatch(folded(group)) and meaning_of(bottom).name:
            headers.append(f"{group} {bottom}")
        else:
            name, bracket, unit = folded(group).partition("(")
            joined = name + bottom + bracket + unit
            headers.append(joined if meaning_of(joined).name else bottom)
    return headers


def _invented(row: Sequence[str]) -> list[str]:
    return [
        "date" if is_date(cell) else "clock" if _CLOCK.fullmatch(cell) else f"column{n}"
        for n, cell in enumerate(row, 1)
    ]


def _joined(rows: TextRows) -> str:
    return " ".join(cell for row in rows for cell in row if cell)
