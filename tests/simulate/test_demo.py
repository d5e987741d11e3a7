from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import batch_of

import taiqu
from taiqu.simulate import area_id, simulate, write_demo
from taiqu.simulate.demo import day_before_visits, demo_scenario, write_answers

AREAS = 4


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    write_demo(path := tmp_path_factory.mktemp("exports"), 0, AREAS)
    return path


def test_the_exports_read_back_as_the_simulation_with_no_options(folder):
    plain, context = batch_of(*simulate(demo_scenario(0, AREAS)).tables.values(), country="CN")
    read, demo_context = batch_of(folder)
    assert (demo_context.span, demo_context.calendar) == (context.span, context.calendar)
    assert demo_context.tables == context.tables and not read.strays
    assert_frame_equal(read.tables["areas"], plain.tables["areas"])
    for ours, true in zip(read.areas, plain.areas, strict=True):
        assert ours.meters.role.tolist() == true.meters.role.tolist()
        np.testing.assert_allclose(ours.imported.daily_kwh, true.imported.daily_kwh)
        np.testing.assert_allclose(ours.exported.daily_kwh, true.exported.daily_kwh)
        np.testing.assert_allclose(*(a.weather.columns["temp_c"][1] for a in (ours, true)))
        for a, b in zip(ours.curves, true.curves, strict=True):
            assert a.channel == b.channel
            hourly = b.values[:, :: a.grid.step_minutes // 15]
            np.testing.assert_allclose(a.values, hourly, atol=0.01)


def test_the_readme_says_that_it_is_simulated_and_what_was_planted(folder):
    text = (folder / "README.md").read_text("utf-8")
    assert "simulated" in text and "模拟数据" in text
    faults = simulate(demo_scenario(0, AREAS)).truth["faults"]
    lines = faults.select(pl.concat_str("area", "cause", "meter", separator=" | ")).to_series()
    assert len(lines) == 4 and all(line in text for line in lines)


def test_a_seed_gives_the_same_bytes(folder, tmp_path):
    write_demo(tmp_path, 0, AREAS)
    assert {p.name: p.read_bytes() for p in tmp_path.iterdir()} == {
        p.name: p.read_bytes() for p in folder.iterdir()
    }


def test_the_demos_crews_answer_so_that_every_state_shows(tmp_path):
    scenario = replace(demo_scenario(0), curves=False, voltages=False, step_minutes=60, months=2)
    tables = simulate(scenario).tables
    inputs = [tables[name] for name in ("registers", "meters", "areas", "events")]
    options = {"out": tmp_path / "out", "workers": 1}
    write_answers(tmp_path, taiqu.loss(*inputs, as_of=day_before_visits(), **options).worklist)
    results = taiqu.loss(*inputs, tmp_path / "核查结果.csv", **options)
    assert set(results.cases["state"]) == {"open", "answered", "recovered", "dismissed"}
    mended = results.cases.filter(area=area_id(0))
    assert mended["state", "fixed_on"].rows() == [("recovered", scenario.mended_on)]
    assert "meter_reversed" in results.worklist["cause"]
