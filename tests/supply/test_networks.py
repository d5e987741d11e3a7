from datetime import date

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from taiqu.core.calendar import Calendar
from taiqu.jobs.supply.history import SupplyHistory, timeline_of

nn = pytest.importorskip("torch.nn")

QUICK = {"gan_steps": 150, "network_steps": 60}


def test_the_residual_network_has_28_convolutions_with_batch_normalisation():
    from taiqu.jobs.supply.networks import residual_network

    layers = list(residual_network(6, 1).modules())
    assert sum(isinstance(one, nn.Conv1d) and one.kernel_size == (3,) for one in layers) == 28
    assert sum(isinstance(one, nn.BatchNorm1d) for one in layers) == 28


def test_as_published_the_other_year_is_a_real_day_or_else_its_months_mean():
    from taiqu.jobs.supply.networks import same_date_kwh

    timeline = timeline_of(Calendar("CN"), date(2023, 6, 1), 48, 1)
    days, months = (dates.astype(str).tolist() for dates in (timeline.days.dates, timeline.months))
    unknown, month_kwh = np.full(len(days), np.nan), np.full(len(months), np.nan)
    month_kwh[[months.index("2021-06-01"), months.index("2022-06-01")]] = 300, 600
    day_kwh = unknown.copy()
    day_kwh[days.index("2023-06-10")] = 33
    history = SupplyHistory("a", timeline, day_kwh, day_kwh < 0, month_kwh, unknown, unknown)
    found = dict(zip(days, same_date_kwh(history, np.full(len(days), 7.0)), strict=True))
    assert found["2023-06-10"] == 600 / 30
    assert found["2022-06-10"] == found["2021-06-10"] == 33
    assert found["2023-03-10"] == 7


def test_with_under_a_year_of_days_the_same_weekday_of_another_month_stands_in():
    from taiqu.jobs.supply.networks import same_weekday_shape

    shape = np.r_[np.full(364, np.nan), np.arange(70.0)]
    found = same_weekday_shape(shape)
    assert found[:70].tolist() == list(range(70))
    assert found[364:].tolist() == [*range(35, 70), *range(35)]
    assert same_weekday_shape(np.arange(30.0)).tolist() == [1] * 30


def test_as_published_the_generator_is_the_residual_network(verb, town, monkeypatch):
    from taiqu.jobs.supply import networks

    gans, train_gan = [], networks.train_gan
    monkeypatch.setattr(networks, "train_gan", lambda *a: gans.append(train_gan(*a)) or gans[-1])
    months, days = town.months("2024-01-01", "2025-06-30"), town.days("2025-04-01", "2025-06-30")
    options = {"as_published": True, "gan_steps": 10, "network_steps": 15}
    found = verb("supply", months, days, method="gan-resnet", supply=options).supply
    assert found["method"].item() == "gan-resnet"
    assert sum(isinstance(one, nn.BatchNorm1d) for one in gans[0].pair.generator.modules()) == 28


def test_gan_resnet_forecasts_and_splits_better_than_evenly(verb, town):
    months, days = town.months("2022-01-01", "2025-06-30"), town.days("2024-07-01", "2025-06-30")
    found = verb("supply", months, days, town.weather, method="gan-resnet", months=2, supply=QUICK)
    assert found.supply["method"].to_list() == ["gan-resnet"] * 2
    truth = town.months("2025-07-01", "2025-08-31")
    assert_allclose(found.supply["supply_kwh"], truth["supply_kwh"], rtol=0.08)
    made, true = pl.col("supply_kwh"), pl.col("supply_kwh_right")
    split = found.supply_daily.filter(source="split")
    split = split.join(town.days("2022-01-01", "2024-06-30"), on="date")
    month = pl.col("date").dt.month_start()
    assert split.select((made - true).sum().over(month).abs().max()).item() < 1e-6
    ours, even = split.select(
        (made - true).abs().mean(), (true.mean().over(month) - true).abs().mean()
    ).row(0)
    assert ours < even


def test_thin_areas_name_the_simpler_method_that_they_got(verb, town):
    months = pl.concat(
        [town.months("2023-01-01", "2025-06-30"), town.months("2025-04-01", "2025-06-30", area="b")]
    )
    found = verb("supply", months, method="gan-resnet", supply={"network_steps": 15})
    assert found.supply["method"].to_list() == ["even-resnet", "last-year"]
    assert "too little history" in found.summary()


@pytest.mark.parametrize("method", ["resnet", "cnn"])
def test_monthly_networks_learn_the_summer(verb, town, method):
    months = town.months("2021-01-01", "2025-06-30")
    found = verb("supply", months, town.weather, method=method, supply=QUICK).supply
    true_kwh = town.months("2025-07-01", "2025-07-31")["supply_kwh"].item()
    mean_kwh = np.mean(months["supply_kwh"].to_numpy())
    assert abs(found["supply_kwh"].item() - true_kwh) < abs(mean_kwh - true_kwh) / 2
