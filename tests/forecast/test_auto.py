from dataclasses import replace
from datetime import date

import numpy as np
import pytest
from forecast.loads import forecast, history_of, household_kw, miss, silenced, width
from hypothesis import given
from hypothesis import strategies as st

from taiqu.core.calendar import Calendar, Span
from taiqu.jobs.forecast.auto import gaussian
from taiqu.jobs.forecast.auto.lead import LeadModel, ScaledLoad
from taiqu.jobs.forecast.auto.ridge import RidgePrior, RollingRidge
from taiqu.jobs.forecast.past import FadingMeans, Origin
from taiqu.stats.hours import hourly, spreading


def test_past_means_pass_over_gaps():
    table = np.array([[4.0, np.nan], [np.nan, np.nan], [1, 3]])
    means = FadingMeans(table).mean(half_life_days=1)
    assert means[:, 0] == pytest.approx([4, 4, (4 * 0.25 + 1) / 1.25])
    assert means[:, 1] == pytest.approx([np.nan, np.nan, 3], nan_ok=True)


def test_an_origin_at_noon_sees_that_morning_and_the_afternoon_before():
    seen = Origin.of(day=3, known_stop=5, per_day=2).seen(np.arange(8.0).reshape(4, 2))
    assert seen[3].tolist() == [4, 3]


@pytest.mark.parametrize("per_day", [24, 32, 96, 288])
def test_spreading_hours_keeps_their_means(per_day):
    hours = household_kw(1, noise=0)
    assert hourly(hours @ spreading(per_day)) == pytest.approx(hours, rel=1e-3)


def test_the_running_ridge_ends_at_the_plain_ridge():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 8, 24)), rng.normal(size=(8, 24))
    found = RollingRidge(list(x), y, read_days=7).coefficients(
        np.ones((8, 24)), RidgePrior(np.ones(2), 3), 9
    )
    rows = x[:, :7].reshape(2, -1)
    plain = np.linalg.solve(rows @ rows.T / 24 + 3 * np.eye(2), rows @ y[:7].ravel() / 24 + 3)
    assert found[7] == pytest.approx(plain, rel=1e-4)
    assert found[6] == pytest.approx([1, 1])


def test_past_forecasts_do_not_see_their_own_day():
    kw = household_kw(40, 96)
    other = kw.copy()
    other[30] = kw[30, ::-1]  # The same values, so that the area's scale stays.
    lead_models = [LeadModel(ScaledLoad(history_of(load)), 39, Origin(1)) for load in (kw, other)]
    first, second = (lead.curves(lead.departures(0)) for lead in lead_models)
    # The day differs by 0.3 on average. It reaches its own forecast only through other weeks' fits.
    assert first[30] == pytest.approx(second[30], abs=0.005)
    assert first[31] != pytest.approx(second[31], abs=0.05)


def test_a_week_ahead_is_near_the_noise_and_its_band_holds_about_80_percent():
    loads = [household_kw(63, 48, seed) for seed in range(3)]
    histories = [history_of(kw, 7) for kw in loads]
    kw, truth = forecast(histories[0], sample=histories), loads[0][-7:]
    assert miss(kw, truth) < 0.03  # The noise alone gives 0.024.
    assert 0.72 < ((kw[0] <= truth) & (truth <= kw[2])).mean() < 0.92


def heated(days=60):
    rng = np.random.default_rng(1)
    temp_c = np.repeat(rng.normal(5, 4, days), 24).reshape(days, 24)
    temp_c[-2:] = [[9], [-1]]
    return household_kw(days) + 4 * (15 - temp_c), temp_c


def test_weather_is_used_and_the_band_widens_without_its_forecast():
    kw, temp_c = heated()
    blind = temp_c.copy()
    blind[-1] = np.nan
    told, untold = (forecast(history_of(kw, temp_c=values)) for values in (temp_c, blind))
    assert miss(told, kw[-1]) < 0.05 < miss(untold, kw[-1])
    assert width(untold) > 2 * width(told)


def test_net_load_goes_through_zero():
    sun = np.sin(np.pi * (np.arange(24) - 5.5) / 12).clip(0)
    solar_wm2 = 800 * np.random.default_rng(2).uniform(0.1, 1, (50, 1)) * sun
    solar_wm2[-1] = 750 * sun
    kw = household_kw(50) - 0.2 * solar_wm2
    found = forecast(history_of(kw, solar_wm2=solar_wm2))
    assert found[1].min() < -50
    assert miss(found, kw[-1]) < 0.15


def test_solar_output_is_read_from_a_daily_sign_of_cloud():
    sun = np.sin(np.pi * (np.arange(24) - 7.5) / 10).clip(0) * (np.arange(24) > 7)
    cloud = np.random.default_rng(2).uniform(0, 0.9, (50, 1))
    cloud[-1] = 0
    kw = household_kw(50) - 250 * (1 - cloud) * sun
    found = forecast(history_of(kw, cloud_pct=np.repeat(100 * cloud, 24, axis=1)))[1, 0]
    assert found.min() == pytest.approx(kw[-1].min(), rel=0.1)  # Twice a usual day's.
    assert found.argmin() in (12, 13)
    assert found[:4] == pytest.approx(60, rel=0.05)  # The night is left alone.


@pytest.mark.parametrize("lead_days", [1, 3])
def test_the_day_process_gives_the_conditional_mean_given_the_days_known(lead_days):
    days, rng = history_of(household_kw(12)).days, np.random.default_rng(0)
    table, temp_c = rng.normal(10, 5, (2, 12, 24)).astype(np.float32)
    kernel, known = gaussian.day_kernel(days, temp_c), slice(2, 12 - lead_days)
    textbook = kernel[11, known] @ np.linalg.solve(kernel[known, known], table[known] - table[2])
    expected = gaussian.DayProcess(days, temp_c, 2, Origin(lead_days)).expected(table)
    assert expected[11] == pytest.approx(table[2] + textbook, abs=1e-3)


def test_a_held_out_fit_leaves_out_just_the_days_own_week():
    y = np.repeat([1.0, 2, 6, np.nan], [7, 7, 7, 1])[:, None]
    ridge, prior = RollingRidge([np.ones_like(y)], y, read_days=21), RidgePrior(np.zeros(1), 0)
    means = ridge.held_out(np.ones_like(y), prior, half_life_days=1e9)[[0, 7, 14, 21], 0]
    assert means == pytest.approx([4, 3.5, 1.5, 3], abs=0.01)


def test_a_level_shift_is_followed_within_three_days():
    kw = household_kw(60)
    kw[-4:] *= 1.6
    assert miss(forecast(history_of(kw)), kw[-1]) < 0.06


def test_an_outage_is_not_forecast_but_a_shutdown_is():
    kw = household_kw(31)
    outage, shutdown = kw.copy(), kw.copy()
    outage[-2], shutdown[-9:] = 0, 0
    assert miss(forecast(history_of(outage)), kw[-1]) < 0.05
    assert forecast(history_of(shutdown))[1].mean() < 3


def test_history_that_stops_at_noon_is_used_to_its_end():
    kw = household_kw(31, 96)
    kw *= np.exp(np.random.default_rng(3).normal(0, 0.01, kw.size).cumsum()).reshape(kw.shape)
    raised = kw.copy()
    raised[-2, 36:48] *= 1.3
    plain, higher = (forecast(silenced(history_of(load), 48))[1].mean() for load in (kw, raised))
    assert higher > 1.03 * plain


@pytest.mark.parametrize("silent_days", [2, 25])
def test_a_stale_area_gets_the_same_days_with_a_wider_band(silent_days):
    kw = household_kw(60)
    fresh, stale = forecast(history_of(kw)), forecast(silenced(history_of(kw), 24 * silent_days))
    assert miss(stale, kw[-1]) < 0.05
    assert width(stale) > width(fresh)


def test_a_new_area_has_a_fair_forecast_and_a_wide_band():
    kw, fleet = household_kw(31), [history_of(household_kw(31, seed=seed)) for seed in (1, 2)]
    new = history_of(np.where(np.arange(31)[:, None] < 28, np.nan, kw))
    found = forecast(new, sample=fleet)
    assert miss(found, kw[-1]) < 0.05
    assert width(found) > width(forecast(history_of(kw), sample=fleet))


def test_a_fleets_area_still_learns_the_heat_from_before_its_recent_weeks(monkeypatch):
    monkeypatch.setattr("taiqu.jobs.forecast.auto.AREA_WEEKS", 0)
    mean_c = np.repeat([30, 15], 100) + np.random.default_rng(0).normal(0, 4, 200)
    mean_c[100:199], mean_c[199] = mean_c[100:199].clip(max=19), 32
    temp_c = np.repeat(mean_c[:, None], 24, axis=1)
    kw = household_kw(200) * (1 + 0.04 * (temp_c - 20).clip(0))
    assert ScaledLoad(history := history_of(kw, temp_c=temp_c), weeks=13).start == 199 - 91
    assert miss(forecast(history, sample=[]), kw[-1]) < 0.1
    assert miss(forecast(history.since(100), sample=[]), kw[-1]) > 0.2


def test_the_recent_weeks_are_those_with_readings():
    kw = household_kw(100)
    kw[40:95] = np.nan
    load = ScaledLoad(history_of(kw), weeks=2)
    assert (load.start, load.earlier_days) == (29, 29)  # 14 days read, in whole weeks.


def factory_kw(last):
    """It works on China's working days, and empties around the Spring Festival."""
    days = Calendar("CN").days(Span(date(2024, 1, 1), last))
    level = np.where(days.working, 1, 0.6) * np.where(np.abs(days.from_festival_days) < 10, 0.5, 1)
    return level[:, None] * np.random.default_rng(4).normal(100, 2, (len(days), 24))


@pytest.mark.parametrize(
    "day",
    [date(2024, 9, 29), date(2024, 10, 1), date(2025, 1, 20)],
    ids=[
        "a worked Sunday",
        "a holiday on a Tuesday",
        "the festival 12 days earlier than last year",
    ],
)
def test_chinas_calendar_is_followed(day):
    kw = factory_kw(day)
    history = history_of(kw, first=date(2024, 1, 1), country="CN")
    ours, rule = (miss(forecast(history, name, []), kw[-1]) for name in ("auto", "last-week"))
    assert ours < 0.4 * rule  # A festival seen only once is expected to repeat by 70%.


@given(
    st.sampled_from(["auto", "last-week", "diff-rbf", "rbf"]),
    st.integers(0, 99),
    st.sampled_from([1e-3, 7.0, 1e5]),
)
def test_quantiles_are_ordered_and_scale_with_the_load(name, seed, factor):
    rng = np.random.default_rng(seed)
    kw = household_kw(rng.integers(3, 30), rng.choice([12, 24, 48]), seed, 0.2) - rng.choice(
        [0, 70]
    )
    kw[1:][rng.random(kw[1:].shape) < rng.choice([0, 0.5, 0.95])] = np.nan
    history = history_of(kw, ahead_days=rng.integers(1, 3))
    found = forecast(history, name)
    assert (np.diff(found, axis=0) >= 0).all()
    scaled = forecast(replace(history, kw=factor * history.kw), name)
    assert scaled / factor == pytest.approx(found, rel=1e-3, abs=0.02)


@pytest.mark.parametrize("name", ["auto", "last-week", "diff-rbf"])
@pytest.mark.parametrize("value", [0.0, 5.0, -5.0])
@pytest.mark.parametrize("readings", [1, 20 * 24])
def test_a_constant_load_is_forecast_as_it_is(name, value, readings):
    kw = np.full((21, 24), np.nan)
    kw.ravel()[-24 - readings :] = value
    assert forecast(history_of(kw), name)[1] == pytest.approx(value, abs=1e-3)
