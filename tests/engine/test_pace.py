"""Work that would take hours says so first."""

from types import SimpleNamespace

import pytest

from taiqu.core import pace
from taiqu.core.messages import Message
from taiqu.engine.execution import trial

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
