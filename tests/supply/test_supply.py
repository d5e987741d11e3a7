import json
from datetime import date, datetime

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from support import assert_same_results, long_table

import taiqu
from taiqu.core.calendar import Calendar
from taiqu.core.messages import InputError
from taiqu.core.settings import Settings
from taiqu.core.tables import SCHEMAS
from taiqu.jobs.supply.auto import FILE, AutoSupply
from taiqu.jobs.supply.auto.design import design_of
from taiqu.jobs.supply.auto.regression import observe
from taiqu.jobs.supply.history import histories
from taiqu.jobs.supply.offices import mean_correlation, totals

KWH = pl.col("supply_kwh")


def width(results):
    return results.supply.select((pl.col("supply_kwh_p90") - pl.col("supply_kwh_p10")) / KWH).item()


def flat_months(kwh_a_day, area="a"):
    """Up to June 2025."""
    month = (np.datetime64("2025-07") + np.arange(-len(kwh_a_day), 1)).astype("M8[D]")
    kwh = np.array(kwh_a_day, float) * np.diff(month).astype(int)
    return pl.DataFrame({"area": area, "month": month[:-1], "supply_kwh": kwh})


@pytest.mark.parametrize("mix", ["months", "days", "both"])
def test_a_year_ahead_from_any_mix_with_holes(verb, town, mix):
    months = town.months("2021-01-01", "2024-12-31").remove(month=date(2023, 5, 1))
    days = town.days("2023-10-01", "2024-12-31").remove(pl.col("date").dt.day() == 9)
    inputs = {"months": [months], "days": [days], "both": [months, days]}[mix]
    found = verb("supply", *inputs, town.weather, months=12).supply
    truth = town.months("2025-01-01", "2025-12-31")
    assert found["month"].to_list() == truth["month"].to_list()
    # The Spring Festival falls in February 2024, and in January 2025.
    assert_allclose(found["supply_kwh"], truth["supply_kwh"], rtol=0.035)
    assert (
        truth["supply_kwh"].is_between(found["supply_kwh_p10"], found["supply_kwh_p90"]).sum() >= 9
    )


def test_split_days_sum_to_their_month_and_follow_the_weather(verb, town):
    months, days = town.months("2021-01-01", "2025-11-30"), town.days("2024-12-10", "2025-11-30")
    found = verb("supply", months, days, town.weather).supply_daily
    assert found["date"].to_list() == town.dates.tolist()
    assert found["source"].rle().to_list() == [
        {"len": 1439, "value": "split"},
        {"len": 356, "value": "measured"},
        {"len": 31, "value": "forecast"},
    ]
    assert found.filter(source="measured")["supply_kwh"].equals(days["supply_kwh"])
    sums = found.group_by_dynamic("date", every="1mo").agg(KWH.sum())["supply_kwh"]
    assert_allclose(sums[:-1], months["supply_kwh"], rtol=1e-12)
    assert np.abs(found["supply_kwh"].to_numpy() / town.kwh - 1).mean() < 0.015


def test_the_band_widens_without_the_months_weather(verb, town):
    inputs = town.months("2021-01-01", "2025-06-30"), town.days("2024-07-01", "2025-06-30")
    given = verb("supply", *inputs, town.weather)
    unknown = verb("supply", *inputs, town.weather.filter(pl.col("time") < datetime(2025, 7, 1)))
    assert [r.supply["weather"].item() for r in (given, unknown)] == ["given", "past_years"]
    assert width(unknown) > 2 * width(given)


def test_the_month_under_way_counts_its_known_days_and_the_next_month_follows(verb, town):
    days = town.days("2024-07-01", "2025-07-30")
    results = verb("supply", days, town.weather)
    (july, august), known_kwh = results.supply.to_dicts(), days["supply_kwh"][-30:].sum()
    assert (july["month"], july["known_kwh"]) == (date(2025, 7, 1), pytest.approx(known_kwh))
    last_kwh = results.supply_daily.filter(date=date(2025, 7, 31))["supply_kwh"].item()
    assert july["supply_kwh"] == pytest.approx(known_kwh + last_kwh)
    assert july["supply_kwh_p90"] - july["supply_kwh_p10"] < 0.005 * july["supply_kwh"]
    assert (july["measured_share"], august["measured_share"]) == (pytest.approx(30 / 31), 0)
    true_kwh = town.months("2025-08-01", "2025-08-31")["supply_kwh"].item()
    assert august["supply_kwh"] == pytest.approx(true_kwh, rel=0.03)
    assert "2025-07 is under way: 97%" in results.summary()
    assert "Supply in 2025-08" in results.summary()


def test_a_young_area_borrows_the_fleets_summer(verb, town):
    old = [town.months("2022-01-01", "2025-04-30", area=f"old{n}", scale=n + 1) for n in range(6)]
    young = town.months("2025-03-01", "2025-04-30", area="young")
    true_kwh = town.months("2025-07-01", "2025-07-31", area="young")["supply_kwh"].item()
    alone, helped = (
        verb("supply", pl.concat(tables), town.weather, months=3).supply["supply_kwh"][-1]
        / true_kwh
        for tables in ([young], [*old, young])
    )
    assert abs(helped - 1) < 0.04 < abs(alone - 1)


def test_interval_readings_alone(verb):
    kw = np.full(45 * 24, 10.0)
    kw[30] = np.nan
    found = verb("supply", long_table(["a"], 60, kw=kw).rename({"meter": "area"}))
    assert found.supply["supply_kwh"].to_list() == pytest.approx([28 * 240, 31 * 240], rel=0.01)
    assert found.supply_daily["source"][:3].to_list() == ["measured", "estimated", "measured"]


def test_odd_histories_get_sensible_forecasts(verb):
    usual = list(100 + np.sin(np.arange(34) * 2.4))
    cases = {
        "one_month": ([100], 100),
        "typo": ([*usual, 100_000, 100], 100),
        "odd_last_month": ([*usual, 100, 160], 100),
        "new_level": ([*usual, 160, 160], 160),
        "energised_late": ([0] * 30 + [100] * 4, 100),
        "exporting": ([-value for value in usual], -100),
        "idle": ([0] * 20, 0),
    }
    monthly = pl.concat(flat_months(kwh, name) for name, (kwh, _) in cases.items())
    found = verb("supply", monthly).supply
    expected = {name: 31 * kwh for name, (_, kwh) in cases.items()}
    assert dict(found.select("area", KWH).rows()) == pytest.approx(expected, rel=0.1)
    assert found.filter(area="odd_last_month")["supply_kwh_p90"].item() > 31 * 155


def test_a_new_areas_first_weeks_of_growth_are_not_carried_on(verb):
    dates = pl.date_range(date(2025, 6, 10), date(2025, 6, 30), eager=True)
    days = pl.DataFrame({"area": "a", "date": dates, "supply_kwh": np.linspace(5, 100, 21)})
    ahead = verb("supply", days, months=12).supply_daily.filter(source="forecast")
    assert ahead["supply_kwh"].is_between(25, 125).all()


def test_areas_without_recent_figures_get_a_reason_and_stay_out_of_totals(verb):
    monthly = pl.concat([flat_months([100] * 12), flat_months([100] * 12, "gone")[:4]])
    areas = pl.DataFrame({"area": ["a", "gone", "empty"], "office": "east"})
    found = verb("supply", monthly, areas)
    assert found.supply["supply_kwh"].is_null().to_list() == [False, True, True]
    assert "2024-10" in found.supply["reason"][2]
    assert found.supply_offices.select("areas", "areas_without_forecast", KWH).rows() == [
        (1, 2, found.supply["supply_kwh"][0])
    ]
    assert found.supply_daily.filter(area="gone")["date"].max() == date(2024, 10, 31)


def test_a_total_at_odds_with_its_days_is_reported_and_not_split(verb):
    dates = pl.date_range(date(2025, 6, 1), date(2025, 6, 29), eager=True)
    days = pl.DataFrame({"area": "a", "date": dates, "supply_kwh": 110.0})
    found = verb("supply", flat_months([100] * 6), days)
    assert found.supply_conflicts.rows() == [("a", date(2025, 6, 1), 3000, 3190, 1)]
    last = found.supply_daily.filter(date=date(2025, 6, 30)).row(0, named=True)
    assert (last["source"], last["supply_kwh"]) == ("estimated", pytest.approx(110, rel=0.05))


def test_results_do_not_depend_on_row_order_or_batches(verb, town, monkeypatch):
    monthly = pl.concat(
        town.months(f"{2021 + n % 4}-01-01", "2025-06-30", area=f"a{n}") for n in range(6)
    )
    days = town.days("2025-05-01", "2025-07-03", area="a1")
    whole = verb("supply", monthly, days, town.weather)
    monkeypatch.setattr("taiqu.engine.execution.plan.BATCH_AREAS", 1)
    assert_same_results(whole, verb("supply", monthly.reverse(), days.reverse(), town.weather))


def test_last_year_by_hand(verb):
    monthly = flat_months([100] * 6 + [200] + [100] * 5 + [110] * 6)
    found = verb("supply", monthly, method="last-year")
    assert found.supply["supply_kwh"].item() == pytest.approx(31 * 200 * 1.1)
    assert found.supply_daily["supply_kwh"][:31].to_list() == pytest.approx([100] * 31)


@pytest.mark.parametrize(("shared", "reach"), [(0, 5), (1, 7)])
def test_an_offices_band_lies_between_independent_and_shared_errors(shared, reach):
    rows = pl.DataFrame({"office": "x", "supply_kwh": [10.0, 20.0]}).with_columns(
        supply_kwh_p10=KWH - pl.Series([3, 4]), supply_kwh_p90=KWH + pl.Series([3, 4])
    )
    assert totals(rows, ["office"], shared).row(0) == ("x", 2, 0, 30, 30 - reach, 30 + reach)


def test_the_shared_share_is_the_areas_correlation():
    rng = np.random.default_rng(0)
    change = 0.3**0.5 * rng.normal(size=(400, 1)) + 0.7**0.5 * rng.normal(size=(400, 20))
    table = pl.LazyFrame({"month": np.repeat(np.arange(400), 20), "change": change.ravel()})
    assert mean_correlation(table) == pytest.approx(0.3, abs=0.05)


def test_backtest_scores_both_weathers_and_the_split(verb, town):
    inputs = town.months("2021-01-01", "2025-09-30"), town.days("2024-07-01", "2025-09-30")
    table = verb("backtest", *inputs, town.weather, job="supply", supply={"backtest_months": 4})
    mape = {row[1:3]: row[4] for row in table.backtest.filter(metric="mape").rows()}
    assert mape["auto", "weather_given"] < 0.015 < mape["auto", "weather_unknown"]
    assert mape["auto", "split"] < mape["last-year", "split"] / 3


def test_backtest_sees_nothing_after_its_origin(verb, town):
    """The last month is doubled, so a forecast that has not seen it is off by half."""
    days = town.days("2024-07-01", "2025-09-30")
    days = days.with_columns(KWH * (1 + (pl.col("date") >= date(2025, 9, 1))))
    found = verb("backtest", days, town.weather, job="supply", supply={"backtest_months": 1})
    bias = found.backtest.filter(method="auto", pattern="weather_given", metric="bias")
    assert bias["value"].item() == pytest.approx(-0.5, abs=0.015)


def test_refusals(tmp_path):
    with pytest.raises(InputError, match="no method arima"):
        taiqu.supply(flat_months([100] * 3), out=tmp_path / "a", method="arima")
    with pytest.raises(InputError, match="two months"):
        taiqu.backtest(flat_months([100]), out=tmp_path / "b", job="supply")


def histories_of(monthly, ahead):
    areas, weather = monthly.select("area").unique().sort("area"), SCHEMAS["weather"]
    tables = {"monthly": monthly, "areas": areas, "weather": pl.DataFrame(schema=weather)}
    return list(histories(tables, date(2025, 6, 1), ahead, Calendar("CN"), None))


def two_peaks(peak_day, months):
    """kWh a day in the months from January 2025, with peaks at midwinter and midsummer."""
    angle = 2 * np.pi * (15 + 30.44 * np.arange(months) - peak_day) / 365.25
    return 100 * np.exp(0.1 * np.cos(angle) + 0.25 * np.cos(2 * angle))


@pytest.mark.parametrize("peak_day", [18, 18 + 182.6], ids=["north", "south"])
def test_the_first_half_year_tells_of_the_second(verb, peak_day):
    kwh = two_peaks(peak_day, 12)
    found = verb("supply", flat_months(kwh[:6]), months=4).supply
    assert_allclose(found["supply_kwh"].to_numpy() / [31, 31, 30, 31], kwh[6:10], rtol=0.06)


def test_older_days_count_as_means_and_none_is_lost(town):
    days = town.days("2023-01-01", "2025-06-30").remove(date=date(2024, 12, 3))
    tables = {"daily": days, "areas": days.select("area").unique()}
    tables["weather"] = town.weather.with_columns(area=pl.lit(None, pl.String))
    [history] = histories(tables, date(2025, 6, 1), 1, Calendar("CN"), None)
    seen = observe(history, design_of(history), single_days=60)
    assert len(seen.days) == 31 + 30
    assert len(seen.months) == 16 + 12 * 4  # Months to April 2024, and then quarters of months.
    kwh = seen.kwh(seen.day_values).sum() + seen.kwh(seen.month_values) @ seen.month_counts
    assert kwh == pytest.approx(days["supply_kwh"].sum())
    assert_allclose(seen.month_terms[:, 0], seen.month_mean(seen.design.terms[:, 0]))


def test_a_fleet_in_its_first_year_pools_its_season():
    kwh = two_peaks(18, 10)
    noisy = kwh[:6] * np.random.default_rng(0).lognormal(0, 0.1, (24, 6))
    fleet = histories_of(pl.concat(flat_months(row, f"a{n}") for n, row in enumerate(noisy)), 4)
    pooled = AutoSupply(Settings()).fit(fleet)
    stored = json.loads(pooled.model[FILE])
    stored["none"]["mean"] = []
    apart = AutoSupply(Settings(), {FILE: json.dumps(stored).encode()})

    def october_error(method):
        return np.mean([abs(method.predict(h).day_kwh[-31:].mean() / kwh[9] - 1) for h in fleet])

    assert october_error(pooled) < october_error(apart)
    *others, _, half_yearly = json.loads(pooled.model[FILE])["none"]["mean"]
    assert 0.1 < half_yearly < 0.25 and not any(others)


def test_a_version_1_prior_gives_the_forecast_that_it_gave():
    """The figures are from the code before it had a thermal season."""
    [history] = histories_of(flat_months(two_peaks(18, 6)), 1)
    prior = {"mean": [0.01] * 40, "variances": [0.01] * 11 + [9, 0.0004], "noise": [0.001] * 3}
    method = AutoSupply(Settings(), {FILE: json.dumps({"none": prior}).encode()})
    forecast = method.predict(history)
    found = forecast.low_kwh[0], forecast.day_kwh[-31:].sum(), forecast.high_kwh[0]
    assert found == pytest.approx((2333.7, 3261.7, 4554.5), rel=1e-3)
