"""One area diagnosed on its own, from arrays or frames."""

from datetime import datetime, time

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from planted import DAYS, LATE, ONSET, day, sound, tables
from support import long_table

from taiqu.core.settings.loss import LossSettings
from taiqu.jobs.loss.diagnosis import DailyBalance, diagnose
from taiqu.quality import area_from_frames


def from_arrays(area):
    return diagnose(DailyBalance.from_arrays(day(0), area.head, area.shown))


def from_frames(area, readings=None, **records):
    registers, meters, _ = tables({"A": area})
    return diagnose(area_from_frames(readings, meters, registers), **records)


def brief(findings):
    return [(f.cause, f.meter, f.since.item(), f.until and f.until.item()) for f in findings]


@pytest.mark.parametrize(
    ("share", "cause"),
    [(0, "meter_stopped"), (0.4, "meter_under"), (1.5, "meter_over"), (-1, "meter_reversed")],
)
def test_a_mended_meter_has_its_days_and_its_energy(share, cause):
    area = sound(1)
    missed_kwh = area.shown[2, 15:35].sum() * (1 - max(share, 0))
    area.shown[2, 15:35] *= share
    [finding] = from_arrays(area)
    assert brief([finding]) == [(cause, "2", day(15), day(34))]
    assert finding.unbilled_kwh[0] == pytest.approx(missed_kwh, rel=0.05)
    assert finding.correction_factor == (pytest.approx(1 / share, rel=0.03) if share else None)


def test_overlapping_faults_are_told_apart():
    area = sound(2)
    area.shown[0, 10:40] *= 0.5
    area.shown[1, 25:] *= 0.3
    area.head[45:] *= 2 / 3
    assert set(brief(from_arrays(area))) == {
        ("meter_under", "0", day(10), day(39)),
        ("meter_under", "1", day(25), None),
        ("head_ratio", "head", day(45), None),
    }


def test_a_fault_that_returns_is_a_new_finding():
    area = sound(3)
    area.shown[0, 5:20] *= 0.4
    area.shown[0, 45:] *= 0.4
    expected = {("meter_under", "0", day(5), day(19)), ("meter_under", "0", day(45), None)}
    assert set(brief(from_arrays(area))) == expected


def test_a_fault_that_grows_is_one_finding():
    area = sound(4)
    true_kwh = area.shown[0].sum()
    area.shown[0, 15:] *= 0.7
    area.shown[0, 38:] *= 0.4
    [finding] = from_arrays(area)
    assert brief([finding]) == [("meter_under", "0", day(15), None)]
    assert finding.unbilled_kwh[0] == pytest.approx(true_kwh - area.shown[0].sum(), rel=0.05)


def read_late(kwh, days, share=1):
    for number in days:
        kwh[number : number + 2] += np.array([-1, 1]) * share * kwh[number]


@pytest.mark.parametrize("share", [1, 0.4])
def test_a_head_that_skips_days_and_reads_low_is_sound(share):
    area = sound(5, rate=0.004)
    area.head *= 0.98
    read_late(area.head, [4, 17, 25, 41, DAYS - 2], share)
    assert from_arrays(area) == []
    area.shown[3, LATE] *= 0.6
    assert brief(from_arrays(area)) == [("meter_under", "3", day(ONSET), None)]


def test_a_head_that_skips_the_last_day_has_not_stopped():
    area = sound(5)
    area.head[-1] = 0
    assert from_frames(area) == []


def test_a_customers_register_that_catches_up_has_not_stopped():
    area = sound(6)
    read_late(area.shown[0], range(20, 28))
    assert from_arrays(area) == []


def test_meters_that_are_read_monthly_are_not_missing():
    registers, meters, _ = tables({"A": sound(7)})
    monthly = registers.filter(pl.col("time").dt.day() == 10)
    assert diagnose(area_from_frames(None, meters, monthly)) == []


def twins():
    """Two customers alike. The first one's meter turns slow as the second uses that much less."""

    def alike(kwh):
        kwh[1] = kwh[0] * np.where(LATE, 0.7, 1)

    area = sound(8, change=alike)
    area.shown[0, LATE] *= 0.7
    return area


def test_an_event_singles_out_one_of_two_meters_that_fit():
    assert [set(finding.shortlist) for finding in from_frames(twins())] == [{"A-0", "A-1"}]
    opened = datetime.combine(day(ONSET - 1), time(22))
    events = pl.DataFrame({"meter": ["A-0"], "time": [opened], "event": ["cover_open"]})
    [finding] = from_frames(twins(), events=events)
    assert finding.meter == "A-0"
    assert finding.evidence.text().endswith(f"Its cover was opened on {opened.date()}.")
    assert from_frames(sound(8), events=events) == []


def test_a_neutral_current_singles_out_a_meter():
    amps = np.full((2, 24 * DAYS), 2.0)
    neutral = amps * np.array([np.where(LATE, 1 / 0.7, 1).repeat(24), np.ones(24 * DAYS)])
    [finding] = from_frames(twins(), long_table(["A-0", "A-1"], 60, amps=amps, amps_n=neutral))
    assert finding.meter == "A-0"
    assert "neutral current" in finding.evidence.text()


@pytest.mark.parametrize(
    ("first", "answered", "meter"), [(ONSET, 45, None), (ONSET, 20, "A-0"), (0, -30, None)]
)
def test_a_meter_found_sound_is_named_only_for_what_starts_later(first, answered, meter):
    area = sound(9)
    area.shown[0, first:] *= 0.3
    visit = {"meter": "A-0", "outcome": "not_found", "fixed_on": None, "answered_on": day(answered)}
    [finding] = from_frames(area, visits=pl.DataFrame([visit]))
    assert (finding.meter, finding.shortlist) == (meter, ())
    assert finding.kwh_per_day == pytest.approx(area.shown[0, first:].mean() * 7 / 3, rel=0.1)


def test_a_repair_parts_two_spells():
    area = sound(10)
    area.shown[0, 15:35] *= 0.4
    area.shown[0, 42:] *= 0.4
    visit = {"meter": "A-0", "outcome": "confirmed", "fixed_on": day(35), "answered_on": day(36)}
    expected = {("meter_under", "A-0", day(15), day(34)), ("meter_under", "A-0", day(42), None)}
    assert set(brief(from_frames(area, visits=pl.DataFrame([visit])))) == expected


def test_a_loss_over_a_low_limit_is_a_positive_energy():
    area = sound(11, rate=0.025)
    balance = DailyBalance.from_arrays(day(0), area.head, area.shown)
    [finding] = diagnose(balance, LossSettings(high_above=0.02))
    beyond_kwh = (0.98 * area.head - area.shown.sum(axis=0))[-len(finding.dates) :].mean()
    assert finding.kwh_per_day == pytest.approx(beyond_kwh, abs=0.01)
    assert beyond_kwh > 0


def test_arrays_of_the_wrong_shape_are_refused():
    with pytest.raises(ValueError, match="a column for each day"):
        DailyBalance.from_arrays(day(0), np.ones(20), np.ones((20, 3)))


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(1, 12), st.integers(1, DAYS), st.data())
def test_any_energies_give_well_formed_findings(seed, customers, days, data):
    area = sound(seed, customers, data.draw(st.sampled_from([0, 0.03, 0.4])))
    kwh = np.vstack([area.head, area.shown])[:, :days]
    spells = st.tuples(st.integers(0, customers), st.integers(0, days), st.integers(0, days))
    factors = st.sampled_from([0, -1, 0.01, 0.5, 2, 1000, np.nan])
    for (row, first, length), factor in data.draw(st.lists(st.tuples(spells, factors), max_size=4)):
        kwh[row, first : first + length] *= factor
    for finding in diagnose(DailyBalance.from_arrays(day(0), kwh[0], kwh[1:])):
        assert np.isfinite(finding.daily_kwh).all()
        assert (finding.confidence is None) == (finding.cause == "unexplained")
        assert 0 < (finding.confidence or 0.5) < 1
        assert "nan" not in finding.evidence.text("zh")
        if finding.unbilled_kwh:
            kwh_estimate, low, high = finding.unbilled_kwh
            assert low <= kwh_estimate <= high


def test_a_stopped_meter_stays_listed_when_its_customer_goes_away():
    def leave(kwh):
        kwh[0, 45:] = 0

    area = sound(12, change=leave)
    missed_kwh = area.shown[0, 20:].sum()
    area.shown[0, 20:] = 0
    [finding] = from_arrays(area)
    assert brief([finding]) == [("meter_stopped", "0", day(20), None)]
    assert finding.unbilled_kwh[0] == pytest.approx(missed_kwh, rel=0.1)


def test_with_curves_a_small_meter_that_is_slow_on_scattered_days_is_named():
    """No start day or interval explains much here, and the curves are of instant values."""
    random, ids = np.random.default_rng(3), [f"c{number:02}" for number in range(40)]
    kw = random.gamma(2, 0.25, (len(ids), 48, 24)) * random.gamma(12, 1 / 12, (len(ids), 48, 1))
    kw[7] *= 0.27
    head_kw = 1.03 * kw.sum(axis=0) * random.normal(1, 0.001, (48, 1))
    kw[7, 20 + np.flatnonzero(random.random(28) < 0.4)] *= 0.3
    kw = np.concatenate([head_kw[None], kw])
    dials = np.pad(kw.sum(axis=2).cumsum(axis=1), ((0, 0), (1, 0))).round(2) + 100
    curves = (kw * random.gamma(25, 1 / 25, kw.shape)).reshape(len(kw), -1)
    meters = pl.DataFrame({"meter": ["head", *ids], "role": ["head"] + ["customer"] * len(ids)})
    readings = long_table(["head", *ids], 60, kw=curves)
    area = area_from_frames(readings, meters, long_table(["head", *ids], 1440, import_kwh=dials))
    assert [(f.cause, f.meter) for f in diagnose(area)] == [("meter_under", "c07")]
