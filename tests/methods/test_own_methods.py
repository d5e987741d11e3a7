"""The caller's own objects as methods, and methods applied in memory."""

from datetime import date

import numpy as np
import polars as pl
import pytest
from forecast.loads import heads, household_kw
from polars.testing import assert_frame_equal
from repair_support import archive, holed, homes, readings, registers, wide
from sklearn.base import BaseEstimator
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeRegressor

import taiqu
from taiqu import InputError, methods

GAP = np.s_[0, 240:288]


class Mean:
    """Writes to its input, as a careless method would."""

    def predict(self, panel):
        panel.values[:] = np.nanmean(panel.values, axis=1, keepdims=True)
        return panel.values


class Yesterday:
    name = "yesterday"

    def predict(self, history):
        return np.tile(history.kw[-history.ahead_days - 1], (history.ahead_days, 1))


class SameMonth:
    def predict(self, history):
        return history.totals_kwh[-history.ahead_months - 12 : -12]


class FleetMean:
    def fit(self, cases):
        self.rate = cases.true_rate.mean()

    def predict(self, cases):
        assert np.isnan(cases.true_rate).all()
        return np.full(len(cases), self.rate)


def monthly(areas=6, months=30):
    """Up to June 2025. Supply grows by a tenth a year; loss rates lie between 3% and 7%."""
    first = (np.datetime64("2025-07") + np.arange(-months, 0)).astype("M8[D]")
    kwh = 1000 * (2 + np.sin(np.arange(months) * np.pi / 6)) * 1.1 ** (np.arange(months) / 12)
    rates = np.random.default_rng(0).uniform(0.03, 0.07, areas * months)
    keys = {"area": np.repeat(list("abcdefgh")[:areas], months), "month": np.tile(first, areas)}
    kwh = np.tile(kwh, areas)
    return pl.DataFrame(keys | {"supply_kwh": kwh, "sales_kwh": kwh * (1 - rates)})


def test_an_own_repair_meets_the_registers_and_changes_no_reading(tmp_path):
    kw = homes()
    kw[GAP] *= 3
    seen, reads = readings(kw=holed(kw, GAP)), registers(kw)
    results = taiqu.repair(seen, reads, method=Mean(), out=tmp_path, workers=1)
    table = results.read("repaired")
    assert wide(table)[GAP].sum() == pytest.approx(kw[GAP].sum())
    assert (holed(wide(table), GAP) == kw).sum() == kw.size - 48
    assert set(wide(table, "kw_method")[GAP]) == {"Mean+registers"}
    assert "by the method Mean" in results.summary()
    assert not list(tmp_path.rglob("*.pickle"))


@pytest.mark.parametrize("method", ["auto", "like-day", Mean()])
def test_repair_in_memory_gives_the_verbs_table(method, monkeypatch):
    monkeypatch.setattr("taiqu.jobs.repair.auto.training.MOST_ROUNDS", 2)
    kw = homes(3)
    frames = readings(kw=holed(kw, GAP), volts=235 - kw), archive(3), registers(kw)
    area = methods.area_from_frames(*frames, settings={"timezone": "Asia/Shanghai"})
    expected = taiqu.repair(*frames, method=method, timezone="Asia/Shanghai", workers=1)
    table = methods.Repairer(method).fit(area).predict(area)
    assert_frame_equal(table, expected.read("repaired"), rel_tol=1e-3)


@pytest.mark.parametrize("method", ["auto", Ridge(), Yesterday()])
def test_a_forecast_in_memory_gives_the_verbs_table(method):
    load = heads(a=household_kw(30))
    area = methods.area_from_frames(load)
    table = methods.LoadForecaster(method, days=2).fit(area).predict(area)
    expected = taiqu.forecast(load, method=method, days=2, workers=1).forecast
    assert_frame_equal(table, expected, rel_tol=1e-4)


@pytest.mark.parametrize(
    ("forecaster", "verb", "method"),
    [
        (methods.SupplyForecaster, "supply", "auto"),
        (methods.SupplyForecaster, "supply", SameMonth()),
        (methods.LossForecaster, "outlook", "auto"),
        (methods.LossForecaster, "outlook", FleetMean()),
    ],
)
def test_monthly_forecasts_in_memory_give_the_verbs_tables(forecaster, verb, method):
    days = pl.date_range(date(2025, 7, 1), date(2025, 7, 10), eager=True)
    daily = pl.DataFrame({"area": "a", "date": days, "supply_kwh": 80.0, "sales_kwh": 76.0})
    frames = monthly(1), daily
    table = forecaster(method).fit(*frames).predict(*frames)
    expected = getattr(taiqu, verb)(*frames, method=method, workers=1).read(verb)
    assert table["month"].to_list() == [date(2025, 7, 1), date(2025, 8, 1)]
    assert_frame_equal(table, expected.select(table.columns))


def test_a_regressor_that_overfits_still_gets_an_honest_band_and_stays_unfitted():
    kw, tree = household_kw(63, noise=0.1), DecisionTreeRegressor(random_state=0)
    area = methods.area_from_frames(heads(a=kw[:-3]))
    table = methods.LoadForecaster(tree, days=3).fit(area).predict(area)
    assert (
        0.65 < pl.Series(kw[-3:].ravel()).is_between(table["kw_p10"], table["kw_p90"]).mean() < 0.95
    )
    assert not hasattr(tree, "tree_")


def test_a_regressor_learns_the_weather():
    temp_c = np.repeat(np.random.default_rng(1).normal(5, 4, 40), 24).reshape(40, 24)
    kw = household_kw(40) + 4 * (15 - temp_c)
    weather = heads(a=temp_c).select("time", temp_c="kw")
    area = methods.area_from_frames(heads(a=kw[:-1]), weather=weather)
    forecast = methods.LoadForecaster(Ridge()).fit(area).predict(area)["kw"]
    assert np.abs(forecast.to_numpy() / kw[-1] - 1).mean() < 0.06


def test_last_week_stands_in_where_an_own_forecast_has_no_answer():
    kw = household_kw(30)
    kw[-1, 5] = np.nan
    results = taiqu.forecast(heads(a=kw), method=Yesterday(), workers=1)
    assert results.forecast["kw"][4:6].to_list() == pytest.approx([kw[-1, 4], kw[-7, 5]])
    assert results.forecast_peaks["method"].item() == "last-week"


def test_a_method_that_needs_all_of_a_short_history_still_serves():
    class FortnightAgo(BaseEstimator):
        def predict(self, history):
            return history.kw[[-15]]

    kw = household_kw(15)
    area = methods.area_from_frames(heads(a=kw))
    table = methods.LoadForecaster(FortnightAgo()).fit(area).predict(area)
    assert table["kw"].to_list() == kw[1].tolist()


def test_an_own_supply_band_comes_from_its_past_errors():
    table = monthly(1)
    row = methods.SupplyForecaster(SameMonth()).fit(table).predict(table).row(0, named=True)
    assert (row["method"], row["supply_kwh"]) == (
        "SameMonth",
        pytest.approx(table["supply_kwh"][-12]),
    )
    # It was always a tenth short, and P90 of a normal error is 1.6 times its mean size.
    assert row["supply_kwh_p90"] / row["supply_kwh"] == pytest.approx(1.16, abs=0.005)


def scores(results, name, metric):
    return results.backtest.filter(method=name, metric=metric)["value"].to_list()


def test_each_back_test_scores_an_own_method_and_names_it_in_the_summary():
    rising = np.tile(np.arange(100.0, 130)[:, None], 24) + np.arange(24)
    results = taiqu.backtest(heads(a=rising), job="forecast", method=Yesterday(), workers=1)
    assert scores(results, "yesterday", "mae") == [1]
    assert "yesterday missed by 1 kW" in results.summary()

    results = taiqu.backtest(monthly(1), job="supply", method=SameMonth(), workers=1)
    assert scores(results, "SameMonth", "mape") == pytest.approx([1 - 1 / 1.1])
    assert "SameMonth is off by 9.1%" in results.summary()

    results = taiqu.backtest(monthly(), job="outlook", method=FleetMean(), workers=1)
    assert scores(results, "FleetMean", "mae") == pytest.approx([0.01], abs=0.003)
    assert "100.0% by FleetMean" in results.summary()

    options = {"method": Mean(), "repair": {"backtest_methods": ["like-day"]}, "workers": 1}
    results = taiqu.backtest(readings(kw=homes(2)), job="repair", **options)
    assert "best first: like-day" in results.summary()
    assert len(scores(results, "Mean", "rmse")) == 12


def test_an_own_method_reaches_the_workers():
    class Local:  # As in a notebook, it cannot be imported by name.
        def predict(self, history):
            return history.kw[-2:-1]

    load = heads(a=household_kw(10), b=household_kw(10, seed=1))
    results = taiqu.forecast(load, method=Local(), workers=2, batch_rows=1)
    assert (
        results.forecast["kw"].to_list()
        == load.group_by("area", maintain_order=True).tail(24)["kw"].to_list()
    )


def test_what_cannot_serve_is_refused_with_the_reason():
    area = methods.area_from_frames(readings(kw=homes(2, 3)))
    for unusable in (Mean, Ridge(), np.mean):
        with pytest.raises(InputError, match="cannot serve as a method for repair"):
            methods.Repairer(unusable)
    with pytest.raises(InputError, match="cannot be named linear"):
        methods.Repairer(type("Mine", (Mean,), {"name": "linear"})())
    with pytest.raises(InputError, match=r"returned \(72,\).*shape \(2, 72\)"):
        methods.Repairer(type("Flat", (), {"predict": lambda _, p: p.values[0]})()).fit(area)
    with pytest.raises(InputError, match="before `predict`"):
        methods.Repairer().predict(area)
    with pytest.raises(InputError, match="area_from_frames"):
        methods.Repairer().fit(readings(kw=homes(2, 3)))
    with pytest.raises(InputError, match="monthly or daily"):
        methods.SupplyForecaster().fit(readings(kw=homes(2, 3)))
