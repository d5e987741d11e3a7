"""Files and frames to pieces of the plain tables.

`files` gives sheets of cells, `Table` reads their ids, stamps and numbers, and `layouts` arranges
those as plain tables. Headers get their meaning from `glossary.toml`.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from taiqu.core.messages import InputError, Message
from taiqu.core.settings import ReadingOptions
from taiqu.readers.files.packed import DAMAGE, SUFFIXES, Member, members, refusing
from taiqu.readers.files.typed import frame_of, typed_sheet
from taiqu.readers.layouts import nem12, read_sheet
from taiqu.readers.piece import Piece

WORKBOOK_MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
PARQUET_FAULTS = (pl.exceptions.PolarsError, pl.exceptions.PanicException)


def is_table_file(path: Path) -> bool:
    """Whether a folder scan should try this file."""
    return path.suffix.lower() in SUFFIXES


def read_file(path: Path, options: ReadingOptions) -> Iterator[Piece]:
    """No pieces from a file of another kind, such as notes; InputError for a faulty table."""
    with refusing(path.name, *DAMAGE):
        for file in members(path, options.max_unpacked_gb):
            yield from _read_member(file, options)


def read_frame(frame: Any, name: str, options: ReadingOptions) -> Iterator[Piece]:
    """From a polars or pandas frame."""
    with refusing(name, pl.exceptions.DuplicateError):
        rows = frame_of(frame)
    return read_sheet(typed_sheet(rows.lazy(), name, name), options)


def _read_member(file: Member, options: ReadingOptions) -> Iterator[Piece]:
    magic, suffix = file.start(4), file.name.suffix.lower()
    if not magic and suffix != ".txt":
        raise InputError(Message("read.empty", file=file.place))
    if magic == b"PAR1" or suffix == ".parquet":
        with refusing(file.place, *PARQUET_FAULTS):
            rows = pl.scan_parquet(file.path or file.content(), glob=False, hive_partitioning=False)
            yield from read_sheet(typed_sheet(rows, file.place, file.name.stem), options)
    elif magic in WORKBOOK_MAGIC or suffix in (".xlsx", ".xlsm"):
        from taiqu.readers.files.workbook import excel_grids, grid_sheets

        for sheet in grid_sheets(file, excel_grids(file), options):
            yield from read_sheet(sheet, options)
    else:
        yield from _read_text(file, options)


def _read_text(file: Member, options: ReadingOptions) -> Iterator[Piece]:
    from taiqu.readers.files.delimited import text_sheet, top_lines
    from taiqu.readers.files.text import text_of
    from taiqu.readers.files.workbook import grid_sheets, html_grids

    if (text := text_of(file, options)) is None:
        return
    if text.is_page():
        for sheet in grid_sheets(file, html_grids(text.parts(), file.place), options):
            yield from read_sheet(sheet, options)
        return
    top = top_lines(text)
    if not "".join(top).strip() and file.name.suffix.lower() != ".txt":
        raise InputError(Message("read.empty", file=file.place))
    if nem12.is_nem12(top):
        yield from nem12.read(text.lines(), top, file.place, options)
    elif found := text_sheet(text, top, options):
        yield from read_sheet(found, options)
