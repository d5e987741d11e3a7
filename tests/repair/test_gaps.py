"""Which gaps are filled, and what the table says of them."""

from datetime import date, datetime

import numpy as np
import polars as pl
import pytest
from repair_support import archive, holed, homes, readings, registers, repaired, wide, with_head
from support import long_table

import taiqu
from taiqu.core.messages import InputError
from taiqu.jobs.repair import panel


def test_an_estimate_carries_its_source_method_and_band():
    kw = np.tile([1.0, 2, 3, 4, 5, 6, 7, 8], (1, 9))
    table = repaired(readings(kw=holed(kw, (0, 2))), archive(1), method="linear")
    assert table.columns == ["area", "meter", "time"] + [
        f"kw{suffix}" for suffix in ("", "_source", "_method", "_raw", "_p10", "_p90")
    ]
    filled, measured = table.row(2, named=True), table.row(3, named=True)
    assert (filled["kw"], filled["kw_source"], filled["kw_method"]) == (3, "estimated", "linear")
    assert filled["kw_p10"] <= 3 <= filled["kw_p90"]
    assert list(measured.values())[3:] == [4, "measured", None, None, None, None]


def test_estimates_have_the_meters_decimals_and_more_on_a_small_meter():
    kw, gap = homes(2, 6) * [[1], [0.01]], np.s_[:, 50:70]
    table = repaired(readings(kw=holed(kw, gap), volts=holed(230 + 5 * homes(2, 6), gap)))
    for suffix in ("", "_p10", "_p90"):
        (usual, small), volts = wide(table, f"kw{suffix}")[gap], wide(table, f"volts{suffix}")[gap]
        for values, decimals in ((usual, 3), (small, 4), (volts, 2)):
            assert (values == values.round(decimals)).all()
            assert (values != values.round(decimals - 1)).any()


def test_a_rejected_value_is_kept_beside_its_estimate():
    volts = 225 + homes(2, 3)
    volts[1, 30] = -9999
    [row] = repaired(readings(volts=volts)).filter(volts_source="estimated").to_dicts()
    assert (row["meter"], row["time"], row["volts_raw"]) == ("m01", datetime(2025, 1, 7, 6), -9999)
    assert 225 <= row["volts"] <= 228


def test_a_long_gap_stays_missing_unless_registers_bound_it():
    kw = homes(3, 24)
    seen = readings(kw=holed(kw, np.s_[0, 48:408], np.s_[1, 48:384]))  # 15 days, and 14.
    results = taiqu.repair(seen, workers=1)
    source = wide(results.read("repaired"), "kw_source")
    assert set(source[0, 48:408]) == {"missing"}
    assert set(source[1, 48:384]) == {"estimated"}
    assert "360 values stay missing" in results.summary()

    ends = registers(kw).filter(pl.col("time").dt.day().is_in([8, 23]))
    assert wide(repaired(seen, ends))[0, 48:408].sum() == pytest.approx(kw[0, 48:408].sum())
    strict = repaired(seen, repair={"longest_gap_days": 2}, method="linear")
    assert set(wide(strict, "kw_source")[1, 48:384]) == {"missing"}


def test_time_out_of_service_stays_missing_and_a_silent_end_is_filled():
    seen = holed(homes(3, 10), np.s_[0, :48], np.s_[1, -48:], np.s_[2, -30:])
    meters = archive(
        3, installed=[date(2025, 1, 8), None, None], removed=[None, date(2025, 1, 14), None]
    )
    source = wide(repaired(readings(kw=seen), meters), "kw_source")
    assert set(source[0, :48]) == set(source[1, -48:]) == {"missing"}
    assert set(source[2, -30:]) == {"estimated"}


def test_an_outage_is_not_filled_with_load():
    kw = homes(6, 10)
    kw[:, 114:119] = 0
    kw = np.vstack([kw, 1.03 * kw.sum(axis=0)])
    table = repaired(readings(kw=holed(kw, np.s_[:6, 114:119], (0, 138))), archive(7, head=True))
    assert (wide(table)[:, 114:119] == 0).all()
    assert set(wide(table, "kw_method")[:6, 114:119].ravel()) == {"outage"}
    assert wide(table)[0, 138] == pytest.approx(kw[0, 138], abs=0.05)


def test_solar_gives_nothing_at_night():
    hour = np.arange(240) % 24
    sun = 4 * np.sin(np.pi * (hour - 6) / 12).clip(0).round(3) * np.linspace(0.5, 1, 240)
    load = homes(3, 10)
    kw = np.vstack([sun, load[0] - sun, load[1:]])
    seen = readings(kw=holed(kw, np.s_[:2, 120:144]))
    filled = wide(repaired(seen, registers(kw, export=True)))[:, 120:144]
    assert (filled[0, :5] < 1e-4).all()
    assert (filled[1, :5] >= 0).all()
    assert filled[1, 12] < -1


def test_nothing_is_due_between_spot_readings():
    kw = homes(1, 4)
    amps = np.where(np.arange(96) % 12 == 8, 4 * kw, np.nan)
    table = repaired(readings(kw=kw, amps_n=amps))
    assert table["amps_n_source"].drop_nulls().to_list() == ["measured"] * 8


def test_a_partial_last_day_is_kept():
    assert len(repaired(readings(kw=homes(2, 4)[:, :-20]))) == 2 * 76


def test_meters_keep_their_own_steps():
    quarterly = long_table(["head"], 15, kw=holed(homes(1, 4, 96), (0, 101)))
    hourly = long_table(["home"], 60, kw=holed(homes(1, 4), (0, 30)))
    volts = long_table(["head"], 60, volts=holed(229 + homes(1, 4), (0, 50)))
    table = repaired(quarterly, hourly, volts)
    assert dict(table["meter"].value_counts().rows()) == {"head": 384, "home": 96}
    assert table.filter(kw_source="estimated")["meter", "time"].rows() == [
        ("head", datetime(2025, 1, 7, 1, 15)),
        ("home", datetime(2025, 1, 7, 6)),
    ]
    assert table.filter(volts_source="estimated")["time"].to_list() == [datetime(2025, 1, 8, 2)]
    assert table["volts_source"].count() == table["volts"].count() == 96


@pytest.mark.parametrize("start", [datetime(2025, 3, 26), datetime(2025, 10, 22)])
def test_a_day_on_which_clocks_change_is_filled_whole(start):
    kw = homes(2, 8)
    seen = long_table(["a", "b"], 60, start, kw=holed(kw, np.s_[0, 90:125]))
    zoned = pl.col("time").dt.replace_time_zone("UTC").dt.convert_time_zone("Europe/Berlin")
    table = repaired(seen.with_columns(zoned), timezone="Europe/Berlin")
    assert (len(table), table["kw"].null_count()) == (kw.size, 0)


def test_an_area_of_several_panels_puts_each_fill_in_its_place(monkeypatch):
    monkeypatch.setattr(panel, "MOST_SERIES", 5)
    kw = with_head(homes(8, 4) / 10 + np.arange(1, 9)[:, None] * 10)
    gaps = np.random.default_rng(0).random(kw.shape) < 0.1
    seen = readings(kw=holed(kw, gaps), amps=holed(4 * kw, gaps[::-1]))
    table = repaired(seen, archive(9, head=True))
    assert wide(table) == pytest.approx(kw, rel=0.03)
    assert wide(table, "amps") == pytest.approx(4 * kw, rel=0.03)


def test_a_meter_of_no_known_area_is_repaired_too():
    table = repaired(readings(kw=holed(homes(3, 4), (2, 40))), archive(2))
    assert table.filter(kw_source="estimated")["area", "meter"].rows() == [(None, "m02")]


def test_repair_is_refused_without_curves_or_with_an_unknown_method():
    with pytest.raises(InputError, match="curves"):
        taiqu.repair(registers(homes(2, 3)))
    with pytest.raises(InputError, match="like-day"):
        taiqu.repair(readings(kw=homes(2, 3)), method="magic")
