"""Two months of a county: its meters change and fail, and a crew answers the worklist."""

import polars as pl
import pytest
from county import County

import taiqu
from taiqu.casework import save_answer
from taiqu.simulate import area_id

FIRST_NIGHT, NIGHTS, CREW_DAYS = 30, 60, 3


def play(out, seed=0):
    county = County(areas=6, days=FIRST_NIGHT + NIGHTS, meters=16, seed=seed)
    # Routine work. The archive hears of it a night or two later.
    changed, head, moved = county.customer(0), county.head(0), county.customer(2, 1)
    county.list_as(changed, 37, meter=county.replace(changed, 35))
    county.misread(head, 3 / 4, 60)
    county.list_as(head, 61, multiplier=county.lines[head]["multiplier"] * 4 / 3)
    county.feed_from(moved, 3, 42)
    county.list_as(moved, 43, area=area_id(3))
    # Faults. The first comes back, the second outlasts its first repair, the third stays.
    slow, stopped, reversed_ = county.customer(1), county.customer(4), county.customer(5)
    true_kwh = {meter: county.kwh[meter].copy() for meter in (slow, stopped)}
    county.misread(slow, 0.4, 32)
    county.misread(stopped, 0, 45)
    county.kwh[reversed_][:, 76:] = county.kwh[reversed_][::-1, 76:].copy()

    due, seen, failed_repairs = {}, [], set()
    for night in range(FIRST_NIGHT, FIRST_NIGHT + NIGHTS):
        if night == 68:
            county.misread(slow, 0.4, night)
        results = taiqu.loss(*county.inputs(night), out=out, workers=1, lang="en")
        assert not results.failed
        seen.append(results.cases.with_columns(night=night))
        for case, meter, state, remark in results.worklist[
            "case", "meter", "state", "remark"
        ].rows():
            failed = "did not work" in (remark or "")
            if meter in true_kwh and (state == "open" or failed):
                due.setdefault(case, (night + CREW_DAYS, meter, failed))
        for case, (day, meter, again) in list(due.items()):
            if day == night:
                if meter == slow:
                    county.kwh[slow][:, night + 1 :] = true_kwh[slow][:, night + 1 :]
                elif again:
                    failed_repairs.add(meter)
                    new = county.replace(meter, night + 1, true_kwh[meter])
                    county.list_as(meter, night + 1, meter=new)
                save_answer(out, case, "confirmed", county.date(night + 1))
                del due[case]
    meters = {"slow": slow, "stopped": stopped, "reversed": reversed_, "moved": moved}
    return county, meters, results, pl.concat(seen), failed_repairs


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    return play(tmp_path_factory.mktemp("county"))


def test_no_case_is_false_or_stale(played):
    county, meters, results, _, _ = played
    faults = results.cases.filter(pl.col("area").is_in([area_id(n) for n in (1, 4, 5)]))
    # A fault that comes back may be a case of its own until its meter is named again.
    interim = pl.col("meter").is_null() & (pl.col("since") == county.date(68))
    faults = faults.remove(interim, area=area_id(1), state="dismissed")
    assert set(faults["cause", "meter", "state", "reopened"].rows()) == {
        ("meter_under", meters["slow"], "recovered", 1),
        ("meter_stopped", meters["stopped"], "recovered", 0),
        ("meter_reversed", meters["reversed"], "open", 0),
    }
    assert results.worklist["meter"].to_list() == [meters["reversed"]]


def test_routine_work_raises_a_case_only_until_the_archive_has_it(played):
    *_, seen, _ = played
    routine = seen.filter(pl.col("area").is_in([area_id(n) for n in (0, 2, 3)]))
    assert set(routine.filter(state="open")["night"]) <= {35, 36, 42, 60}


def test_a_repair_that_did_not_work_was_noticed(played):
    _, meters, *_, failed_repairs = played
    assert failed_repairs == {meters["stopped"]}


def test_the_changes_are_dated_and_the_past_loss_stays_normal(played):
    county, _, results, _, _ = played
    assert set(results.archive_changes["change", "valid_from"].rows()) == {
        ("replaced", county.date(35)),
        ("moved", county.date(42)),
        ("multiplier", county.date(60)),
        ("replaced", results.cases.filter(cause="meter_stopped")["fixed_on"].item()),
    }
    routine = results.loss.filter(pl.col("area").is_in([area_id(n) for n in (0, 2, 3)]))
    rates = routine.remove(date=county.date(35))["loss_rate"]  # That day has an estimate.
    assert rates.is_between(0, 0.06).all() and not rates.has_nulls()


def test_each_confirmed_fault_is_billed_what_it_hid(played):
    county, meters, results, _, _ = played
    sound = County(areas=6, days=county.days, meters=16)
    bills = results.back_billing
    assert sorted(bills["meter"]) == [meters["slow"], meters["slow"], meters["stopped"]]
    assert bills["final"].all()
    for meter, first, last, kwh in bills["meter", "first_day", "last_day", "unbilled_kwh"].rows():
        days = slice((first - county.first).days, (last - county.first).days + 1)
        hidden_kwh = (sound.primary(meter) - county.primary(meter))[0, days].sum()
        assert kwh == pytest.approx(hidden_kwh, rel=0.1)
