"""What the calendar and the weather add to an area's load, learnt from day-to-day changes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from taiqu.core.arrays import Floats, Ints, Mask
from taiqu.core.calendar import Days
from taiqu.core.fill import linear
from taiqu.jobs.forecast.auto.ridge import RidgePrior, RollingRidge, memory
from taiqu.jobs.forecast.history import LoadHistory
from taiqu.jobs.forecast.past import FadingMeans, fading, filled, shifted
from taiqu.stats.hours import HOURS, hourly, lagging, level, smoothing

MEMORY_DAYS = 100
# Of the older days every so many hours are used: neighbouring hours say much the same.
OLDER_EVERY_HOURS = 5
LEAST_NOISE = 0.003  # Of the mean load.
USUAL_NOISE = 0.07  # Of the mean load: the penalties below are for an area like this.
LEAST_DIP = 0.1  # Of the mean load: a deeper dip at midday is taken for solar output.
MOST_COLUMNS = 8
FESTIVAL_DAYS = (-12, 18)  # The Spring Festival's travel season, from New Year's Day.
LAST_YEAR_SHARE = 0.7  # How much of last year's holiday is expected to come again.
WAVES = [wave(k * np.pi / 12 * HOURS) for k in (1, 2, 3) for wave in (np.cos, np.sin)]

Term = tuple[Floats, float]  # A regressor, and its ridge penalty in days of data.


class Regressors(NamedTuple):
    changes: Floats  # [term, day, hour]: from the day before.
    penalty_days: Floats  # [term]


@dataclass(frozen=True, eq=False)
class DriverEffects:
    """[day, hour] each, from an arbitrary zero."""

    calendar: Floats
    weather: Floats
    sky: Floats  # The part of `weather` that is not warmth: sun, wind, humidity and so on.
    overfit: Floats  # What of the effects is lost when each week is left out of its own fit.
    temp_c: Floats | None


def effects(
    history: LoadHistory, load: Floats, recent: slice, columns: Sequence[str]
) -> DriverEffects:
    """Of hourly `load`, with these weather columns. `recent` ends with the last day read."""
    if len(columns) > MOST_COLUMNS:
        columns = list(history.weather_correlations(columns))[:MOST_COLUMNS]
    repeated, matched = _last_year(history.days, load)
    calendar = [_changes([(repeated, 0.01)]), _calendar_changes(history.days, matched.tobytes())]
    temperature: list[Regressors] = []
    sky: list[Regressors] = []
    temp_c, sun = None, _sun_path(load, recent.stop) if columns else None
    for name in columns:
        whole, both = _weather_changes(name, hourly(history.weather[name]).tobytes())
        if name == "temp_c":
            temp_c = whole
        if both:
            direct, clouds = both
            (temperature if name == "temp_c" else sky).append(direct)
            if sun is not None:
                sky.append(Regressors(clouds.changes * sun, clouds.penalty_days))

    coefficients, overfit = _fit([*calendar, *temperature, *sky], load, recent)
    by_kind, first = np.zeros((3, *load.shape), np.float32), 0
    for total, parts in zip(by_kind, (calendar, temperature, sky), strict=True):
        for changes, _ in parts:
            own, first = coefficients[first : first + len(changes)], first + len(changes)
            total += (own @ changes.reshape(len(changes), -1)).reshape(load.shape)
    by_calendar, by_temperature, by_sky = by_kind.cumsum(axis=1)
    return DriverEffects(by_calendar, by_temperature + by_sky, by_sky, overfit.cumsum(0), temp_c)


def _fit(parts: Sequence[Regressors], load: Floats, recent: slice) -> tuple[Floats, Floats]:
    """The coefficients, and [day, hour] what each recent week's fit owes to its own days."""
    start, change = recent.start, load - shifted(load, 1, np.nan)
    columns = [term for part in parts for term in part.changes[:, start:]]
    ridge = RollingRidge(columns, change[start:], recent.stop - start)
    older = slice(0, 24 * start, OLDER_EVERY_HOURS)
    tables = [*(part.changes for part in parts), filled(change, 0)[None]]
    older_rows = np.concatenate([table.reshape(len(table), -1)[:, older] for table in tables])
    ages_days = recent.stop - np.arange(24 * start, dtype=np.float32)[older] / 24
    older_days = memory(ages_days, MEMORY_DAYS) * OLDER_EVERY_HOURS / 24

    def older_products(weights: Floats) -> Floats:
        rows = older_rows * np.sqrt(weights.ravel()[older] * older_days)
        return rows @ rows.T

    penalties = np.concatenate([part.penalty_days for part in parts])
    expected = np.zeros(len(penalties))
    expected[0] = LAST_YEAR_SHARE
    weights, prior = _weights(change)[0], RidgePrior(expected, penalties)
    rough = ridge.latest(weights[start:], prior, MEMORY_DAYS, older_products(weights))
    residual = np.full_like(change, np.nan)
    residual[start:] = change[start:] - ridge.fitted(rough)
    residual.ravel()[older] = change.ravel()[older] - rough @ older_rows[:-1]
    weights, noise = _weights(residual)
    # The noisier the load, the more days it takes to tell an effect of a given size.
    prior = RidgePrior(expected, penalties * (noise[recent.stop] / USUAL_NOISE) ** 0.7)
    coefficients = ridge.held_out(weights[start:], prior, MEMORY_DAYS, older_products(weights))
    overfit = np.zeros_like(change)
    overfit[start:] = ridge.fitted(coefficients[-1] - coefficients)
    return coefficients[-1], overfit


def _weights(residual: Floats) -> tuple[Floats, Floats]:
    """Weights that make a median regression of least squares, and the usual error [day, 1]."""
    sizes = np.abs(residual)
    noise = FadingMeans(shifted(sizes, 1, np.nan)).overall(14, 0.1).clip(LEAST_NOISE)
    return filled(1 / np.maximum(sizes / noise, 1), 0), noise


def _sun_path(load: Floats, read_days: int) -> Floats | None:
    """[day, hour]: how far the recent daytime load lay below the morning's or the evening's.

    Behind solar panels this traces the sun's path as they see it: its hours, season and size.
    None for an area that draws no less by day than by night.
    """
    past = FadingMeans(shifted(load, 1, np.nan))
    lately = filled(past.weighted(fading(len(load), 20)[[read_days]])[0], 0)
    if lately[[4, 21]].mean() - lately[9:16].min() < LEAST_DIP:
        return None
    usual = filled(past.mean(20), 0)
    shoulders = np.maximum(level(usual[:, 4:8]), level(usual[:, 17:21]))
    return (shoulders - usual).clip(0) * ((HOURS > 7) & (HOURS < 18))


def _changes(terms: Iterable[Term]) -> Regressors:
    columns, penalty_days = zip(*terms, strict=True)
    changes = np.zeros((len(columns), len(columns[0]), 24), np.float32)
    for change, values in zip(changes, columns, strict=True):
        change[1:] = values[1:] - values[:-1]
    return Regressors(changes, np.array(penalty_days))


# Areas mostly share their calendar and weather, so these two are keyed by their arrays' bytes.
@lru_cache(maxsize=4)
def _calendar_changes(days: Days, matched: bytes) -> Regressors:
    return _changes(_calendar_terms(days, np.frombuffer(matched, bool)))


@lru_cache(maxsize=2 * MOST_COLUMNS)
def _weather_changes(name: str, hours: bytes) -> tuple[Floats, tuple[Regressors, ...]]:
    """The column with its gaps filled from the same hour of other days, and its regressors.

    There are none for a constant column. The second set is for solar output, and has yet to be
    multiplied by the sun's path.
    """
    given = np.frombuffer(hours, np.float32).reshape(-1, 24)
    whole = linear(linear(given.T).T)
    if whole.min() == whole.max():
        return whole, ()
    terms = _temperature_terms(whole) if name == "temp_c" else _other_terms(whole)
    return whole, (_changes(terms), _changes(_sky_terms(name, whole)))


def _festival(days: Days) -> Mask:
    first, last = FESTIVAL_DAYS
    return (days.from_festival_days >= first) & (days.from_festival_days <= last)


@lru_cache(maxsize=16)
def unusual(days: Days) -> Mask:
    """Holidays, the days next to them, and the weeks of the Spring Festival."""
    near = np.convolve(days.holiday, np.ones(3))[1:-1]
    return (near > 0) | _festival(days)


def _by_hour(values: Floats, days: float, waves: int, stiffening: float) -> Iterator[Term]:
    """A regressor, and its products with daily waves: an effect that differs over the day."""
    yield values, days
    for number, wave in enumerate(WAVES[: 2 * waves]):
        yield values * wave, days * stiffening * (1 + number // 2)


def _calendar_terms(days: Days, matched: Mask) -> Iterator[Term]:
    def column(values: Mask | Floats) -> Floats:
        return values.astype(np.float32)[:, None]

    off = column(~days.working)
    yield from _by_hour(off, 0.4, 3, 1)
    yield from _by_hour(off * column(days.weekday != 5), 0.8, 1, 2)
    yield shifted(off, 1) * np.exp(-HOURS / 8), 0.4
    yield shifted(off[::-1], 1)[::-1] * np.exp((HOURS - 24) / 8), 0.4
    # Where last year's same day is known, the general holiday terms cover only the remainder.
    general = column(np.where(matched, 1 - LAST_YEAR_SHARE, 1.0))
    yield from _by_hour(column(days.holiday) * general, 0.4, 1, 2)
    if _festival(days).any():
        for middle in range(FESTIVAL_DAYS[0], FESTIVAL_DAYS[1] + 1, 6):
            apart = (days.from_festival_days - middle) / 4
            yield column(np.exp(-0.5 * apart**2) * (np.abs(apart) < 4)) * general, 0.4


def _last_year(days: Days, load: Floats) -> tuple[Floats, Mask]:
    """For unusual days that came a year before too: that day's departure from ordinary ones."""
    repeated, (matched, weights) = np.zeros_like(load), _last_year_weights(days)
    if matched.any():
        then = _year_before(days)[matched]
        departure = load[then] - FadingMeans(load).weighted(weights)
        repeated[matched] = filled(departure, 0) @ smoothing(1)
        matched = matched.copy()
        matched[matched] = np.isfinite(departure).any(axis=1)
    return repeated, matched


@lru_cache(maxsize=4)
def _last_year_weights(days: Days) -> tuple[Mask, Floats]:
    """Those days, and [one of them, day]: weights of the ordinary days around it a year before."""
    odd, before = unusual(days), _year_before(days)
    festival, other = _festival(days), before.clip(0)
    alike = (days.holiday == days.holiday[other]) & ~festival[other]
    matched = odd & (before >= 0) & odd[other] & (festival | alike)
    apart = np.abs(before[matched, None] - np.arange(len(days)))
    ordinary = ~odd & (days.working == days.working[before[matched], None]) & (apart < 28)
    return matched, (0.5 ** (apart / 7) * ordinary).astype(np.float32)


@lru_cache(maxsize=4)
def _year_before(days: Days) -> Ints:
    """The same date's row, or the same day of the Spring Festival's; negative without one."""
    months = days.dates.astype("datetime64[M]")
    before = ((months - 12) + (days.dates - months) - days.dates[0]).astype(int)
    for day in np.flatnonzero(_festival(days)):
        same = np.flatnonzero(days.from_festival_days[:day] == days.from_festival_days[day])
        before[day] = same[-1] if len(same) else -1
    return before


def _bend(values: Floats) -> Floats:
    """|x| / 2 with a rounded corner: lets a slope change at zero."""
    return np.sqrt(values * values + 0.25) / 2


def _temperature_terms(temp_c: Floats) -> Iterator[Term]:
    for half_life_hours in (1, 6, 30):
        scaled = lagging(temp_c, half_life_hours) / 5  # Slopes may change every 5 °C.
        yield from _by_hour(scaled, 0.4, 2, 3)
        for knot in range(-2, 8):
            if scaled.min() < knot < scaled.max():
                yield _bend(scaled - knot), 0.4
        if half_life_hours == 6:  # Cooling has other hours than heating.
            yield from _by_hour(_bend(scaled - 3.5) + scaled / 2, 1.2, 1, 2)


def _sky_terms(name: str, values: Floats) -> Iterator[Term]:
    """Any column may tell of clouds: irradiance, humidity, rain, or how much the day warms up."""
    signs = [values]
    if name == "temp_c":
        signs.append(level(values[:, 12:17]) - level(values[:, [4, 5, 23]]))
    for sign in signs:
        standard = (sign - sign.mean()) / (sign.std() or 1)
        yield from ((standard, 0.1), (_bend(standard), 0.1))


def _other_terms(values: Floats) -> Iterator[Term]:
    standard = (values - values.mean()) / values.std()
    yield from _by_hour(standard, 2, 1, 2)
    yield lagging(standard, 6), 2
    for knot in (-0.5, 0.5, 1.5):
        yield _bend(standard - knot), 2
