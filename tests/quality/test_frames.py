"""Areas built in memory are those that a run builds."""

import numpy as np
import polars as pl
import pytest
from support import batch_of, long_table

from taiqu import InputError
from taiqu.quality import area_from_frames, areas_from_frames
from taiqu.simulate import Scenario, simulate


def test_areas_in_memory_equal_those_of_a_run():
    tables = simulate(Scenario(areas=3, meters=6, days=14, step_minutes=60, months=1)).tables
    given = {name: tables[name] for name in ("readings", "meters", "registers", "weather", "areas")}
    built = areas_from_frames(**given)
    for area in batch_of(*given.values())[0].areas:
        ours = built.pop(area.id)
        assert (ours.days.span, ours.capacity_kva) == (area.days.span, area.capacity_kva)
        assert ours.meters.role.tolist() == area.meters.role.tolist()
        np.testing.assert_array_equal(ours.imported.total_kwh, area.imported.total_kwh)
        for left, right in zip(ours.curves, area.curves, strict=True):
            np.testing.assert_array_equal(left.values, right.values)
    assert not built


def test_a_pandas_series_with_a_zone_is_a_head_meter():
    pd = pytest.importorskip("pandas")
    times = pd.date_range("2025-03-30", periods=23, freq="h", tz="Europe/Berlin")
    area = area_from_frames(pd.DataFrame({"kw": np.arange(23.0)}, times), capacity_kva=50)
    assert (area.timezone, area.capacity_kva, len(area.days)) == ("Europe/Berlin", 50, 1)
    assert area.meters.role.tolist() == ["head"]
    assert area.power()[0].values.tolist() == [list(range(23))]


def test_meters_without_an_area_form_one():
    meters = pl.DataFrame({"meter": ["h"], "role": ["head"]})
    area = area_from_frames(long_table(["h", "m"], kw=np.ones((2, 96))), meters)
    assert area.meters.role.tolist() == ["head", "customer"]


def test_several_areas_are_not_one():
    with pytest.raises(InputError, match="2 areas"):
        area_from_frames(long_table(["a", "b"], kw=np.ones((2, 96))).rename({"meter": "area"}))
