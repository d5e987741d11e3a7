from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from forecast.loads import heads, household_kw
from polars.testing import assert_frame_equal
from support import START, batch_of, long_table

import taiqu
from taiqu.core.calendar import Span
from taiqu.core.messages import InputError
from taiqu.core.settings import Settings
from taiqu.jobs.forecast import backtest
from taiqu.jobs.forecast.history import ERROR_DAYS, HistoryBuilder, LoadForecast
from taiqu.jobs.forecast.peaks import day_figures, sustained

TABLES = ("forecast", "forecast_peaks", "forecast_offices")


def forecast(*inputs, **options):
    results = taiqu.forecast(*inputs, **{"workers": 1} | options)
    assert not results.failed, results.manifest["failures"]
    return results


def assert_same(first, second):
    for name in TABLES:
        assert_frame_equal(first[name], second[name], check_exact=True)


def customers(kw):
    readings = long_table(["m1", "m2", "m3"], 60, kw=kw)
    return readings, pl.DataFrame({"meter": ["m1", "m2", "m3"], "area": "a", "role": "customer"})


def with_unread_customer():
    """One customer is unread on day 24; and the same, with all the later days changed."""
    kw = np.array([household_kw(30, seed=seed).ravel() * (seed + 1) for seed in range(3)])
    kw[0, 24 * 24 : 25 * 24] = np.nan
    changed = kw.copy()
    changed[:, 25 * 24 :] *= 3
    return customers(kw), customers(changed)


def test_changing_data_after_the_origin_changes_no_forecast():
    as_of = START.date() + timedelta(24)
    assert_same(*(forecast(*tables, as_of=as_of, days=2) for tables in with_unread_customer()))


def test_the_back_test_fills_an_unread_customer_from_earlier_days_only():
    found = []
    for tables in with_unread_customer():
        batch, context = batch_of(*tables)
        known = Span(START.date(), START.date() + timedelta(24))
        found.append(HistoryBuilder(known, 1, context.calendar, None).from_area(batch.areas[0]).kw)
    assert np.isfinite(found[0][24]).all()
    np.testing.assert_array_equal(*found)


def test_row_order_and_batch_size_change_nothing():
    readings = heads(**{f"a{seed}": household_kw(40, seed=seed) for seed in range(4)})
    shuffled = readings.sample(fraction=1, shuffle=True, seed=0)
    assert_same(forecast(readings), forecast(shuffled, batch_rows=1))


@pytest.fixture(scope="module")
def fleet():
    stale = household_kw(30, seed=3)
    stale[-3:] = np.nan
    readings = pl.concat(
        [
            heads(heavy=household_kw(30), solar=household_kw(30, seed=1) - 200, stale=stale),
            heads(15, light=household_kw(30, 96, seed=2)),
        ]
    )
    areas = {
        "area": ["heavy", "light", "solar", "stale", "unread"],
        "capacity_kva": [115, 400, 125, None, 100],
        "office": ["east", "east", "west", None, "west"],
    }
    return forecast(readings, pl.DataFrame(areas), days=2)


def test_every_area_with_load_gets_the_same_days_at_its_own_step(fleet):
    rows = fleet.forecast.group_by("area").agg(pl.len(), pl.min("time")).sort("area").rows()
    first = START + timedelta(30)
    assert rows == [(area, count, first) for area, count in
                    (("heavy", 48), ("light", 192), ("solar", 48), ("stale", 48))]  # fmt: skip


def test_warnings_name_the_areas_at_risk(fleet):
    peaks = {row["area"]: row for row in fleet.forecast_peaks.unique("area").iter_rows(named=True)}
    assert peaks["heavy"]["chance_heavy"] > 0.9 > 0.1 > peaks["heavy"]["chance_overload"]
    assert peaks["heavy"]["peak_kw"] == pytest.approx(101, rel=0.05)
    assert peaks["heavy"]["peak_time"].hour in (18, 19)
    assert peaks["light"]["chance_heavy"] == peaks["light"]["chance_reverse_overload"] == 0
    assert peaks["solar"]["chance_reverse_overload"] > 0.9
    assert peaks["solar"]["reverse_peak_kw"] == pytest.approx(143, rel=0.03)
    assert not 15 <= peaks["solar"]["reverse_peak_time"].hour <= 22
    assert peaks["heavy"]["reverse_peak_kw"] is peaks["heavy"]["reverse_peak_time"] is None
    assert peaks["stale"]["chance_heavy"] is None
    assert [area for area, row in peaks.items() if row["stale"]] == ["stale"]
    assert "power readings" in peaks["unread"]["reason"]
    assert "heavy load in 1, overload in 0, reverse overload in 1" in fleet.summary()
    assert "no weather forecast" in fleet.summary()


def test_an_office_total_is_the_sum_of_its_areas_at_their_coarsest_step(fleet):
    east = fleet.forecast_offices.filter(office="east")
    parts = [fleet.forecast.filter(area=area)["kw"].to_numpy() for area in ("heavy", "light")]
    assert east["kw"].to_numpy() == pytest.approx(parts[0] + parts[1].reshape(-1, 4).mean(axis=1))
    assert set(east["areas"]) == {2}
    assert set(fleet.forecast_offices["office"]) == {"east", "west", None}


def test_office_bands_follow_the_correlation_between_areas():
    loads = {f"same{i}": household_kw(49, noise=0.1) for i in range(4)}
    loads |= {f"own{i}": household_kw(49, seed=i + 1, noise=0.1) for i in range(4)}
    areas = pl.DataFrame({"area": list(loads), "office": ["same"] * 4 + ["own"] * 4})
    results = forecast(heads(**loads), areas)
    width = (pl.col("kw_p90") - pl.col("kw_p10")).sum()
    for office, share in (("same", 1), ("own", 0.5)):
        summed = results.forecast.filter(pl.col("area").str.starts_with(office)).select(width)
        total = results.forecast_offices.filter(office=office).select(width)
        assert total.item() / summed.item() == pytest.approx(share, abs=0.07)


def test_load_must_last_to_count():
    paths = np.zeros((2, 24))
    paths[0, 5], paths[1, 5:8] = 9, (4, 3, 5)
    assert sustained(paths.T, 0).tolist() == [9, 5]
    assert sustained(paths.T, 3).tolist() == [0, 3]


def test_errors_that_never_last_give_a_lower_chance_than_errors_that_do():
    """Errors of either sign have the same covariance, and so give the same simulated days."""
    kw = np.ones((3, 1, 24)) * np.array([70, 80, 90])[:, None, None]
    pattern = np.array([10.0, -10, -10, 10, 0, 0, 0])  # Up for one hour at a time, down for two.
    errors_kw = pattern[(np.arange(ERROR_DAYS)[:, None] + np.arange(24)) % 7]
    brief, lasting = (
        day_figures(LoadForecast(kw, sign * errors_kw[None]), 0, 112, Settings())["chance_heavy"]
        for sign in (1, -1)
    )
    assert brief < lasting - 0.1


def test_a_limit_at_p90_has_a_chance_of_a_tenth():
    kw = np.zeros((3, 1, 24))
    kw[:, 0, 10:14] = [[70], [80], [95]]
    errors = np.ones((1, ERROR_DAYS, 24)) * np.resize([1, -1], ERROR_DAYS)[:, None]
    figures = day_figures(LoadForecast(kw, errors), 0, 100, Settings())
    assert figures["chance_overload"] == pytest.approx(0.1, abs=0.04)


@pytest.mark.parametrize(("day", "intervals"), [(date(2025, 3, 30), 92), (date(2025, 10, 26), 100)])
def test_a_day_on_which_clocks_change_has_its_real_length(day, intervals):
    start = datetime.combine(day - timedelta(14), datetime.min.time())
    results = forecast(heads(15, start, a=household_kw(14, 96)), timezone="Europe/Berlin")
    assert len(results.forecast) == len(results.forecast_offices) == intervals
    assert results.forecast_peaks["peak_time"][0].hour in (18, 19)


def test_a_stored_model_serves_new_days_and_areas(tmp_path):
    heads(a=household_kw(40)).write_parquet(tmp_path / "a.parquet")
    heads(b=household_kw(40, seed=1)).write_parquet(tmp_path / "b.parquet")
    files, out = [tmp_path / "a.parquet", tmp_path / "b.parquet"], tmp_path / "out"
    forecast(*files, out=out)
    later = heads(60, START + timedelta(40), a=2 * household_kw(4), c=household_kw(4))
    results = forecast(*files, later, out=out)
    assert "fleet.model_reused" in [note.code for note in results.notes]
    means = dict(results.forecast.group_by("area").agg(pl.mean("kw")).iter_rows())
    assert means["a"] > 1.6 * means["b"]
    assert means["c"] == pytest.approx(means["b"], rel=0.2)


def test_the_back_test_scores_each_day_ahead_beside_last_week():
    rising = np.tile(np.arange(100.0, 130)[:, None], 24) + np.arange(24)  # 7 kW more each week.
    results = taiqu.backtest(heads(a=rising), job="forecast", days=2, workers=1)
    scores = {row[1:4]: row[4] for row in results.backtest.iter_rows()}
    rule = {key[2]: value for key, value in scores.items() if key[:2] == ("last-week", "day_2")}
    assert [rule[name] for name in ("mae", "rmse", "error_least", "error_most")] == [7, 7, -7, -7]
    assert rule["accuracy"] == pytest.approx(1 - 7 / 130, abs=0.005)
    assert rule["count"] == 8
    assert {"peak_error", "covered", "seconds"} < rule.keys()
    assert scores["auto", "day_1", "mae"] < 3


def test_the_back_test_picks_unlike_areas():
    day = household_kw(10)
    batch, context = batch_of(heads(a=day, b=2 * day, c=3 * day, d=np.roll(day, 12, axis=1)))
    builder = HistoryBuilder(context.span, 1, context.calendar, None)
    histories = {area.id: builder.from_area(area) for area in batch.areas}
    assert backtest.least_alike(histories, 2) == ["a", "d"]


def test_what_cannot_be_done_is_refused_with_the_reason():
    with pytest.raises(InputError, match="at least 8 days"):
        taiqu.backtest(heads(a=household_kw(5)), job="forecast", workers=1)
    with pytest.raises(InputError, match="power curves"):
        forecast(heads(a=household_kw(5) + 150).rename({"kw": "volts"}))
    with pytest.raises(InputError, match="diff-rbf"):
        forecast(heads(a=household_kw(5)), method="arima")
