"""The sheets of a workbook or a web page, as tables."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from taiqu.core.messages import InputError, catalogue
from taiqu.core.settings import ReadingOptions
from taiqu.readers.files.packed import Member
from taiqu.readers.headers.glossary import meaning_of, quantity_in, units_in
from taiqu.readers.piece import PIECE_ROWS, InputPart
from taiqu.readers.questions import refused, unrelated
from taiqu.readers.sheet import ROW, TOP_ROWS, InputSheet, find_heading, footnotes

FOOTER_ROWS = 5


@dataclass(frozen=True)
class CellGrid:
    """One sheet's cells as text, or why they are not read."""

    name: str
    cells: pl.DataFrame | InputError
    merged: Sequence[tuple[int, int, int]] = ()  # Downwards: the column, its first row, its last.


@dataclass(frozen=True)
class _Body:
    """The rows below a sheet's header."""

    name: str
    place: str
    headers: Sequence[str]
    titles: str
    rows: pl.DataFrame


def sheet_place(file: str, name: str) -> str:
    return f"{file} [{name}]"


def grid_sheets(
    file: Member, grids: Iterable[CellGrid], options: ReadingOptions
) -> Iterator[InputSheet | InputPart]:
    """Sheets that continue one table are read as one, so that one decision holds for them all."""
    alike: dict[object, list[_Body]] = defaultdict(list)
    grids = list(grids)
    if not grids:
        raise unrelated("no_table", file.place)
    in_report = _is_report([grid.name for grid in grids])
    for grid in grids:
        place = sheet_place(file.place, grid.name)
        try:
            body = _body(grid, place, options.for_file(place), in_report)
        except InputError as error:
            yield refused(error, place)
            continue
        stated = (quantity_in(body.titles), *units_in(body.titles).items(), "反向" in body.titles)
        alike[*body.headers, *stated, *options.entries_for(place)].append(body)
    # A sheet with only its header is a fault only if the whole workbook is so.
    any_rows = any(len(body.rows) for bodies in alike.values() for body in bodies)
    for bodies in alike.values():
        for body in (body for body in bodies if any_rows and not len(body.rows)):
            yield refused(unrelated("no_rows", body.place), body.place)
        bodies = [body for body in bodies if len(body.rows) or not any_rows]
        if _are_different_meters(bodies):
            yield from (_sheet(body.name, [body]) for body in bodies)
        elif bodies:
            yield _sheet(file.name.stem, bodies)


def _body(grid: CellGrid, place: str, options: ReadingOptions, in_report: bool) -> _Body:
    if isinstance(cells := grid.cells, InputError):
        raise cells
    cells.columns = list(map(str, range(cells.width)))
    heading = find_heading(cells.head(TOP_ROWS).fill_null("").rows(), options)
    names = {meaning_of(header).name for header in heading.headers} if heading else set()
    if in_report and not {"case", "outcome"} <= names:
        raise unrelated("own_report", place)
    if heading is None:
        raise unrelated("no_table", place)
    cells = _unmerged(cells, [span for span in grid.merged if span[1] >= heading.first_row])
    rows = cells.with_row_index(ROW, 1).slice(heading.first_row)
    footer = footnotes(rows.drop(ROW).tail(FOOTER_ROWS).fill_null("").rows())
    return _Body(grid.name, place, heading.headers, f"{heading.titles} {grid.name} {footer}", rows)


def _unmerged(cells: pl.DataFrame, merged: Sequence[tuple[int, int, int]]) -> pl.DataFrame:
    """With each merged cell's value in all its rows."""
    spans = pl.DataFrame(merged, dict.fromkeys(("column", "first", "last"), pl.Int64), orient="row")
    spans = spans.filter(
        pl.col("column").is_between(0, cells.width - 1), pl.col("first") < len(cells)
    )
    last = pl.col("last").clip(upper_bound=len(cells) - 1)
    rows = spans.with_columns(row=pl.int_ranges("first", last + 1)).explode("row")
    for (column,), of_column in rows.partition_by("column", as_dict=True).items():
        values = cells[str(column)]
        cells = cells.with_columns(
            values.clone().scatter(of_column["row"], values[of_column["first"]])
        )
    return cells


def _are_different_meters(bodies: Sequence[_Body]) -> bool:
    """With no ids, sheets for the same times can be nothing else."""
    names = [meaning_of(header).name for body in bodies[:1] for header in body.headers]
    stamps = [str(n) for n, name in enumerate(names) if name in ("time", "date", "clock")]
    if not stamps or {"meter", "customer", "area", "name"} & set(names):
        return False
    tops = [body.rows.drop(ROW).head(5) for body in bodies if len(body.rows)]
    same_start = len({top.select(stamps).row(0) for top in tops}) == 1
    return same_start and not all(top.equals(tops[0]) for top in tops)


def _is_report(names: Collection[str]) -> bool:
    ours = {code: set(words.values()) for code, words in catalogue().items() if ".sheet_" in code}
    known = [code for code, words in ours.items() if words.intersection(names)]
    return "report.sheet_about" in known and len(known) > max(1, len(names) / 2)


def _sheet(name: str, bodies: Sequence[_Body]) -> InputSheet:
    def chunks(*_: Collection[int]) -> Iterator[tuple[str, pl.DataFrame]]:
        for body in bodies:
            for chunk in body.rows.iter_slices(PIECE_ROWS // body.rows.width):
                yield body.place, chunk

    sample = pl.concat(body.rows.head(4 * TOP_ROWS) for body in bodies).drop(ROW)
    titles = {body.place: body.titles for body in bodies}
    return InputSheet(bodies[0].place, name, bodies[0].headers, chunks, sample, titles, "workbook")
