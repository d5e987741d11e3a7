"""Days that a collection system filled with a copy of another day are not learnt from."""

import numpy as np
import pytest
from forecast.loads import heads, household_kw
from polars.testing import assert_frame_equal
from repair_support import holed, homes, readings, repaired, wide

import taiqu


def test_a_copied_day_is_a_gap_to_forecasts_and_their_back_test():
    copied, lost = household_kw(30), household_kw(30)
    copied[-3], lost[-3] = copied[5], np.nan
    for verb, options in (("forecast", {}), ("supply", {}), ("backtest", {"job": "forecast"})):
        tables = [
            getattr(taiqu, verb)(heads(a=kw), workers=1, **options).read(verb)
            for kw in (copied, lost)
        ]
        if verb == "backtest":
            tables = [table.remove(metric="seconds") for table in tables]
        assert_frame_equal(*tables)


def test_a_copied_day_stays_as_read_but_is_no_like_day():
    kw, copy, gap = homes(1), np.s_[0, 216:240], np.s_[0, 240:264]
    kw[copy] = kw[0, :24]
    with_copy, without = (
        wide(repaired(readings(kw=holed(kw, *gaps)), method="like-day"))
        for gaps in ([gap], [gap, copy])
    )
    assert (with_copy[copy] == kw[copy]).all()
    assert with_copy[gap] == pytest.approx(without[gap])
