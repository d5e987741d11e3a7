from dataclasses import replace
from datetime import date, datetime

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from taiqu.simulate import (
    FAULTS,
    Scenario,
    area_id,
    head_load,
    monthly_totals,
    simulate,
    weather,
    write_plain,
)

FAULTY = Scenario(meters=20, days=20, step_minutes=60, months=14, seed=3)
SOUND = replace(FAULTY, areas=4, faults=(), incidents=False, gap_share=0)
RATE = 1 - pl.col("sales_kwh") / pl.col("supply_kwh")


@pytest.fixture(scope="module")
def sound():
    return simulate(SOUND, true_readings=True)


@pytest.fixture(scope="module")
def faulty():
    return simulate(FAULTY)


def register_days(tables):
    rows = tables["registers"].join(tables["meters"], on="meter").sort("meter", "time")
    advance = pl.col("import_kwh", "export_kwh").diff().shift(-1).over("meter")
    return rows.with_columns(
        advance * pl.col("multiplier"), date=pl.col("time").dt.date()
    ).drop_nulls()


def test_an_area_depends_on_its_seed_and_number_alone(faulty):
    alone = simulate(replace(FAULTY, areas=500), [3]).tables
    own = pl.col("meter").is_in(alone["meters"]["meter"].implode())
    for name in ("readings", "registers"):
        rows = (t.sort("meter", "time") for t in (alone[name], faulty.tables[name].filter(own)))
        assert_frame_equal(*rows)
    other = simulate(replace(FAULTY, seed=4), [3]).tables
    assert other["readings"]["kw"].sum() != alone["readings"]["kw"].sum()


def test_switches_leave_the_rest_as_it_was(sound):
    bare = simulate(replace(SOUND, curves=False, voltages=False)).tables
    assert bare["readings"].columns == ["meter", "time", "kw"]
    assert bare["readings"]["meter"].n_unique() == 4
    assert_frame_equal(bare["registers"], sound.tables["registers"])


def test_sizes_are_as_asked(sound):
    assert len(sound.tables["readings"]) == len(sound.truth["readings"]) == 4 * 21 * 20 * 24
    assert len(sound.tables["monthly"]) == 4 * 14
    assert set(sound.tables["meters"]["role"]) == {"head", "customer", "generator"}
    assert sound.truth["faults"].is_empty() and sound.truth["incidents"].is_empty()


def test_gaps_take_their_share():
    readings = simulate(replace(SOUND, gap_share=0.1, meters=60)).tables["readings"]
    assert 1 - len(readings) / (4 * 61 * 20 * 24) == pytest.approx(0.1, abs=0.02)


def test_registers_agree_with_curves(sound):
    days = (
        sound.tables["readings"].group_by("meter", date=pl.col("time").dt.date()).agg(pl.sum("kw"))
    )
    both = register_days(sound.tables).join(days, on=["meter", "date"])
    assert len(both) == 4 * 21 * 20
    np.testing.assert_allclose(both["import_kwh"] - both["export_kwh"], both["kw"], 0.005, 0.3)


def test_a_sound_area_loses_its_technical_loss_which_grows_with_load(sound):
    inward, outward, head = pl.col("import_kwh"), pl.col("export_kwh"), pl.col("role") == "head"
    days = register_days(sound.tables).remove(role="generator").group_by("area", "date")
    days = days.agg(loss=pl.when(head).then(inward - outward).otherwise(outward - inward).sum())
    days = days.join(sound.truth["daily"], on=["area", "date"])
    np.testing.assert_allclose(days["loss"], days["supply_kwh"] - days["sales_kwh"], atol=0.15)
    assert ((days["loss"] - days["technical_kwh"]) / days["supply_kwh"]).abs().max() < 0.008
    assert days.select(RATE.is_between(0.002, 0.06).all()).item()
    assert days.filter(area=area_id(1)).select(pl.corr("technical_kwh", "supply_kwh")).item() > 0.6


def test_a_customers_voltage_follows_its_own_phase(sound):
    readings, meters = sound.tables["readings"], sound.tables["meters"].filter(area=area_id(1))
    meters = meters.filter(pl.col("phase") != "ABC")
    volts = np.array([readings.filter(meter=meter)["volts"] for meter in meters["meter"]])
    agreement, phase = np.corrcoef(volts) - np.eye(len(volts)), meters["phase"].to_numpy()
    assert (phase[agreement.argmax(axis=1)] == phase).mean() > 0.9
    assert 200 < volts.min() < volts.max() < 250


def test_every_cause_is_planted_and_moves_the_loss_by_its_stated_size(faulty):
    faults, daily = faulty.truth["faults"], faulty.truth["daily"]
    assert set(faults["cause"]) == set(FAULTS) - {None} and faults["cause"].n_unique() == 11
    in_balance = faults.remove(pl.col("cause").is_in(["technical", "missing_reads"]))
    for area, _, _, since, kwh_per_day in in_balance.rows():
        days = daily.filter(pl.col("date") >= since, area=area)
        excess = days["supply_kwh"] - days["sales_kwh"] - days["technical_kwh"]
        assert excess.mean() == pytest.approx(kwh_per_day, abs=0.012 * days["supply_kwh"].mean())
    _, _, silent, since, _ = faults.filter(cause="missing_reads").row(0)
    assert faulty.tables["readings"].filter(meter=silent)["time"].max().date() < since
    poor = faults.filter(cause="technical")["area"].item()
    assert daily.filter(area=poor).select(RATE.mean()).item() > 0.08


def test_a_misplaced_meter_is_listed_in_the_next_area(faulty):
    (meter,) = set(faulty.truth["faults"].filter(cause="wrong_area")["meter"])
    assert meter.startswith(area_id(2))
    assert faulty.tables["meters"].filter(meter=meter)["area"].to_list() == [area_id(3)]


def test_weather_has_seasons_and_a_forecast():
    table = weather(FAULTY)
    by_month = dict(table.group_by(pl.col("time").dt.month()).agg(pl.mean("temp_c")).rows())
    assert by_month[1] < 9 and by_month[7] > 24
    assert table["time"].max() == datetime(2026, 4, 14, 23)
    assert table.filter(pl.col("time").dt.hour() == 0)["irradiance_wm2"].max() == 0


def test_shops_close_for_the_spring_festival():
    scenario = replace(SOUND, areas=12, days=59)
    names = simulate(replace(scenario, days=1)).tables["areas"]
    streets = head_load(scenario).join(names.filter(pl.col("name").str.contains("街")), on="area")
    daily = dict(streets.group_by(pl.col("time").dt.date()).agg(pl.sum("kw")).rows())
    assert daily[date(2026, 2, 19)] < 0.85 * daily[date(2026, 2, 3)]


def test_the_cheap_tables_match_the_full_simulation(sound):
    earlier = pl.col("month") < date(2026, 3, 1)
    assert_frame_equal(
        monthly_totals(SOUND).filter(earlier), sound.tables["monthly"].filter(earlier)
    )
    heads = sound.tables["readings"].filter(pl.col("meter").str.ends_with("0000"))
    assert head_load(SOUND)["kw"].mean() == pytest.approx(heads["kw"].mean(), rel=0.05)


def test_plain_files_hold_the_same_rows(tmp_path, sound):
    assert_frame_equal(write_plain(tmp_path, SOUND)["daily"], sound.truth["daily"])
    for name, table in sound.tables.items():
        assert_frame_equal(pl.read_parquet(tmp_path / f"{name}*.parquet"), table)
