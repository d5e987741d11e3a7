"""What we use of libraries beyond their stable interfaces. Their versions are capped."""

import openpyxl
import polars as pl
from xlsxwriter import Workbook

from taiqu.engine.cache import scan
from taiqu.engine.results.outward import write_table


def test_enums_are_read_as_text_under_the_schema_of_a_text_column(tmp_path):
    """So parts with different categories read as one table, and can be filtered by id."""
    paths = [tmp_path / "a.parquet", tmp_path / "b.parquet"]
    for path, ids in zip(paths, (["007", "台区"], ["x"]), strict=True):
        write_table(pl.DataFrame({"area": pl.Series(ids, dtype=pl.Enum(ids)), "kw": 1.5}), path)
    assert scan(*paths).collect_schema() == {"area": pl.String, "kw": pl.Float64}
    assert scan(*paths).collect()["area"].to_list() == ["007", "台区", "x"]
    assert scan(*paths).filter(area="台区").collect().rows() == [("台区", 1.5)]


def test_xlsxwriter_stores_a_format_that_no_cell_uses_under_the_index_that_it_gave(tmp_path):
    formats = ["0.0%", "yyyy-mm-dd", "0.000"]
    with Workbook(tmp_path / "a.xlsx") as book:
        book.add_worksheet().write_string(0, 0, "heading", book.add_format({"bold": True}))
        indices = [book.add_format({"num_format": text})._get_xf_index() for text in formats]
    sheet = openpyxl.load_workbook(tmp_path / "a.xlsx").active
    cells = [sheet.cell(2, column + 1) for column in range(len(formats))]
    for cell, index in zip(cells, indices, strict=True):
        cell._style = sheet.parent._cell_styles[index]
    assert [cell.number_format for cell in cells] == formats
