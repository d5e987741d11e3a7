from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from taiqu.core.messages import InputError
from taiqu.readers.files import delimited

QUARTER = timedelta(minutes=15)


def berlin(first, days=3):
    """Quarter hours of whole local days, each with its own number as its value."""
    times = pl.datetime_range(
        first, first + timedelta(days), "15m", closed="left", time_zone="Europe/Berlin", eager=True
    )
    return pl.DataFrame({"time": times}).with_columns(kw=pl.int_range(pl.len()).cast(pl.Float64))


def on_the_clock(rows):
    return rows.with_columns(pl.col("time").dt.replace_time_zone(None))


CHANGES = [(datetime(2025, 3, 29), 92, "skipped"), (datetime(2025, 10, 25), 100, "repeated")]


@pytest.mark.parametrize(
    "written",
    [
        "2025-01-31 13:15",
        "2025-01-31T13:15:00.000",
        "2025/1/31 13:15",
        "2025.01.31 13:15",
        "2025年1月31日13时15分",
        "2025/1/31 下午1:15",
        "２０２５-０１-３１ １３：１５",
        "31/01/2025 13:15",
        "1/31/2025 1:15 PM",
        "31.01.2025 13:15",
        "31 Jan 2025 13:15",
        "31-JAN-25 13:15:00",
        '"January 31, 2025 1:15 pm"',
        "202501311315",
        "20250131 13:15",
        "20250131T131500",
        "45688.552083333",
        "2025-01-31 13:14:59.997",
    ],
)
def test_spellings(read_text, written):
    assert read_text(f"time,kw\n{written},1\n")["readings"]["time"][0] == datetime(
        2025, 1, 31, 13, 15
    )


def test_seconds_since_1970_are_utc(read_text):
    times = read_text("time,kw\n1738329300,1\n1738330200000,1\n")["readings"]["time"]
    assert times.to_list() == [datetime(2025, 1, 31, 13, m, tzinfo=UTC) for m in (15, 30)]


def test_two_digit_years_are_read_from_the_end_that_keeps_the_days_together(read_text):
    for pattern in ("{day}/01/25", "25/01/{day}"):
        rows = "".join(f"a,{pattern.format(day=day)},1\n" for day in (20, 21, 22))
        dates = read_text("area,date,supply_kwh\n" + rows)["daily"]["date"]
        assert [str(date) for date in dates] == ["2025-01-20", "2025-01-21", "2025-01-22"]


def test_one_decision_holds_for_every_block_of_a_file(read_text, monkeypatch):
    """Only the last day shows the order of dates, and only the two edges show the ends."""
    monkeypatch.setattr(delimited, "BLOCK_CHARS", 2000)
    starts = [datetime(2025, 2, 11) + n * QUARTER for n in range(2 * 96)]
    rows = "".join(f"{start + QUARTER:%d/%m/%Y %H:%M},{n}\n" for n, start in enumerate(starts))
    assert read_text("time,kw\n" + rows)["readings"]["time"].to_list() == starts


def test_a_plain_table_that_lacks_its_first_reading_still_names_starts(read):
    times = [datetime(2025, 1, 1) + n * QUARTER for n in range(1, 60)]
    assert read(pl.DataFrame({"time": times, "kw": 1.0}))["readings"]["time"].to_list() == times


def test_each_meter_goes_back_by_its_own_step(read_text):
    rows = (
        "q,2025-01-01 23:45,1\nq,2025-01-02 00:00,2\nh,2025-01-01 23:00,3\nh,2025-01-02 00:00,4\n"
    )
    times = read_text("meter,time,kw\n" + rows, stamps="end")["readings"]["time"]
    assert [f"{time:%d %H:%M}" for time in times] == [
        "01 23:30",
        "01 23:45",
        "01 22:00",
        "01 23:00",
    ]


def test_energy_follows_a_meter_whose_step_changes(read):
    hourly = [datetime(2025, 1, 1, hour) for hour in range(24)]
    finer = [datetime(2025, 1, 2) + n * QUARTER for n in range(96)]
    rows = pl.DataFrame({"time": hourly + finer, "kwh": [2.0] * 24 + [0.5] * 96})
    assert set(read(rows)["readings"]["kw"]) == {2.0}


@pytest.mark.parametrize(("first", "count", "kind"), CHANGES)
def test_a_clock_change_asks_for_the_zone(read, first, count, kind):
    with pytest.raises(InputError, match="--timezone Europe/Berlin") as caught:
        read(on_the_clock(berlin(first)))
    assert caught.value.message.code == f"read.ask_zone_{kind}"


@pytest.mark.parametrize(("first", "count", "kind"), CHANGES)
@pytest.mark.parametrize("written", ["starts", "newest first", "ends", "ends by the old clock"])
def test_local_stamps_become_the_true_instants(read, first, count, kind, written):
    true = berlin(first)
    rows = {
        "starts": on_the_clock(true),
        "newest first": on_the_clock(true).reverse(),
        "ends": on_the_clock(true.with_columns(pl.col("time") + QUARTER)),
        "ends by the old clock": on_the_clock(true).with_columns(pl.col("time") + QUARTER),
    }[written]
    found = read(rows, timezone="Europe/Berlin")["readings"].sort("time")
    assert found.select("time", "kw").equals(true)
    assert (found["time"].dt.day() == first.day + 1).sum() == count


def test_an_hour_missing_on_another_day_is_a_gap(read):
    rows = on_the_clock(berlin(datetime(2025, 3, 22)))
    rows = rows.remove(pl.col("time").dt.day() == 23, pl.col("time").dt.hour() == 2)
    assert len(read(rows)["readings"]) == 3 * 96 - 4


def test_an_hour_missing_among_many_is_a_gap(read):
    times = pl.datetime_range(datetime(2025, 3, 20), datetime(2025, 4, 5), "1h", eager=True)
    rows = pl.DataFrame({"time": times, "kw": 1.0}).remove(pl.int_range(pl.len()) % 11 == 0)
    assert datetime(2025, 3, 30, 2) not in rows["time"]
    assert len(read(rows)["readings"]) == len(rows)


def test_a_value_in_the_skipped_hour_is_refused(read_text):
    with pytest.raises(InputError, match="2025-03-30 02:15"):
        read_text("time,kw\n2025-03-30 02:15,1\n", timezone="Europe/Berlin")


def test_day_rows_with_a_blank_hour_at_the_change_ask_too(read_text):
    header = "meter,date," + ",".join(f"h{hour}" for hour in range(24))
    rows = f"{header}\nm,2025-03-29{',1' * 24}\nm,2025-03-30,1,1,{',1' * 21}\n"
    with pytest.raises(InputError, match="--timezone"):
        read_text(rows, unit="kw")
    assert (
        read_text(rows, unit="kw", timezone="Europe/Berlin")["readings"]["kw"].to_list() == [1] * 47
    )


@pytest.mark.parametrize("offset", ["+08:00", "-0500", "+05:30", "Z"])
def test_stamps_with_an_offset_keep_their_local_day(read_text, offset):
    time = read_text(f"time,kw\n2025-01-01T00:00{offset},1\n")["readings"]["time"][0]
    assert time == datetime.fromisoformat(f"2025-01-01T00:00{offset}")
    assert time.replace(tzinfo=None) == datetime(2025, 1, 1)


def test_changing_offsets_find_their_zone(read_text):
    true = berlin(datetime(2025, 10, 25))
    found = read_text(true.write_csv(datetime_format="%FT%T%:z"))["readings"]
    assert found.select("time", "kw").equals(true)


def test_the_timezone_option_converts_stamps_that_have_an_offset(read_text):
    found = read_text("time,kw\n2024-12-31T16:00Z,1\n", timezone="Asia/Shanghai")["readings"]
    assert found["time"][0].replace(tzinfo=None) == datetime(2025, 1, 1)
