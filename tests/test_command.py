import os
import re
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from support import long_table
from typer.testing import CliRunner

import taiqu
from taiqu import api
from taiqu.cli import build_app
from taiqu.engine.execution import loading


def command(*words):
    return CliRunner().invoke(
        build_app("en"), [str(word) for word in words], catch_exceptions=False
    )


@pytest.fixture
def head(tmp_path):
    path = tmp_path / "东街.csv"
    kw = 20 + 5 * np.sin(np.arange(24 * 10) * np.pi / 12)
    long_table(["x"], 60, kw=kw).drop("meter").write_csv(path)
    return path


def test_the_package_and_its_help_load_nothing_heavy():
    code = """import sys, taiqu.cli
taiqu.cli.build_app("en")(["run", "--help"], standalone_mode=False)
print(*sys.modules)"""
    printed = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert "--as-of" in printed.stdout
    assert not {"polars", "numpy", "lightgbm", "torch"} & set(printed.stdout.split())


def test_forecast_and_supply_load_no_slow_package():
    code = """import sys, taiqu
from taiqu.simulate import Scenario, head_load, monthly_totals
scenario = Scenario(areas=3, days=42)
assert (taiqu.forecast(head_load(scenario)).folder / "models/forecast/trees.txt").read_bytes()
taiqu.supply(monthly_totals(scenario))
print(*sys.modules)"""
    printed = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not {"scipy", "sklearn", "pandas", "lightgbm", "rich"} & set(printed.stdout.split())


def test_run_does_what_the_inputs_allow_and_says_what_it_skipped(head, tmp_path):
    done = command("run", head, "--out", tmp_path / "out", "--days", 2)
    assert done.exit_code == 0
    assert "东街.csv: readings, 240 rows." in done.stdout
    assert "Skipped outlook" in done.stdout
    forecast = pl.read_parquet(tmp_path / "out/forecast.parquet")
    assert (set(forecast["area"]), len(forecast)) == ({"东街"}, 48)
    assert (tmp_path / "out/report.html").exists()


@pytest.mark.parametrize("content", ["", "colour,size\nred,2\n", "meter,kw\n1,2\n"])
def test_an_unusable_file_gives_one_line_and_leaves_nothing(tmp_path, content):
    (tmp_path / "bad.csv").write_text(content)
    done = command("run", tmp_path / "bad.csv", "--out", tmp_path / "out")
    assert done.exit_code == 2
    assert len(done.stderr.splitlines()) == 1
    assert "bad.csv" in done.stderr
    assert not (tmp_path / "out").exists()


def test_an_unwritable_folder_gives_one_line(head):
    done = command("check", head, "--out", head / "out", "--lang", "zh")
    assert (done.exit_code, len(done.stderr.splitlines())) == (2, 1)
    assert done.stderr.startswith("无法写入")


def test_a_job_without_its_inputs_says_what_it_lacks(tmp_path):
    monthly = pl.DataFrame({"area": "a", "month": ["2025-01-01"], "supply_kwh": 1.0})
    monthly.write_csv(tmp_path / "monthly.csv")
    done = command("repair", tmp_path / "monthly.csv", "--out", tmp_path / "out")
    assert done.exit_code == 2
    assert done.stderr.startswith("Cannot do repair")


def test_a_failed_area_exits_3(head, tmp_path, monkeypatch):
    monkeypatch.setattr(loading, "clean", lambda area, settings: 1 / 0)
    assert command("check", head, "--out", tmp_path / "out").exit_code == 3


def test_a_console_without_chinese_still_gets_its_summary(head, tmp_path):
    words = [
        sys.executable,
        "-m",
        "taiqu",
        "check",
        head,
        "--out",
        tmp_path / "out",
        "--lang",
        "zh",
    ]
    done = subprocess.run(
        words, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"}
    )
    assert done.returncode == 0
    assert b"readings.parquet" in done.stdout


def test_frames_give_the_same_results_as_files(head):
    frame = pl.read_csv(head, try_parse_dates=True).with_columns(area=pl.lit("东街"))
    expected = taiqu.check(head).readings
    assert taiqu.check(frame).readings.equals(expected)
    assert taiqu.check([frame.to_pandas()]).readings.equals(expected)


def test_a_method_without_its_extra_says_how_to_get_it(head, tmp_path):
    code = "import sys; sys.modules['torch'] = None; from taiqu.cli import main; main()"
    words = ["forecast", head, "--out", tmp_path / "out", "--method", "lstm"]
    done = subprocess.run([sys.executable, "-c", code, *words], capture_output=True, text=True)
    assert done.returncode == 2
    assert 'pip install ".[neural]"' in done.stderr


def test_help_speaks_chinese_under_a_chinese_locale():
    page = CliRunner().invoke(build_app("zh"), ["run", "--help"]).stdout
    assert "数据截止日" in page
    assert not re.search(r"Usage|Options:|required|Show this", page)


@pytest.mark.parametrize("inputs", [[], ["exports", "more.csv"]])
def test_the_desk_takes_its_inputs_as_arguments_or_none(monkeypatch, inputs):
    calls = []
    monkeypatch.setattr(api, "desk", lambda *given, **options: calls.append((given, options)))
    assert command("desk", *inputs, "--port", 8123, "--no-browser").exit_code == 0
    [(given, options)] = calls
    assert (list(map(str, given)), options) == (inputs, {"port": 8123, "no_browser": True})
