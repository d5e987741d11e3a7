"""What customers really use and generate."""

import numpy as np

from taiqu.core.arrays import Floats
from taiqu.simulate.climate import climate_of
from taiqu.simulate.noise import bell_curve, smooth_noise
from taiqu.simulate.scenario import Scenario
from taiqu.simulate.site import HOME, Site

# By kind of customer, on a day off and on a working day: (hour, width in hours, height) of each
# rise above a level of 1.
RISES = (
    (((9, 1.3, 1), (12, 1.6, 1.7), (19.5, 2.4, 2.6)), ((7, 0.9, 1.2), (12, 1.1, 1), (20, 2, 2.9))),
    (((11.5, 2.2, 3.4), (18, 2.6, 4)), ((11, 2.2, 3), (17.5, 2.6, 3.6))),
    (((10, 1.6, 3), (15, 1.8, 2.5)), ((9.7, 1.4, 7), (15.2, 1.7, 7))),
)  # fmt: skip
BURST_SHARE = 0.3  # Of a home's energy: kettles, cookers and water heaters.
BURST_KW, BURST_HOURS = 1.3, 0.5


def _shapes(scenario: Scenario, site: Site) -> Floats:
    """[kind, time]: use relative to a mild working day's mean, before the weather."""
    grid, days = scenario.grid, scenario.history
    hour = (np.arange(grid.per_day) + 0.5) * grid.step_hours - site.late_hours
    around = hour + np.array([[-24], [0], [24]])
    shapes = np.array(
        [
            [
                1 + sum(h * bell_curve(around, at, width).sum(axis=0) for at, width, h in day)
                for day in kind
            ]
            for kind in RISES
        ]
    )
    shapes /= shapes.mean(axis=2, keepdims=True)
    recent = days.index(scenario.span)
    return (shapes[:, days.working[recent].astype(int)] * site.level[:, recent, None]).reshape(
        3, -1
    )


def _weights(site: Site) -> Floats:
    """[kind, 3]: the kind's kW on a mild day, and per degree of heating and of cooling."""
    by_kind = (site.kind == np.arange(3)[:, None]) * site.mean_kw
    return by_kind @ np.column_stack([np.ones(len(site.kind)), site.thermal])


def expected_kw(scenario: Scenario, site: Site) -> Floats:
    """[time]: the customers' total use, without their random variation."""
    weights, drivers = _weights(site), climate_of(scenario).on(scenario.grid)
    return (_shapes(scenario, site) * (weights[:, :1] + weights[:, 1:] @ drivers[:2])).sum(axis=0)


def expected_daily_kwh(scenario: Scenario, site: Site) -> Floats:
    """The same for each day of the history."""
    weights, drivers = _weights(site), climate_of(scenario).daily
    return 24 * (site.level * (weights[:, :1] + weights[:, 1:] @ drivers[:2])).sum(axis=0)


def use_kw(scenario: Scenario, site: Site) -> Floats:
    """[customer, time]: a habit of its own, the weather, slow and fast noise, and bursts."""
    random, grid = scenario.random("use", site.number), scenario.grid
    count, per_hour = len(site.kind), max(60 // grid.step_minutes, 1)
    drivers = climate_of(scenario).on(grid)[:2].astype(np.float32)
    kw = _shapes(scenario, site).astype(np.float32)[site.kind]
    kw *= 1 + site.thermal.astype(np.float32) @ drivers
    by_day = kw.reshape(count, scenario.days, grid.per_day)
    habit = np.exp(0.3 * smooth_noise(random, (count, 1, grid.per_day), 3 * per_hour))
    by_day *= habit / habit.mean(axis=2, keepdims=True)
    daily = np.exp(0.16 * smooth_noise(random, (count, scenario.days), 3) - 0.013)
    by_day *= (daily * site.mean_kw[:, None]).astype(np.float32)[:, :, None]

    # Bursts start where a draw falls below the home's expected use, so they follow its habit.
    burst_share = np.where(site.kind == HOME, BURST_SHARE, 0).astype(np.float32)[:, None]
    steps = max(BURST_HOURS / grid.step_hours, 1)
    chance = kw * (burst_share / np.float32(BURST_KW * steps))
    starts = np.flatnonzero(random.random(kw.shape, np.float32) < chance)
    ends = np.minimum(starts + random.geometric(1 / steps, len(starts)), kw.size)
    sizes_kw = random.gamma(4, BURST_KW / 4, len(starts))
    edges = np.bincount(np.r_[starts, ends], np.r_[sizes_kw, -sizes_kw], kw.size + 1)
    spread = np.where(site.kind == HOME, 0.4, 0.2).astype(np.float32)[:, None]
    kw *= (1 - burst_share) * np.exp(
        spread * smooth_noise(random, kw.shape, 2 * per_hour) - spread**2 / 2
    )
    return kw + edges.cumsum()[:-1].reshape(kw.shape)


def sunshine(scenario: Scenario, number: int) -> Floats:
    """[time]: kW per kW of panels, under the area's own passing clouds."""
    clouds = smooth_noise(scenario.random("clouds", number), (len(scenario.grid),), 3)
    return climate_of(scenario).on(scenario.grid)[2] * np.exp(0.1 * clouds - 0.005)
