from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import START, batch_of, long_table

import taiqu
from taiqu.jobs.loss.balance.energy import meter_days

NAN = np.nan
DAY_MINUTES = 1440


def archive(*customers, **columns):
    roles = ["head"] + ["customer"] * len(customers)
    return pl.DataFrame({"meter": ["h", *customers], "area": "A", "role": roles} | columns)


def registers(start=START, exported=None, **meters):
    columns = {"import_kwh": list(meters.values())}
    if exported:
        columns["export_kwh"] = exported
    return long_table(list(meters), DAY_MINUTES, start, **columns)


def run(*inputs, **options):
    results = taiqu.loss(*inputs, workers=1, lang="en", **options)
    assert not results.failed, results.manifest["failures"]
    return results


def test_solar_export_and_reverse_flow():
    given = registers(h=[0, 600], a=[0, 870], g=[0, 700], exported=[[0, 200], [0, 500], [0, 0]])
    meters = archive("a", "g").with_columns(role=pl.Series(["head", "customer", "generator"]))
    [day] = run(given, meters).loss.to_dicts()
    assert (day["supply_kwh"], day["sales_kwh"], day["loss_kwh"]) == (1100, 1070, 30)
    assert day["loss_rate"] == pytest.approx(0.0273, abs=5e-5)


def test_every_figure_is_traced_to_readings_and_multipliers():
    given = registers(h=[500_000.01, 500_002.51], a=[10, 40], b=[7, 10])
    results = run(given, archive("a", "b", multiplier=[40, 1, 20]))
    assert results.loss.select("supply_kwh", "sales_kwh", "loss_rate").row(0) == (100, 90, 0.1)
    assert results.loss["loss_class"].to_list() == ["normal"]
    head = results.meter_days.filter(meter="h").row(0, named=True)
    assert (head["import_start"], head["import_end"]) == (500_000.01, 500_002.51)
    assert (head["multiplier"], head["source"]) == (40, "register")
    assert results.meter_days["import_kwh"].to_list() == pytest.approx([30, 60, 100])


def test_an_unread_head_is_uncomputable_but_its_month_is_not():
    results = run(registers(h=[0, 100, NAN, 300], a=[0, 90, 180, 270]), archive("a"))
    assert results.loss["loss_kwh"].to_list() == [10, None, None]
    assert results.loss["reason"].to_list() == [None, *["The head meter was not read."] * 2]
    month = results.loss_monthly.row(0, named=True)
    assert (month["loss_kwh"], month["days"], month["uncomputable_days"]) == (30, 3, 2)
    assert month["estimated_supply_kwh"] == 0


def test_an_empty_multiplier_is_uncomputable():
    given = registers(h=[0, 100], a=[0, 50], b=[0, 45])
    [day] = run(given, archive("a", "b", multiplier=[1, 1, None])).loss.to_dicts()
    assert (day["loss_class"], day["loss_kwh"]) == ("uncomputable", None)
    assert "Meter b has no multiplier" in day["reason"]


def test_estimates_stand_apart_and_ignore_the_head():
    given = registers(h=[0, 100, 200, 350], a=[0, 85, 170, 255], b=[0, 10, 20, NAN])
    last = run(given, archive("a", "b")).loss.row(-1, named=True)
    assert (last["sales_kwh"], last["estimated_sales_kwh"], last["loss_kwh"]) == (95, 10, 55)
    assert last["unread_customers"] == 1
    strict = run(given, archive("a", "b"), loss={"most_estimated_share": 0.1}).loss
    assert strict["loss_class"][-1] == "uncomputable"
    assert "10.5%" in strict["reason"][-1]


def test_a_customer_who_was_never_read_is_missing_not_zero():
    ids = list("abcdef")
    given = registers(h=[0, 60], **dict.fromkeys(ids[:5], (0, 10)))
    results = run(given, archive(*ids))
    assert results.meter_days.filter(meter="f").select("import_kwh", "source").row(0) == (
        None,
        "missing",
    )
    assert "no reading" in results.loss["reason"][0]
    assert run(given, archive(*ids, "g")).loss["loss_class"][0] == "uncomputable"


def test_export_that_starts_later_is_joined_by_time():
    given = registers(
        h=[0, 100, 200, 300], a=[0, 99, 198, 297], exported=[[NAN] * 4, [NAN, NAN, 50, 54]]
    )
    loss = run(given, archive("a")).loss
    assert loss["supply_kwh"].to_list() == [104] * 3
    assert loss["estimated_supply_kwh"].to_list() == [4, 4, 0]


def test_curves_alone_with_an_empty_day():
    kw = np.array([[2.0] * 72, [1.9] * 72])
    kw[0, 24:48], kw[1, 50] = NAN, NAN
    loss = run(long_table(["h", "a"], 60, kw=kw), archive("a")).loss
    assert loss["supply_kwh"].to_list() == [48, None, 48]
    assert loss["estimated_sales_kwh"].to_list() == [0, 0, 1.9]
    assert loss["loss_kwh"].to_list() == [2.4, None, 2.4]


def test_a_meter_counts_only_while_it_is_listed():
    given = registers(h=[0, 100, 200], old=[50, 145, NAN], new=[NAN, 0, 96])
    changed = START.date() + timedelta(1)
    meters = archive("old", "new", installed=[None, None, changed], removed=[None, changed, None])
    loss = run(given, meters).loss
    assert loss["sales_kwh"].to_list() == [95, 96]
    assert loss["estimated_sales_kwh"].sum() == 0


def test_monthly_reads_give_months_but_no_days():
    head = np.arange(32) * 100.0
    customer = np.r_[0, [NAN] * 30, 2945]
    results = run(registers(date(2025, 1, 1), h=head, a=customer), archive("a"))
    assert set(results.loss["loss_class"]) == {"uncomputable"}
    month = results.loss_monthly.row(0, named=True)
    assert (month["loss_kwh"], month["estimated_sales_kwh"], month["days"]) == (155, 0, 31)


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.integers(0, 1000))
def test_split_days_add_up_to_the_register_difference(seed):
    rng = np.random.default_rng(seed)
    kw = rng.uniform(0.5, 2, (3, 24 * 8))
    total = np.pad(kw.reshape(3, 8, 24).sum(axis=2).cumsum(axis=1), ((0, 0), (1, 0)))
    total[:, 1:-1][rng.random((3, 7)) < 0.5] = NAN
    curves = np.where(rng.random(kw.shape) < [[0], [0.3], [1]], NAN, kw * rng.uniform(0.9, 1.1))
    ids = ["a", "b", "h"]
    inputs = long_table(ids, DAY_MINUTES, import_kwh=total), long_table(ids, 60, kw=curves)
    batch, _ = batch_of(*inputs, archive("a", "b"))
    flow = meter_days(batch.areas[0]).imported
    summed = np.pad(flow.kwh.cumsum(axis=1), ((0, 0), (1, 0)))
    assert summed[~np.isnan(total)] == pytest.approx(total[~np.isnan(total)])
    assert ((flow.estimated_kwh >= 0) & (flow.estimated_kwh <= flow.kwh)).all()


def totals(area, *sales, supply=100):
    days = [START.date() + timedelta(n) for n in range(len(sales))]
    return pl.DataFrame({"area": area, "date": days, "supply_kwh": supply, "sales_kwh": sales})


def test_limits_by_office_and_area_and_office_totals():
    daily = pl.concat(
        [totals("A", 92), totals("B", 92), totals("C", 276, supply=300), totals("D", 92)]
    )
    areas = pl.DataFrame({"area": list("ABCD"), "office": ["x", "y", "y", "y"]})
    limits = {"offices": {"y": {"high_above": 0.07}}, "areas": {"C": {"high_above": 0.09}}}
    daily = daily.with_columns(pl.when(pl.col("area") != "D").then("sales_kwh"))
    results = run(daily, areas, loss=limits)
    assert results.loss["loss_class"].to_list() == ["normal", "high", "normal", "uncomputable"]
    office = results.loss_offices.filter(office="y", period="day").row(0, named=True)
    assert (office["supply_kwh"], office["loss_rate"]) == (400, 0.08)
    assert (office["areas"], office["high_areas"], office["uncomputable_areas"]) == (3, 1, 1)


def test_runs_of_bad_days():
    loss = run(totals("A", 80, 105, None, 80, 95, 80), totals("B", 80)).loss
    assert loss["bad_days"].to_list() == [1, 2, 2, 3, 0, 1, 1]


def test_large_integer_totals_do_not_overflow():
    daily = totals("A", *[950_000_000] * 5, supply=1_000_000_000)
    month = run(daily.cast({"supply_kwh": pl.Int32, "sales_kwh": pl.Int32})).loss_monthly
    assert month.select("supply_kwh", "loss_rate", "days").row(0) == (5e9, 0.05, 5)


def test_ready_totals_serve_only_where_meters_give_no_balance():
    given = registers(h=[0, 100, NAN], a=[0, 90, 180])
    monthly = pl.DataFrame({"area": "A", "month": [date(2024, 12, 1)], "loss_rate": [0.12]})
    results = run(given, archive("a"), totals("A", 97, 96), monthly)
    assert results.loss.select("loss_kwh", "basis").rows() == [(10, "meters"), (4, "totals")]
    assert results.loss_monthly.select("loss_rate", "loss_class").rows() == [
        (0.12, "high"),
        (0.07, "normal"),
    ]


def test_a_clock_change_invents_no_energy():
    times = pl.datetime_range(
        date(2025, 3, 29),
        date(2025, 4, 1),
        "15m",
        closed="left",
        time_zone="Europe/Berlin",
        eager=True,
    )
    given = pl.concat(
        pl.DataFrame({"meter": meter, "time": times, "kw": kw})
        for meter, kw in (("h", 2.0), ("a", 1.0))
    )
    assert run(given, archive("a")).loss["loss_kwh"].to_list() == [24, 23, 24]


def test_a_day_copied_from_another_counts_as_estimated():
    kw = np.random.default_rng(0).uniform(1, 2, (2, 5, 24)).round(3)
    kw[1, 3] = kw[1, 2]
    kw[0] += kw[1]
    days = run(long_table(["h", "a"], 60, kw=kw.reshape(2, -1)), archive("a")).meter_days
    assert days.filter(meter="a")["source"].to_list() == [*["curve"] * 3, "estimated", "curve"]
