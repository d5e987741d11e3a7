"""A folder of exports, from its files to the questions and the inputs table."""

import tomllib
import zipfile
from datetime import date

import polars as pl
import pytest
import tomlkit
import xlsxwriter

import taiqu
from taiqu.core.messages import InputError, Message
from taiqu.core.questions import QuestionError
from taiqu.core.settings import validated
from taiqu.engine.execution.workers import Workers
from taiqu.engine.ingest.inputs import take_in
from taiqu.engine.ingest.sources import find_sources

CURVE = "meter,time,kw\nm,2025-01-01 00:00,1\nm,2025-01-01 00:15,2\n"
REGISTERS = "表号,数据日期,正向有功总\nm,2025-01-01,100\nm,2025-01-02,110\n"
UNITLESS = "meter,time,value\nm,2025-01-01 00:00,1\nm,2025-01-01 00:15,2\n"


@pytest.fixture
def folder(tmp_path):
    def write(files):
        for name, content in files.items():
            (path := tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / "in"

    return write


def taken(path, **options):
    (work := path.parent / "work").mkdir(exist_ok=True)
    settings = validated({"workers": 1} | options)
    with Workers(settings) as workers:
        return take_in(find_sources([path], work), settings, work, workers)


def questions(path, **options):
    with pytest.raises(QuestionError) as caught:
        taken(path, **options)
    return caught.value.questions


def reasons(inputs):
    """By file and part: the code of the reason, or else the rows used and set aside."""
    return {
        (file, part): Message.from_record(reason).code.partition(".")[2] if reason else tuple(rows)
        for file, part, _, _, *rows, reason in inputs.table.rows()
    }


def test_every_file_sheet_and_member_is_accounted_for(folder, tmp_path):
    path = folder(
        {
            "week.dat": CURVE + "3.33E+21,2025-01-01 00:30,3\nm,9999-12-31 00:00,4\n",
            "empty.csv": "",
            "header.csv": "meter,time,kw\n",
            "photo.jpg": b"\xff\xd8",
            "curve.csv.bak": CURVE,
            "prices.csv": "date,eur\n2025-01-01,3\n2025-01-02,4\n",
            "out/.taiqu/hashes.json": "{}",
            "out/late.csv": CURVE,
        }
    )
    with zipfile.ZipFile(path / "a.zip", "w") as archive:
        archive.writestr("NO#SUFFIX", CURVE)
        archive.writestr("cut.xlsx", b"PK\x03\x04")
    with xlsxwriter.Workbook(path / "b.xlsx") as book:
        for name in ("shown", "draft"):
            sheet = book.add_worksheet(name)
            for number, line in enumerate(CURVE.splitlines()):
                sheet.write_row(number, 0, line.split(","))
        sheet.hide()
        book.add_worksheet("blank")
    inputs = taken(path)
    assert reasons(inputs) == {
        ("a.zip", "NO#SUFFIX"): (2, 0),
        ("a.zip", "cut.xlsx"): "damaged",
        ("b.xlsx", "shown"): (2, 0),
        ("b.xlsx", "draft"): "hidden_sheet",
        ("b.xlsx", "blank"): "no_table",
        ("curve.csv.bak", None): "temporary",
        ("empty.csv", None): "empty",
        ("header.csv", None): "no_rows",
        ("out/", None): "results_folder",
        ("out/late.csv", None): "within_results",
        ("photo.jpg", None): "no_table",
        ("prices.csv", None): "unrecognised",
        ("week.dat", None): (2, 2),
    }
    faulty = inputs.problems.filter(code="unusable_file")["file"]
    assert sorted(faulty) == ["a.zip", "empty.csv", "header.csv"]
    for lang in ("en", "zh"):
        summary = " ".join(note.text(lang) for note in inputs.notes)
        assert all(name in summary for name in ("draft", "late.csv", "photo.jpg", "prices.csv"))


def test_a_linked_folder_is_read_once(folder, tmp_path):
    path = folder({"../elsewhere/a.csv": CURVE})
    try:
        (path / "link").symlink_to(tmp_path / "elsewhere", target_is_directory=True)
        (path / "link" / "loop").symlink_to(path, target_is_directory=True)
    except OSError:
        pytest.skip("links need a privilege on Windows")
    assert reasons(taken(path)) == {("link/a.csv", None): (2, 0)}


def test_all_questions_come_at_once_and_their_answers_suit_a_settings_file(folder):
    path = folder(
        {
            "power_20250101.csv": UNITLESS,
            "power_20250102.csv": UNITLESS,
            "volts [1].csv": UNITLESS.replace("2025-01-01", "01/02/2025"),
            "archive.csv": "台区编号,表号,户名,电表类型\nT,h,,总表\nT,m,张三,楼道总表\n",
        }
    )
    asked = questions(path)
    assert [(question.code.removeprefix("read."), question.file) for question in asked] == [
        ("ask_role", "archive.csv"),
        ("ask_column", "power_20250101.csv"),
        ("ask_date_order", "volts [1].csv"),
        ("ask_column", "volts [1].csv"),
    ]
    assert asked[0].sample_rows == [["台区编号", "表号", "电表类型"], ["T", "m", "楼道总表"]]
    assert list(asked[1].choices[-1].settings["file"]) == [
        "power_20250101.csv",
        "power_20250102.csv",
    ]
    assert all(choice.label.text("zh") for question in asked for choice in question.choices)
    role, power, order = (question.choices[0].settings for question in asked[:3])
    volts = next(c.settings for c in asked[3].choices if c.label.code == "read.as_volts")
    files = power["file"] | {
        "volts [1].csv": order["file"]["volts [1].csv"] | volts["file"]["volts [1].csv"]
    }
    answers = tomllib.loads(tomlkit.dumps({**role, "file": files}))
    folder({"power_20250103.csv": UNITLESS})  # Tomorrow's file needs no answer of its own.
    columns = [each.channels for each in taken(path, **answers).contents.values()]
    assert [names[2] for names in columns[1:]] == ["kw", "kw", "kw", "volts"]


def test_an_answer_for_one_file_spares_its_kin(folder):
    path = folder(
        {"a_2024.csv": CURVE.replace("m,", "Café,").encode("cp1252"), "a_2025.csv": CURVE}
    )
    (question,) = questions(path)
    assert {name for choice in question.choices for name in choice.settings["file"]} == {
        "a_2024.csv"
    }
    assert reasons(taken(path, **question.choices[-1].settings))["a_2024.csv", None] == "skipped"


def test_an_unrecognised_table_is_asked_about_only_if_nothing_else_is_usable(folder):
    path = folder({"a.csv": "date,total\n2025-01-01,3\n2025-01-02,4\n"})
    assert questions(path)[0].column == "total"
    assert taken(folder({"b.csv": CURVE})).table["status"].to_list() == ["passed_over", "read"]


def test_with_nothing_usable_each_cause_is_given(folder):
    with pytest.raises(InputError) as caught:
        taken(folder({"a.csv": "", "b.csv": "meter,time,kw\nm,2025-01-01 00:00,n/k\n"}))
    assert [line[:12] for line in caught.value.lines()] == ["a.csv is emp", "b.csv, row 2"]


def test_a_damaged_file_stops_the_run_only_if_the_multipliers_may_be_in_it(folder):
    path = folder({"registers.csv": REGISTERS, "档案.xlsx": b"PK\x03\x04"})
    (question,) = questions(path)
    assert question.code == "read.ask_lost_archive"
    assert taken(path, **question.choices[0].settings).problems.is_empty()
    inputs = taken(folder({"meters.csv": "meter,multiplier\nm,40\n"}))
    assert inputs.problems["code", "file"].rows() == [("unusable_file", "档案.xlsx")]


def test_names_stay_out_of_messages_and_can_stay_out_of_the_cache(folder):
    archive = "台区编号,表号,户名,安装日期,倍率\nT,m,张三,幸福路1号,李四\n"
    inputs = taken(folder({"a.csv": CURVE, "b.csv": archive}), customer_details=False)
    assert len(inputs.problems) == 2
    stored = pl.concat(inputs.intakes[0].frames("meters")).write_csv() + inputs.problems.write_csv()
    assert not any(text in stored for text in ("张三", "李四", "幸福路"))


def test_energy_per_day_balances_and_a_lost_archive_row_costs_only_its_area(folder, tmp_path):
    """Area U's head gives its energy before the multiplier of 20. Bills change nothing."""
    archive = ["台区编号,表号,电表类型,倍率"]
    days = ["表号,数据日期,用电量,反向电量"]
    for area, head_kwh in (("T", 100), ("U", 5), ("V", 100)):
        archive += [
            f"{area},{area}0,总表,20",
            f"{area},{area}1,用户表,1",
            f"{area},{area}2,用户表,1",
        ]
        for day in (1, 2, 3):
            used = {0: f"{head_kwh},0", 1: f"{60 + day},0", 2: f"{54 - day},20"}
            days += [f"{area}{meter},2025-03-0{day},{kwh}" for meter, kwh in used.items()]
    archive[-1] = "V,3.33E+21,用户表,1"
    bills = "表号,上次抄表日期,本次抄表日期,上次示数,本次示数\nT1,2025-02-02,2025-03-02,0,9000\n"
    path = folder({"a.csv": "\n".join(archive), "b.csv": "\n".join(days), "c.csv": bills})
    results = taiqu.loss(path, out=tmp_path / "out", workers=1, lang="en")
    loss = results["loss"].filter(pl.col("date") >= date(2025, 3, 1)).sort("area", "date")
    assert loss["loss_rate"].to_list() == pytest.approx([6 / 120] * 6 + [None] * 3)
    assert loss["reason"][-1].startswith("a.csv, row 10: a meter of this area has no usable id")
    assert results["inputs"]["file", "rows_used", "rows_set_aside"].row(0) == ("a.csv", 8, 1)
