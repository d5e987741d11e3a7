"""What format version 1 stored opens whole.

`version_1.zip` holds three simulated areas under `in`, and under `results` what commit 85f1e13
wrote for `taiqu.run("in", out="results", **OPTIONS)`, without `report.html` and `.taiqu`.
"""

import json
import shutil
from pathlib import Path

import openpyxl
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import taiqu
from taiqu.core.messages import Message
from taiqu.engine.execution import runner
from taiqu.engine.execution.models import Models

OPTIONS = {"lang": "zh", "country": "CN", "workers": 1, "loss": {"high_above": 0.07}}


@pytest.fixture
def folder(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("version_1.zip"), tmp_path)
    return tmp_path / "results"


def test_every_table_and_message_opens_and_no_file_changes(folder):
    before = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    assert json.loads(before[folder / "manifest.json"])["format_version"] == 1
    results = taiqu.open_results(folder)
    assert set(results) == {path.stem for path in folder.glob("*.parquet")}
    for name in results:
        table = results.read(name)
        assert table.equals(pl.read_parquet(folder / f"{name}.parquet"))
        for column in table.select(pl.selectors.ends_with("_record")):
            assert all(Message.from_record(record).text("en") for record in column.drop_nulls())
    assert "46.18%" in results.summary()
    assert "Line loss for 2026-03-31: 46.18%" in results.summary("en")
    assert results.plot("loss", area="0031000001").data
    assert before == {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_reports_are_drawn_again(folder):
    named = pl.read_parquet(folder / "worklist.parquet")["meter"].drop_nulls().item()
    assert not taiqu.report(folder).failed
    book = openpyxl.load_workbook(folder / "report.xlsx", read_only=True)
    assert named in {cell for sheet in book for row in sheet.values for cell in row}
    reopened = taiqu.open_results(folder)
    assert len(reopened) == len(list(folder.glob("*.parquet")))
    assert reopened.manifest["report"]["settings"]["loss"]["high_above"] == 0.07


def test_the_stored_models_give_the_stored_forecasts_and_the_next_run_revises_nothing(
    folder, monkeypatch
):
    old = {
        name: pl.read_parquet(folder / f"{name}.parquet")
        for name in ("forecast", "supply", "outlook", "repaired")
    }

    def as_stored(path, facts, context):
        """A run fits new models after any upgrade. This one is made to apply the old ones."""
        names = json.loads((path / "about.json").read_bytes())["files"]
        return Models({name: (path / name).read_bytes() for name in names}), True

    monkeypatch.setattr(runner, "stored_models", as_stored)
    results = taiqu.run(folder.parent / "in", out=folder, **OPTIONS)
    assert not results.failed
    assert results.revisions.is_empty()
    # Each area's own part of a load forecast is learnt afresh, by today's method.
    then, now = old.pop("forecast"), results.forecast
    assert (now["kw"] - then["kw"]).abs().mean() < (then["kw_p90"] - then["kw_p10"]).mean() / 4
    assert now["kw"].is_between(then["kw_p10"], then["kw_p90"]).all()
    # So is each area's supply regression.
    then, now = old.pop("supply"), results.supply
    assert now["supply_kwh"].to_list() == pytest.approx(then["supply_kwh"].to_list(), rel=0.02)
    # Version 1's repair network has other inputs, so the shipped one stands in for it.
    then, now = old.pop("repaired"), results.repaired
    filled = then["kw_p10"].is_not_null()
    assert now["kw"].filter(~filled).equals(then["kw"].filter(~filled))
    then, now = then.filter(filled), now.filter(filled)
    assert (now["kw"] - then["kw"]).abs().mean() < (then["kw_p90"] - then["kw_p10"]).mean() / 4
    assert_frame_equal(
        results.outlook.select("loss_rate"),
        old["outlook"].select("loss_rate"),
        rel_tol=1e-3,
        abs_tol=1e-3,
    )
