"""Tables as files that a spreadsheet opens."""

import csv
import shutil
import subprocess
from datetime import date, datetime

import openpyxl
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from taiqu.reporting.workbook import xlsx
from taiqu.reporting.workbook.exports import export

AT_RISK = ["=1+1", "+1", "-2", "@SUM(A1)", "0012345678", "331000000000000000001", "1-2", "1E5"]
AT_RISK += ["Mar-1", "TRUE", "2018年1月1日", "3.10"]
SAFE = ["<script>alert(1)</script>", "东湖村1号台区", 'a,"b"', "A001", "12345", "high", "may"]
TEXTS = pl.DataFrame({"area": AT_RISK + SAFE})


def cells(path, sheet=0):
    return list(openpyxl.load_workbook(path).worksheets[sheet].iter_rows())


def test_csv_guards_only_text_that_a_spreadsheet_would_change(tmp_path):
    export(TEXTS.with_columns(kw=-1.5).lazy(), tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    with (tmp_path / "t.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["area"] for row in rows] == ["\t" + text for text in AT_RISK] + SAFE
    assert {row["kw"] for row in rows} == {"-1.5"}


@pytest.mark.skipif(not shutil.which("soffice"), reason="needs LibreOffice")
def test_a_real_spreadsheet_shows_the_same_text(tmp_path):
    export(TEXTS.lazy(), tmp_path / "from-csv.csv")
    export(TEXTS.lazy(), tmp_path / "from-xlsx.xlsx")
    (tmp_path / "bare.csv").write_text("area\n=1+1\n0012345678\n")
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    command = [shutil.which("soffice"), profile, "--convert-to", "xlsx", "--outdir", "seen"]
    utf8 = "--infilter=CSV:44,34,76"  # Without its dialog, LibreOffice ignores the byte order mark.
    for files in ([utf8, "from-csv.csv", "bare.csv"], ["from-xlsx.xlsx"]):
        subprocess.run([*command, *files], cwd=tmp_path, check=True, capture_output=True)
    unguarded = [row[0] for row in cells(tmp_path / "seen/bare.xlsx")[1:]]
    assert (unguarded[0].data_type, unguarded[1].value) == ("f", 12345678)
    for name in ("from-csv", "from-xlsx"):
        seen = [row[0] for row in cells(tmp_path / "seen" / f"{name}.xlsx")[1:]]
        assert [str(cell.value).strip() for cell in seen] == AT_RISK + SAFE
        assert all(cell.data_type != "f" for cell in seen)


def test_workbook_cells_have_their_types_and_formats(tmp_path):
    table = pl.DataFrame(
        {
            "area": pl.Series(["=1+1", "0012345678", None], dtype=pl.Categorical),
            "date": [date(2025, 1, 2), None, date(2024, 2, 29)],
            "time": [datetime(2025, 1, 2, 0, 15), datetime(2025, 1, 2, 23, 45), None],
            "loss_rate": [0.0273, float("nan"), float("inf")],
            "import_end": [500_000.01, -3.0, None],
            "count": [1, None, 10**9],
            "rejected": [True, False, None],
        }
    )
    export(table.lazy(), tmp_path / "t.xlsx")
    heading, *rows = cells(tmp_path / "t.xlsx")
    assert [cell.value for cell in heading] == table.columns
    assert [[cell.value for cell in row] for row in rows] == [
        ["=1+1", datetime(2025, 1, 2), datetime(2025, 1, 2, 0, 15), 0.0273, 500_000.01, 1, True],
        ["0012345678", None, datetime(2025, 1, 2, 23, 45), None, -3, None, False],
        [None, datetime(2024, 2, 29), None, None, None, 10**9, None],
    ]
    assert rows[0][0].data_type == "s"
    formats = [cell.number_format for cell in rows[0][:4]]
    assert formats == ["@", "yyyy-mm-dd", "yyyy-mm-dd hh:mm", "0.00%"]


@given(st.lists(st.text(min_size=1, max_size=12), min_size=1, max_size=4))
def test_any_text_comes_back_from_a_workbook(tmp_path_factory, texts):
    path = tmp_path_factory.getbasetemp() / "any-text.xlsx"
    texts = [f"a{text}z" for text in [*texts, "_x0041_", "<&>\x01\r\n"]]
    export(pl.LazyFrame({"area": texts}), path)
    unescape = openpyxl.utils.escape.unescape
    assert [unescape(row[0].value) for row in cells(path)[1:]] == texts


def test_the_hour_that_clocks_repeat_stays_apart(tmp_path):
    utc = pl.Series("time", [datetime(2025, 10, 26, 0, 30), datetime(2025, 10, 26, 1, 30)])
    table = utc.dt.replace_time_zone("UTC").dt.convert_time_zone("Europe/Berlin").to_frame()
    export(table.lazy(), tmp_path / "t.xlsx")
    export(table.lazy(), tmp_path / "t.csv")
    clock = datetime(2025, 10, 26, 2, 30)
    found = [[cell.value for cell in row] for row in cells(tmp_path / "t.xlsx")[1:]]
    assert found == [[clock, "+02:00"], [clock, "+01:00"]]
    assert pl.read_csv(tmp_path / "t.csv")["time"][1] == "2025-10-26 02:30:00+01:00"


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_a_long_table_becomes_a_folder_with_every_row(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(xlsx, "SHEET_ROWS", 4)
    monkeypatch.setattr(xlsx, "CHUNK_ROWS", 3)
    export(pl.LazyFrame({"count": range(9)}), tmp_path / f"t.{suffix}")
    read = pl.read_csv if suffix == "csv" else pl.read_excel
    parts = [read(path)["count"].to_list() for path in sorted((tmp_path / f"t.{suffix}").iterdir())]
    assert parts == [[0, 1, 2, 3], [4, 5, 6, 7], [8]]


def test_an_empty_table_keeps_its_headings(tmp_path):
    export(pl.LazyFrame(schema={"area": pl.String, "kw": pl.Float64}), tmp_path / "t.xlsx")
    assert [[cell.value for cell in row] for row in cells(tmp_path / "t.xlsx")] == [["area", "kw"]]
