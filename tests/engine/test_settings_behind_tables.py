"""Work is redone, and a table goes out of date, only when what it was made from changes."""

import polars as pl
import pytest

import taiqu
from taiqu.core.settings import Settings
from taiqu.engine.execution import tasks
from taiqu.simulate import Scenario, monthly_totals

QUICK = {"workers": 1, "method": {"repair": "linear", "forecast": "last-week"}}


@pytest.fixture(scope="module")
def totals():
    return monthly_totals(Scenario(areas=3, months=26))


def test_a_setting_recomputes_only_the_steps_that_read_it(export, tmp_path, monkeypatch):
    inputs, done, call = export(end=16), [], tasks.Task.__call__

    def recording(task):
        done.extend(work.step.name for work in task.work)
        call(task)

    def steps_after(**options):
        done.clear()
        assert not taiqu.run(inputs, out=tmp_path / "out", **QUICK, **options).failed
        return set(done)

    monkeypatch.setattr(tasks.Task, "__call__", recording)
    monkeypatch.setattr("taiqu.reporting.write_reports", lambda *given, **named: {})
    assert {"check", "repair", "balance"} <= steps_after(lang="en")
    assert steps_after(lang="zh") == set()
    assert steps_after(days=2) == {"forecast"}
    redone = steps_after(days=2, loss={"high_above": 0.02})
    assert "loss" in redone
    assert not redone & {"check", "repair", "balance", "load", "forecast", "supply"}


def test_cached_messages_take_the_new_language(tmp_path):
    days = pl.DataFrame({"area": "A", "date": ["2026-03-01"], "supply_kwh": 0.0, "sales_kwh": 1.0})
    en, zh = (taiqu.loss(days, out=tmp_path, lang=lang).loss["reason"][0] for lang in ("en", "zh"))
    assert en.isascii()
    assert not zh.isascii()


def test_a_step_cannot_read_a_setting_that_it_has_not_declared():
    narrow = Settings(days=3).only(["days", "loss.high_above", "method.repair"])
    assert (narrow.days, narrow.loss.high_above, narrow.method_for("repair")) == (3, 0.1, "auto")
    with pytest.raises(AttributeError):
        _ = narrow.months
    with pytest.raises(AttributeError):
        _ = narrow.loss.negative_below
    with pytest.raises(KeyError):
        narrow.method_for("supply")


def test_tables_of_an_earlier_reading_are_not_served(tmp_path):
    times = pl.datetime_range(
        pl.datetime(2026, 3, 1), pl.datetime(2026, 3, 15, 23, 30), "30m", eager=True
    )
    load = pl.DataFrame({"time": times, "X1": [37.3, 21.1] * 360})
    first = taiqu.forecast(load, out=tmp_path, column={"X1": "kwh"}, method="last-week")
    assert first.forecast["kw"].max() == pytest.approx(74.6)
    second = taiqu.check(load, out=tmp_path, column={"X1": "kw"})
    assert "forecast" not in taiqu.open_results(tmp_path)
    assert "not up to date: forecast.parquet" in second.summary("en")


def test_a_new_limit_outdates_the_tables_that_rest_on_the_old_one(totals, tmp_path):
    taiqu.supply(totals, out=tmp_path)
    taiqu.outlook(totals, out=tmp_path, loss={"high_above": 0.07})
    assert {"supply", "outlook"} <= set(taiqu.loss(totals, out=tmp_path, loss={"high_above": 0.07}))
    results = taiqu.loss(totals, out=tmp_path)
    assert ("supply" in results, "outlook" in results) == (True, False)
    told = results.as_reported().summary("en")
    assert ("Supply" in told, "Outlook" in told) == (True, False)


def test_later_studies_keep_the_runs_settings_summary_and_each_others_scores(totals, tmp_path):
    run = taiqu.run(totals, out=tmp_path, lang="zh", loss={"high_above": 0.07})
    for job, method in (("supply", "auto"), ("outlook", "last-month"), ("supply", "last-year")):
        results = taiqu.backtest(totals, out=tmp_path, job=job, method=method, lang="en")
    assert set(run) < set(results)
    scores = results.backtest
    assert set(scores["job"]) == {"supply", "outlook"}
    assert not scores.is_duplicated().any()
    reported = results.as_reported()
    assert reported.manifest["settings"] == run.manifest["settings"]
    lasting = {note for note in run.notes if note.code in ("fleet.skipped", "loss.latest")}
    assert len(lasting) > 1
    assert lasting <= set(reported.notes)


def test_the_folders_own_settings_file_serves_unless_another_is_named(totals, tmp_path):
    (tmp_path / "settings.toml").write_text("months = 3")
    (tmp_path / "other.toml").write_text("months = 2")
    results = taiqu.supply(totals, out=tmp_path, lang="en")
    assert results.supply["month"].n_unique() == 3
    assert "settings.toml" in results.summary()
    named = taiqu.supply(totals, out=tmp_path, config=tmp_path / "other.toml")
    assert named.supply["month"].n_unique() == 2


def test_results_compare_without_raising(totals, tmp_path):
    results = taiqu.loss(totals, out=tmp_path)
    assert results == taiqu.open_results(tmp_path)
    assert results != taiqu.loss(totals)
