"""The default: each area's own Bayesian regression, with priors learned from the fleet."""

import json
from collections.abc import Sequence
from itertools import compress

import numpy as np

from taiqu.core.arrays import Floats
from taiqu.core.settings import Settings
from taiqu.core.step import Model
from taiqu.jobs.supply.design import SPREADS, UNSHARED, design_of
from taiqu.jobs.supply.history import History
from taiqu.jobs.supply.methods import P90, Forecast
from taiqu.jobs.supply.regression import Fitted, Observed, Prior, fit_area, observe, total_variance

FILE = "priors.json"
NOISE_SPREADS = (0.01, 0.025, 0.005)
# Without a year's weather, its effects fall to these terms and to the noise of totals.
SPREADS_WITHOUT_WEATHER = SPREADS | {"season": 0.12, "fine_season": 0.02, "drift": 0.02}
NOISE_WITHOUT_WEATHER = (0.01, 0.04, 0.025)
LEAST_FLEET, MOST_FLEET = 5, 48  # Areas that a prior is learned from.
INDEPENDENT_AREAS = 16  # Areas share their weather and economy: more say no more than these.
LENDER_DAYS = 350
FLEET_ROUNDS = 3
DOUBT_MONTHS = 6


def fit(histories: Sequence[History]) -> Model:
    """A prior for each kind of weather record, from the areas with the longest histories."""
    kinds: dict[str, list[Observed]] = {}
    for history in sorted(histories, key=lambda history: -len(history.seen_months)):
        design = design_of(history)
        fleet = kinds.setdefault(design.weather, [])
        if len(fleet) < MOST_FLEET and (seen := observe(history, design)):
            fleet.append(seen)
    priors = {
        kind: {name: values.tolist() for name, values in vars(_fleet_prior(fleet)).items()}
        for kind, fleet in kinds.items()
        if len(fleet) >= LEAST_FLEET
    }
    return {FILE: json.dumps(priors, sort_keys=True).encode()}


def _general_prior(weather: str) -> Prior:
    spreads, noise = (
        (SPREADS, NOISE_SPREADS)
        if weather == "year"
        else (SPREADS_WITHOUT_WEATHER, NOISE_WITHOUT_WEATHER)
    )
    return Prior(np.zeros(0), np.square(list(spreads.values())), np.square(noise))


def _fleet_prior(fleet: Sequence[Observed]) -> Prior:
    """The mean coefficients by generalised least squares, and the median of each variance."""
    design = fleet[0].design
    prior = general = _general_prior(design.weather)
    shared = design.group[design.group < UNSHARED]
    # Part of a year would lend a guess at the other seasons, as if it were known.
    lenders = [seen.covered_days >= LENDER_DAYS for seen in fleet]
    count, weight = len(shared), INDEPENDENT_AREAS / max(sum(lenders), INDEPENDENT_AREAS)
    mean = np.zeros(count)
    for _ in range(FLEET_ROUNDS):
        fits = [fit_area(seen, prior) for seen in fleet]
        precision = np.diag(1 / general.variances[shared])
        pull = -precision @ mean
        for fitted in compress(fits, lenders):
            spreads = fitted.spreads[:count]
            information = fitted.posterior.information[:count, :count]
            precision += weight * information / np.outer(spreads, spreads)
            pull += weight * fitted.posterior.mean[:count] / spreads
        mean = mean + np.linalg.solve(precision, pull)
        variances = np.median([fitted.variances for fitted in fits], axis=0)
        prior = Prior(mean, variances, np.median([fitted.noise for fitted in fits], axis=0))
    return prior


def forecast(history: History, model: Model, settings: Settings) -> Forecast:
    timeline, design = history.timeline, design_of(history)
    if not (seen := observe(history, design)):
        nothing = np.zeros(len(timeline.months) - timeline.origin)
        return Forecast("auto", np.zeros(len(timeline.days)), nothing, nothing)
    stored = json.loads(model[FILE]).get(design.weather)
    prior = (
        Prior(**{name: np.array(values) for name, values in stored.items()})
        if stored
        else _general_prior(design.weather)
    )
    fitted = fit_area(seen, prior)
    values = fitted.values + _older_level(history, seen, fitted)
    return Forecast("auto", seen.kwh(values), *_band(history, seen, fitted))


def _older_level(history: History, seen: Observed, fitted: Fitted) -> Floats:
    """What to add before the window, where the drift stands still, to follow the known figures."""
    timeline, start = history.timeline, history.timeline.window.start
    if not start:
        return np.zeros(1)
    even_kwh = (history.month_kwh / np.diff(timeline.edges))[timeline.month]
    day_kwh = np.where(np.isnan(history.day_kwh), even_kwh, history.day_kwh)
    miss = np.arcsinh(day_kwh / seen.knee_kwh) - seen.centre - fitted.values
    counts = timeline.monthly_sum(~np.isnan(miss))
    older = np.flatnonzero(counts[: timeline.month[start]])
    means = timeline.monthly_sum(np.nan_to_num(miss))[older] / counts[older]
    return np.interp(
        np.arange(len(miss)), np.r_[timeline.edges[older] + 15, start], np.r_[means, 0]
    )


def _band(history: History, seen: Observed, fitted: Fitted) -> tuple[Floats, Floats]:
    """P10 and P90 of the kWh of each coming month's unknown days."""
    timeline, design = history.timeline, seen.design
    ahead, months = timeline.window.stop, np.arange(timeline.origin, len(timeline.months))
    unknown = (timeline.month[ahead:] == months[:, None]) & np.isnan(history.day_kwh[ahead:])
    counts = unknown.sum(axis=1).clip(1)
    means = unknown / counts[:, None]
    weather = design.swings @ fitted.coefficients[: design.swings.shape[2]] @ means.T
    variance = (
        fitted.posterior.variance(means @ design.terms[ahead:] * fitted.spreads)
        + total_variance(fitted.noise, counts)
        + weather.var(axis=0, ddof=1)
    )
    # The variances are estimates themselves, and poor ones after a few months.
    doubt = min(DOUBT_MONTHS / len(history.seen_months), 1.5)
    reach = P90 * np.sqrt(variance * (1 + doubt**2))
    low, high = -reach, reach
    if len(seen.months) and timeline.edges[seen.months[-1]] > seen.days.max(initial=-1):
        # An odd last total was discounted, but it may be the start of a new level.
        miss = seen.month_values[-1] - seen.month_mean(fitted.values)[-1]
        low, high = np.minimum(low, miss), np.maximum(high, miss)
    bounds = (seen.kwh(fitted.values[ahead:] + side[:, None]) for side in (low, high))
    low_kwh, high_kwh = ((unknown * kwh).sum(axis=1) for kwh in bounds)
    return low_kwh, high_kwh
