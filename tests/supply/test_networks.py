import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

nn = pytest.importorskip("torch.nn")

QUICK = {"gan_steps": 150, "network_steps": 60}


def test_the_residual_network_has_28_convolutions_with_batch_normalisation():
    from taiqu.jobs.supply.networks import residual_network

    layers = list(residual_network().modules())
    assert sum(isinstance(one, nn.Conv1d) and one.kernel_size == (3,) for one in layers) == 28
    assert sum(isinstance(one, nn.BatchNorm1d) for one in layers) == 28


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
