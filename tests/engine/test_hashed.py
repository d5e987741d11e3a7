"""Hashes find what comparing the ids themselves would."""

import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from taiqu.engine.hashed import Finder, among, hashes_of, repeated

IDS = st.lists(st.none() | st.text("ab", max_size=3), max_size=12)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(IDS, IDS)
def test_ids_are_found_and_numbered_as_in_a_list(first, second):
    ids, others = (pl.Series(each, dtype=pl.String) for each in (first, second))
    assert among(ids, others).tolist() == [each in second for each in first]
    assert repeated(ids).tolist() == [first.count(each) > 1 for each in first]
    finder, _ = Finder(hashes_of(ids.clear())).extended(hashes_of(ids))
    finder, firsts = finder.extended(hashes_of(others))
    listed = list(dict.fromkeys(first + second))
    assert finder.find(hashes_of(others)).tolist() == list(map(listed.index, second))
    assert others[firsts].to_list() == listed[len(set(first)) :]
