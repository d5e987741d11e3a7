import numpy as np
import polars as pl
import pytest
from forecast.loads import household_kw
from support import long_table

import taiqu


def related(*inputs):
    results = taiqu.relate(*inputs, workers=1)
    assert not results.failed, results.manifest["failures"]
    return results.relations


def test_outside_drivers_come_first_by_strength_and_load_drives_voltage_down():
    kw, rng = household_kw(14).ravel(), np.random.default_rng(0)
    channels = {
        "kw": kw,
        "amps": kw * 1.5,
        "volts": 240 - kw / 10,
        "kvar": rng.normal(9, 1, kw.shape),
    }
    weather = long_table(
        ["a"],
        60,
        temp_c=rng.normal(25, 2, kw.shape) - kw / 5,
        wind_ms=rng.random(kw.shape),
        rain_mm=0 * kw,
    )
    table = related(
        *(t.rename({"meter": "area"}) for t in (long_table(["a"], 60, **channels), weather))
    )
    load = table.filter(target="kw")
    outside, own = (load.filter(own_channel=flag) for flag in (False, True))
    assert outside["driver"].to_list() == ["temp_c", "working_day", "wind_ms"]
    assert set(own["driver"]) == {"amps", "volts", "kvar"}
    assert [*outside["rank"], *own["rank"]] == [1, 2, 3, 4, 5, 6]
    assert own.filter(driver="amps").select("grey_grade", "pearson").row(0) == pytest.approx((1, 1))
    assert load["entropy_weight"].sum() == pytest.approx(1)
    assert table.filter(target="volts", rank=1).select("driver", "pearson").row(0) == (
        "kw",
        pytest.approx(-1),
    )


def test_without_a_head_meter_the_customers_stand_in():
    kw = np.array([household_kw(7, seed=seed).ravel() for seed in range(2)])
    readings = long_table(["m1", "m2"], 60, kw=kw, volts=240 - kw / 10)
    meters = pl.DataFrame({"meter": ["m1", "m2"], "area": "a", "role": "customer"})
    row = related(readings, meters).filter(target="kw", driver="volts")
    assert row.select("pearson", "points").row(0) == (pytest.approx(-1), 7 * 24)


def test_a_target_that_never_changes_has_no_rows():
    assert related(long_table(["a"], 60, kw=np.ones(48)).rename({"meter": "area"})).is_empty()
