"""Excel workbooks, and web pages saved under Excel's name."""

import io
import re
import zipfile
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from html.parser import HTMLParser

import polars as pl

from taiqu.core.messages import InputError, Message, catalogue
from taiqu.core.settings import ReadingOptions
from taiqu.readers.files.packed import MOST_HELD_GB, Member, check_size, refusing
from taiqu.readers.glossary import meaning_of, quantity_in
from taiqu.readers.piece import PIECE_ROWS
from taiqu.readers.sheet import MOST_COLUMNS, ROW, TOP_ROWS, Heading, Sheet, find_heading

MOST_CELLS = 50_000_000
EXCEL_DIGITS = 15

Grids = Iterable[tuple[str, pl.DataFrame]]  # Each sheet's name, and its cells as text.


def excel_grids(file: Member) -> Iterator[tuple[str, pl.DataFrame]]:
    import fastexcel

    content = file.content()
    if content.startswith(b"PK"):
        _check_extent(content, file.place)
    with refusing(file.place, fastexcel.FastExcelError, pl.exceptions.PanicException):
        book = fastexcel.read_excel(content)
        for name in book.sheet_names:
            # As text: types guessed from the first rows would turn later text into gaps.
            cells = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
            for index in _id_columns(cells):
                # Read as booleans, only the cells that hold a number have a value.
                kinds = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="boolean")
                numeric = kinds.to_polars().to_series(index).is_not_null()
                cells.replace_column(index, _stored_ids(cells.to_series(index), numeric))
            yield name, cells


def html_grids(lines: Iterable[str], place: str) -> Grids:
    page, size = _Tables(), 0
    with refusing(place, AssertionError):
        for line in lines:
            check_size(size := size + len(line), MOST_HELD_GB, place, "read.too_large_to_hold")
            page.feed(line)
    for number, table in enumerate(page.tables, 1):
        width = max((max(row, default=-1) + 1 for row in table.values()), default=0)
        rows = [table[n] for n in range(len(table))]
        columns = {
            str(c): pl.Series([row.get(c) for row in rows], dtype=pl.String) for c in range(width)
        }
        yield str(number), pl.DataFrame(columns)


def grid_sheets(file: Member, grids: Grids, options: ReadingOptions) -> Iterator[Sheet]:
    """Sheets that continue one table are read as one, so that one decision holds for them all."""
    alike: dict[object, list[tuple[str, Heading, pl.DataFrame]]] = defaultdict(list)
    grids = list(grids)
    in_report = _is_report([name for name, _ in grids])
    for name, cells in grids:
        cells.columns = list(map(str, range(cells.width)))
        if heading := find_heading(cells.head(TOP_ROWS).fill_null("").rows(), options):
            rows = cells.with_row_index(ROW, 1).slice(heading.first_row)
            kind = (*heading.headers, quantity_in(f"{heading.titles} {name}"))
            alike[kind].append((name, heading, rows))
    # A sheet with only its header is a fault only if the whole workbook is so.
    filled = [parts for parts in alike.values() if any(len(rows) for *_, rows in parts)]
    for parts in filled or alike.values():
        names = [meaning_of(header).name for header in parts[0][1].headers]
        stamps = [str(n) for n, name in enumerate(names) if name in ("time", "date", "clock")]
        openings = {
            rows.select(stamps).head(1).rows()[0] for *_, rows in parts if len(rows) and stamps
        }
        repeats = all(
            rows.drop(ROW).head(5).equals(parts[0][2].drop(ROW).head(5)) for *_, rows in parts
        )
        if len(openings) == 1 and not repeats and not {"meter", "area"} & set(names):
            # With no ids, sheets for the same times can only be different meters.
            yield from (
                replace(_sheet(file, part[0], [part]), in_report=in_report) for part in parts
            )
        else:
            yield replace(_sheet(file, file.name.stem, parts), in_report=in_report)


def _is_report(names: Collection[str]) -> bool:
    ours = {code: set(words.values()) for code, words in catalogue().items() if ".sheet_" in code}
    known = [code for code, words in ours.items() if words.intersection(names)]
    return "report.sheet_about" in known and len(known) > 1


def _sheet(file: Member, name: str, parts: list[tuple[str, Heading, pl.DataFrame]]) -> Sheet:
    def chunks(*_: Collection[int]) -> Iterator[tuple[str, pl.DataFrame]]:
        for title, _heading, rows in parts:
            for chunk in rows.iter_slices(PIECE_ROWS // rows.width):
                yield f"{file.place} [{title}]", chunk

    title, heading, _ = parts[0]
    sample = pl.concat(rows.head(4 * TOP_ROWS) for *_, rows in parts).drop(ROW)
    place, titles = f"{file.place} [{title}]", f"{heading.titles} {title}"
    return Sheet(place, name, heading.headers, chunks, sample, titles, "workbook")


def _check_extent(content: bytes, place: str) -> None:
    """A sheet is held as a full rectangle, so one far-off cell can take all memory."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        size = sum(entry.file_size for entry in archive.infolist())
        check_size(size, MOST_HELD_GB, place, "read.too_large_to_hold")
        for name in archive.namelist():
            with archive.open(name) as part:
                found = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', part.read(4000))
            if found:
                width = sum((c - 64) * 26**n for n, c in enumerate(reversed(found[1])))
                if width * int(found[2]) > MOST_CELLS:
                    cell = (found[1] + found[2]).decode()
                    message = Message(
                        "read.too_many_cells", file=place, cell=cell, limit=MOST_CELLS
                    )
                    raise InputError(message)


def _id_columns(cells: pl.DataFrame) -> list[int]:
    """Columns that may hold ids which Excel has taken for numbers, and so rounded or shortened."""
    found = []
    for index, column in enumerate(cells):
        if column.head(TOP_ROWS).str.contains(r"^\d{10,}$").any():
            digits = column.filter(column.str.contains(r"^\d+$")).unique()
            rounded = digits.str.contains(rf"^[1-9]\d{{{EXCEL_DIGITS},}}$").any()
            if rounded or digits.str.strip_chars_start("0").is_duplicated().any():
                found.append(index)
    return found


def _stored_ids(column: pl.Series, numeric: pl.Series) -> pl.Series:
    """A rounded number as Excel shows it. A short one takes the zeros of its twin held as text."""
    numbers = column.filter(numeric).unique()
    padded = column.filter(~numeric & column.str.contains(r"^0\d+$")).unique().sort()
    shown = {text.lstrip("0"): text for text in padded}
    shown |= {n: f"{float(n):.2E}" for n in numbers if n.isdigit() and len(n) > EXCEL_DIGITS}
    return column.replace(shown).zip_with(numeric, column) if shown else column


class _Tables(HTMLParser):
    """Each table's cells by row and column. A cell that spans rows is repeated in them."""

    def __init__(self) -> None:
        super().__init__()
        self.tables: list[dict[int, dict[int, str]]] = [defaultdict(dict)]
        self.row, self.column, self.rows_spanned = -1, 0, 0

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "table":
            self.tables.append(defaultdict(dict))
            self.row, self.rows_spanned = -1, 0
        elif tag == "tr":
            self.row, self.column, self.rows_spanned = self.row + 1, 0, 0
            self.tables[-1].setdefault(self.row, {})
        elif tag in ("td", "th") and self.row >= 0:
            spans = {key: int(value) for key, value in attrs if value and value.isdecimal()}
            cells = self.tables[-1][self.row]
            while self.column in cells:
                self.column += 1
            self.rows_spanned = min(spans.get("rowspan", 1), 1440)
            for more in range(min(spans.get("colspan", 1), MOST_COLUMNS)):
                cells[self.column + more] = ""
            self.handle_data("")

    def handle_endtag(self, tag: str) -> None:
        if tag in ("td", "th"):
            self.rows_spanned = 0

    def handle_data(self, data: str) -> None:
        for row in range(self.row, self.row + self.rows_spanned):
            cells = self.tables[-1][row]
            cells[self.column] = cells.get(self.column, "") + data
