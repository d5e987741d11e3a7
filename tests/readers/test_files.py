import gzip
import io
import zipfile
from datetime import date, datetime, time

import numpy as np
import polars as pl
import pytest
import xlsxwriter

from taiqu.core.messages import InputError, Message
from taiqu.core.tables import OUTCOMES, SCHEMAS
from taiqu.readers import sheet
from taiqu.readers.files import delimited, text, typed

ROWS = (
    "电表资产号,数据时间,有功功率(kW)\n0012,2025-01-01 00:00,1.5\n0012,2025-01-01 00:15,1234.25\n"
)
READ = [("0012", datetime(2025, 1, 1), 1.5), ("0012", datetime(2025, 1, 1, 0, 15), 1234.25)]


def values(tables):
    return tables["readings"].select("meter", "time", "kw").rows()


def workbook(path, **sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd hh:mm"}) as book:
        for name, rows in sheets.items():
            page = book.add_worksheet(name)
            for number, row in enumerate(rows):
                page.write_row(number, 0, row)
    return path


def refusal(read, *sources, **options):
    with pytest.raises(InputError) as caught:
        read(*sources, **options)
    return caught.value.message.code.removeprefix("read.")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "gbk", "gb18030", "utf-16"])
def test_encodings(read_text, encoding):
    assert values(read_text(ROWS, written_as=encoding)) == READ


def test_utf_8_that_would_also_fit_gbk(read_text):
    rows = "meter,time,kw\nNaë Rörö-Toçbüsü,2025-01-01 00:00,1\n"
    assert read_text(rows)["readings"]["meter"][0] == "Naë Rörö-Toçbüsü"


def test_a_single_byte_encoding_must_be_named(read_text):
    rows = "meter,time,kw\nCafé,2025-01-01 00:00,1\n"
    with pytest.raises(InputError, match="--encoding cp1252"):
        read_text(rows, written_as="cp1252")
    assert read_text(rows, written_as="cp1252", encoding="cp1252")["readings"]["meter"][0] == "Café"


@pytest.mark.parametrize(
    "saved",
    [
        ROWS.replace(",", "\t"),
        ROWS.replace(",", "|"),
        ROWS.replace("(kW)", "(kW),Sub Metering 1"),
        ROWS.replace(",", ", "),
        ROWS.replace("\n", "\r"),
        ROWS.replace("\n", ",\r\n"),
        ROWS.replace("0012,", "0012\t,"),
        "sep=;\n" + ROWS.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
        ROWS.replace("1234.25", '"1,234.25"'),
        ROWS.replace("1.5", "1500 W"),
        ROWS.replace("01 00", "01T00").replace(",", "   "),
        "日期:,2025-01-02\n\n" + ROWS + ",,\n" + ROWS.splitlines()[0],
    ],
)
def test_ways_of_saving(read_text, saved):
    assert values(read_text(saved)) == READ


def test_a_few_faulty_rows_are_reported_by_line_and_left_out(read_text, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARS", 1500)
    lines = [f"m,2025-01-01 {n // 4:02}:{n % 4 * 15:02},{n}" for n in range(96)]
    lines[10], lines[80] = "m,yesterday,10", "m,2025-01-01 20:00,8O"
    tables = read_text("Title\n\nmeter,time,kw\n" + "\n".join(lines))
    assert tables["readings"]["kw"].drop_nulls().to_list() == [
        n for n in range(96) if n not in (10, 80)
    ]
    first, second = tables["problems"]["message_record"]
    assert '"row":14' in first and '"row":84' in second


def test_zip_and_gzip(read, tmp_path):
    parquet = io.BytesIO()
    pl.DataFrame({"meter": ["0012"], "area": ["9"]}).write_parquet(parquet)
    book = workbook(tmp_path / "b.xlsx", s=[["area", "capacity_kva"], ["9", 400]])
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("一月/曲线.csv.gz", gzip.compress(ROWS.encode("gbk")))
        archive.writestr("meters.parquet", parquet.getvalue())
        archive.writestr("photo.jpg", b"\xff\xd8")
        archive.write(book, "areas.xlsx")
    tables = read(tmp_path / "a.zip")
    assert values(tables) == READ
    assert tables["meters"].rows(named=True) == [{"meter": "0012", "area": "9"}]
    assert tables["areas"].rows() == [("9", 400)]


def test_every_sheet_is_read_and_one_shows_the_date_order_of_all(read, tmp_path):
    header = ["meter", "time", "kw"]
    path = workbook(
        tmp_path / "a.xlsx",
        notes=[["Exported by the metering office"]],
        unfilled=[["area", "month", "supply_kwh"]],
        first=[header, ["m", "01/02/2025 00:00", 1]],
        second=[header, ["m", "13/02/2025 00:00", "NULL"], ["m", "13/02/2025 00:15", 2.5]],
    )
    found = read(path)["readings"]
    assert found["time"].dt.day().to_list() == [1, 13, 13]
    assert found["kw"].to_list() == [1, None, 2.5]


def test_sheets_name_their_quantity_and_headers_are_excel_times(read, tmp_path):
    header = ["户号", "日期", "相序", *(time(hour) for hour in range(24))]
    path = workbook(
        tmp_path / "a.xlsx",
        电压=[header, ["01", date(2025, 1, 1), "A相", *[220] * 24]],
        电流=[header, ["01", date(2025, 1, 1), "A相", *range(24)]],
    )
    found = read(path)["readings"]
    assert found["volts_a"].drop_nulls().to_list() == [220] * 24
    amps = found.drop_nulls("amps_a")
    assert amps["amps_a"].to_list() == amps["time"].dt.hour().to_list() == list(range(24))


def test_sheets_for_the_same_times_with_no_ids_are_different_areas(read, tmp_path):
    sheets = {
        name: [["time", "kw"], [datetime(2025, 1, 1), kw]] for name, kw in (("x", 1), ("y", 2))
    }
    found = read(workbook(tmp_path / "a.xlsx", **sheets))["readings"]
    assert found.select("area", "kw").rows() == [("x", 1), ("y", 2)]


def test_excel_keeps_long_ids_only_as_text(read, tmp_path):
    def book(meter):
        return workbook(
            tmp_path / "a.xlsx", s=[["meter", "area"], [meter, "9"], ["000123456789", "9"]]
        )

    assert read(book("3330001000100012340000"))["meters"]["meter"][0] == "3330001000100012340000"
    assert read(book(123456789))["meters"]["meter"][0] == "000123456789"
    rounded = read(book(3330001000100012340000.0))
    assert rounded["meters"]["meter"].to_list() == ["000123456789"]
    assert rounded["problems"]["code", "area"].rows() == [("unreadable", "9"), ("meter_lost", "9")]


def test_rates_that_excel_may_show_as_per_cent_are_asked_about(read, tmp_path):
    path = workbook(tmp_path / "a.xlsx", s=[["台区编号", "月份", "线损率"], ["9", 202501, 0.03]])
    assert refusal(read, path) == "ask_percent"
    assert read(path, column={"线损率": "loss_rate"})["monthly"]["loss_rate"][0] == 0.03


def test_old_excel(read, tmp_path):
    xlwt = pytest.importorskip("xlwt")
    book = xlwt.Workbook()
    page, stamp = book.add_sheet("s"), xlwt.easyxf(num_format_str="yyyy-mm-dd hh:mm")
    for row, cells in enumerate([("meter", "time", "kw"), *READ], 2):
        for column, cell in enumerate(cells, 1):
            page.write(row, column, cell, stamp if column == 2 else xlwt.Style.default_style)
    book.save(tmp_path / "a.xls")
    assert values(read(tmp_path / "a.xls")) == READ


def test_parquet_comes_in_pieces_with_the_plain_types(read, tmp_path, monkeypatch):
    monkeypatch.setattr(typed, "PIECE_ROWS", 2)
    times = pl.Series([datetime(2025, 1, 1, hour) for hour in range(3)], dtype=pl.Datetime("ns"))
    kw = np.array([1.5, np.nan, np.inf], np.float32)
    pl.DataFrame({"meter": 12, "time": times, "kw": kw}).write_parquet(tmp_path / "[a].parquet")
    found = read(tmp_path / "[a].parquet")["readings"]
    assert found.schema == {"meter": pl.String, "time": pl.Datetime("us"), "kw": pl.Float64}
    assert found.select("meter", "kw").rows() == [("12", 1.5), ("12", None), ("12", None)]


def test_pandas_frames_with_their_index(read):
    pd = pytest.importorskip("pandas")
    index = pd.date_range("2025-01-01", periods=2, freq="15min", tz="Asia/Shanghai")
    found = read(pd.DataFrame({"meter": [12.0, 12.0], "kw": [1, "-"]}, index))["readings"]
    assert found["time"].dtype == pl.Datetime("us", "Asia/Shanghai")
    assert found.select("meter", pl.col("time").dt.minute(), "kw").rows() == [
        ("12", 0, 1),
        ("12", 15, None),
    ]


@pytest.mark.parametrize("name", ["a.xlsx", "a.xls", "a.zip", "a.csv.gz", "a.parquet"])
def test_a_file_cut_short_is_refused(read, tmp_path, name):
    starts = {"xlsx": b"PK\x03\x04", "zip": b"PK\x03\x04", "xls": b"\xd0\xcf\x11\xe0"}
    starts |= {"gz": gzip.compress(ROWS.encode())[:30], "parquet": b"PAR1"}
    (tmp_path / name).write_bytes(starts[name.rpartition(".")[2]] + b"\x01" * 8)
    assert refusal(read, tmp_path / name) == "damaged"


def test_limits(read, tmp_path):
    rows = (ROWS + ROWS.partition("\n")[2] * 100).encode()
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.csv", rows)
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(rows))
    for name in ("a.zip", "a.csv.gz"):
        assert refusal(read, tmp_path / name, max_unpacked_gb=1e-6) == "too_large"
    (tmp_path / "wide.csv").write_text("time" + ",m" * sheet.MOST_COLUMNS)
    assert refusal(read, tmp_path / "wide.csv") == "too_many_columns"
    (tmp_path / "line.csv").write_text("x" * 2 * text.LONGEST_LINE_CHARS)
    assert refusal(read, tmp_path / "line.csv") == "line_too_long"
    with xlsxwriter.Workbook(tmp_path / "far.xlsx") as book:
        page = book.add_worksheet()
        page.write("A1", "meter")
        page.write("XFD5000", 1)
    assert refusal(read, tmp_path / "far.xlsx") == "too_many_cells"


def test_merged_cells_cover_their_rows_and_a_formatted_blank_is_no_data(read, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        page = book.add_worksheet()
        page.write_row("B3", ["area", "meter", "role"])
        page.write_column("C4", ["1", "2", "3", "4"])
        page.merge_range("B4:B6", "T")
        page.write("D4", "head")
        page.merge_range("D5:D7", "customer")
        page.write_blank("CV1048576", None, book.add_format({"bold": True}))
    found = read(tmp_path / "a.xlsx")["meters"]
    assert found["area"].to_list() == ["T", "T", "T", None]
    assert found["role"].to_list() == ["head"] + ["customer"] * 3


def test_sheets_named_by_their_day(read, tmp_path):
    sheets = {f"2025-01-0{day}": [["台区编号", "供电量"], ["T", day]] for day in (1, 2)}
    found = read(workbook(tmp_path / "a.xlsx", **sheets))["daily"]
    assert found["date", "supply_kwh"].rows() == [(date(2025, 1, 1), 1), (date(2025, 1, 2), 2)]


def test_the_xml_of_excel_2003(read_text):
    cells = "</Data></Cell><Cell><Data>"
    rows = (
        f"<Row><Cell><Data>{line.replace(',', cells)}</Data></Cell></Row>"
        for line in ROWS.splitlines()
    )
    rows = "\n".join(rows).replace("01 00", "01T00")
    page = f'<?xml version="1.0"?><Workbook><Worksheet ss:Name="s"><Table>{rows}</Table>'
    assert values(read_text(page, "a.xls")) == READ


@pytest.mark.parametrize("lang", ["en", "zh"])
def test_of_our_own_report_only_the_answers_are_read(read, tmp_path, lang):
    def words(*codes):
        return [Message(code).text(lang) for code in codes]

    worklist, loss, about = words(
        "report.sheet_worklist", "report.sheet_loss", "report.sheet_about"
    )
    headings = words(*(f"heading.{name}" for name in ("area", "meter", *SCHEMAS["answers"])))
    outcomes = words(*(f"term.outcome_{outcome}" for outcome in OUTCOMES))
    sheets = {
        worklist: [
            headings,
            *(["T", "m", "C1", word, date(2025, 1, 2), "x", "y"] for word in outcomes),
        ],
        loss: [["area", "date", "supply_kwh"], ["T", date(2025, 1, 1), 5]],
        about: [],
    }
    tables = read(workbook(tmp_path / "a.xlsx", **sheets))
    assert tables.keys() == {"answers", "notes"}
    assert tables["answers"].rows() == [("C1", o, date(2025, 1, 2), "x", "y") for o in OUTCOMES]
