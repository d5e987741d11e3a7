import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import batch_of

from taiqu.simulate import simulate, write_demo
from taiqu.simulate.demo import demo_scenario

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
