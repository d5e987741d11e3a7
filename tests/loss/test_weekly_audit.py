"""In a large fleet the audit is some days older than the diagnosis that reads it."""

from datetime import timedelta

import polars as pl
import pytest
from loss.test_network import IDS, PER_DAY, Feeder
from pytest import approx
from support import START

import taiqu
from taiqu.engine.execution import plan

DAYS, RECENT_DAYS = 34, 21
TODAY = START.date() + timedelta(DAYS - 1)


@pytest.fixture
def feeder(monkeypatch):
    """Its third meter has always read 8% low, which only the audit can tell."""
    monkeypatch.setattr(plan, "SMALL_FLEET_AREAS", 0)
    feeder = Feeder(days=DAYS)
    feeder.kw[2] *= 0.92
    return feeder


def run(tables, **options):
    return taiqu.loss(*tables, workers=1, recent_days=RECENT_DAYS, **options)


def test_nights_equal_a_fresh_run_and_the_baseline_runs_on_past_the_audit(feeder, tmp_path):
    tables = feeder.tables()
    run(tables, out=tmp_path / "out", as_of=TODAY - timedelta(1))
    nightly, fresh = (run(tables, out=tmp_path / name) for name in ("out", "fresh"))
    for name in ("loss", "findings", "baseline", "technical_loss", "meter_errors", "phases"):
        assert nightly.read(name).equals(fresh.read(name)), name
    assert fresh.worklist["cause", "meter"].rows() == [("meter_under", "c02")]

    (audited,) = fresh.technical_loss["last_date"]
    later_kwh = fresh.baseline.filter(pl.col("date") > audited)["baseline_kwh"].to_numpy()
    assert len(later_kwh) == (TODAY - audited).days >= 2
    true_kwh = feeder.technical_kw.reshape(DAYS, PER_DAY).mean(axis=1) * 24
    assert later_kwh == approx(true_kwh[-len(later_kwh) :], rel=0.12)


def test_a_meter_that_was_exchanged_since_the_audit_is_not_reported(feeder):
    readings, meters, registers = feeder.tables()
    old, since = pl.col("meter") == "c02", pl.col("time").dt.date() >= TODAY
    readings = readings.with_columns(
        meter=pl.when(old, since).then(pl.lit("new")).otherwise("meter")
    )
    new = {"meter": pl.lit("new")}
    registers = pl.concat([registers, registers.filter(old, since).with_columns(**new)])
    meters = pl.concat(
        [
            meters.with_columns(removed=pl.when(old).then(TODAY)),
            meters.filter(old).with_columns(**new, installed=TODAY),
        ],
        how="diagonal",
    )
    results = run([readings, meters, registers])
    assert results.findings.is_empty()
    errors = results.meter_errors
    assert errors["meter"].to_list() == [*IDS[:2], *IDS[3:], "new"]
    assert errors["verdict"][-1] == "unknown"


def test_a_meter_that_has_a_new_multiplier_since_the_audit_is_not_reported(feeder):
    readings, meters, registers = feeder.tables()
    changed = meters.filter(meter="c02").with_columns(multiplier=1.08, valid_from=TODAY)
    meters = pl.concat([meters.with_columns(multiplier=1.0), changed], how="diagonal")
    assert run([readings, meters, registers]).findings.is_empty()
