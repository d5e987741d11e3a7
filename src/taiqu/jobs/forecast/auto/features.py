"""What the days before an origin say of each hour, once calendar and weather are taken out."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from taiqu.core.arrays import Floats
from taiqu.core.calendar import Days
from taiqu.jobs.forecast.auto.drivers import LEAST_NOISE, DriverEffects
from taiqu.jobs.forecast.auto.gaussian import DayProcess
from taiqu.jobs.forecast.past import (
    DayTypeMeans,
    FadingMeans,
    Origin,
    fading,
    filled,
    last_days,
    shifted,
    squared_distances,
)
from taiqu.stats.hours import HOURS, level, smoothing

PROFILE_DAYS = 2.5  # The half-life of the mean curve from which a forecast starts.
# The weights that an area starts from, before it or its fleet has shown better ones.
STARTING_WEIGHTS = {
    "latest_smooth": 0.06,
    "days_smooth": 0.12,
    "month": 0.18,
    "month_smooth": -0.18,
    "median": 0.06,
    "weekday_smooth": 0.18,
    "kind": 0.18,
    "similar": 0.06,
    "last_1_for_1": 0.2,
    "last_1_for_4": 0.2,
    "last_3_for_24": 0.06,
    "last_8_for_100": 0.06,
    "process": 0.4,
    "process_1_for_4": 0.1,
}
# The errors of the last so many hours carry over, and fade within so many.
CARRIED_HOURS = {"last": ((1, 1), (1, 4), (1, 24), (3, 24), (8, 100)), "process": ((1, 4), (3, 24))}


@dataclass(frozen=True, eq=False)
class HourFeatures:
    """[day, hour] each. A forecast is `base` plus `noise` times a weighted sum of `columns`."""

    base: Floats
    noise: Floats  # [day, 1]: the usual error of `base`.
    columns: dict[str, Floats]
    target: Floats  # NaN where there is nothing to learn from.
    ahead_hours: Floats  # [hour]
    recent_levels: Floats  # [3, day, 1]: the last days' levels, had they been the day forecast.


class Baseline(NamedTuple):
    """[day, hour] each, over the whole history."""

    adjusted: Floats  # The load less the effects of calendar and weather.
    past: FadingMeans  # Of `adjusted`, as each day's origin has seen it.
    profile: Floats  # Its mean curve over the last days.
    outside: Floats  # The effects, as a forecast would have had them.
    noise: Floats  # [day, 1]
    target: Floats


def _baseline(load: Floats, effects: DriverEffects, origin: Origin) -> Baseline:
    outside = effects.calendar + effects.weather
    adjusted = load - outside
    past = FadingMeans(origin.seen(adjusted))
    profile = past.mean(PROFILE_DAYS)
    # A past day's own load helped to fit its effects. Its forecast must do without that.
    outside = outside - (effects.overfit - origin.seen(effects.overfit, 0))
    target = load - outside - profile
    first_reading = adjusted.flat[np.isfinite(adjusted).argmax()]
    profile = filled(profile, past.overall(PROFILE_DAYS, first_reading))  # For hours never read.
    noise = FadingMeans(origin.seen(np.abs(target))).overall(10, 0.1).clip(LEAST_NOISE)
    return Baseline(adjusted, past, profile, outside, noise, target / noise)


def features(
    load: Floats,
    effects: DriverEffects,
    process: DayProcess,
    days: Days,
    origin: Origin,
    start: int,
) -> HourFeatures:
    """Of the days from `start` on, which are those of `process`. The rest has every day."""
    whole = _baseline(load, effects, origin)
    adjusted, past = whole.adjusted, whole.past
    profile, noise, sky = whole.profile[start:], whole.noise[start:], effects.sky[start:]

    def departure(table: Floats) -> Floats:
        return filled(table - profile, 0) / noise

    week = departure(last_days(past.table, 9, start))
    latest, kinds = week[0], DayTypeMeans(adjusted, days.working, origin)
    weekly = adjusted - FadingMeans(shifted(adjusted, 1, np.nan)).mean(3)
    ordinary = np.where(days.holiday[:, None], np.nan, (weekly / whole.noise).clip(-3, 3))
    weeks_before = FadingMeans(shifted(ordinary, origin.whole_weeks_days, np.nan))
    weekday = weeks_before.mean(56, 1, every_days=7, start=start) * ~days.holiday[start:, None]

    def of_kind(half_life_days: float) -> Floats:
        both = (means.mean(half_life_days, start=start) for means in (kinds, past))
        return filled(np.subtract(*both), 0) / noise

    def shift_of(effect: Floats) -> Floats:
        before = FadingMeans(origin.seen(effect)).mean(4, start=start)
        return filled(effect[start:] - before, 0) / noise

    analogue, similar = _from_like_days(load, whole, effects.temp_c, days, origin, start)
    columns = {
        **_at_three_scales("latest", latest),
        **_at_three_scales("days", departure(past.mean(2, start=start))),
        **_at_three_scales("month", departure(past.mean(30, start=start))),
        "median": np.sort(week, axis=0)[3:6].sum(axis=0) / 3,
        **_at_two_scales("weekday", weekday),
        **_at_two_scales("kind", of_kind(20)),
        "kind_lately_smooth": of_kind(3) @ smoothing(2),
        "similar": departure(similar),
        **_at_three_scales("weather", shift_of(effects.weather)),
        "calendar": shift_of(effects.calendar),
        "analogue": analogue,
        "drift": np.ones_like(noise),
    }
    base, cut = profile + whole.outside[start:], origin.cut(24)
    complete = filled(load[start:], base)
    expected = process.expected(complete - sky) + sky  # It knows only warmth.
    columns |= _at_three_scales("process", (expected - base) / noise)
    ahead_hours = HOURS - 0.5 + 24 * origin.lead_days - cut
    latest_errors = {"last": latest, "process": origin.seen(complete - expected, 0) / noise}
    for name, errors in latest_errors.items():
        in_order = errors[:, np.arange(cut - 24, cut)]
        for hours, reach in CARRIED_HOURS[name]:
            fade = np.exp(-(ahead_hours / reach).clip(max=20))
            columns[f"{name}_{hours}_for_{reach}"] = level(in_order[:, -hours:]) * fade
    levels = level(base) + noise * week[:3].mean(axis=2, keepdims=True)
    return HourFeatures(base, noise, columns, whole.target[start:], ahead_hours, levels)


def _at_two_scales(name: str, table: Floats) -> dict[str, Floats]:
    """Single hours are noisier than stretches of the day, so each has a weight of its own."""
    return {name: table, f"{name}_smooth": table @ smoothing(2)}


def _at_three_scales(name: str, table: Floats) -> dict[str, Floats]:
    return _at_two_scales(name, table) | {f"{name}_level": level(table)}


def _from_like_days(
    load: Floats, whole: Baseline, temp_c: Floats | None, days: Days, origin: Origin, start: int
) -> tuple[Floats, Floats]:
    """What followed departures like the latest one, and the load after days like the latest."""
    earlier = _earlier_days(days, origin.whole_days, start)
    warmth = 0 if temp_c is None else squared_distances(level(temp_c) / 3.5, start)
    evening = (np.arange(-3, 0) + origin.cut(24)) % 24
    hours = np.concatenate([np.arange(24), evening, evening])  # The last hours count three times.

    latest = filled(whole.past.table - whole.profile, 0) / whole.noise
    apart = squared_distances((latest @ smoothing(1.5)[:, hours]).clip(-4, 4), start) + warmth
    weights = earlier * np.exp(-1.5 * apart.clip(max=20))
    analogue = FadingMeans(whole.target.clip(-3, 3)).weighted(weights, prior_days=1) @ smoothing(1)

    curves = filled(origin.seen(filled(load, whole.profile + whole.outside)), 0)
    curves = curves @ smoothing(1)[:, hours]
    apart = 1 + squared_distances(curves, start) / whole.noise[start:] ** 2 + warmth
    return analogue, FadingMeans(whole.adjusted).weighted(earlier / (apart * apart * apart))


@lru_cache(maxsize=16)
def _earlier_days(days: Days, lead_days: int, start: int) -> Floats:
    """[day from `start` on, other day]: the weight of each day that its origin has whole."""
    alike = np.where(days.working[start:, None] == days.working, np.float32(1), np.float32(0.3))
    return shifted(fading(len(days), 90), lead_days)[start:] * alike
