"""What the calendar and the weather add to an area's load, learnt from day-to-day changes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from taiqu.core.arrays import Floats, Ints, Mask
from taiqu.core.calendar import Days
from taiqu.core.fill import linear
from taiqu.jobs.forecast.auto.ridge import RidgePrior, RollingRidge
from taiqu.jobs.forecast.history import LoadHistory
from taiqu.jobs.forecast.past import FadingMeans, filled, shifted
from taiqu.stats.hours import HOURS, hourly, lagging, level, smoothing

MEMORY_DAYS = 100
LEAST_NOISE = 0.003  # Of the mean load.
USUAL_NOISE = 0.07  # Of the mean load: the penalties below are for an area like this.
LEAST_DIP = 0.1  # Of the mean load: a deeper dip at midday is taken for solar output.
MOST_COLUMNS = 8
FESTIVAL_DAYS = (-12, 18)  # The Spring Festival's travel season, from New Year's Day.
LAST_YEAR_SHARE = 0.7  # How much of last year's holiday is expected to come again.
WAVES = [wave(k * np.pi / 12 * HOURS) for k in (1, 2, 3) for wave in (np.cos, np.sin)]

Term = tuple[Floats, float]  # A regressor, and its ridge penalty in days of data.


@dataclass(frozen=True, eq=False)
class DriverEffects:
    """[day, hour] each, from an arbitrary zero."""

    calendar: Floats
    weather: Floats
    sky: Floats  # The part of `weather` that is not warmth: sun, wind, humidity and so on.
    overfit: Floats  # What of the effects is lost when each week is left out of its own fit.
    temp_c: Floats | None


def effects(
    history: LoadHistory, load: Floats, read_days: int, columns: Sequence[str]
) -> DriverEffects:
    """Of hourly `load`, with these weather columns."""
    if len(columns) > MOST_COLUMNS:
        columns = list(history.weather_correlations(columns))[:MOST_COLUMNS]
    change = load - shifted(load, 1, np.nan)
    repeated, matched = _last_year(history.days, load)
    calendar = [*_changes([(repeated, 0.01)]), *_calendar_changes(history.days, matched.tobytes())]
    temperature: list[Term] = []
    sky: list[Term] = []
    temp_c, sun = None, _sun_path(load, read_days) if columns else None
    for name in columns:
        whole, changes, clouds = _weather_changes(name, hourly(history.weather[name]).tobytes())
        if name == "temp_c":
            temp_c, temperature = whole, changes
        else:
            sky += changes
        if sun is not None:
            sky += [(values * sun, days) for values, days in clouds]

    terms = [*calendar, *temperature, *sky]
    ridge = RollingRidge([z for z, _ in terms], change, read_days)
    expected = np.r_[LAST_YEAR_SHARE, np.zeros(len(terms) - 1)]
    penalties = np.array([days for _, days in terms])
    rough = ridge.latest(_weights(change)[0], RidgePrior(expected, penalties), MEMORY_DAYS)
    weights, noise = _weights(change - ridge.fitted(rough))
    # The noisier the load, the more days it takes to tell an effect of a given size.
    prior = RidgePrior(expected, penalties * (noise[read_days] / USUAL_NOISE) ** 0.7)
    coefficients = ridge.held_out(weights, prior, MEMORY_DAYS)
    group = np.repeat(range(3), [len(calendar), len(temperature), len(sky)])
    by_calendar, by_temperature, by_sky = (
        ridge.fitted(coefficients[-1] * (group == number)).cumsum(axis=0) for number in range(3)
    )
    overfit = ridge.fitted(coefficients[-1] - coefficients).cumsum(axis=0)
    return DriverEffects(by_calendar, by_temperature + by_sky, by_sky, overfit, temp_c)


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
    usual = filled(FadingMeans(shifted(load, 1, np.nan)).mean(20), 0)
    if usual[read_days, [4, 21]].mean() - usual[read_days, 9:16].min() < LEAST_DIP:
        return None
    shoulders = np.maximum(level(usual[:, 4:8]), level(usual[:, 17:21]))
    return (shoulders - usual).clip(0) * ((HOURS > 7) & (HOURS < 18))


def _changes(terms: Iterable[Term]) -> list[Term]:
    return [(np.diff(values, axis=0, prepend=values[:1]), days) for values, days in terms]


# Areas mostly share their calendar and weather, so these two are keyed by their arrays' bytes.
@lru_cache(maxsize=4)
def _calendar_changes(days: Days, matched: bytes) -> list[Term]:
    return _changes(_calendar_terms(days, np.frombuffer(matched, bool)))


@lru_cache(maxsize=2 * MOST_COLUMNS)
def _weather_changes(name: str, hours: bytes) -> tuple[Floats, list[Term], list[Term]]:
    """The column with its gaps filled from the same hour of other days, and its regressors.

    The second list is for solar output, and has yet to be multiplied by the sun's path.
    """
    given = np.frombuffer(hours, np.float32).reshape(-1, 24)
    whole = linear(linear(given.T).T)
    if whole.min() == whole.max():
        return whole, [], []
    terms = _temperature_terms(whole) if name == "temp_c" else _other_terms(whole)
    return whole, _changes(terms), _changes(_sky_terms(name, whole))


def _festival(days: Days) -> Mask:
    first, last = FESTIVAL_DAYS
    return (days.from_festival_days >= first) & (days.from_festival_days <= last)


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
    odd, repeated = unusual(days), np.zeros_like(load)
    before = _year_before(days)
    festival, other = _festival(days), before.clip(0)
    alike = (days.holiday == days.holiday[other]) & ~festival[other]
    matched = odd & (before >= 0) & odd[other] & (festival | alike)
    if (then := before[matched]).size:
        apart = np.abs(then[:, None] - np.arange(len(days)))
        ordinary = ~odd & (days.working == days.working[then, None]) & (apart < 28)
        departure = load[then] - FadingMeans(load).weighted(0.5 ** (apart / 7) * ordinary)
        repeated[matched] = filled(departure, 0) @ smoothing(1)
        matched[matched] = np.isfinite(departure).any(axis=1)
    return repeated, matched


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
