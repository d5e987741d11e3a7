from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from forecast.loads import heads, household_kw
from polars.testing import assert_frame_equal
from support import START, long_table

import taiqu
from taiqu.jobs.classify.stream import Ensemble, chance_mse, classify
from taiqu.jobs.forecast.papers.refiling import refiled_load

UK_LV = Path(__file__).parents[3] / "shared/data/uk-lv/load.parquet"


def office(days=42):
    """Areas of one size, whose peaks fall at different hours."""
    return {f"a{i}": np.roll(household_kw(days, seed=i), 3 * i, axis=1) for i in range(4)}


def swap(loads, first, second, day):
    loads[first][day:], loads[second][day:] = loads[second][day:].copy(), loads[first][day:].copy()


def classified(*inputs):
    results = taiqu.classify(*inputs, workers=1)
    assert not results.failed, results.manifest["failures"]
    return results


def test_weights_and_replacement_follow_the_paper():
    labels = np.array([0, 1, 2, 3])
    assert chance_mse(labels) == pytest.approx(0.75**2)
    ensemble = Ensemble(areas=4, size=3, seed=0)
    before = list(ensemble.members)
    ensemble.reweigh(np.tile([[0.9], [0.5], [0.1]], 4), labels)
    assert 1 / ensemble.weights[:2] == pytest.approx([0.011, 0.251])
    assert [a is b for a, b in zip(before, ensemble.members, strict=True)] == [True, True, False]


def test_a_block_is_tested_before_it_is_learnt_from():
    kw = np.stack(list(office(21).values()), axis=1)
    changed = kw.copy()
    changed[14:20] = kw[14:20, :, ::-1]
    first, second = (classify(x, 4, np.ones(21, bool), 7, Ensemble(4, 3, 0)) for x in (kw, changed))
    assert (first.area[:7] == -1).all()
    assert (first.distance[[*range(7, 14), 20]] == second.distance[[*range(7, 14), 20]]).all()


def test_a_swap_stays_listed_and_a_change_of_habit_is_not():
    loads = office()
    swap(loads, "a0", "a1", 17)
    loads["a2"][25:] *= 1.5
    results = classified(heads(**loads))
    first, last = START.date() + timedelta(17), START.date() + timedelta(41)
    assert results.swaps.drop("office").rows() == [
        ("a0", "a1", first, last, 25),
        ("a1", "a0", first, last, 25),
    ]
    assert results.classified.filter(date=last)["predicted_area"].to_list() == [
        "a1", "a0", "a2", "a3"
    ]  # fmt: skip


@pytest.mark.parametrize("timezone", [None, "Asia/Shanghai"])
def test_the_papers_forecast_is_of_the_classified_curves(timezone):
    loads, options = office(30), {"method": "diff-rbf", "timezone": timezone, "workers": 1}
    right = taiqu.forecast(heads(**loads), **options)
    swap(loads, "a0", "a1", 17)
    refiled = taiqu.forecast(heads(**loads), batch_rows=1, **options)
    for name in ("forecast", "forecast_peaks", "forecast_offices"):
        assert_frame_equal(refiled[name], right[name])
    assert "wrong area: 26." in refiled.summary()
    assert "wrong area" not in right.summary()


def test_a_misfiled_day_never_replaces_a_curve_that_is_filed_rightly():
    load = pl.DataFrame({"area": list("abcde"), "time": START, "kw": [1, 2, 3, 4, 5]})
    misfiled = pl.DataFrame(
        {"area": list("abc"), "predicted_area": list("daa"), "probability": [0.9, 0.6, 0.8]}
    ).with_columns(date=START.date())
    refiled = refiled_load(load.lazy(), misfiled, None)
    assert refiled.select("area", "kw").rows() == [("a", 3), ("d", 4), ("e", 5)]


def test_areas_are_compared_within_their_office():
    loads = office(21) | {f"twin{i}": kw for i, kw in enumerate(office(21).values())}
    areas = pl.DataFrame({"area": list(loads), "office": ["east"] * 4 + ["west"] * 3 + ["north"]})
    table = classified(heads(**loads), areas).classified
    assert len(table) == 8 * 14
    assert (table["area"] == table["predicted_area"]).all()


def test_an_unlabelled_curve_is_filed_only_if_it_looks_like_an_area():
    loads = office(21)
    strays = {"new": loads["a2"].copy(), "home": household_kw(21) / 50, "mill": loads["a0"] * 9}
    loads["a2"][14:], strays["new"][:14] = np.nan, np.nan
    readings = long_table(
        [*loads, *strays], 60, kw=[kw.ravel() for kw in (loads | strays).values()]
    )
    meters = pl.DataFrame({"meter": list(loads), "area": list(loads), "role": "head"})
    filed = classified(readings, meters).classified.filter(pl.col("area").is_null())
    assert filed.select("meter", "predicted_area").rows() == [("new", "a2")] * 7


def test_a_single_block_is_only_learnt_from():
    results = classified(heads(**office(5)))
    assert results.classified.is_empty()
    assert "No curve was tested" in results.summary()


@pytest.mark.skipif(not UK_LV.exists(), reason="needs the uk-lv data set")
def test_swaps_planted_in_real_transformers_are_caught():
    kw = pl.read_parquet(UK_LV).sort("area", "time")["kw"].to_numpy().reshape(10, -1, 48)
    loads = {f"a{i}": own[:70].copy() for i, own in enumerate(kw)}
    for pair in range(3):
        swap(loads, f"a{pair}", f"a{pair + 5}", 20 + 15 * pair)
    found = classified(heads(30, START + timedelta(3), **loads)).swaps
    assert found["area"].unique().sort().to_list() == ["a0", "a1", "a2", "a5", "a6", "a7"]
