"""Work that would take hours says so first."""

from types import SimpleNamespace

import numpy as np
import pytest
from support import long_table

import taiqu
from taiqu.core import pace
from taiqu.core.messages import Message
from taiqu.engine.execution import trial
from taiqu.jobs.forecast.last_week import LastWeek
from taiqu.jobs.repair.papers.baselines import Linear

CLOCK = SimpleNamespace(now_s=0.0, calls=0)


@pytest.fixture
def notices(monkeypatch):
    """Each notice, with the number of calls made by then. Only the tests move the clock."""
    CLOCK.now_s, CLOCK.calls, told = 0.0, 0, []
    clock = SimpleNamespace(monotonic=lambda: CLOCK.now_s, perf_counter=lambda: CLOCK.now_s)
    monkeypatch.setattr(pace, "time", clock)
    monkeypatch.setattr(trial, "time", clock)
    token = pace.notifier.set(lambda notice: told.append((notice, CLOCK.calls)))
    yield told
    pace.notifier.reset(token)


def spend(seconds):
    CLOCK.now_s += seconds
    CLOCK.calls += 1


@pytest.mark.parametrize(("total", "expected"), [(100, []), (363, [(3, 2.0)])])
def test_a_loop_with_over_an_hour_left_says_so_once_after_a_minute(notices, total, expected):
    for _ in pace.paced(range(total), Message("fleet.reading"), total):
        spend(20)
    assert [(calls, notice.values["hours"]) for notice, calls in notices] == expected


def test_the_first_of_several_workers_to_finish_does_not_set_the_pace(notices):
    for number in pace.paced(range(80), Message("fleet.reading"), 80, at_once=8):
        spend(100 * (number % 8 == 0))
    assert notices == []


def test_by_default_the_notice_is_logged(caplog):
    pace.notifier.get()(Message("pace.long", what="x", hours=2.5))
    assert [(one.name, "2.5" in one.message) for one in caplog.records] == [("taiqu", True)]


def forecast_costing(monkeypatch, first_s, each_s):
    """Of twelve areas. The method's first call has a cost of its own, as imports do."""
    predict = LastWeek.predict

    def costly(method, history):
        spend(each_s if CLOCK.calls else first_s)
        return predict(method, history)

    monkeypatch.setattr(LastWeek, "predict", costly)
    kw = np.random.default_rng(0).uniform(1, 2, (12, 24 * 10))
    load = long_table([f"a{n}" for n in range(12)], 60, kw=kw).rename({"meter": "area"})
    assert len(taiqu.forecast(load, method="last-week", workers=1).read("forecast")) == 12 * 24


def test_a_slow_method_is_announced_after_one_area(notices, monkeypatch):
    forecast_costing(monkeypatch, 600, 600)
    [(notice, calls)] = notices
    assert calls == 1
    assert "2.0 hours with the method last-week, at 600.00 s an area" in notice.text("en")


def test_a_slow_start_is_not_taken_for_a_slow_method(notices, monkeypatch):
    monkeypatch.setattr(pace, "LONG_S", 200)
    forecast_costing(monkeypatch, 20, 0.1)
    assert notices == []


def test_a_slow_repair_is_announced_though_it_works_in_segments(notices, monkeypatch):
    def costly(method, panel):
        spend(900)
        return np.ones(panel.wanted.sum())

    monkeypatch.setattr(Linear, "estimate", costly)
    kw = np.random.default_rng(0).uniform(1, 2, (12, 24 * 10))
    kw[:, 100] = np.nan
    load = long_table([f"a{n}" for n in range(12)], 60, kw=kw).rename({"meter": "area"})
    assert not taiqu.repair(load, method="linear", workers=1).failed
    [(notice, _)] = notices
    assert (notice.values["step"], notice.values["hours"]) == ("repair", 3)
