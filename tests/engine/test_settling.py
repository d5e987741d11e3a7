"""In a large fleet a night makes only the open pentads again, and weekly steps take turns."""

import shutil
from datetime import date, datetime, timedelta

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_same_results

import taiqu
from taiqu.core.calendar import Span
from taiqu.core.step import Scope, Step
from taiqu.engine.execution import plan, tasks
from taiqu.engine.slots import SLOTS
from taiqu.jobs import check
from taiqu.jobs.repair import step as repair_step


@pytest.fixture(autouse=True)
def large_fleet(monkeypatch):
    monkeypatch.setattr(plan, "SMALL_FLEET_AREAS", 0)


@pytest.fixture
def made(monkeypatch):
    """By table, the first day of each piece that was written."""
    firsts, write = {}, tasks.write_piece

    def writing(path, days, made_through, parts, *rest):
        for name in {name for tables in parts for name in tables}:
            firsts.setdefault(name, []).append(days.first)
        write(path, days, made_through, parts, *rest)

    monkeypatch.setattr(tasks, "write_piece", writing)
    return firsts


def test_pentads_end_on_every_fifth_day_and_with_the_month():
    found = plan.pentads(Span(date(2024, 2, 19), date(2024, 3, 7)))
    assert [(each.first.day, each.last.day) for each in found] == [
        *((19, 20), (21, 25), (26, 29), (1, 5), (6, 7))
    ]


def test_a_night_writes_only_the_open_pentad(export, tmp_path, made):
    """The 39th day is 13 February."""
    for days in ((0, 38), (38, 39)):
        made.clear()
        for verb in (taiqu.check, taiqu.repair):
            verb(export(*days, days=39), out=tmp_path / "out", workers=1)
    assert made["readings"] == made["repaired"] == [date(2025, 2, 11)]


def test_nothing_settles_in_a_short_history(export, tmp_path):
    taiqu.repair(export(0, 20, days=21), out=tmp_path / "out")
    nightly = taiqu.repair(inputs := export(20, 21), out=tmp_path / "out")
    shutil.copytree(tmp_path / "out/models", tmp_path / "fresh/models")
    fresh = taiqu.repair(inputs, out=tmp_path / "fresh")
    assert nightly.read("repaired").equals(fresh.read("repaired"))


def test_settled_pentads_have_the_rows_and_readings_of_a_fresh_run(export, tmp_path):
    """A meter falls silent for good, so its gap passes the limit in pentads that had settled."""
    options = {"workers": 1, "repair": {"longest_gap_days": 9}}
    silent = (pl.col("meter") == "area1-2") & (pl.col("time") >= datetime(2025, 2, 4))
    for first, end in ((0, 37), (37, 38), (38, 40)):
        for file in (inputs := export(first, end, days=40)).glob(f"*-{first}.parquet"):
            pl.read_parquet(file).remove(silent).write_parquet(file)
        nightly = taiqu.repair(inputs, out=tmp_path / "out", **options)
    assert set(nightly.read("repaired").filter(silent)["kw_source"]) == {"missing"}
    fresh = taiqu.repair(inputs, out=tmp_path / "fresh", **options)
    assert_same_results(nightly, fresh, but_for_estimates=True)


def test_a_late_reading_replaces_a_settled_estimate(export, tmp_path, made):
    inputs, out = export(end=38), tmp_path / "out"
    rows = pl.read_parquet(inputs / "readings-0.parquet").drop_nulls()
    late = (pl.col("meter") == "area2-1") & (pl.col("time").dt.date() == date(2025, 1, 18))
    rows.remove(late).write_parquet(inputs / "readings-0.parquet")
    assert set(taiqu.repair(inputs, out=out).read("repaired").filter(late)["kw_source"]) == {
        "estimated"
    }
    made.clear()
    rows.filter(late).write_parquet(inputs / "late.parquet")
    measured = taiqu.repair(inputs, out=out).read("repaired").filter(late, kw_source="measured")
    assert measured["kw"].to_list() == rows.filter(late)["kw"].to_list()
    assert made["repaired"] == [date(2025, 1, 16), date(2025, 2, 11)]


def test_an_area_whose_gaps_cannot_be_compared_costs_no_other(export, monkeypatch):
    monkeypatch.setattr(repair_step, "gap_states", lambda area, settings: 1 / 0)
    results = taiqu.repair(export(end=12), method="linear", workers=1)
    assert not results.failed
    assert len(results.read("repaired")) == 6 * 5 * 12 * 24


def test_an_earlier_as_of_keeps_no_estimate_that_saw_later_days(export, tmp_path):
    options = {"method": "like-day", "workers": 1}
    taiqu.repair(export(0, 36, days=45), out=tmp_path / "out", **options)
    inputs = export(36, 45)
    taiqu.repair(inputs, out=tmp_path / "out", **options)
    shutil.copytree(tmp_path / "out/models", tmp_path / "fresh/models")
    back, fresh = (
        taiqu.repair(inputs, out=tmp_path / name, as_of="2025-02-15", **options).read("repaired")
        for name in ("out", "fresh")
    )
    remade = pl.col("time").is_between(datetime(2025, 2, 6), datetime(2025, 2, 11), "left")
    assert back.filter(remade).equals(fresh.filter(remade))


def test_nights_with_turns_give_the_figures_of_a_fresh_run(export, tmp_path, monkeypatch):
    monkeypatch.setattr(plan, "TURN_DAYS", 2)
    options = {"workers": 1, "recent_days": 35}
    taiqu.loss(export(0, 50, days=53), out=tmp_path / "out", **options)
    for day in range(50, 52):
        nightly = taiqu.loss(
            inputs := export(day, day + 1, days=53), out=tmp_path / "out", **options
        )
    assert_same_results(nightly, taiqu.loss(inputs, out=tmp_path / "fresh", **options))


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.dates(date(2000, 1, 1), date(2090, 1, 1)), st.integers(0, SLOTS - 1))
def test_each_slot_has_one_turn_in_eight_days(today, slot):
    days = [today + timedelta(ahead) for ahead in range(8)]
    turns = [plan.last_turn(range(slot, slot + 1), day) for day in days]
    assert sorted((day - turn).days for turn, day in zip(turns, days, strict=True)) == [
        *range(2, 10)
    ]


def test_a_weekly_step_runs_on_its_turn_and_a_nightly_one_reads_it(export, tmp_path, monkeypatch):
    ran = []

    def weekly(batch, model, context):
        ran.extend(area.id for area in batch.areas)
        return {
            "turns": pl.DataFrame({"area": [a.id for a in batch.areas], "day": batch.period.last})
        }

    audit = Step("check", Scope.RECENT, weekly, weekly=True)
    reader = Step(
        "load",
        Scope.RECENT,
        lambda batch, model, context: {"unread": batch.tables["turns"]},
        ("unread",),
        after=(audit,),
        reads=("turns",),
    )
    monkeypatch.setattr(check, "STEPS", (reader,))
    options = {"out": tmp_path / "out", "workers": 1, "recent_days": 14}
    taiqu.check(export(0, 30, days=38), **options)
    ran.clear()
    for day in range(30, 38):
        turns = taiqu.check(export(day, day + 1, days=38), **options).read("unread")
    assert sorted(ran) == sorted(turns["area"]) == [f"area{number}" for number in range(6)]
    assert turns["day"].is_between(date(2025, 2, 3), date(2025, 2, 10)).all()
    assert turns["day"].n_unique() > 1
