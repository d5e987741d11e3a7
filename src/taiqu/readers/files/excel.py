"""The cells of an Excel workbook."""

import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from xml.etree import ElementTree

import polars as pl

from taiqu.core.messages import InputError, Message
from taiqu.readers.files.packed import MOST_HELD_GB, Member, check_size, refusing
from taiqu.readers.files.workbook import CellGrid, sheet_place
from taiqu.readers.questions import unrelated
from taiqu.readers.sheet import TOP_ROWS

MOST_CELLS = 50_000_000
EXCEL_DIGITS = 15


def excel_grids(file: Member) -> Iterator[CellGrid]:
    import fastexcel

    content, faults = file.content(), (fastexcel.FastExcelError, pl.exceptions.PanicException)
    archive = zipfile.ZipFile(io.BytesIO(content)) if content.startswith(b"PK") else None
    size = sum(entry.file_size for entry in archive.infolist()) if archive else 0
    check_size(size, MOST_HELD_GB, file.place, "read.too_large_to_hold")
    with refusing(file.place, *faults):
        book = fastexcel.read_excel(content)
    paths = _sheet_paths(archive) if archive else {}
    for name in book.sheet_names:
        place = sheet_place(file.place, name)
        try:
            markup = archive.read(paths[name]) if archive and name in paths else b""
            _check_extent(markup, place)
            with refusing(place, *faults):
                yield _grid(book, name, place, markup)
        except InputError as error:
            yield CellGrid(name, error)


def _grid(book: Any, name: str, place: str, markup: bytes) -> CellGrid:
    # As text: types guessed from the first rows would turn later text into gaps.
    sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
    if sheet.visible != "visible":
        raise unrelated("hidden_sheet", place)
    cells = sheet.to_polars()
    if ids := _id_columns(cells):
        # Read as booleans, only the cells that hold a number have a value.
        kinds = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="boolean").to_polars()
        for index in ids:
            numeric = kinds.to_series(index).is_not_null()
            cells.replace_column(index, _stored_ids(cells.to_series(index), numeric))
    left = sheet.selected_columns[0].absolute_index if cells.width else 0
    tail = markup[max(markup.rfind(b"sheetData>"), 0) :]
    ranges = re.findall(rb'mergeCell ref="([A-Z]+)(\d+):[A-Z]+(\d+)"', tail)
    merged = [(_number(c) - 1 - left, int(a) - 1, int(b) - 1) for c, a, b in ranges if a != b]
    return CellGrid(name, cells, merged)


def _sheet_paths(archive: zipfile.ZipFile) -> dict[str, str]:
    """Where each sheet's markup is. The library does not tell of merged cells or of sizes."""
    with suppress(KeyError, ElementTree.ParseError):
        book, links = (
            ElementTree.fromstring(archive.read(name))
            for name in ("xl/workbook.xml", "xl/_rels/workbook.xml.rels")
        )
        targets = {link.get("Id"): link.get("Target", "").split("xl/")[-1] for link in links}
        paths = {
            sheet.get("name", ""): f"xl/{targets.get(value)}"
            for sheet in book.iterfind("{*}sheets/*")
            for key, value in sheet.items()
            if key.endswith("}id")
        }
        return {name: path for name, path in paths.items() if path in archive.namelist()}
    return {}


def _check_extent(markup: bytes, place: str) -> None:
    """A sheet is held as a full rectangle, so one far-off value can take all memory."""
    stated = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', markup[:4000])
    if stated is None or _number(stated[1]) * int(stated[2]) <= MOST_CELLS:
        return
    letters, rows = b"A", 1
    # The stated size also counts cells that are only formatted.
    for cell in re.finditer(rb'<c r="([A-Z]+)(\d+)"[^>/]*><[vfi]', markup):
        letters, rows = max(letters, cell[1], key=lambda c: (len(c), c)), int(cell[2])
    if _number(letters) * rows > MOST_CELLS:
        corner = f"{letters.decode()}{rows}"
        raise InputError(Message("read.too_many_cells", file=place, cell=corner, limit=MOST_CELLS))


def _number(letters: bytes) -> int:
    """Of a column: 1 for A."""
    return sum((letter - 64) * 26**n for n, letter in enumerate(reversed(letters)))


def _id_columns(cells: pl.DataFrame) -> list[int]:
    """Columns that may hold ids which Excel has taken for numbers, and so rounded or shortened."""
    indexes = []
    for index, column in enumerate(cells):
        if column.head(TOP_ROWS).str.contains(r"^\d{10,}$").any():
            digits = column.filter(column.str.contains(r"^\d+$")).unique()
            rounded = digits.str.contains(rf"^[1-9]\d{{{EXCEL_DIGITS},}}$").any()
            if rounded or digits.str.strip_chars_start("0").is_duplicated().any():
                indexes.append(index)
    return indexes


def _stored_ids(column: pl.Series, numeric: pl.Series) -> pl.Series:
    """A rounded number as Excel shows it. A short one takes the zeros of its twin held as text."""
    numbers = column.filter(numeric).unique()
    padded = column.filter(~numeric & column.str.contains(r"^0\d+$")).unique().sort()
    shown = {text.lstrip("0"): text for text in padded}
    shown |= {n: f"{float(n):.2E}" for n in numbers if n.isdigit() and len(n) > EXCEL_DIGITS}
    return column.replace(shown).zip_with(numeric, column) if shown else column
