"""Web pages and Excel's 2003 XML, which servers export under the name of a workbook."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from html.parser import HTMLParser

import polars as pl

from taiqu.readers.files.packed import MOST_HELD_GB, check_size, refusing
from taiqu.readers.files.workbook import CellGrid
from taiqu.readers.sheet import MOST_COLUMNS

MOST_ROWS_SPANNED = 5000


def page_grids(parts: Iterable[str], place: str) -> Iterator[CellGrid]:
    page, size = _TableParser(), 0
    with refusing(place, AssertionError):
        for part in parts:
            check_size(size := size + len(part), MOST_HELD_GB, place, "read.too_large_to_hold")
            page.feed(part)
    tables = [(name, table) for name, table in page.tables if table]
    for number, (name, table) in enumerate(tables, 1):
        width = max((max(row, default=-1) + 1 for row in table.values()), default=0)
        rows = [table[n] for n in range(len(table))]
        cells = ([row.get(column) or None for row in rows] for column in range(width))
        yield CellGrid(
            name or str(number),
            pl.DataFrame(
                [pl.Series(str(n), column_cells, pl.String) for n, column_cells in enumerate(cells)]
            ),
        )


class _TableParser(HTMLParser):
    """Each table's name, and its cells by row and column. A cell that spans rows is in each."""

    def __init__(self) -> None:
        super().__init__()
        self.tables: list[tuple[str, dict[int, dict[int, str]]]] = [("", defaultdict(dict))]
        self.name, self.row, self.column, self.rows_spanned = "", -1, 0, 0

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        tag, given = tag.removeprefix("ss:"), {key.removeprefix("ss:"): v or "" for key, v in attrs}
        if tag == "worksheet":
            self.name = given.get("name", "")
        elif tag == "table":
            self.tables.append((self.name, defaultdict(dict)))
            self.row, self.rows_spanned = -1, 0
        elif tag in ("tr", "row"):
            self.row, self.column, self.rows_spanned = self.row + 1, 0, 0
            self.tables[-1][1].setdefault(self.row, {})
        elif tag in ("td", "th", "cell") and self.row >= 0:
            self._open_cell({key: int(value) for key, value in given.items() if value.isdecimal()})

    def handle_endtag(self, tag: str) -> None:
        if tag.removeprefix("ss:") in ("td", "th", "cell", "data"):
            self.rows_spanned = 0

    def handle_data(self, data: str) -> None:
        for row in range(self.row, self.row + self.rows_spanned):
            cells = self.tables[-1][1][row]
            cells[self.column] = cells.get(self.column, "") + data

    def _open_cell(self, sizes: dict[str, int]) -> None:
        cells = self.tables[-1][1][self.row]
        self.column = max(self.column, min(sizes.get("index", 0), MOST_COLUMNS) - 1)
        while self.column in cells:
            self.column += 1
        down, across = sizes.get("mergedown", 0) + 1, sizes.get("mergeacross", 0) + 1
        self.rows_spanned = min(sizes.get("rowspan", down), MOST_ROWS_SPANNED)
        for more in range(min(sizes.get("colspan", across), MOST_COLUMNS)):
            cells[self.column + more] = ""
        self.handle_data("")
