"""Each day's peak and its chances of passing the transformer's limits, from simulated days."""

from collections.abc import Callable
from functools import cache
from math import ceil

import numpy as np

from taiqu.core.arrays import Floats
from taiqu.core.settings import Settings
from taiqu.jobs.forecast.history import ERROR_DAYS, LoadForecast
from taiqu.jobs.forecast.past import filled

PATHS = 400
GENERIC_DAYS = 3  # The weight of a generic error, in days of the area's own errors.
GENERIC_MEMORY_HOURS = 3
LEAST_READ_SHARE = 0.9  # Of a day, for its errors to be replayed.
TAIL_DEGREES = 6  # Of Student's t: extreme days are more common than a normal law allows.
TAIL_P90 = 1.4398


@cache
def _draws(per_day: int, seed: int) -> tuple[Floats, Floats]:
    """Weights [past day, path] and generic errors [slot, path], with P90 at 1 for each unit."""
    random = np.random.default_rng(seed)
    hours = np.arange(per_day) * 24 / per_day
    related = np.exp(-np.abs(hours[:, None] - hours) / GENERIC_MEMORY_HOURS)
    normal = random.normal(size=(PATHS // 2, ERROR_DAYS + per_day))
    tail = np.sqrt(TAIL_DEGREES / random.chisquare(TAIL_DEGREES, (PATHS // 2, 1))) / TAIL_P90
    weights, generic = np.split(np.r_[normal * tail, -normal * tail], [ERROR_DAYS], axis=1)
    generic = generic @ np.linalg.cholesky(related).T * GENERIC_DAYS**0.5
    return np.array(weights.T, np.float32, order="C"), np.array(generic.T, np.float32, order="C")


def standard_errors(errors_kw: Floats) -> Floats:
    """[..., past day, slot] with a mean square of 1 in each slot, and 0 in gaps."""
    known, errors = ~np.isnan(errors_kw), filled(errors_kw, 0)
    size = np.sqrt((errors * errors).sum(axis=-2) / np.maximum(known.sum(axis=-2), 1))
    return (errors / np.where(size > 0, size, 1)[..., None, :]).astype(np.float32)


def simulated_days(forecast: LoadForecast, day: int, seed: int) -> Floats:
    """[slot, path] in kW. Slots keep their quantiles, and correlate as past errors did."""
    errors = standard_errors(forecast.errors_kw[day])
    weights, generic = _draws(errors.shape[1], seed)
    scores = errors.T @ weights + generic
    size = np.sqrt((errors * errors).sum(axis=0) + GENERIC_DAYS)[:, None]
    low, middle, high = forecast.kw[:, day, :, None].astype(np.float32)
    spread, skew = (high - low) / 2 / size, ((high + low) / 2 - middle) / size
    return middle + scores * spread + np.abs(scores) * skew


def replayed_days(forecast: LoadForecast, day: int) -> Floats:
    """[slot, past day] in kW: the forecast plus real errors, centred and scaled to its band."""
    errors, (low, middle, high) = forecast.errors_kw[day], forecast.kw[:, day]
    errors = filled(errors[np.isfinite(errors).mean(axis=1) >= LEAST_READ_SHARE], 0)
    if len(errors) < 2:
        return errors[:0].T
    usual_margin = np.sort(np.abs(errors), axis=0)[round(0.8 * (len(errors) - 1))].mean()
    scale = (high - low).mean() / 2 / (usual_margin or 1)
    in_order, count = np.sort(errors, axis=0), len(errors)
    median = (in_order[(count - 1) // 2] + in_order[count // 2]) / 2
    return (middle + (errors - median) * scale).T


def sustained(kw: Floats, hours: float) -> Floats:
    """[path]: the most that [slot, path] stays at or above for so many hours of its day."""
    slots, reach, least = min(max(ceil(hours * len(kw) / 24), 1), len(kw)), 1, kw
    while reach < slots:
        step = min(reach, slots - reach)
        least, reach = np.minimum(least[step:], least[:-step]), reach + step
    return least.max(axis=0)


def day_figures(
    forecast: LoadForecast, day: int, capacity_kva: float, settings: Settings
) -> dict[str, float]:
    """The reverse peak is left out where P10 stays above zero, the chances without a capacity."""
    simulated, replayed = simulated_days(forecast, day, settings.seed), replayed_days(forecast, day)

    def draws(figure: Callable[[Floats], Floats]) -> Floats:
        """[path]. Real errors come in briefer spikes, so up to half of the mean is theirs."""
        values = figure(simulated).astype(float)
        return values + (figure(replayed) - values.mean()).sum() / (len(replayed) + ERROR_DAYS)

    def peak(name: str, sign: int) -> dict[str, float]:
        peaks = np.sort(draws(lambda kw: (sign * kw).max(axis=0)))
        low, middle, high = peaks[[PATHS // 10, PATHS // 2, PATHS * 9 // 10]]
        # No quantile of a day's peak is below that of one of its intervals.
        least = np.sort((sign * forecast.kw[:, day]).max(axis=1))
        quantiles = np.maximum([low, middle, high], least)
        return dict(zip((f"{name}_p10", name, f"{name}_p90"), quantiles.tolist(), strict=True))

    figures, limits = peak("peak_kw", 1), settings.loss
    if forecast.kw[0, day].min() < 0:
        figures |= {name: max(kw, 0) for name, kw in peak("reverse_peak_kw", -1).items()}
    if capacity_kva > 0:
        full_kw, hours = capacity_kva * settings.forecast.power_factor, limits.operating_hours
        drawn = draws(lambda kw: sustained(kw, hours)) / full_kw
        fed = draws(lambda kw: sustained(-kw, hours)) / full_kw
        figures["chance_heavy"] = (drawn > limits.heavy_load_share).mean()
        figures["chance_overload"] = (drawn > limits.overload_share).mean()
        figures["chance_reverse_overload"] = (fed > settings.forecast.reverse_overload_share).mean()
    return figures
