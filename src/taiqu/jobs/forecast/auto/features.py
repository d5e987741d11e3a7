"""What the days before an origin say of each hour, once calendar and weather are taken out."""

from dataclasses import dataclass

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


def features(
    load: Floats, effects: DriverEffects, process: DayProcess, days: Days, origin: Origin
) -> HourFeatures:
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
    target /= noise

    def departure(table: Floats) -> Floats:
        return filled(table - profile, 0) / noise

    week = np.stack([departure(shifted(past.table, back, np.nan)) for back in range(9)])
    latest, kinds = week[0], DayTypeMeans(adjusted, days.working, origin)
    weekly = adjusted - FadingMeans(shifted(adjusted, 1, np.nan)).mean(3)
    ordinary = np.where(days.holiday[:, None], np.nan, (weekly / noise).clip(-3, 3))
    weekday = FadingMeans(shifted(ordinary, origin.whole_weeks_days, np.nan)).mean(
        56, 1, every_days=7
    )

    def shift_of(effect: Floats) -> Floats:
        return (effect - filled(FadingMeans(origin.seen(effect)).mean(4), effect)) / noise

    analogue, similar = _from_like_days(
        load, adjusted, target, latest, noise, effects, days, origin
    )
    columns = {
        **_at_three_scales("latest", latest),
        **_at_three_scales("days", departure(past.mean(2))),
        **_at_three_scales("month", departure(past.mean(30))),
        "median": np.sort(week, axis=0)[3:6].mean(axis=0),
        **_at_two_scales("weekday", weekday * ~days.holiday[:, None]),
        **_at_two_scales("kind", filled(kinds.mean(20) - past.mean(20), 0) / noise),
        "kind_lately_smooth": filled(kinds.mean(3) - past.mean(3), 0) / noise @ smoothing(2),
        "similar": departure(similar),
        **_at_three_scales("weather", shift_of(effects.weather)),
        "calendar": shift_of(effects.calendar),
        "analogue": analogue,
        "drift": np.ones_like(noise),
    }
    base, cut = profile + outside, origin.cut(24)
    complete = filled(load, base)
    expected = process.expected(complete - effects.sky) + effects.sky  # It knows only warmth.
    columns |= _at_three_scales("process", (expected - base) / noise)
    ahead_hours = HOURS - 0.5 + 24 * origin.lead_days - cut
    latest_errors = {"last": latest, "process": origin.seen(complete - expected, 0) / noise}
    for name, errors in latest_errors.items():
        in_order = np.roll(errors, -cut, axis=1)
        for hours, reach in CARRIED_HOURS[name]:
            fade = np.exp(-(ahead_hours / reach).clip(max=20))
            columns[f"{name}_{hours}_for_{reach}"] = level(in_order[:, -hours:]) * fade
    levels = level(base) + noise * week[:3].mean(axis=2, keepdims=True)
    return HourFeatures(base, noise, columns, target, ahead_hours, levels)


def _at_two_scales(name: str, table: Floats) -> dict[str, Floats]:
    """Single hours are noisier than stretches of the day, so each has a weight of its own."""
    return {name: table, f"{name}_smooth": table @ smoothing(2)}


def _at_three_scales(name: str, table: Floats) -> dict[str, Floats]:
    return _at_two_scales(name, table) | {f"{name}_level": level(table)}


def _from_like_days(
    load: Floats,
    adjusted: Floats,
    target: Floats,
    latest: Floats,
    noise: Floats,
    effects: DriverEffects,
    days: Days,
    origin: Origin,
) -> tuple[Floats, Floats]:
    """What followed departures like the latest one, and the load after days like the latest."""
    earlier = shifted(fading(len(load), 90), origin.whole_days)
    earlier *= np.where(days.working[:, None] == days.working, np.float32(1), np.float32(0.3))
    warmth = 0 if effects.temp_c is None else squared_distances(level(effects.temp_c) / 3.5)
    evening = np.roll(np.arange(24), -origin.cut(24))[-3:]
    hours = np.r_[:24, evening, evening]  # The last hours count three times.

    apart = squared_distances((latest @ smoothing(1.5))[:, hours].clip(-4, 4)) + warmth
    weights = earlier * np.exp(-1.5 * apart.clip(max=20))
    analogue = FadingMeans(target.clip(-3, 3)).weighted(weights, prior_days=1) @ smoothing(1)

    curves = filled(FadingMeans(origin.seen(load)).mean(0.2), 0) @ smoothing(1)
    apart = 1 + squared_distances(curves[:, hours]) / noise**2 + warmth
    return analogue, FadingMeans(adjusted).weighted(earlier / (apart * apart * apart))
