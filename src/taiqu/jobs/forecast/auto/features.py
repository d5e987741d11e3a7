"""What the days before an origin say of each hour, once calendar and weather are taken out."""

from dataclasses import dataclass

import numpy as np

from taiqu.core.arrays import Floats
from taiqu.core.calendar import Days
from taiqu.jobs.forecast.auto.drivers import LEAST_NOISE, DriverEffects
from taiqu.jobs.forecast.auto.hours import HOURS, level, smoothing
from taiqu.jobs.forecast.past import DayTypeMeans, FadingMeans, Origin, fading, filled, shifted

# The weights that an area starts from, before it or its fleet has shown better ones.
STARTING_WEIGHTS = {
    "latest_smooth": 0.1,
    "days_smooth": 0.2,
    "month": 0.3,
    "month_smooth": -0.3,
    "median": 0.1,
    "weekday_smooth": 0.3,
    "kind": 0.3,
    "similar": 0.1,
    "last_1_for_1": 0.2,
    "last_1_for_4": 0.3,
    "last_3_for_24": 0.1,
    "last_8_for_100": 0.1,
}
CARRIED_HOURS = ((1, 1), (1, 4), (1, 24), (3, 24), (8, 100))  # The last hours, and their reach.


@dataclass(frozen=True, eq=False)
class HourFeatures:
    """[day, hour] each. A forecast is `base` plus `noise` times a weighted sum of `columns`."""

    base: Floats
    noise: Floats  # [day, 1]: the usual error of `base`.
    columns: dict[str, Floats]
    target: Floats  # NaN where there is nothing to learn from.
    ahead_hours: Floats  # [hour]
    recent_levels: Floats  # [3, day, 1]: the last days' levels, had they been the day forecast.


def features(load: Floats, effects: DriverEffects, days: Days, origin: Origin) -> HourFeatures:
    outside = effects.calendar + effects.weather
    adjusted = load - outside
    past = FadingMeans(origin.seen(adjusted))
    profile = past.mean(4)
    target = adjusted - profile
    profile = filled(profile, past.overall(4, 0))  # For an hour that has never been read.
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
        **_at_three_scales("median", np.sort(week, axis=0)[3:6].mean(axis=0)),
        **_at_three_scales("weekday", weekday * ~days.holiday[:, None]),
        **_at_three_scales(
            "last_week", filled(shifted(target, origin.whole_weeks_days), 0).clip(-3, 3)
        ),
        **_at_three_scales("kind", filled(kinds.mean(20) - past.mean(20), 0) / noise),
        **_at_three_scales("kind_lately", filled(kinds.mean(3) - past.mean(3), 0) / noise),
        **_at_three_scales("similar", departure(similar)),
        **_at_three_scales("weather", shift_of(effects.weather)),
        "calendar": shift_of(effects.calendar),
        "unadjusted": departure(DayTypeMeans(load, days.working, origin).mean(3) - outside),
        "analogue": analogue,
        "drift": np.ones_like(noise),
    }
    cut = origin.cut(24)
    in_order, ahead_hours = np.roll(latest, -cut, axis=1), HOURS - 0.5 + 24 * origin.lead_days - cut
    for hours, reach in CARRIED_HOURS:
        fade = np.exp(-(ahead_hours / reach).clip(max=20))
        columns[f"last_{hours}_for_{reach}"] = level(in_order[:, -hours:]) * fade
    leads = {"last": level(in_order[:, -3:]), "level": level(latest), "hour": latest @ smoothing(2)}
    for name, lead in leads.items():
        columns[f"follows_{name}"] = _hourly_regression(lead, target, origin)
    base = profile + outside
    levels = level(base) + noise * week[:3].mean(axis=2, keepdims=True)
    return HourFeatures(base, noise, columns, target, ahead_hours, levels)


def _at_three_scales(name: str, table: Floats) -> dict[str, Floats]:
    """Single hours are noisier than stretches of the day, so each has a weight of its own."""
    return {name: table, f"{name}_smooth": table @ smoothing(2), f"{name}_level": level(table)}


def _hourly_regression(lead: Floats, target: Floats, origin: Origin) -> Floats:
    """Each hour's own regression on `lead`: mornings may follow yesterday more than evenings."""
    lead, known = lead.clip(-3, 3), ~np.isnan(target)
    weights = fading(len(target), 60)
    together = weights @ origin.seen(filled(lead * target.clip(-3, 3), 0), 0)
    slopes = together / (weights @ origin.seen(lead * lead * known, 0) + 5)
    return slopes @ smoothing(1) * lead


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
    warmth = 0 if effects.temp_c is None else _squared_distances(level(effects.temp_c) / 3.5)
    evening = np.roll(np.arange(24), -origin.cut(24))[-3:]
    hours = np.r_[:24, evening, evening]  # The last hours count three times.

    apart = _squared_distances((latest @ smoothing(1.5))[:, hours].clip(-4, 4)) + warmth
    weights = earlier * np.exp(-1.5 * apart.clip(max=20))
    analogue = FadingMeans(target.clip(-3, 3)).weighted(weights, prior_days=1) @ smoothing(1)

    curves = filled(FadingMeans(origin.seen(load)).mean(0.2), 0) @ smoothing(1)
    apart = 1 + _squared_distances(curves[:, hours]) / noise**2 + warmth
    return analogue, FadingMeans(adjusted).weighted(earlier / (apart * apart * apart))


def _squared_distances(rows: Floats) -> Floats:
    """[day, day]: the mean squared difference of two rows."""
    sizes = (rows * rows).sum(axis=1)
    return (sizes[:, None] + sizes - 2 * (rows @ rows.T)).clip(0) / rows.shape[1]
