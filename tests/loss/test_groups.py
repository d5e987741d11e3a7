"""Classes under each area's own limits, billing periods, and the figures of groups."""

from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from pytest import approx
from support import long_table

import taiqu
from taiqu.core.settings.loss import LossSettings
from taiqu.jobs.loss.balance.classes import loss_class
from taiqu.jobs.loss.balance.groups import monthly_report

METERS = pl.DataFrame({"meter": ["h", "a"], "area": "A", "role": ["head", "customer"]})


def run(*inputs, **options):
    results = taiqu.loss(*inputs, workers=1, lang="en", **options)
    assert not results.failed, results.manifest["failures"]
    return results


def daily(area, supply_kwh, sales_kwh):
    dates = [date(2026, 3, 1) + timedelta(day) for day in range(len(supply_kwh))]
    columns = {"supply_kwh": supply_kwh, "sales_kwh": sales_kwh}
    return pl.DataFrame(
        {"area": area, "date": dates} | columns,
        dict.fromkeys(["area", "date"]) | dict.fromkeys(columns, float),
    )


def test_the_settings_for_an_area_come_before_the_archive_and_that_before_its_office():
    areas = pl.DataFrame(
        {"area": list("ABCD"), "office": list("xxxy"), "high_above": [0.04, 0.04, None, None]}
    )
    limits = {"areas": {"A": {"high_above": 0.08}}, "offices": {"x": {"high_above": 0.07}}}
    totals = pl.concat(daily(area, [1000, 1000], [940, 925]) for area in "ABCD")
    classes = (
        run(totals, areas, loss=limits).loss.group_by("area", maintain_order=True).agg("loss_class")
    )
    assert dict(classes.rows()) == {
        "A": ["normal", "normal"],
        "B": ["high", "high"],
        "C": ["normal", "high"],
        "D": ["normal", "normal"],
    }


@pytest.mark.parametrize("source", ["meters", "totals"])
@pytest.mark.parametrize(("unmetered_kwh", "expected"), [(0, "normal"), (4, "high")])
def test_a_small_area_is_judged_in_kwh(source, unmetered_kwh, expected):
    """The head counts in steps of 1.2 kWh, and the customer uses 7.7 kWh a day."""
    used_kwh = 7.7 * np.arange(21)
    head = np.floor((used_kwh * 1.03 + unmetered_kwh * np.arange(21)) / 1.2) / 100
    inputs = [daily("A", np.diff(head * 120).round(2), np.diff(used_kwh))]
    if source == "meters":
        meters = METERS.with_columns(multiplier=pl.Series([120, 1]))
        inputs = [long_table(["h", "a"], 1440, import_kwh=[head, used_kwh]), meters]
    loss = run(*inputs).loss
    assert set(loss["loss_class"]) == {expected}
    assert loss["margin_kwh"].to_list() == approx([1.2] * 20, abs=0.011)
    if not unmetered_kwh:
        assert "judged in kWh" in loss.filter(pl.col("loss_rate") < 0)["reason"][0]


def test_an_ordinary_area_has_no_margin():
    loss = run(daily("A", [1000, 1000], [899.9, 1000.1])).loss
    assert loss["loss_class", "margin_kwh"].rows() == [("high", None), ("negative", None)]


@pytest.mark.parametrize("head_is_daily", [False, True])
def test_monthly_readings_give_each_billing_period_exactly(head_is_daily):
    """The customer uses 100 kWh a day. The loss is 3 kWh a day, and 10 from 20 March."""
    day = np.arange(133)
    head = 103 * day + 7 * (day - 59).clip(0)
    rows = long_table(["h", "a"], 1440, datetime(2026, 1, 20), import_kwh=[head, 100 * day])
    rows = rows.filter((pl.col("time").dt.day() == 20) | (pl.col("meter").eq("h") & head_is_daily))
    months = run(rows, METERS).loss_monthly.drop_nulls("loss_rate")
    assert months["month", "first_day", "last_day", "loss_kwh", "estimated_sales_kwh"].rows() == [
        (date(2026, 2, 1), date(2026, 1, 20), date(2026, 2, 19), 93, 0),
        (date(2026, 3, 1), date(2026, 2, 20), date(2026, 3, 19), 84, 0),
        (date(2026, 4, 1), date(2026, 3, 20), date(2026, 4, 19), 310, 0),
        (date(2026, 5, 1), date(2026, 4, 20), date(2026, 5, 19), 300, 0),
    ]


def test_an_area_without_the_last_day_is_late_and_lowers_the_pass_rate():
    totals = [daily(area, [1000, 1000], [970, 970]) for area in "ABC"] + [daily("D", [1000], [970])]
    areas = pl.DataFrame({"area": list("ABCD"), "office": list("xxxy")})
    results = run(pl.concat(totals), areas)
    last = results.loss_offices.filter(period="day", date=date(2026, 3, 2))
    assert last["office", "areas", "late_areas", "pass_rate"].rows() == [
        ("x", 3, 0, 1),
        ("y", 1, 1, 0),
    ]
    assert "has not come: 1" in results.summary()


def test_the_months_report_against_figures_worked_by_hand():
    loss_kwh = {
        date(2025, 2, 1): [50, 50, 50, 50],
        date(2026, 1, 1): [150, 120, 30, 20],
        date(2026, 2, 1): [40, 130, -20, None],
    }
    rows = pl.concat(
        pl.DataFrame(
            {"area": list("ABCD"), "month": month, "loss_kwh": pl.Series(kwh, dtype=float)}
        )
        for month, kwh in loss_kwh.items()
    )
    lost = pl.col("loss_kwh")
    months = rows.with_columns(
        supply_kwh=1000.0,
        sales_kwh=1000 - lost,
        estimated_sales_kwh=0.0,
        days=28,
        basis=pl.lit("meters"),
        loss_class=loss_class(lost / 1000, LossSettings()),
    )
    areas = pl.LazyFrame({"area": list("ABCD"), "office": list("xxyy"), "manager": list("mnmm")})
    report = monthly_report(months.lazy(), areas).filter(month=date(2026, 2, 1))
    fleet = report.row(0, named=True)
    expected = {
        "loss_rate": 150 / 3000,
        "pass_rate": 1 / 4,
        "computable_rate": 3 / 4,
        "new_abnormal_areas": 1,
        "recovery_rate": 1 / 2,
        "change_on_month": 0.05 - 0.08,
        "change_on_year": 0,
        "loss_rate_to_date": 470 / 7000,
    }
    assert {name: fleet[name] for name in expected} == approx(expected)
    assert report["level", "office", "manager", "rank"].rows()[1:] == [
        ("office", "x", None, 1),
        ("office", "y", None, 2),
        ("manager", "x", "m", 1),
        ("manager", "x", "n", 3),
        ("manager", "y", "m", 2),
    ]
