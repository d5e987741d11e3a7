"""Files read together, as far as each area's arrays."""

from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from support import START, batch_of, long_table

import taiqu
from taiqu.core.messages import InputError
from taiqu.core.settings import ReadingOptions
from taiqu.readers import read_frame

DAYS = 5
KW = np.random.default_rng(0).uniform(0.5, 1.5, (2, DAYS, 1)) * np.linspace(0.5, 1.5, 96)
KW = KW.reshape(2, -1)  # At the meters' own terminals.
METERS = pl.DataFrame(
    {"meter": ["h", "m"], "area": "a", "role": ["head", "customer"], "multiplier": [80, 1]}
)


def curves(head_factor=1):
    rows = long_table(["h", "m"], kw=KW * [[head_factor], [1]])
    return rows.rename({"kw": "有功功率(kW)"})


def registers(closes=False):
    total = 1000 + np.c_[[0, 0], np.cumsum(KW / 4, axis=1)[:, 95::96]]
    rows = long_table(["h", "m"], 1440, START - timedelta(closes), PAP_R=total)
    return rows.select("meter", "PAP_R", DATA_DATE=pl.col("time").dt.date())


def area_of(*inputs, **options):
    batch, context = batch_of(*inputs, **options)
    return batch.areas[0], context.settings


@pytest.mark.parametrize("day", ["opens", "closes"])
@pytest.mark.parametrize("side", ["primary", "secondary"])
def test_curves_and_registers_settle_each_other(day, side):
    given = curves(80 if side == "primary" else 1), registers(day == "closes"), METERS
    area, settings = area_of(*given)
    assert (settings.register_day, settings.side) == (day, side)
    np.testing.assert_allclose(area.channel("kw")[0].values, KW * [[80], [1]])
    daily_kwh = KW.reshape(2, DAYS, 96).sum(axis=2) / 4 * [[80], [1]]
    np.testing.assert_allclose(area.imported.daily_kwh, daily_kwh)


def test_currents_show_the_side():
    amps = long_table(["h"], amps=KW[0] / 0.22).rename({"amps": "电流"})
    assert area_of(amps, registers(), METERS, register_day="opens")[1].side == "secondary"


def test_without_evidence_the_option_is_asked_for():
    with pytest.raises(InputError, match="--side primary"):
        area_of(curves(), METERS)
    with pytest.raises(InputError, match="--register-day opens"):
        area_of(registers(), METERS)


def test_a_load_that_never_varies_cannot_show_the_day():
    flat = long_table(["m"], kw=np.ones(DAYS * 96))
    steady = registers().filter(meter="m").with_columns(PAP_R=24.0 * pl.int_range(pl.len()) + 5)
    with pytest.raises(InputError, match="--register-day"):
        area_of(flat, steady, METERS)


def test_the_side_does_not_matter_where_every_multiplier_is_1():
    assert area_of(curves(), METERS.with_columns(multiplier=1))[1].side is None


def test_each_quantity_takes_its_own_ratio_and_a_sentinel_none():
    rows = long_table(["h"], kw=[1, -9999], amps=[2, 2], volts=[100, 100])
    rows = rows.rename({"kw": "功率(kW)", "amps": "电流", "volts": "电压"})
    meters = METERS.drop("multiplier").with_columns(ct=40, pt=2)
    area, _ = area_of(rows, meters, side="secondary")
    assert [area.channel(name)[0].values[0, 0] for name in ("kw", "amps", "volts")] == [80, 80, 200]
    assert area.channel("kw")[0].rejected[0, 1] == -9999


def test_a_change_of_ratio_counts_from_its_date():
    lines = pl.concat([METERS[0], METERS[0].with_columns(multiplier=pl.lit(120, pl.Int64))])
    lines = lines.with_columns(installed=pl.Series([date(2020, 1, 1), START.date() + timedelta(2)]))
    area, _ = area_of(curves().filter(meter="h"), lines, side="secondary")
    np.testing.assert_allclose(
        area.channel("kw")[0].values[0] / KW[0], np.repeat([80, 80, 120, 120, 120], 96)
    )


def test_plain_readings_are_never_multiplied():
    area, _ = area_of(long_table(["h", "m"], kw=KW), METERS, side="secondary")
    np.testing.assert_allclose(area.channel("kw")[0].values, KW)


def test_import_and_export_from_different_days_are_joined_by_time():
    imports = long_table(["m"], 60, kw=np.repeat([1.0, 2, 3], 24))
    exports = long_table(["m"], 60, START + timedelta(2), 反向有功电量=[5.0] * 23 + [np.nan])
    area, _ = area_of(imports, exports)
    np.testing.assert_array_equal(
        area.channel("kw")[0].values[0], [1] * 24 + [2] * 24 + [-2] * 23 + [np.nan]
    )


def test_a_meter_that_matches_the_sum_of_the_others_is_asked_about():
    readings = long_table(["x", "y", "z"], kw=np.vstack([KW, 1.03 * KW.sum(axis=0)]))
    with pytest.raises(InputError, match="z,head"):
        area_of(readings)
    area, _ = area_of(readings, pl.DataFrame({"meter": ["z"], "role": ["head"]}))
    assert area.meters.role.tolist() == ["customer", "customer", "head"]


def test_a_customer_as_large_as_the_others_together_is_not():
    large = KW.sum(axis=0)[::-1]
    area, _ = area_of(long_table(["x", "y", "z"], kw=np.vstack([KW, large])))
    assert set(area.meters.role) == {"customer"}


def test_a_closing_midnight_counts_for_the_day_before():
    area, _ = area_of(long_table(["m"], start=datetime(2025, 1, 1, 0, 15), kw=np.arange(96)))
    assert list(map(str, area.days.dates)) == ["2025-01-01"]
    assert area.channel("kw")[0].values[0].tolist() == list(range(96))


def test_an_empty_day_row_is_missing_and_an_hourly_meter_has_no_gaps(tmp_path):
    header = "ID,DATA_DATE,DATA_TYPE," + ",".join(f"P{n}" for n in range(1, 97))
    days = [
        "m,2025-01-01,1" + ",2,,," * 24,
        "m,2025-01-02,1" + "," * 96,
        "m,2025-01-03,1" + ",3,,," * 24,
    ]
    (tmp_path / "a.csv").write_text("\n".join([header, *days]))
    (curve,) = area_of(tmp_path)[0].channel("kw")
    assert curve.grid.step_minutes == 60
    np.testing.assert_array_equal(curve.grid.daily_sum(curve.values)[0], [48, np.nan, 72])


def test_large_32_bit_totals_do_not_overflow():
    kwh = pl.Series([10**9] * 3, dtype=pl.Int32)
    rows = pl.DataFrame(
        {"area": "a", "date": [date(2025, 1, n) for n in (1, 2, 3)], "supply_kwh": kwh}
    )
    piece = next(read_frame(rows, "totals", ReadingOptions()))
    assert piece.frame["supply_kwh"].sum() == 3e9


def test_a_mistyped_year_is_reported_and_gets_no_grid(tmp_path):
    text = long_table(["m"], kw=KW[0]).write_csv().replace("2025-01-07T12:00", "2204-01-07T12:00")
    (tmp_path / "a.csv").write_text(text)
    results = taiqu.check(tmp_path / "a.csv", out=tmp_path / "out", workers=1)
    assert "stray_time" in results["problems"]["code"]
    assert results.manifest["last_day"] == "2025-01-10"
