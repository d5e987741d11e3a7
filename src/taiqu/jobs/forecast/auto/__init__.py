"""The default forecaster: per-area regressions drawn towards the fleet's, then pooled trees.

The model holds only what is pooled. Each area's own part is learnt afresh at every forecast.
"""

import json
from collections.abc import Sequence
from functools import lru_cache
from typing import Self

import numpy as np

from taiqu.core.arrays import Floats
from taiqu.jobs.forecast.auto import band, trees
from taiqu.jobs.forecast.auto.lead import LeadModel, ScaledLoad
from taiqu.jobs.forecast.history import ForecastMethod, LoadForecast, LoadHistory
from taiqu.jobs.forecast.past import Origin

POOLED_DAYS = 100  # The fleet's weight in an area's regression, in days of its own data.
MOST_LEAD_MODELS = 64  # Areas times days ahead, in one fit.
MOST_BAND_ROWS = 30_000
# An area's own regressions cover its recent weeks. The fleet's, fitted on whole histories, stand
# in for the rest, so with fewer areas to learn from it goes further back.
RECENT_WEEKS, AREA_WEEKS = 13, 250


class AutoForecast(ForecastMethod):
    def fit(self, sample: Sequence[LoadHistory]) -> Self:
        ahead_days, seed = self.settings.days, self.settings.seed
        weeks = max(AREA_WEEKS // max(len(sample), 1), RECENT_WEEKS)
        random, fleet = np.random.default_rng(seed), [ScaledLoad(history) for history in sample]
        count = min(len(fleet), max(MOST_LEAD_MODELS // ahead_days, 8))
        by_lead, for_trees = [], []
        for ahead in range(ahead_days):
            loads = (fleet[(ahead * count + i) % len(fleet)] for i in range(count))
            lead_models = [_lead_model(load, ahead) for load in loads]
            pooled, for_band = _pooled(lead_models), []
            for lead in lead_models:
                departures = lead.departures(pooled)
                rows = trees.inputs(lead, departures)
                errors: Floats = lead.features.target - departures
                for_trees.append(
                    _some(rows, errors, trees.most_rows(count) // count // ahead_days, random)
                )
                rows, errors = _band_rows(lead, departures, random)
                for_band.append(_some(rows, errors, MOST_BAND_ROWS // count, random))
            edges = band.fit(*_joined(for_band)) if for_band else band.STARTING
            products = np.asarray(pooled).tolist()
            by_lead.append({"products": products, "edges": edges.tolist(), "weeks": weeks})
        days = [load.training_days for load in fleet]
        text = trees.fit(*_joined(for_trees), days, seed) if fleet else b""
        self.model = {"leads.json": json.dumps(by_lead).encode(), "trees.txt": text}
        return self

    def predict(self, history: LoadHistory) -> LoadForecast:
        by_lead = _leads(self.model["leads.json"])
        load = ScaledLoad(history, int(by_lead[0].get("weeks", 0)))
        history = load.history
        quantiles, errors = [], []
        for day in history.wanted_days:
            origin = Origin.of(day, load.known_stop, history.per_day)
            lead = LeadModel(load, day, origin)
            stored = by_lead[min(origin.lead_days, len(by_lead)) - 1]
            # Version 1 stored `pooled`, for other columns. Its trees and band still apply.
            departures = lead.departures(stored.get("products", 0.0))
            curves = lead.curves(trees.corrected(lead, departures, day, self.model["trees.txt"]))
            past_errors = lead.errors(curves)
            low, high = band.margins(lead, curves, past_errors, day, stored["edges"])
            quantiles.append([curves[day] + low, curves[day], curves[day] + high])
            errors.append(history.latest(past_errors))
        kw = np.array(quantiles, float).swapaxes(0, 1) * load.scale_kw
        return LoadForecast(kw, np.array(errors) * load.scale_kw)


@lru_cache(maxsize=1)
def _leads(stored: bytes) -> list[dict[str, Floats]]:
    return [{name: np.array(value) for name, value in lead.items()} for lead in json.loads(stored)]


def _lead_model(load: ScaledLoad, ahead: int) -> LeadModel:
    """At the lead of an area whose readings are up to date."""
    day = load.history.wanted_days[ahead]
    known_share = Origin.of(day, load.known_stop, load.history.per_day).known_share
    return LeadModel(load, day, Origin(ahead + 1, known_share))


def _pooled(lead_models: Sequence[LeadModel]) -> Floats | float:
    """The fleet's cross products. Zero for a lone area, which would see its own future."""
    days = sum(np.isfinite(lead.features.target).sum() / 24 for lead in lead_models)
    if len(lead_models) < 2 or not days:
        return 0.0
    share = min(POOLED_DAYS / days, 1) * (1 - 1 / len(lead_models))
    return share * np.sum([lead.products() for lead in lead_models], axis=0)


def _band_rows(
    lead: LeadModel, departures: Floats, random: np.random.Generator
) -> tuple[Floats, Floats]:
    """For each hour, the band's inputs and the error of one reading within it."""
    curves = lead.curves(departures)
    errors = lead.errors(curves)
    usual, rows = band.inputs(lead, curves, errors)
    slots = (np.arange(24) + random.random(usual.shape)) * curves.shape[1] / 24
    return rows, np.take_along_axis(errors, slots.astype(int), axis=1) / usual


def _some(
    rows: Floats, errors: Floats, count: int, random: np.random.Generator
) -> tuple[Floats, Floats]:
    """At most `count` of the hours that have an error, as [row, input] and [row]."""
    chosen = random.permutation(np.flatnonzero(np.isfinite(errors)))[:count]
    return rows[np.divmod(chosen, 24)], errors.ravel()[chosen]


def _joined(parts: Sequence[tuple[Floats, Floats]]) -> tuple[Floats, Floats]:
    return np.concatenate([rows for rows, _ in parts]), np.concatenate(
        [error for _, error in parts]
    )
