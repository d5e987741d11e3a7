"""Files and frames to pieces of the plain tables.

`files` gives sheets of cells, `table` reads their ids, stamps and numbers, and `layouts` arranges
those as plain tables. Headers get their meaning from `headers/glossary.toml`.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import polars as pl

from taiqu.core.messages import InputError, Message
from taiqu.core.settings import ReadingOptions
from taiqu.readers.files.packed import DAMAGE, Member, members, refusing
from taiqu.readers.files.typed import frame_of, typed_sheet
from taiqu.readers.files.workbook import CellGrid, grid_sheets
from taiqu.readers.headers.column import option_of, unit_option
from taiqu.readers.layouts import nem12, read_sheet
from taiqu.readers.piece import InputPart, Piece
from taiqu.readers.questions import refused, unrelated
from taiqu.readers.sheet import InputSheet

WORKBOOK_MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
PARQUET_FAULTS = (pl.exceptions.PolarsError, pl.exceptions.PanicException)


def check_options(options: ReadingOptions) -> None:
    """Refuse names and units that mean nothing, before any file is blamed for them."""
    for each in (
        options,
        *(options.updated(e.model_dump(exclude={"skip"})) for e in options.file.values()),
    ):
        unit_option(each)
        for name in each.column.values():
            option_of(name)


def read_file(path: Path, options: ReadingOptions, name: str | None = None) -> Iterator[InputPart]:
    """Every sheet and zip member is in one part, whether it can be read or not."""
    for file in members(path, name or path.name, options.max_unpacked_gb):
        place = file.places[0] if isinstance(file, InputPart) else file.place
        try:
            if options.skips(place):
                raise unrelated("skipped", place)
            with refusing(place, *DAMAGE):
                yield from [file] if isinstance(file, InputPart) else _parts(file, options)
        except InputError as error:
            yield refused(error, place)


def read_frame(frame: Any, name: str, options: ReadingOptions) -> Iterator[Piece]:
    """From a polars or pandas frame, which is one part."""
    with refusing(name, pl.exceptions.DuplicateError):
        rows = frame_of(frame)
    yield from _sheet_part(typed_sheet(rows.lazy(), name, name), options).pieces


def _parts(file: Member, options: ReadingOptions) -> Iterator[InputPart]:
    magic, suffix = file.start(4), file.name.suffix.lower()
    if not magic:
        raise _empty(file)
    if magic == b"PAR1" or suffix == ".parquet":
        with refusing(file.place, *PARQUET_FAULTS):
            rows = pl.scan_parquet(file.path or file.content(), glob=False, hive_partitioning=False)
            part = _sheet_part(typed_sheet(rows, file.place, file.name.stem), options)
        yield InputPart(part.places, _guarded(part.pieces, file.place, *PARQUET_FAULTS))
    elif magic in WORKBOOK_MAGIC or suffix in (".xlsx", ".xlsm"):
        from taiqu.readers.files.excel import excel_grids

        yield from _grid_parts(file, excel_grids(file), options)
    else:
        yield from _text_parts(file, options)


def _text_parts(file: Member, options: ReadingOptions) -> Iterator[InputPart]:
    from taiqu.readers.files.delimited import text_sheet, top_lines
    from taiqu.readers.files.pages import page_grids
    from taiqu.readers.files.text import text_of

    file_options = options.for_file(file.place)
    text = text_of(file, file_options)
    if text.is_page():
        yield from _grid_parts(file, page_grids(text.parts(), file.place), options)
        return
    top = top_lines(text)
    if not "".join(top).strip():
        raise _empty(file)
    if nem12.is_nem12(top):
        pieces = nem12.read(text.lines(), top, file.place, file_options)
        yield InputPart([file.place], _guarded(pieces, file.place))
    elif sheet := text_sheet(text, top, file_options):
        yield _sheet_part(sheet, options)
    else:
        raise unrelated("no_table", file.place)


def _grid_parts(
    file: Member, grids: Iterable[CellGrid], options: ReadingOptions
) -> Iterator[InputPart]:
    for sheet in grid_sheets(file, grids, options):
        yield sheet if isinstance(sheet, InputPart) else _sheet_part(sheet, options)


def _sheet_part(sheet: InputSheet, options: ReadingOptions) -> InputPart:
    places = list(sheet.titles_by_place) or [sheet.place]
    if options.skips(sheet.place):
        return refused(unrelated("skipped", sheet.place), *places)
    return InputPart(
        places, _guarded(read_sheet(sheet, options.for_file(sheet.place)), sheet.place)
    )


def _guarded(pieces: Iterable[Piece], place: str, *faults: type[BaseException]) -> Iterator[Piece]:
    with refusing(place, *DAMAGE, *faults):
        yield from pieces


def _empty(file: Member) -> InputError:
    if not file.is_table:
        return unrelated("no_table", file.place)
    return InputError(Message("read.empty", file=file.place))
