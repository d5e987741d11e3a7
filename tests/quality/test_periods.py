"""Energy per day or month, beside registers or in their place."""

import numpy as np
import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from taiqu.quality.frames import areas_from_frames

METERS = pl.DataFrame({"meter": ["m"], "area": "T", "role": "customer", "multiplier": 10.0})


def area_of(used, dial=()):
    """`used` has pairs of a day in January and its kWh; `dial` of a day and its opening reading."""

    def frame(pairs, header):
        rows = [("m", f"2025-01-{day:02}", float(kwh)) for day, kwh in pairs]
        return pl.DataFrame(rows, ["meter", "date", header], orient="row") if rows else None

    areas = areas_from_frames(frame(used, "用电量"), METERS, frame(dial, "import_kwh"))
    return areas["T"]


def test_registers_outrank_energies_and_an_absent_day_is_unknown():
    area = area_of([(1, 5), (2, 7), (3, 6), (5, 4), (6, 1), (6, 2)], dial=[(2, 100), (3, 102)])
    np.testing.assert_array_equal(area.imported.daily_kwh[0], [5, 20, 6, np.nan, 4, np.nan])
    assert area.imported.segment[0, 3] != area.imported.segment[0, 4]


def test_impossible_energies_are_gaps():
    area = area_of([(1, 5), (2, -3), (3, 6), (4, 50_000), (5, 4)])
    np.testing.assert_array_equal(area.imported.daily_kwh[0], [5, np.nan, 6, np.nan, 4])
    assert {problem.code for problem in area.problems} == {"impossible_value"}


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.dictionaries(st.integers(3, 9), st.integers(0, 50)))
def test_each_given_day_comes_back_and_no_other(used):
    used |= {1: 60, 2: 1}
    daily_kwh = area_of(list(used.items())).imported.daily_kwh[0]
    expected = [used.get(day, np.nan) for day in range(1, max(used) + 1)]
    np.testing.assert_array_equal(daily_kwh, expected)
