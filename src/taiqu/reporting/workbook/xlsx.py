"""Workbooks of any length.

XlsxWriter lays out the sheets and their headings. It takes a Python call per cell, which is many
minutes for a city, so polars spells the rows and they are spliced into its sheets.
"""

import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import polars as pl
from xlsxwriter import Workbook
from xlsxwriter.utility import xl_rowcol_to_cell

SHEET_ROWS = 1_048_575  # Excel's limit, less the headings.
CELL_CHARACTERS = 32_767
CHUNK_ROWS = 20_000
EPOCH_SERIAL = 25_569  # 1970-01-01 in Excel's count of days.
ZIP64_CELLS = 30_000_000  # A sheet with more may pass 2 GB. Excel prefers plain entries.
A4 = 9
HEADING = {"bold": True, "font_color": "white", "bg_color": "#1F3A54", "text_wrap": True}
CENTRED = {"align": "center", "valign": "vcenter"}
LINE_POINTS = 17
FILLED_SHARE = 0.9  # Of a wrapped line.
ESCAPES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"} | {
    chr(code): f"_x{code:04X}_" for code in (*range(9), *range(11, 32), 0xFFFE, 0xFFFF)
}
# Text that may need an escape, or whose white space a reader might drop.
DELICATE = r"[&<>\x00-\x1f\x{FFFE}\x{FFFF}]|_x|^\s|\s$|\s\s"


@dataclass(frozen=True)
class ColumnFormat:
    heading: str
    number_format: str
    width: float
    wrap: bool = False
    menu: Sequence[str] = ()  # The values that its cells offer.


@dataclass(frozen=True)
class Sheet:
    name: str
    rows: pl.DataFrame
    formats: Sequence[ColumnFormat]
    ruled: bool = False  # With cell borders, for filling in on paper.


def write_xlsx(path: Path, sheets: Sequence[Sheet]) -> None:
    parts = [part for sheet in sheets for part in _split(sheet)]
    skeleton = io.BytesIO()
    with Workbook(skeleton, {"in_memory": True}) as book:
        styles = [_lay_out(book, part) for part in parts]
    members = {f"xl/worksheets/sheet{n + 1}.xml": n for n in range(len(parts))}
    with ZipFile(skeleton) as source, ZipFile(path, "w", ZIP_DEFLATED, compresslevel=1) as target:
        for name in source.namelist():
            if name not in members:
                target.writestr(name, source.read(name))
                continue
            sheet = parts[members[name]]
            rows = sheet.rows
            before, mark, after = source.read(name).partition(b"</sheetData>")
            extent = f'<dimension ref="A1:{xl_rowcol_to_cell(len(rows), rows.width - 1)}"/>'
            with target.open(name, "w", force_zip64=len(rows) * rows.width > ZIP64_CELLS) as file:
                file.write(re.sub(rb"<dimension [^>]*>", extent.encode(), before))
                file.writelines(_rows_xml(sheet, styles[members[name]]))
                file.write(mark + after)


def _split(sheet: Sheet) -> Iterator[Sheet]:
    for number, start in enumerate(range(0, max(len(sheet.rows), 1), SHEET_ROWS), 1):
        name = sheet.name if number == 1 else f"{sheet.name} ({number})"
        yield Sheet(name, sheet.rows.slice(start, SHEET_ROWS), sheet.formats, sheet.ruled)


def _lay_out(book: Workbook, sheet: Sheet) -> list[int]:
    """The sheet without its rows, and the number of each column's cell style."""
    page, heading = book.add_worksheet(sheet.name), book.add_format(HEADING | CENTRED)
    styles = []
    for column, field in enumerate(sheet.formats):
        look = {"num_format": field.number_format, "text_wrap": field.wrap, "valign": "top"}
        if field.number_format == "@" and not field.wrap:
            look |= {"align": "left", "indent": int(not sheet.ruled)}
        page.set_column(column, column, field.width, book.add_format(look))
        page.write_string(0, column, field.heading, heading)
        if field.menu and len(sheet.rows):
            menu = {"validate": "list", "source": list(field.menu)}
            page.data_validation(1, column, len(sheet.rows), column, menu)
        styles.append(book.add_format(look | {"border": int(sheet.ruled)})._get_xf_index())
    page.set_row(0, 2 * LINE_POINTS + 2)
    page.freeze_panes(1, 0)
    page.autofilter(0, 0, len(sheet.rows), len(sheet.formats) - 1)
    page.set_paper(A4)
    page.set_landscape()
    page.set_margins(0.4, 0.4, 0.6, 0.6)
    page.fit_to_pages(1, 0)
    page.repeat_rows(0)
    page.set_footer("&L&A&R&P / &N")
    return styles


def _rows_xml(sheet: Sheet, styles: Sequence[int]) -> Iterator[bytes]:
    """Each row is joined once, from all its cells' pieces."""
    for number, rows in enumerate(sheet.rows.iter_slices(CHUNK_ROWS)):
        place = pl.int_range(pl.len()) + number * CHUNK_ROWS + 2
        pieces = [pl.format('<row r="{}"{}>', place, _height(sheet))]
        pieces += [piece for cell in zip(rows, styles, strict=True) for piece in _cell(*cell)]
        row = pl.concat_str(*pieces, pl.lit("</row>"), ignore_nulls=True)
        yield rows.select(row.str.join("").cast(pl.Binary)).item()


def _height(sheet: Sheet) -> pl.Expr:
    """Not every spreadsheet makes room for wrapped text. A Chinese character is two wide."""
    lines = [
        (text.len_bytes() + text.len_chars()) // 2 // int(field.width * FILLED_SHARE) + 1
        for name, field in zip(sheet.rows.columns, sheet.formats, strict=True)
        if field.wrap
        for text in [pl.col(name).str]
    ]
    if not lines:
        return pl.lit("")
    points = (pl.max_horizontal(1, *lines) * LINE_POINTS).clip(upper_bound=409)
    return pl.format(' ht="{}" customHeight="1"', points)


def _cell(column: pl.Series, style: int) -> list[pl.Expr]:
    """Text is always an inline string, so it is never taken for a formula or a number."""
    value, kind, before, after = pl.col(column.name), column.dtype, "><v>", "</v>"
    has_blanks = column.has_nulls()
    if kind.is_temporal():
        value = value.dt.epoch("s") / 86_400 + EPOCH_SERIAL
    elif kind.is_float() and not column.is_finite().all():
        value, has_blanks = pl.when(value.is_finite()).then(value), True
    elif kind == pl.Boolean:
        value, before = value.cast(pl.UInt8), ' t="b"><v>'
    elif not kind.is_numeric():
        value, before, after = value.cast(pl.String), ' t="inlineStr"><is><t>', "</t></is>"
        texts = column.cast(pl.String).unique().str
        if (texts.contains(DELICATE) | (texts.len_bytes() > CELL_CHARACTERS)).any():
            value = value.str.head(CELL_CHARACTERS)
            value = value.str.replace_all(r"_(x[0-9A-Fa-f]{4}_)", "_x005F_$1")
            value = value.str.replace_many(ESCAPES)
            before = before.replace("<t>", '<t xml:space="preserve">')
    opening, closing = pl.lit(f'<c s="{style}"{before}'), pl.lit(f"{after}</c>")
    if not has_blanks:
        return [opening, value, closing]
    given = pl.when(value.is_not_null())
    return [given.then(opening).otherwise(pl.lit(f'<c s="{style}"/>')), value, given.then(closing)]
