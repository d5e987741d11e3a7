"""The simulator's fleet: every cause, with curves, voltages, solar, gaps and incidents."""

import numpy as np
import polars as pl
import pytest
from support import batch_of

import taiqu
from taiqu.jobs.loss.network.phases import wiring
from taiqu.simulate import Scenario, simulate


@pytest.fixture(scope="module")
def simulation():
    return simulate(Scenario(days=42, step_minutes=30, months=2, seed=3))


@pytest.fixture(scope="module")
def results(simulation):
    found = taiqu.loss(*simulation.tables.values(), workers=1, lang="zh")
    assert not found.failed, found.manifest["failures"]
    return found


def test_every_cause_is_found_and_nothing_else(simulation, results):
    columns = ("area", "cause", "meter")
    truth = simulation.truth["faults"]
    assert set(results.worklist.select(columns).rows()) == set(truth.select(columns).rows())


def test_sizes_and_starts(simulation, results):
    both = results.worklist.join(simulation.truth["faults"], on=["area", "cause"], suffix="_true")
    both = both.filter(pl.col("cause").str.contains("^(meter|head|wrong|unmetered|unregistered)"))
    assert both["kwh_per_day"].to_list() == pytest.approx(both["kwh_per_day_true"], rel=0.15)
    assert both["since"].to_list() == both["since_true"].to_list()


def test_the_trace_adds_up_to_the_balance(results):
    head, customer = (pl.col("role") == role for role in ("head", "customer"))
    imported, exported = pl.col("import_kwh"), pl.col("export_kwh")
    summed = results.meter_days.group_by("area", "date").agg(
        supply=imported.filter(head).sum() + exported.filter(customer).sum(),
        sales=imported.filter(customer).sum() + exported.filter(head).sum(),
    )
    days = results.loss.drop_nulls("loss_kwh").join(summed, on=["area", "date"])
    assert len(days) > 600
    assert days["supply"].to_list() == pytest.approx(days["supply_kwh"])
    assert days["sales"].to_list() == pytest.approx(days["sales_kwh"])


def test_the_baseline_follows_the_true_technical_loss(simulation, results):
    days = results.baseline.join(simulation.truth["daily"], on=["area", "date"])
    error = (days["baseline_kwh"] - days["technical_kwh"]).abs() / days["supply_kwh"]
    assert error.mean() < 0.005


def test_phases_and_the_stranger(simulation, results):
    single = results.phases.filter(pl.col("listed_phase") != "ABC", "belongs")
    assert (single["phase"] == single["listed_phase"]).all()
    assert single["phase"].count() > 0.95 * len(single) > 250
    moved = simulation.truth["faults"].filter(cause="wrong_area")["meter"][0]
    assert results.phases.filter(belongs=False)["meter"].to_list() == [moved]


def test_phases_are_grouped_without_the_head_or_the_archive():
    tables = simulate(Scenario(areas=1, meters=30, days=14, months=2, faults=())).tables
    readings = tables["readings"].select("meter", "time", "volts")
    [area] = batch_of(readings, tables["meters"].drop("phase"))[0].areas
    found = wiring(area)
    listed = dict(tables["meters"].select("meter", "phase").iter_rows())
    true = np.array([listed[meter] for meter in area.meters.ids[found.rows]])
    pairs = {(a, b) for a, b in zip(true, found.phase, strict=True) if a != "ABC" and b}
    assert len(pairs) == 3
    assert {b for _, b in pairs} == {"1", "2", "3"}


def test_instant_curves_and_a_fault_older_than_the_data():
    scenario = Scenario(areas=2, days=42, months=2, faults=(), voltages=False, incidents=False)
    tables = simulate(scenario).tables
    customers = tables["meters"].filter(role="customer")["meter"]
    slow = pl.when(pl.col("meter") == customers[-1]).then(0.3).otherwise(1)
    noise = np.random.default_rng(0).gamma(16, 1 / 16, len(tables["readings"]))
    noise = pl.when(pl.col("meter").is_in(customers.implode())).then(noise).otherwise(1)
    tables["readings"] = tables["readings"].with_columns(pl.col("kw") * noise * slow)
    tables["registers"] = tables["registers"].with_columns(pl.col("import_kwh") * slow)
    worklist = taiqu.loss(*tables.values(), workers=1).worklist
    assert worklist.select("cause", "meter").rows() == [("meter_under", customers[-1])]
