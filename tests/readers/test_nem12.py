import polars as pl
import pytest

from taiqu.readers.precedence import by_precedence


def channel(suffix, kwh, updated=20, serial="S1", flags=("A",), suffixes=None, day=13):
    values = kwh if isinstance(kwh, list) else [kwh] * 48
    return [
        f"200,Q000000001,{suffixes or suffix},1,{suffix},N1,{serial},KWH,30,",
        f"300,202505{day},{','.join(map(str, values))},{flags[0]},,,202505{updated}000000,",
        *(f"400,{flag},," for flag in flags[1:]),
    ]


@pytest.fixture
def nem12(read_text):
    def read(*channels):
        lines = [line for own in channels for line in own]
        return read_text("\n".join(["100,NEM12,202505300000,MDP,RETAILER", *lines, "900"]))

    return read


OLD = {"kwh": [1] * 20 + [0] * 28, "serial": "OLD", "flags": ("V", "1,20,A", "21,48,F51")}
NEW = {"kwh": [0] * 20 + [1] * 28, "serial": "NEW", "flags": ("V", "1,20,N", "21,48,A")}


@pytest.mark.parametrize(
    ("channels", "kw"),
    [
        ([channel("D1", 1), channel("A1", 0.25)], 1.5),
        ([channel("E1", 1), channel("D1", 3), channel("F1", 5), channel("E2", 1)], 4),
        ([channel("N1", -1)], -2),
        ([channel("E1", 1), channel("B1", 0.25), channel("N1", 0.75)], 1.5),
        ([channel("E1", 1, updated=20), channel("E1", 5, updated=15)], 2),
        ([channel("E1", 5, updated=15), channel("E1", 1, updated=20, serial="S2")], 2),
        ([channel("E1", 1), channel("E1", 1)], 2),
        ([channel("E1", **OLD), channel("E2", **NEW)], 2),
        ([channel("E1", **OLD), channel("E1", **NEW)], 2),
        ([channel("E1", [1] * 47), channel("E2", 1)], 2),
    ],
)
def test_the_load_of_a_day(nem12, channels, kw):
    assert nem12(*channels)["readings"]["kw"].to_list() == [kw] * 48


def test_substituted_zeros_are_gaps_where_no_other_meter_runs(nem12):
    assert nem12(channel("E1", **OLD))["readings"]["kw"].to_list() == [2] * 20 + [None] * 28


def test_two_versions_that_are_as_new_conflict(nem12):
    tables = nem12(channel("E1", 1), channel("E1", [1] * 47 + [3]))
    assert tables["readings"]["kw"].to_list() == [2] * 47 + [None]
    assert tables["problems"]["code"].to_list() == ["conflicting_versions"]


def test_revisions_and_directions_in_separate_files(nem12):
    files = [channel("E1", 1, 20), channel("E1", 5, 15), channel("B1", 0.25, 14, suffixes="E1B1")]
    rows = pl.concat((nem12(own)["readings"] for own in files), how="diagonal")
    rows = by_precedence({"readings": rows.rename({"meter": "series"}), "registers": rows})
    assert rows["readings"]["kw"].drop_nulls().to_list() == [2] * 48
    assert rows["readings"]["kw_out"].drop_nulls().to_list() == [0.5] * 48
