"""Day-ahead net load and reverse peaks of simulated areas with solar, by the weather given.

python benchmarks/solar.py
"""

from dataclasses import replace

import numpy as np

from taiqu.core.arrays import Floats
from taiqu.core.settings import Settings
from taiqu.core.weather import Weather
from taiqu.jobs.forecast.history import LoadHistory
from taiqu.jobs.forecast.methods import METHODS, bounded_forecast
from taiqu.jobs.forecast.peaks import day_figures
from taiqu.simulate import Scenario, weather
from taiqu.simulate.demand import sunshine
from taiqu.simulate.site import site_of
from taiqu.simulate.totals import head_kw

SCENARIO = Scenario(areas=6, meters=60, days=360, months=13, seed=11)
PANELS = (2, 4, 6)  # Their rated kW over the area's mean use.
FACING_STEPS = (-2, 2)  # East or west of south: output comes half an hour early or late.
HISTORY_DAYS = 90
FITS, ORIGINS_APART_DAYS = (90, 160, 230, 300), range(0, 28, 3)


def net_kw(number: int) -> Floats:
    site = site_of(SCENARIO, number)
    use_kw = head_kw(SCENARIO, replace(site, panels_kw=0 * site.panels_kw))
    output = np.roll(sunshine(SCENARIO, number), FACING_STEPS[number % 2])
    return SCENARIO.grid.to_days(use_kw - PANELS[number // 2] * use_kw.mean() * output)


def weather_kinds() -> dict[str, dict[str, Floats]]:
    """Each day's irradiance is off by about 15%, as a forecast would be."""
    grid, given = SCENARIO.grid, Weather.from_table(weather(SCENARIO))
    hourly = {name: grid.to_days(given.on(name, grid)) for name in given.columns}
    error = np.random.default_rng(0).lognormal(0, 0.15, (SCENARIO.days, 1))
    irradiance = {"irradiance_wm2": hourly.pop("irradiance_wm2") * error}
    temp_c, rain_mm = hourly["temp_c"], hourly["rain_mm"]
    by_day = {"temp_c": temp_c.mean(1), "high_c": temp_c.max(1), "low_c": temp_c.min(1)}
    by_day["rain_mm"] = rain_mm.sum(1)
    midnights = grid.times[:: grid.per_day]
    rows = Weather({name: (midnights, values) for name, values in by_day.items()})
    daily = {name: grid.to_days(rows.on(name, grid)) for name in by_day}
    return {"irradiance": hourly | irradiance, "hourly": hourly, "daily": daily, "none": {}}


def history(kw: Floats, columns: dict[str, Floats], day: int) -> LoadHistory:
    rows = slice(day - HISTORY_DAYS, day + 1)
    span = SCENARIO.span.widened(-rows.start, rows.stop - SCENARIO.days)
    known = kw[rows].copy()
    known[-1] = np.nan
    given = {name: table[rows] for name, table in columns.items()}
    return LoadHistory("", SCENARIO.history.calendar.days(span), known, given, 1)


def scores(name: str, areas: list[Floats], columns: dict[str, Floats]) -> list[float]:
    settings, days, peaks = Settings(), [], []
    for first in FITS:
        method = METHODS.create(settings, name).fit([history(kw, columns, first) for kw in areas])
        for day, kw in ((first + later, kw) for later in ORIGINS_APART_DAYS for kw in areas):
            forecast, truth = bounded_forecast(method, history(kw, columns, day)), kw[day]
            low, middle, high = forecast.kw[:, 0]
            size_kw = np.abs(kw).mean()
            covered = (low <= truth) & (truth <= high)
            days.append((np.abs(middle - truth).mean() / size_kw, covered.mean()))
            if (fed_kw := -truth.min()) > 0:
                figures = day_figures(forecast, 0, 0, settings)
                least, peak, most = (
                    figures.get(f"reverse_peak_kw{edge}", 0) for edge in ("_p10", "", "_p90")
                )
                late_hours = (middle.argmin() - truth.argmin()) * SCENARIO.grid.step_hours
                peaks.append((fed_kw, peak - fed_kw, least <= fed_kw <= most, abs(late_hours)))
    fed_kw, error_kw, held, apart_hours = np.transpose(peaks)
    sizes = (np.abs(error_kw).sum() / fed_kw.sum(), error_kw.sum() / fed_kw.sum())
    return [*np.mean(days, axis=0), *sizes, held.mean(), apart_hours.mean()]


if __name__ == "__main__":
    loads, kinds = [net_kw(number) for number in range(SCENARIO.areas)], weather_kinds()
    print(
        "| Method | Weather | MAE | Covered | Peak error | Peak bias | Peaks covered | Hours off |"
    )
    for name, kind in (*(("auto", kind) for kind in kinds), ("last-week", "none")):
        cells = (f"{figure:.3f}" for figure in scores(name, loads, kinds[kind]))
        print(f"| `{name}` | {kind} |", " | ".join(cells), "|")
