"""Runs, and reading and answering while they go on."""

import io
import json
import re
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor

import openpyxl
import psutil
import pytest

import taiqu
from taiqu import casework
from taiqu.core.messages import Message
from taiqu.desk import run_process
from taiqu.desk.current import CurrentReport
from taiqu.desk.runs import Runs
from taiqu.engine.results.folder import writing


@pytest.fixture
def stuck(results, exports, desk, tmp_path):
    """The process of a run that is held before it can finish."""
    desk.do("choose", path=str(exports))
    desk.do("run").raise_for_status()
    process = psutil.Process(json.loads((results / ".taiqu/desk/process.json").read_text())["pid"])
    process.suspend()
    yield process
    if process.is_running():
        process.kill()


def test_a_run_outlives_the_server_and_can_be_cancelled(stuck, open_desk, results):
    desk, before = open_desk(), (results / "manifest.json").read_bytes()
    assert desk.ask("state")["run"]["state"] == "running"
    assert desk.do("run").json()["code"] == "desk.already_running"
    assert desk.ask("part", name="view/today")["blocks"]
    desk.do("cancel")
    assert desk.ask("state")["run"]["state"] == "cancelled"
    assert not stuck.is_running()
    assert (results / "manifest.json").read_bytes() == before


def test_a_run_that_is_killed_says_so_until_another_succeeds(stuck, desk, results):
    stuck.kill()
    assert "interrupted" in desk.wait()["lines"][0]
    (results / "manifest.json").touch()
    assert desk.wait()["state"] == "idle"


def test_the_time_left_follows_the_pace_of_the_outermost_loop(tmp_path, monkeypatch):
    clock, path = [1000.0], tmp_path / "status.json"
    monkeypatch.setattr(run_process.time, "time", lambda: clock[0])
    track, what = run_process.ProgressFile(path), Message("fleet.reading")
    for number in track(range(5), what, 5):
        for _ in track(range(2), what, 2):
            clock[0] += 5
        if number == 2:
            seen = json.loads(path.read_text())
    assert (seen["done"], seen["total"], seen["ends"]) == (2, 5, 1050)


def test_a_notice_outlasts_the_stage_that_gave_it(tmp_path):
    progress = run_process.ProgressFile(path := tmp_path / "status.json")
    progress.notify(notice := Message("pace.long", what="x", hours=2))
    list(progress(range(2), Message("fleet.reading"), 2))
    assert json.loads(path.read_text())["notices"] == [notice.record()]


def test_a_read_that_a_commit_overlaps_is_done_again(results, exports):
    limits = []

    def take(report):
        limits.append(report.stored.settings.loss.high_above)
        if len(limits) == 1:
            taiqu.run(exports, out=results, workers=1, loss={"high_above": 0.2})
        return limits[-1]

    assert CurrentReport(results, "en").read(take) == 0.2
    assert limits == [0.1, 0.2]


def test_answers_from_two_tabs_during_another_run_are_all_kept(results, desk):
    case = casework.read_cases(results)["case"][0]

    def answer(note):
        blank = {"fixed_on": None, "by": None}
        return desk.do("answer_case", case=case, outcome="confirmed", note=note, **blank)

    with writing(results, []), ThreadPoolExecutor(2) as tabs:
        assert all(response.is_success for response in tabs.map(answer, "abcd"))
    assert sorted(each["note"] for each in desk.ask("case", case=case)["answers"]) == list("abcd")


def test_an_answer_that_was_shown_as_saved_survives_a_kill(results, client_of):
    command = [sys.executable, "-m", "taiqu", "desk", "--out", results, "--no-browser"]
    case = casework.read_cases(results)["case"][0]
    answer = {"outcome": "not_found", "fixed_on": None, "by": "一班", "note": "=1+1"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            link = next(line.strip() for line in server.stdout if re.match("http://", line))
            with client_of(link) as desk:
                desk.do("answer_case", case=case, **answer).raise_for_status()
        finally:
            server.kill()
    assert casework.read_cases(results).filter(case=case).select(*answer).to_dicts() == [answer]


def test_lists_and_offices_reports_are_downloads(results, desk):
    areas = taiqu.open_results(results).read("areas")
    area, office = areas["area"][1], areas["office"][0]
    query = {"name": "areas", "filters": json.dumps({"search": area}), "title": "台区/1"}
    response = desk.get("list_xlsx", params=query)
    assert response.headers["content-disposition"].endswith("%E5%8F%B0%E5%8C%BA%2F1.xlsx")
    sheet = openpyxl.load_workbook(io.BytesIO(response.content)).active
    assert [row[0] for row in sheet.values][1:] == [area]
    packed = zipfile.ZipFile(io.BytesIO(desk.get("office_zip", params={"office": office}).content))
    assert sorted(name.rpartition(".")[2] for name in packed.namelist()) == ["html", "xlsx"]
    assert desk.get("workbook").content == (results / "report.xlsx").read_bytes()


def test_the_demo_has_a_folder_of_its_own(results, exports, desk, monkeypatch):
    started = []
    monkeypatch.setattr(Runs, "start", lambda runs, verb, *_: started.append((runs.out, verb)))
    desk.do("choose", path=str(exports))
    desk.do("demo", on=True)
    assert started == [(results / "demo", "demo")]
    assert desk.ask("part", name="contents") is None
    desk.do("demo", on=False)
    assert desk.ask("state")["inputs"] == [str(exports)]
    assert desk.ask("part", name="contents")["tabs"]
