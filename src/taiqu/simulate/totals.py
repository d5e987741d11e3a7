"""An area's totals and head load, drawn directly: far cheaper than simulating its meters."""

import numpy as np

from taiqu.core.arrays import Floats
from taiqu.simulate.climate import climate_of
from taiqu.simulate.demand import expected_daily_kwh, expected_kw, sunshine
from taiqu.simulate.feeder import METER_KW
from taiqu.simulate.noise import smooth_noise
from taiqu.simulate.scenario import Scenario
from taiqu.simulate.site import Site

SELF_USE = 0.15  # The share of solar energy that never leaves its home.
EPISODE_MONTHS, QUIET_MONTHS = 4, 50  # The mean lengths of a spell of faulty metering, and between.


def daily_totals(scenario: Scenario, site: Site) -> Floats:
    """[2, day of the history]: kWh of supply and of sales."""
    random = scenario.random("totals", site.number)
    solar_kwh = 24 * site.panels_kw.sum() * climate_of(scenario).daily[2]
    sales_kwh = expected_daily_kwh(scenario, site) - SELF_USE * solar_kwh
    sales_kwh *= np.exp(random.normal(0, 0.25 / np.sqrt(len(site.kind)), len(sales_kwh)))
    usual_kwh = sales_kwh[-scenario.days :].mean()
    loss_kwh = site.line_loss * sales_kwh**2 / usual_kwh + 24 * METER_KW * len(site.kind)
    unbilled = 0.002 * smooth_noise(random, (len(sales_kwh),), 45)
    day = int(30 * random.exponential(QUIET_MONTHS))
    while scenario.faults and day < len(sales_kwh) - scenario.days:
        end = day + int(30 * random.exponential(EPISODE_MONTHS))
        unbilled[day:end] += random.uniform(0.04, 0.14) * random.choice([1, 1, -0.7])
        day = end + int(30 * random.exponential(QUIET_MONTHS))
    return np.array([sales_kwh + loss_kwh, sales_kwh * (1 - unbilled)])


def by_month(scenario: Scenario, daily_kwh: Floats) -> Floats:
    """[..., day of the history] summed to the scenario's months."""
    edges = (scenario.month_starts - scenario.history.dates[0]).astype(int)
    return np.add.reduceat(daily_kwh[..., : edges[-1]], edges[:-1], axis=-1)


def head_kw(scenario: Scenario, site: Site) -> Floats:
    """[time]: the expected load, with the noise that this many customers leave in their sum."""
    random, grid = scenario.random("head", site.number), scenario.grid
    spread = np.linalg.norm(site.mean_kw) / site.mean_kw.sum()
    noise = (
        0.55 * smooth_noise(random, (len(grid),), 4)
        + 0.16 * smooth_noise(random, (scenario.days,), 3)[grid.day]
    )
    kw = expected_kw(scenario, site) * np.exp(spread * noise) * (1 + site.line_loss)
    return kw - site.panels_kw.sum() * sunshine(scenario, site.number)
