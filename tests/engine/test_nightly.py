"""New files cost only the work that they change, and give the results of a fresh run."""

import shutil
from datetime import date, datetime

import polars as pl
import pytest
from support import assert_same_results

import taiqu
from taiqu.core.calendar import Span
from taiqu.core.settings import Settings
from taiqu.engine.execution import tasks
from taiqu.engine.execution.plan import periods
from taiqu.engine.ingest import intake


@pytest.fixture
def spy(monkeypatch):
    """The files that were read, and the (step, period) pairs that were computed."""
    seen = {"files": [], "work": []}
    read, call = intake.Intake.read, tasks.Task.__call__

    def reading(self, *given):
        seen["files"] += [source.name for source in self.sources]
        return read(self, *given)

    def working(self):
        seen["work"] += [(work.step.name, work.period.first) for work in self.work]
        call(self)

    monkeypatch.setattr(intake.Intake, "read", reading)
    monkeypatch.setattr(tasks.Task, "__call__", working)
    return seen


def test_a_new_day_leaves_the_older_months_alone(export, tmp_path, spy):
    out, fresh = tmp_path / "out", tmp_path / "fresh"
    taiqu.run(export(0, 104, days=105), out=out, workers=1)
    spy["files"].clear(), spy["work"].clear()
    inputs = export(104, 105)
    nightly = taiqu.run(inputs, out=out, workers=1)
    assert sorted(spy["files"]) == ["readings-104.parquet", "registers-104.parquet"]
    assert [first for step, first in spy["work"] if step == "repair"] == [date(2025, 4, 1)]
    assert "stored repair model" in nightly.summary()
    shutil.copytree(out / "models", fresh / "models")
    assert_same_results(nightly, taiqu.run(inputs, out=fresh, workers=1))


def test_a_new_model_leaves_the_closed_months_to_the_one_before(export, tmp_path, spy):
    out, fresh = tmp_path / "out", tmp_path / "fresh"
    options = {"workers": 1, "refit_days": 1}
    first = taiqu.repair(export(0, 104, days=105), out=out, **options).read("repaired")
    spy["work"].clear()
    inputs = export(104, 105)
    nightly = taiqu.repair(inputs, out=out, **options)
    assert "stored repair model" not in nightly.summary()
    assert spy["work"] == [("repair", date(2025, 4, 1))]
    closed = pl.col("time") < datetime(2025, 4, 1)
    assert nightly.read("repaired").filter(closed).equals(first.filter(closed))
    shutil.copytree(out / "models", fresh / "models")
    assert_same_results(nightly, taiqu.repair(inputs, out=fresh, **options))

    spy["work"].clear()
    taiqu.repair(inputs, out=out, refit=True, **options)
    assert {first.month for _, first in spy["work"]} >= {1, 2, 3}


def test_the_open_days_are_one_period_in_the_recent_window():
    span = Span(date(2025, 1, 6), date(2025, 5, 3))
    assert periods(span, Settings()) == [
        (Span(date(2025, 1, 6), date(2025, 1, 31)), Span(date(2025, 1, 6), date(2025, 2, 15))),
        (Span(date(2025, 2, 1), date(2025, 2, 28)), Span(date(2025, 1, 6), date(2025, 3, 15))),
        (Span(date(2025, 3, 1), date(2025, 3, 31)), Span(date(2025, 1, 25), date(2025, 4, 15))),
        (Span(date(2025, 4, 1), date(2025, 5, 3)), Span(date(2025, 2, 23), date(2025, 5, 3))),
    ]


def test_the_same_inputs_cost_nothing_again(export, tmp_path, spy):
    inputs, out = export(), tmp_path / "out"
    taiqu.repair(inputs, out=out, workers=1)
    spy["files"].clear(), spy["work"].clear()
    taiqu.repair(inputs, out=out, workers=1)
    assert spy == {"files": [], "work": []}


def test_late_readings_replace_estimates_and_the_revised_figures_are_listed(export, tmp_path):
    inputs, out = export(), tmp_path / "out"
    late = (pl.col("meter") == "area2-1") & (pl.col("time") > datetime(2025, 1, 26))
    held = {
        name: pl.read_parquet(inputs / f"{name}-0.parquet") for name in ("readings", "registers")
    }
    for name, rows in held.items():
        rows.remove(late).write_parquet(inputs / f"{name}-0.parquet")
    early = taiqu.run(inputs, out=out).read("repaired").filter(late)
    assert set(early["kw_source"]) == {"estimated"}

    for name, rows in held.items():
        rows.filter(late).write_parquet(inputs / f"late-{name}.parquet")
    results = taiqu.run(inputs, out=out)
    arrived = held["readings"].filter(late).drop_nulls()
    measured = results.read("repaired").filter(late, kw_source="measured")
    assert measured["kw"].to_list() == arrived["kw"].to_list()
    [revision] = results.read("revisions").rows(named=True)
    assert (revision["area"], revision["date"]) == ("area2", date(2025, 1, 26))
    assert revision["estimated_sales_kwh_before"] > revision["estimated_sales_kwh"] == 0


@pytest.mark.parametrize(
    ("options", "reused"),
    [
        ({}, True),
        ({"refit": True}, False),
        ({"refit_days": 1}, False),
        ({"as_of": "2025-01-22"}, False),
    ],
)
def test_a_model_is_reused_unless_it_is_stale_or_has_seen_later_days(
    export, tmp_path, options, reused
):
    taiqu.repair(export(0, 20, days=21), out=tmp_path / "out")
    results = taiqu.repair(export(20, 21), out=tmp_path / "out", **options)
    assert ("stored repair model" in results.summary()) == reused


def test_a_model_that_saw_later_monthly_totals_is_not_reused(export, tmp_path):
    inputs, months = export(), [date(2025, month, 1) for month in range(1, 7)]
    monthly = pl.DataFrame({"area": "area0", "month": months, "supply_kwh": 4000.0})
    taiqu.supply(inputs, monthly, out=tmp_path / "out")
    assert "stored supply model" in taiqu.supply(inputs, monthly, out=tmp_path / "out").summary()
    earlier = taiqu.supply(inputs, monthly, out=tmp_path / "out", as_of="2025-03-31")
    assert "stored supply model" not in earlier.summary()


def test_a_model_that_saw_later_daily_totals_is_not_reused(export, tmp_path):
    inputs, days = export(), pl.date_range(date(2024, 10, 1), date(2025, 1, 30), eager=True)
    daily = pl.DataFrame({"area": "area0", "date": days, "supply_kwh": 150.0})
    taiqu.supply(inputs, daily, out=tmp_path / "out")
    earlier = taiqu.supply(inputs, daily, out=tmp_path / "out", as_of="2025-01-28")
    assert "stored supply model" not in earlier.summary()
