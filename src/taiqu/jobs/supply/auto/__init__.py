"""The default: each area's own Bayesian regression, with priors learned from the fleet."""

import json
from collections.abc import Sequence
from functools import lru_cache
from itertools import compress
from typing import Self

import numpy as np

from taiqu.core.arrays import Floats
from taiqu.jobs.supply.auto.design import SPREADS, THERMAL_SEASON, UNSHARED, design_of
from taiqu.jobs.supply.auto.regression import (
    LEAST_VARIANCE,
    ROUNDS,
    AreaFit,
    Observations,
    SupplyPrior,
    fit_area,
    observe,
    total_variance,
)
from taiqu.jobs.supply.history import SupplyForecast, SupplyHistory, SupplyMethod
from taiqu.stats.bands import NORMAL_P90

FILE = "priors.json"
NOISE_SPREADS = (0.01, 0.025, 0.005)
# Without a year's weather, its effects fall to these terms and to the noise of totals.
SPREADS_WITHOUT_WEATHER = SPREADS | {"thermal_season": 0.15, "season": 0.025, "drift": 0.02}
NOISE_WITHOUT_WEATHER = (0.01, 0.04, 0.025)
LEAST_FLEET, MOST_FLEET = 5, 32  # Areas that a prior is learned from.
INDEPENDENT_AREAS = 16  # Areas share weather and economy, so a fleet counts as at most so many.
FULL_YEAR_DAYS = 350
FLEET_ROUNDS = 3
# The latest days that are seen one by one: in learning the fleet's prior, and given that prior.
FLEET_DAYS, AREA_DAYS = 365, 60
ROUNDS_FROM_FLEET = 3  # With days to go by, the fleet's variances soon become an area's own.
PRIOR_MONTHS = 6


class AutoSupply(SupplyMethod):
    def fit(self, sample: Sequence[SupplyHistory]) -> Self:
        """A prior for each kind of weather record, from the areas with the longest histories."""
        kinds: dict[str, list[Observations]] = {}
        for history in sorted(sample, key=lambda history: -len(history.seen_months)):
            design = design_of(history)
            fleet = kinds.setdefault(design.weather, [])
            if len(fleet) < MOST_FLEET and (seen := observe(history, design, FLEET_DAYS)):
                fleet.append(seen)
        priors = {
            kind: {name: array.tolist() for name, array in vars(_fleet_prior(fleet)).items()}
            for kind, fleet in kinds.items()
            if len(fleet) >= LEAST_FLEET
        }
        self.model = {FILE: json.dumps(priors, sort_keys=True).encode()}
        return self

    def predict(self, history: SupplyHistory) -> SupplyForecast:
        timeline, design = history.timeline, design_of(history)
        stored = _stored_priors(self.model[FILE]).get(design.weather)
        if not (seen := observe(history, design, AREA_DAYS if stored else None)):
            nothing = np.zeros(len(timeline.months) - timeline.origin)
            return SupplyForecast(np.zeros(len(timeline.days)), nothing, nothing)
        fitted = _refit(seen, stored) if stored else fit_area(seen, _general_prior(design.weather))
        values = fitted.values + _older_level(history, seen, fitted)
        return SupplyForecast(seen.kwh(values), *_band(history, seen, fitted))


def _refit(seen: Observations, fleet_prior: SupplyPrior) -> AreaFit:
    return fit_area(seen, fleet_prior, ROUNDS_FROM_FLEET if len(seen.days) else ROUNDS)


@lru_cache(maxsize=1)
def _stored_priors(text: bytes) -> dict[str, SupplyPrior]:
    return {weather: _stored_prior(stored) for weather, stored in json.loads(text).items()}


def _stored_prior(stored: dict[str, list[float]]) -> SupplyPrior:
    mean, variances, noise = (np.array(stored[name]) for name in ("mean", "variances", "noise"))
    if len(variances) < len(SPREADS):  # Format version 1 had no thermal season.
        variances = np.insert(variances, THERMAL_SEASON, LEAST_VARIANCE)
    return SupplyPrior(mean, variances, noise)


def _general_prior(weather: str) -> SupplyPrior:
    spreads, noise = (
        (SPREADS, NOISE_SPREADS)
        if weather == "year"
        else (SPREADS_WITHOUT_WEATHER, NOISE_WITHOUT_WEATHER)
    )
    return SupplyPrior(np.zeros(0), np.square(list(spreads.values())), np.square(noise))


def _fleet_prior(fleet: Sequence[Observations]) -> SupplyPrior:
    """The mean coefficients by generalised least squares, and the median of each variance."""
    group = fleet[0].design.group
    prior = general = _general_prior(fleet[0].design.weather)
    pooled = [seen.covered_days >= FULL_YEAR_DAYS for seen in fleet]
    terms, independent = np.flatnonzero(group < UNSHARED), INDEPENDENT_AREAS
    least_variances = np.zeros(len(SPREADS))
    if not any(pooled):
        # Only the thermal season carries over to months that no area has seen. All areas had the
        # same warm and cold spells, so they count as one, and their agreement proves little.
        pooled, terms, independent = [True] * len(fleet), np.flatnonzero(group == THERMAL_SEASON), 1
        least_variances[THERMAL_SEASON] = general.variances[THERMAL_SEASON]
    mean = np.zeros(int(np.sum(group < UNSHARED)))
    weight = min(independent / sum(pooled), 1)
    for turn in range(FLEET_ROUNDS):
        fits = [(_refit if turn else fit_area)(seen, prior) for seen in fleet]
        precision = np.diag(1 / general.variances[group[terms]])
        gradient = -precision @ mean[terms]
        for fitted in compress(fits, pooled):
            spreads = fitted.spreads[terms]
            information = fitted.posterior.information[np.ix_(terms, terms)]
            precision += weight * information / np.outer(spreads, spreads)
            gradient += weight * fitted.posterior.mean[terms] / spreads
        mean[terms] += np.linalg.solve(precision, gradient)
        variances = np.median([fitted.variances for fitted in fits], axis=0).clip(least_variances)
        prior = SupplyPrior(mean, variances, np.median([fitted.noise for fitted in fits], axis=0))
    return prior


def _older_level(history: SupplyHistory, seen: Observations, fitted: AreaFit) -> Floats:
    """What to add before the window, where the drift stands still, to follow the known figures."""
    timeline, start = history.timeline, history.timeline.window.start
    if not start:
        return np.zeros(1)
    even_kwh = (history.month_kwh / np.diff(timeline.edges))[timeline.month]
    day_kwh = np.where(np.isnan(history.day_kwh), even_kwh, history.day_kwh)
    error = np.arcsinh(day_kwh / seen.knee_kwh) - seen.centre - fitted.values
    counts = timeline.monthly_sum(~np.isnan(error))
    older = np.flatnonzero(counts[: timeline.month[start]])
    means = timeline.monthly_sum(np.nan_to_num(error))[older] / counts[older]
    return np.interp(
        np.arange(len(error)), np.r_[timeline.edges[older] + 15, start], np.r_[means, 0]
    )


def _band(history: SupplyHistory, seen: Observations, fitted: AreaFit) -> tuple[Floats, Floats]:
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
    inflation = min(PRIOR_MONTHS / len(history.seen_months), 1.5)
    reach = NORMAL_P90 * np.sqrt(variance * (1 + inflation**2))
    low, high = -reach, reach
    if len(seen.months) and timeline.edges[seen.months[-1]] > seen.days.max(initial=-1):
        # An odd last total was discounted, but it may be the start of a new level.
        error = seen.month_values[-1] - seen.month_mean(fitted.values)[-1]
        low, high = np.minimum(low, error), np.maximum(high, error)
    bounds = (seen.kwh(fitted.values[ahead:] + side[:, None]) for side in (low, high))
    low_kwh, high_kwh = ((unknown * kwh).sum(axis=1) for kwh in bounds)
    return low_kwh, high_kwh
