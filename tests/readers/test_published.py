"""Real files as they were published. They cannot be redistributed, so these tests may skip."""

from pathlib import Path

import pytest

from taiqu.core.messages import InputError

EXPORTS = Path(__file__).parents[3] / "shared" / "exports"
pytestmark = pytest.mark.skipif(not EXPORTS.is_dir(), reason="needs ../shared/exports")

MWH = {"column": {"demand": "supply_mwh"}}
# The file, the options that it needs, and the first stamp and value of one column.
FIRSTS = [
    ("china-taiqu/voltage*", {}, "readings", "volts_a", "2016-03-01 00:00", 229.2),
    (
        "china-taiqu/electric*",
        {"unit": "amps"},
        "readings",
        "amps_b",
        "2014-08-04 00:00",
        0.603,
    ),
    ("iowa/FeederA*", {"unit": "kw"}, "readings", "kw", "2017-01-01 00:00", 0),
    (
        "liander/HAL*",
        {"column": {"total_substation": "mw"}},
        "readings",
        "kw",
        "2021-07-31 00:00",
        1530,
    ),
    ("liander/get*", {"unit": "mw"}, "readings", "kw", "2020-10-02 09:45", 3310),
    (
        "london/house*",
        {"unit": "kwh", "stamps": "end"},
        "readings",
        "kw",
        "2012-02-20 12:30",
        1.952,
    ),
    ("london/kaggle*", {}, "readings", "kw", "2013-01-01 00:00", 3.932),
    ("london/weather*", {}, "weather", "humidity_pct", "2011-11-11 00:00", 91),
    ("teddy2022/附件1*据.csv", {}, "readings", "kw", "2018-01-01 00:00", 244033.7682),
    ("teddy2022/附件1*gbk*", {}, "readings", "kw", "2018-01-01 00:00", 244033.7682),
    ("teddy2022/附件3*", {}, "weather", "temp_c", "2018-01-01 00:00", 17),
    ("uci-voltage/house*", {}, "readings", "amps", "2006-12-16 17:24", 18.4),
    ("uk-lv/actual*", {"unit": "kw"}, "readings", "kw", "2013-06-20 00:00", 85.56666692),
    ("victoria-daily/day*", MWH, "daily", "supply_kwh", "2015-01-01 00:00", 99_635_030),
    ("victoria-daily/iso*", MWH, "weather", "temp_c", "2015-01-01 00:00", 20.1),
    ("wpd-pod/demand*", {}, "readings", "kw", "2017-11-03 00:00", 2190),
    ("wpd-pod/weather*", {}, "weather", "temp_c", "2015-01-01 00:00", 9.775),
]


@pytest.mark.parametrize(("pattern", "options", "table", "column", "stamp", "value"), FIRSTS)
def test_published_file(read, pattern, options, table, column, stamp, value):
    (path,) = EXPORTS.glob(pattern)
    tables = read(path, **options)
    first = tables[table].row(0, named=True)
    assert f"{first.get('time') or first['date']:%Y-%m-%d %H:%M}" == stamp
    assert first[column] == pytest.approx(value)
    assert "problems" not in tables
    if options:
        with pytest.raises(InputError, match=r"--unit|--column"):
            read(path)


@pytest.mark.parametrize("pattern", ["iowa/Loadshape*", "teddy2022/附件2*"])
def test_files_with_no_stamped_readings_give_no_table(read, pattern):
    assert set(read(*EXPORTS.glob(pattern))) == {"notes"}
