"""The terms of `auto`'s regression. Areas with the same calendar and weather share them.

Terms come in groups. A group's coefficients share one prior spread, in log supply, which each
area's own data then adjusts.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from taiqu.core.arrays import Floats, Ints, runs
from taiqu.core.calendar import Days
from taiqu.jobs.supply.climate import YEAR_DAYS, harmonics, scenarios
from taiqu.jobs.supply.history import WINDOW_MONTHS, MonthTimeline, SupplyHistory

# In column order. The last three are an area's own; the rest may be borrowed from the fleet.
SPREADS = {
    "temperature": 0.08,
    "rain_and_mixed": 0.02,
    "temperature_growth": 0.02,
    "day_type": 0.06,
    "festival": 0.2,
    "season": 0.04,
    "fine_season": 0.012,
    "season_of_days_off": 0.01,
    "season_growth": 0.005,
    "trend": 0.04,
    "thermal_season": 0.01,
    "dated_holiday": 0.04,
    "level": 3.0,
    "drift": 0.007,  # In a month.
}
DAY_TYPE, TREND, THERMAL_SEASON, UNSHARED, LEVEL, DRIFT = map(
    list(SPREADS).index, ("day_type", "trend", "thermal_season", "dated_holiday", "level", "drift")
)
PEAK_OF_SEASON_DAYS = 18  # After New Year: temperature lags the solstice by about four weeks.
HEATING_BELOW_C = np.arange(0, 21, 4)
COOLING_ABOVE_C = np.arange(15, 31, 3)
FESTIVAL_KNOTS_DAYS = np.arange(-24, 33, 3)
STEP_DAYS = 15  # The drift moves in ramps of this length.


@dataclass(frozen=True, eq=False)
class SupplyDesign:
    terms: Floats  # [day, term]; the mean over scenarios where weather is not given.
    group: Ints  # Each term's place in `SPREADS`.
    monthly: Floats  # [month, term]: means over each month's days.
    swings: Floats  # [scenario, day to forecast, weather term]: departures from `terms`.
    weather: str  # How much of the year's cycle the temperature covers: year, part or none.


def design_of(history: SupplyHistory) -> SupplyDesign:
    return _design(history.timeline, history.temp_c.tobytes(), history.rain_mm.tobytes())


@lru_cache(maxsize=8)
def _design(timeline: MonthTimeline, temp_bytes: bytes, rain_bytes: bytes) -> SupplyDesign:
    temp_c, rain_mm = np.frombuffer(temp_bytes), np.frombuffer(rain_bytes)
    ahead, given = timeline.window.stop, ~np.isnan(temp_c)
    temps, rains = scenarios(timeline, temp_c, rain_mm)
    each = [
        _weather_terms(timeline, *one, bool(given.any())) for one in zip(temps, rains, strict=True)
    ]
    weather, stacked = each[0], np.array([np.hstack(groups) for groups in each])
    terms = stacked.mean(axis=0)
    swings = stacked[:, ahead:] - terms[ahead:]
    others = _calendar_terms(timeline)
    widths = [part.shape[1] for part in (*weather, *others)]
    joined = np.column_stack([terms, *others])
    monthly = timeline.monthly_sum(joined) / np.diff(timeline.edges)[:, None]
    seasons = len(np.unique(timeline.month[given] % 12))
    covered = "year" if seasons > 10 else "part" if seasons else "none"
    return SupplyDesign(
        joined, np.repeat(np.arange(len(SPREADS)), widths), monthly, swings, covered
    )


def _weather_terms(
    timeline: MonthTimeline, temp_c: Floats, rain_mm: Floats, has_temperature: bool
) -> list[Floats]:
    """Buildings follow the last days' temperature as well as today's."""
    lately_c, weeks_c = _fading_mean(temp_c, 2), _fading_mean(temp_c, 10)
    beside_c = np.pad(temp_c, 1, mode="edge")

    def degrees(values_c: Floats, below_c: Ints | int = 16, above_c: Ints | int = 20) -> Floats:
        """Heating and cooling degrees, in tens, with rounded corners."""
        excess_c = np.hstack([below_c - values_c[:, None], values_c[:, None] - above_c])
        return has_temperature * (excess_c + np.sqrt(excess_c**2 + 4)) / 20

    curves = [degrees(c, HEATING_BELOW_C, COOLING_ABOVE_C) / 2 for c in (temp_c, lately_c)]
    lagged = [degrees(c) / 3 for c in (beside_c[:-2], beside_c[2:])]
    temperature = np.hstack([*curves, *lagged, *map(degrees, (temp_c, lately_c, weeks_c))])
    load, wet = degrees((temp_c + lately_c) / 2), np.log1p(rain_mm) / 2
    with_load = np.c_[~timeline.days.working, wet, _year_wave(timeline)]
    mixed = np.column_stack(
        [wet, _fading_mean(wet, 2), load[:, :1] * with_load, load[:, 1:] * with_load]
    )
    growth = (load - load[timeline.window].mean(axis=0)) * _age_years(timeline)
    return [temperature, mixed, growth]


@lru_cache(maxsize=8)
def _calendar_terms(timeline: MonthTimeline) -> list[Floats]:
    days, age_years = timeline.days, _age_years(timeline)
    season = harmonics(days.dates, range(1, 7)) / np.repeat(np.arange(1, 7), 2)
    from_festival = _from_festival_days(days)
    # The same date in other years is mostly the same holiday, and holidays differ.
    date_code = 31 * (timeline.month % 12) + np.arange(len(days)) - timeline.edges[timeline.month]
    dated = days.holiday & (np.abs(from_festival) > 10)
    codes = np.unique(date_code[timeline.window.start :][dated[timeline.window.start :]])
    return [
        _day_types(days),
        _festival(from_festival),
        season[:, :4],
        3 * season[:, 4:],
        np.c_[season[:, :2], age_years / 2] * (~days.working - 0.3)[:, None],
        harmonics(days.dates, range(1, 3)) * age_years,
        age_years,
        _thermal_season(days),
        (date_code[:, None] == codes) * dated[:, None].astype(float),
        np.ones_like(age_years),
        _drift(timeline),
    ]


def _thermal_season(days: Days) -> Floats:
    """A yearly and a half-yearly wave, both symmetric about midwinter and midsummer.

    Heating and cooling follow the normal temperature, which has that symmetry in either hemisphere.
    So spring tells of autumn, before a whole year has been seen.
    """
    return harmonics(days.dates - PEAK_OF_SEASON_DAYS, range(1, 3))[:, ::2]


def _fading_mean(values: Floats, days: int) -> Floats:
    weights = np.exp(-np.arange(4 * days) / days)
    padded = np.pad(values, (len(weights) - 1, 0), mode="edge")
    return np.convolve(padded, weights / weights.sum(), "valid")


@lru_cache(maxsize=8)
def _year_wave(timeline: MonthTimeline) -> Floats:
    return harmonics(timeline.days.dates, range(1, 2))


def _age_years(timeline: MonthTimeline) -> Floats:
    """[day, 1]: from the origin; level before the window."""
    window = timeline.window
    return (np.arange(len(timeline.days)).clip(window.start) - window.stop)[:, None] / YEAR_DAYS


def _day_types(days: Days) -> Floats:
    off, holiday, midweek = ~days.working, days.holiday, days.weekday < 5
    _, starts, ends = runs(off[None])
    break_days = np.zeros(len(days))
    break_days[off] = np.repeat(ends - starts, ends - starts)
    after_off, before_off, long = np.roll(off, 1), np.roll(off, -1), break_days >= 3
    kinds = [
        off,
        holiday,
        holiday & midweek,
        holiday & midweek & (break_days >= 4),
        break_days >= 5,
        days.working & np.roll(holiday, 1),
        days.working & np.roll(holiday, -1),
        days.working & after_off & before_off,
        long & ~after_off,
        long & ~before_off,
        long & ~midweek,
    ]
    return np.column_stack([np.eye(7)[days.weekday] / 2, *kinds])


def _from_festival_days(days: Days) -> Floats:
    """From the Spring Festival where it is kept, and elsewhere from 25 December."""
    christmas = ((days.dates - 180).astype("M8[Y]") + 1).astype("M8[D]") - 7
    apart = (days.dates - christmas).astype(float)
    return np.where(np.isnan(days.from_festival_days), apart, days.from_festival_days)


def _festival(from_festival_days: Floats) -> Floats:
    """A smooth dip or rise that fades over the weeks on both sides."""
    knots = FESTIVAL_KNOTS_DAYS
    tents = (1 - np.abs(from_festival_days[:, None] - knots) / (knots[1] - knots[0])).clip(0)
    size = np.exp(-np.abs(knots - 2) / 10)
    alike = np.exp(-np.abs(knots[:, None] - knots) / 15)
    return tents @ np.linalg.cholesky(alike * np.outer(size, size))


def _drift(timeline: MonthTimeline) -> Floats:
    """A random walk that passes zero at the origin: steps each month, twice in the last year."""
    edges, origin = timeline.edges, timeline.origin
    halves = edges[origin - 12 : origin + 1] + STEP_DAYS
    middles = np.sort(np.r_[edges[origin - WINDOW_MONTHS + 1 :], halves])
    ramps = ((np.arange(edges[-1])[:, None] - middles) / STEP_DAYS + 0.5).clip(0, 1)
    return (ramps - ramps[edges[origin]]) * np.sqrt(np.gradient(middles) / 30)
