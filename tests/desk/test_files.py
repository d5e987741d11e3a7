"""Choosing and adding files, and the settings file."""

import shutil
import socket
import tomllib

import pytest

import taiqu
from taiqu.desk.settings_file import SettingsFile
from taiqu.options import settings_for

NO_CHANGES = {"new": [], "changed": [], "gone": [], "thresholds_changed": False}


def test_a_dropped_file_never_overwrites_another(desk, tmp_path):
    (folder := tmp_path / "导出").mkdir()
    desk.do("choose", path=f'"{folder}"').raise_for_status()
    assert [desk.drop("档案.csv", b"old").status_code for _ in range(2)] == [200, 200]
    assert desk.drop("档案.csv", b"new").json()["code"] == "desk.name_taken"
    assert (folder / "档案.csv").read_text() == "old"
    desk.drop("档案.csv", b"new", replace="").raise_for_status()
    assert (folder / "档案.csv").read_text() == "new"
    assert [path.read_text() for path in folder.glob(".desk/*/档案.csv")] == ["old"]
    assert desk.ask("files") == NO_CHANGES | {"count": 1, "new": ["档案.csv"]}


def test_it_says_which_files_the_results_lack(exports, desk, tmp_path):
    folder = shutil.copytree(exports, tmp_path / "in")
    (folder / "unrelated.csv").write_text("a,b\n1,2\n")
    taiqu.check(folder, out=tmp_path / "out", workers=1)
    desk.do("choose", path=str(folder))
    assert desk.ask("files") == NO_CHANGES | {"count": 4}
    (folder / "areas.csv").rename(folder / "late.csv")
    with (folder / "meters.csv").open("a") as file:
        file.write("\n")
    expected = {"new": ["late.csv"], "changed": ["meters.csv"], "gone": ["areas.csv"]}
    desk.do("set_thresholds", shown={"loss.high_above": 7})
    assert desk.ask("files") == {"count": 4, "thresholds_changed": True} | expected


def test_a_folder_that_cannot_be_the_input_is_refused(desk, tmp_path):
    for path, code in (
        (tmp_path / "out", "desk.results_as_input"),
        (tmp_path / "absent", "fleet.no_such_input"),
        ("exports", "desk.no_folder"),
    ):
        assert desk.do("choose", path=str(path)).json()["code"] == code
    assert desk.do("run").json()["code"] == "desk.no_inputs"


def test_a_port_in_use_is_refused(tmp_path):
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(taiqu.InputError, match="cannot be used"),
    ):
        taiqu.desk(out=tmp_path, port=taken.getsockname()[1], no_browser=True)


def test_answers_join_the_users_own_settings_and_comments(tmp_path):
    path = tmp_path / "settings.toml"
    mine = '# Ours.\ncolumn = { "P" = "kw" }\n\n[loss]\nhigh_above = 0.07 # By the county.\n'
    path.write_text(mine, "utf-8-sig")
    file = SettingsFile(path)
    answers = [
        {"side": "primary"},
        {"column": {"a.b[*]": "kvar"}},
        {"file": {"*.x": {"skip": True}}},
    ]
    file.answer([(settings, "Yes,\nthat one") for settings in answers])
    text = path.read_text("utf-8")
    assert "# Ours." in text
    assert "0.07 # By the county." in text
    assert tomllib.loads(text) == {
        "column": {"P": "kw", "a.b[*]": "kvar"},
        "side": "primary",
        "loss": {"high_above": 0.07},
        "file": {"*.x": {"skip": True}},
    }
    words = {entry["key"]: entry["comment"] for entry in file.others()}
    assert words[("side",)] == words["file", "*.x", "skip"] == "Yes, that one"
    file.change({("file", "*.x", "skip"): None, ("side",): None})
    assert tomllib.loads(path.read_text("utf-8")).keys() == {"column", "loss"}


def test_thresholds_are_typed_in_per_cent_and_read_by_the_command(desk, tmp_path):
    desk.do("set_thresholds", shown={"loss.high_above": 7, "days": 3}).raise_for_status()
    for shown, words in (({"loss.high_above": 100}, "> 0, < 100"), ({"days": 1.5}, "whole number")):
        assert words in desk.do("set_thresholds", shown={"months": 2} | shown).json()["error"]
    settings = settings_for("run", {"config": tmp_path / "out/settings.toml"})
    assert (settings.loss.high_above, settings.days, settings.months) == (0.07, 3, 1)
    desk.do("set_thresholds", shown={"days": None})
    shown = {each["name"]: each["value"] for each in desk.ask("settings")["thresholds"]}
    assert (shown["loss.high_above"], shown["days"]) == (7, 1)


def test_a_damaged_settings_file_is_named_and_left_as_it_is(desk, tmp_path):
    (path := tmp_path / "out/settings.toml").write_text("[loss")
    assert desk.get("/").is_success
    assert "settings.toml" in desk.do("set_thresholds", shown={"days": 2}).json()["error"]
    assert path.read_text() == "[loss"
