"""One city's hourly weather, and a forecast past the last day."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import polars as pl

from taiqu.core.arrays import Floats, Times
from taiqu.core.grid import Grid, grid_of
from taiqu.simulate.noise import smooth_noise
from taiqu.simulate.scenario import Scenario

FORECAST_DAYS = 14
LATITUDE = np.radians(32)
HEAT_BELOW_C, COOL_ABOVE_C = 12, 24


@dataclass(frozen=True, eq=False)
class Climate:
    times: Times
    drivers: Floats  # [3, hour]: degrees of heating, degrees of cooling, and kW per kW of panels.
    table: pl.DataFrame  # The plain weather table.

    def on(self, grid: Grid) -> Floats:
        """The drivers in the middle of each interval."""
        middles = grid.times.astype(np.int64) + grid.step_minutes * 30_000_000
        return np.array([np.interp(middles, self.times.astype(np.int64), d) for d in self.drivers])

    @property
    def daily(self) -> Floats:
        """The drivers' means on each day of the history."""
        return self.drivers.reshape(3, -1, 24).mean(axis=2)[:, :-FORECAST_DAYS]


@lru_cache(maxsize=4)
def climate_of(scenario: Scenario) -> Climate:
    random = scenario.random("weather")
    grid = grid_of(scenario.history.span.widened(0, FORECAST_DAYS), 60)
    hours = (len(grid),)
    year = 2 * np.pi * (grid.times - grid.times.astype("datetime64[Y]")).astype(float) / 3.15576e13
    cloud = 1 / (
        1
        + np.exp(0.4 - 1.8 * smooth_noise(random, hours, 40) - 0.6 * smooth_noise(random, hours, 4))
    )
    tilt = -0.409 * np.cos(year + 0.17)
    turn = np.cos((grid.slot - 12.2) * np.pi / 12)
    height = np.sin(LATITUDE) * np.sin(tilt) + np.cos(LATITUDE) * np.cos(tilt) * turn
    sun = height.clip(0) ** 1.1 * (1 - 0.85 * cloud**2)
    swing_c = (5.5 - 3.5 * cloud) * np.cos((grid.slot - 15) * np.pi / 12)
    temp_c = 16.5 - 13 * np.cos(year - 0.33) + 2.8 * smooth_noise(random, hours, 130) + swing_c
    lag = np.exp(-np.arange(48) / 8)  # Buildings follow the air with a delay.
    felt_c = np.convolve(np.pad(temp_c, (47, 0), "edge"), lag / lag.sum(), "valid")
    drivers = [(HEAT_BELOW_C - felt_c).clip(0), (felt_c - COOL_ABOVE_C).clip(0), 0.85 * sun]

    lead_days = (grid.day - grid.day[-1] + FORECAST_DAYS).clip(0)
    error = np.sqrt(lead_days) * smooth_noise(random, hours, 24)
    table = pl.DataFrame(
        {
            "time": grid.times,
            "temp_c": (temp_c + 0.7 * error).round(1),
            "humidity_pct": (52 + 38 * cloud - 2.5 * swing_c + 3 * error).clip(15, 100).round(),
            "wind_ms": (2.2 * np.exp(0.45 * smooth_noise(random, hours, 12).astype(float))).round(
                1
            ),
            "rain_mm": (25 * (cloud - 0.88).clip(0) * random.exponential(1, hours)).round(1),
            "irradiance_wm2": (1000 * sun * np.exp(-0.08 * error)).round(),
        }
    )
    return Climate(grid.times, np.array(drivers), table)
