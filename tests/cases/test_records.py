"""The SQLite file, and work on it beside a run."""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import date

import openpyxl
import polars as pl
import pytest
from county import County

import taiqu
from taiqu.casework import assign_case, read_answers, read_cases, save_answer
from taiqu.engine.execution.runner import Runner
from taiqu.engine.records.database import Records

RUN = pl.DataFrame({"day": [date(2026, 1, 1)], "area": "a"})


@pytest.fixture(scope="module")
def county():
    county = County(areas=2, days=45)
    county.misread(county.customer(0), 0.3, 20)
    return county


@pytest.fixture(scope="module")
def first_night(county, tmp_path_factory):
    return taiqu.loss(*county.inputs(40), out=tmp_path_factory.mktemp("out"), workers=1)


@pytest.fixture
def out(first_night, tmp_path):
    return shutil.copytree(first_night.folder, tmp_path / "out")


@pytest.fixture
def case(first_night):
    return first_night.worklist["case"].item()


def test_an_answer_shows_at_once_and_a_later_one_corrects_it(out, case):
    save_answer(out, case, "not_found")
    assert read_cases(out)["state"].item() == "dismissed"
    save_answer(out, case.lower(), "confirmed", "2026-03-30", " p ", "")
    assign_case(out, case, "crew 1")
    shown = read_cases(out)["state", "fixed_on", "by", "note", "assigned_to"]
    assert shown.row(0) == ("answered", date(2026, 3, 30), "p", None, "crew 1")
    assert read_answers(out, case)["status"].to_list() == ["superseded", "used"]


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"case": "TQ-0000-0000"}, "no case"),
        ({"outcome": "yes"}, "no outcome"),
        ({"fixed_on": "30 March"}, "no date"),
    ],
)
def test_a_bad_answer_is_refused(out, case, values, cause):
    with pytest.raises(taiqu.InputError, match=cause):
        save_answer(out, **{"case": case, "outcome": "confirmed"} | values)
    assert read_answers(out).is_empty()


def test_an_answer_saved_during_a_run_is_not_lost(county, out, case, monkeypatch):
    run = Runner.run
    monkeypatch.setattr(Runner, "run", lambda *a: (save_answer(out, case, "confirmed"), run(*a)))
    shutil.rmtree(out / ".taiqu")
    taiqu.loss(*county.inputs(41), out=out, workers=1)
    assert read_cases(out)["case", "state"].rows() == [(case, "answered")]
    assert Records(out).read("case_runs")["day"].max() == county.date(41)


def test_an_earlier_as_of_leaves_the_file_as_it_is(county, out, case):
    before, (registers, meters, areas) = Records(out).path.read_bytes(), county.inputs(44)
    other = meters.with_columns(phase=pl.lit("A"))
    taiqu.loss(registers, other, areas, out=out, workers=1, as_of=county.date(35))
    assert Records(out).path.read_bytes() == before
    assert read_cases(out)["case"].to_list() == [case]


def test_names_and_addresses_are_in_the_worklist_alone(first_night):
    assert first_night.worklist["customer_name"].item().startswith("模拟用户")
    tables = [first_night.read(name) for name in first_night if name != "worklist"]
    tables += map(pl.read_parquet, Records(first_night.folder).read("archives")["lines"])
    texts = [table.write_json() for table in tables] + [str(first_night.manifest)]
    assert not any("模拟用户" in text or "模拟地址" in text for text in texts)


def test_a_setting_leaves_them_out_of_the_cache_too(county, tmp_path):
    results = taiqu.loss(*county.inputs(40), out=tmp_path, workers=1, customer_details=False)
    assert results.worklist.select(pl.col("customer", "address").count()).row(0) == (1, 0)
    files = tmp_path.rglob("*.parquet")
    texts = (pl.read_parquet(path).select(pl.col(pl.String)).write_json() for path in files)
    assert not any("模拟用户" in text or "模拟地址" in text for text in texts)


def test_a_kill_inside_a_transaction_adds_nothing(tmp_path):
    records = Records(tmp_path)
    records.append({"case_runs": RUN})
    code = (
        "import os, sqlite3, sys\n"
        "file = sqlite3.connect(sys.argv[1])\n"
        "file.execute('PRAGMA cache_size = 1')\n"
        "file.executemany('INSERT INTO case_runs (area) VALUES (?)', [['x' * 999]] * 999)\n"
        "os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", code, records.path], check=False).returncode == 9
    assert (tmp_path / "records.sqlite-journal").exists()
    assert records.read("case_runs")["area"].to_list() == ["a"]


def test_tables_are_added_to_together_or_not_at_all(tmp_path):
    with pytest.raises(pl.exceptions.ColumnNotFoundError):
        Records(tmp_path).append({"case_runs": RUN, "answers": RUN})
    assert Records(tmp_path).read("case_runs").is_empty()


def test_nothing_can_be_deleted(tmp_path):
    (records := Records(tmp_path)).append({"case_runs": RUN})
    with closing(sqlite3.connect(records.path)) as file, pytest.raises(sqlite3.IntegrityError):
        file.execute("DELETE FROM case_runs")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("user_version = 99", "later taiqu"),
        ("application_id = 1", "records.sqlite"),
        (None, "damaged"),
    ],
)
def test_a_file_that_cannot_be_used_is_refused_and_left_alone(tmp_path, change, cause):
    (records := Records(tmp_path)).append({"case_runs": RUN})
    if change:
        with closing(sqlite3.connect(records.path)) as file:
            file.execute(f"PRAGMA {change}")
    else:
        records.path.write_bytes(b"no database" * 100)
    before = records.path.read_bytes()
    with pytest.raises(taiqu.InputError, match=cause):
        records.append({"case_runs": RUN})
    assert records.path.read_bytes() == before


@pytest.mark.parametrize("redrawn", [False, True])
def test_answers_typed_into_the_folders_own_workbook_are_read(county, out, case, redrawn):
    taiqu.report(out, lang="zh")
    book = openpyxl.load_workbook(out / "report.xlsx")
    sheet = book.worksheets[0]
    columns = {cell.value: cell.column for cell in sheet[1]}
    for row, heading, value in (
        (2, "核查结果", "属实"),
        (2, "处理日期", county.date(41)),
        (3, "备注", "没有工单编号"),
    ):
        sheet.cell(row, columns[heading], value)
    book.save(out / "report.xlsx")
    if redrawn:  # Which renames the edited workbook.
        taiqu.report(out)
    results = taiqu.loss(*county.inputs(41), out=out, workers=1, lang="en")
    shown = results.cases["case", "outcome", "fixed_on"]
    assert shown.rows() == [(case, "confirmed", county.date(41))]
    assert "row 3" in results.summary()
