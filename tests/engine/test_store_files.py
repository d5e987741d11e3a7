"""The store gives back every value exactly, from any slice of any mix of files."""

import numpy as np
import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from taiqu.engine.store.files import as_frame, read_file, read_slices, write_file

NUMBERS = (
    st.none() | st.floats(allow_nan=False) | st.decimals(-300_000, 300_000, places=4).map(float)
)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.lists(NUMBERS, min_size=1), min_size=1, max_size=3), st.booleans())
def test_no_value_is_changed(tmp_path_factory, files, compressed):
    folder, tables = tmp_path_factory.getbasetemp(), []
    for numbers in [[1.001, 2.0], *files]:
        write_file(pl.DataFrame({"kw": numbers}, {"kw": pl.Float64}), folder / "a", 4, compressed)
        tables.append(read_file(folder / "a"))
    assert as_frame(tables)["kw"].to_list() == [1.001, 2.0, *(n for each in files for n in each)]


def test_slices_of_files_with_other_columns_are_joined(tmp_path):
    first = pl.DataFrame({"kw": np.arange(10) / 4})
    second = pl.DataFrame({"volts": [220.1, None, 219.0], "marked": [True, None, False]})
    write_file(first, tmp_path / "a", 4, compressed=True)
    write_file(second, tmp_path / "b", 4, compressed=True)
    places = [("a", 9, 1), ("b", 1, 2), ("a", 1, 2), ("a", 8, 1)]
    found = as_frame(read_slices([(tmp_path / name, *place) for name, *place in places]))
    assert found.equals(pl.concat([first[9:], second[1:], first[1:3], first[8]], how="diagonal"))
    assert as_frame(read_slices([(tmp_path / "a", 3, 6)])).equals(first[3:9])


def test_readings_of_three_decimals_take_under_two_bytes(tmp_path):
    kw = np.random.default_rng(0).gamma(1, 0.5, 100_000).round(3)
    write_file(pl.DataFrame({"kw": kw}), tmp_path / "a", 32_768, compressed=True)
    assert (tmp_path / "a").stat().st_size < 2 * len(kw)
