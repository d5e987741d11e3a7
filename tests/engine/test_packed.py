"""Packing changes no row, whatever the stamps are like."""

from datetime import datetime, timedelta

import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from taiqu.engine.store.packed import Packed

OWNERS = pl.DataFrame({"owner": ["a", "b", "c"]})
START = datetime(2025, 1, 31, 22)


def packed(owner, minutes):
    stamps = pl.Series([START + timedelta(minutes=each) for each in minutes])
    values = pl.DataFrame({"kw": range(len(owner))}, {"kw": pl.Float64})
    rows = values.with_columns(owner=OWNERS["owner"][owner], time=stamps)
    return Packed.of(values, stamps, pl.Series("line", owner)).with_owners("line", OWNERS), rows


def in_order(rows):
    return rows.picked(rows.runs["owner"].to_numpy().argsort(kind="stable")).compacted()


def test_a_run_ends_at_a_gap_at_another_meter_and_at_a_new_month():
    found, _ = packed([0] * 8 + [1] * 3, [0, 15, 30, 75, 90, 105, 120, 135, 150, 210, 270])
    assert found.runs.select("owner", "rows", pl.col("step_us") // 60_000_000).rows() == [
        ("a", 3, 15),
        ("a", 3, 15),
        ("a", 2, 15),
        ("b", 3, 60),
    ]


def test_rows_in_order_of_time_become_a_run_per_meter():
    found, _ = packed([0, 1, 2] * 4, [-15 * (row // 3) for row in range(12)])
    assert in_order(found).runs["rows"].to_list() == [4, 4, 4]


STRETCHES = st.tuples(st.integers(0, 2), st.sampled_from([-15, 0, 15, 16, 60]), st.integers(1, 5))


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(STRETCHES, min_size=1, max_size=12))
def test_rows_come_back_as_they_went_in(stretches):
    owner = [meter for meter, _, count in stretches for _ in range(count)]
    waits = pl.Series([wait for _, wait, count in stretches for _ in range(count)])
    found, rows = packed(owner, waits.cum_sum())
    assert_frame_equal(found.rows("owner", "time"), rows)
    by_owner = in_order(found)
    assert_frame_equal(by_owner.rows("owner", "time"), rows.sort("owner", maintain_order=True))
    months = rows["time"].dt.month().to_numpy()
    assert (months == found.runs["first"].dt.month().to_numpy().repeat(found.lengths)).all()
