from datetime import datetime, timedelta

import numpy as np
import polars as pl
from support import START, long_table

import taiqu
from taiqu.core.settings.network import NetworkSettings
from taiqu.jobs.loss.network import operating
from taiqu.quality import area_from_frames


def spells(capacity_kva=100, country="CN", loss=None, **channels):
    readings = long_table(["A"], 60, **channels)
    meters = pl.DataFrame({"meter": ["A", "c"], "area": "A", "role": ["head", "customer"]})
    areas = pl.DataFrame({"area": ["A"], "capacity_kva": [capacity_kva]})
    results = taiqu.loss(readings, meters, areas, workers=1, country=country, loss=loss)
    assert not results.failed
    table = results.operating.with_columns(hour=(pl.col("start") - START).dt.total_hours())
    assert (table["end"] - table["start"] == table["hours"] * timedelta(hours=1)).all()
    return table.select("check", "hour", "hours", "worst", "limit").rows()


def day(usual, **changes):
    values = usual + np.arange(24) % 2 / 10
    for hours, value in changes.items():
        first, last = map(int, hours[1:].split("_"))
        values[first : last + 1] = value
    return values


def test_load_is_apparent_power_in_either_direction():
    kw = day(30, h2_2=95, h6_8=72, h12_13=-110)
    assert spells(kw=kw, kvar=day(0, h6_8=54, h12_13=0)) == [
        ("heavy_load", 6, 3, 0.9, 0.8),
        ("heavy_load", 12, 2, 1.1, 0.8),
        ("overload", 12, 2, 1.1, 1),
        ("reverse_overload", 12, 2, 1.1, 1),
    ]


def test_a_gap_ends_a_spell():
    assert spells(kw=day(30, h5_7=90, h6_6=np.nan)) == []


def test_imbalance_counts_only_under_load():
    amps = {"amps_a": day(100, h2_4=50, h10_12=60), "amps_b": day(99), "amps_c": day(98, h9_13=100)}
    amps["amps_b"][9:14] = 100
    assert spells(kw=day(60, h0_5=10), **amps) == [("current_imbalance", 10, 3, 0.4, 0.25)]


def test_voltage_limits_follow_the_country_and_an_outage_is_not_low():
    volts = {"volts_a": day(228, h3_5=240, h20_23=0), "volts_b": day(228, h9_10=200, h20_23=0)}
    assert spells(**volts) == [("over_voltage", 3, 3, 240, 235.4)]
    assert spells(country="GB", **volts) == [("under_voltage", 9, 2, 200, 207)]
    assert spells(loss={"volts_limits": (190, 250)}, **volts) == []


def test_voltage_between_phases():
    assert spells(volts=day(390, h3_4=420)) == [("over_voltage", 3, 2, 420, 407.7)]


def test_each_phase_is_held_to_its_rated_current():
    amps = {"amps_a": day(100), "amps_b": day(100, h18_21=150), "amps_c": day(100)}
    assert spells(loss={"imbalance_limit": 0.5}, **amps) == [
        ("phase_overcurrent", 18, 4, 150, 144.3)
    ]


def test_customers_voltages_are_checked_by_meter():
    readings = long_table(["a", "b", "g"], 60, volts=[day(220, h18_20=190), day(225), day(240)])
    roles = ["customer", "customer", "generator"]
    meters = pl.DataFrame({"meter": ["a", "b", "g"], "area": "A", "role": roles})
    area = area_from_frames(readings, meters)
    over, under = (
        operating.spells(area, check, slice(0, 1), 2)
        for check in operating.voltage_checks(area, (198, 235.4))
    )
    assert not len(over["meter"])
    assert [under[name].tolist() for name in ("meter", "hours", "worst")] == [["a"], [3], [190]]


def test_a_long_spell_has_a_part_in_each_month():
    kw = np.tile(day(110), 60)  # From 6 January to 6 March.
    kw[-30] = 150
    area = area_from_frames(
        long_table(["A"], 60, kw=kw).rename({"meter": "area"}), capacity_kva=100
    )
    _, overload, _ = operating.head_checks(area, 0, NetworkSettings())
    whole, february = (
        operating.spells(area, overload, days, 2) for days in (slice(0, 60), slice(26, 54))
    )
    assert (whole["hours"] / 24).tolist() == [26, 28, 6]
    assert whole["worst"].tolist() == [1.101, 1.101, 1.5]
    assert february["start"].tolist() == [datetime(2025, 2, 1)]
