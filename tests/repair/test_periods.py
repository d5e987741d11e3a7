"""A few days of a longer history, repaired alone as on a night."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from repair_support import archive, holed, homes, readings, registers, rmse, with_head

from taiqu.core.calendar import Span
from taiqu.core.settings import Settings
from taiqu.jobs.repair import context
from taiqu.jobs.repair.gaps import repair_area
from taiqu.jobs.repair.methods import METHODS
from taiqu.jobs.repair.plan import gap_states
from taiqu.jobs.repair.reconcile.spans import whole_spans
from taiqu.quality import area_from_frames


@pytest.fixture(autouse=True)
def large_areas(monkeypatch):
    monkeypatch.setattr(context, "FEWEST_CELLS", 0)


def day(number):
    return date(2025, 1, 6) + timedelta(number)


def days(start, stop):
    return Span(day(start), day(stop - 1))


def area_of(seen, true=None, unread=(), head=False):
    """With `true`, it has registers, but not on the mornings of the `unread` days."""
    reads = None if true is None else registers(true)
    if unread:
        reads = reads.filter(~pl.col("time").dt.date().is_in([day(n) for n in unread]))
    return area_from_frames(readings(kw=seen), archive(len(seen), head), reads)


def filled(area, period, cuts=(), method="auto"):
    [estimates] = repair_area(area, METHODS.create(Settings(), method), period, cuts)
    return estimates.filled()


def test_the_last_days_are_filled_from_two_weeks_and_nearly_as_well_as_from_all():
    kw = with_head(homes(14, 50))
    gaps, last = np.random.default_rng(0).random(kw.shape) < 0.1, np.s_[:, 46 * 24 :]
    seen = holed(kw, gaps)
    alone = filled(area_of(seen, head=True), days(46, 50))
    assert (np.isnan(alone) == gaps & (np.arange(50 * 24) < 46 * 24)).all()
    whole = filled(area_of(seen, head=True), days(0, 50))
    assert rmse(alone[last], kw[last]) < 1.1 * rmse(whole[last], kw[last])

    seen[:, : 36 * 24] *= 2
    assert (filled(area_of(seen, head=True), days(46, 50))[last] == alone[last]).all()


def test_a_meter_that_has_long_been_silent_is_filled_from_its_earlier_days():
    kw, gap = homes(3, 50), np.s_[0, 20 * 24 :]
    last = filled(area_of(holed(kw, gap), kw), days(48, 50))[0, -48:]
    assert last.sum() == pytest.approx(kw[0, -48:].sum(), abs=0.01)
    assert np.corrcoef(last, kw[0, -48:])[0, 1] > 0.6


def test_a_gap_that_began_long_before_the_period_is_known_to_be_past_the_limit():
    seen = holed(homes(3, 50), np.s_[0, 30 * 24 : 49 * 24])
    assert np.isnan(filled(area_of(seen), days(47, 50))[0, 47 * 24 : 49 * 24]).all()


def test_parts_repaired_on_different_nights_add_up_to_their_register():
    kw, gap = homes(3, 40), np.s_[0, 35 * 24 - 7 : 35 * 24 + 9]
    seen = holed(kw, gap)
    first = filled(area_of(seen[:, : 36 * 24], kw[:, : 36 * 24], [35]), days(30, 36), [day(35)])
    second = filled(area_of(seen, kw, [35]), days(35, 40))
    total = first[0, gap[1].start : 35 * 24].sum() + second[0, 35 * 24 : gap[1].stop].sum()
    assert total == pytest.approx(kw[gap].sum(), abs=0.002)


def test_a_period_is_widened_to_the_gaps_that_share_a_long_register_span():
    kw, unread = homes(2, 40), range(21, 38)
    early, late = (0, 25 * 24), (0, 36 * 24)
    assert whole_spans(area_of(holed(kw, early, late), kw, unread), days(35, 40)) == days(25, 40)
    assert whole_spans(area_of(holed(kw, early), kw, unread), days(35, 40)) == days(35, 40)
    assert whole_spans(area_of(holed(kw, early, late), kw), days(35, 40)) == days(35, 40)


def test_a_days_state_changes_only_when_other_days_change_its_repair():
    kw = homes(2, 30)
    seen = holed(kw, np.s_[0, 10 * 24 :], (1, 10 * 24 + 3))

    def state(stop, seen=seen, true=None, unread=()):
        area = area_of(seen[:, : stop * 24], true, unread)
        return gap_states(area, Settings())[0][:, 10].tolist()

    assert state(12) == state(24)
    assert np.not_equal(state(24), state(25)).tolist() == [True, False]  # Past 14 days.

    def with_registers(stop, seen=seen):
        return state(stop, seen, kw[:, : stop * 24], [11, 12])[1]

    assert with_registers(11) == with_registers(12) != with_registers(13) == with_registers(20)
    assert with_registers(20) != with_registers(20, holed(seen, (1, 12 * 24)))
    assert with_registers(20) == with_registers(20, holed(seen, (1, 13 * 24)))
