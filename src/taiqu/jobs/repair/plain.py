"""Methods that give only a value. Their bands come from their errors on hidden readings."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from taiqu.core.arrays import Floats, Mask, Texts, ratio
from taiqu.core.fill import SHORT_GAP_HOURS, by_rules, gap_lengths
from taiqu.core.settings import Settings
from taiqu.core.step import Model
from taiqu.jobs.repair import practice
from taiqu.jobs.repair.panel import P90, Fill, Panel

BANDS = "bands.json"
PRACTICE_CELLS = 10_000
PRACTICE_ROUNDS = 4
FEWEST_ERRORS = 20


def standardised(values: Floats) -> tuple[Floats, Floats, Floats]:
    """Rows with mean 0 and deviation 1, then their means and deviations as columns."""
    mean, deviation = (f(values, axis=1, keepdims=True) for f in (np.nanmean, np.nanstd))
    return (values - mean) / np.where(deviation > 1e-9, deviation, 1), mean, deviation


def _kinds(panel: Panel) -> tuple[Texts, Floats]:
    """Each wanted cell's kind of gap, such as `kw long`, and its series' deviation."""
    series = panel.cells[0]
    hours = gap_lengths(panel.values)[panel.wanted[np.isnan(panel.values)]] * panel.grid.step_hours
    length = np.where(hours > SHORT_GAP_HOURS, " long", " short")
    return np.strings.add(panel.quantity[series], length), np.nanstd(panel.values, axis=1)[series]


@dataclass(frozen=True)
class Plain:
    estimate: Callable[[Panel, Model], Floats]  # For the wanted cells; NaN where it has no answer.
    learn: Callable[[Sequence[Panel], Settings], Model] = lambda panels, settings: {}

    def fit(self, panels: Sequence[Panel], settings: Settings) -> Model:
        model, found, cells = self.learn(panels, settings), [], 0
        for panel, truth in practice.rounds(panels, PRACTICE_ROUNDS, settings.seed + 1):
            kinds, deviation = _kinds(panel)
            found.append((kinds, ratio(truth - self._answers(panel, model)[0], deviation, 0)))
            if (cells := cells + len(truth)) >= PRACTICE_CELLS:
                break
        bands = {}
        if found:
            kinds, errors = map(np.concatenate, zip(*found, strict=True))
            for kind, count in zip(*np.unique(kinds, return_counts=True), strict=True):
                if count >= FEWEST_ERRORS:
                    low, high = np.quantile(errors[kinds == kind], (0.1, 0.9))
                    bands[str(kind)] = (max(-low, 0), max(high, 0))
        return {**model, BANDS: json.dumps(bands).encode()}

    def fill(self, panel: Panel, model: Model) -> Fill:
        (value, fallback), (kinds, deviation) = self._answers(panel, model), _kinds(panel)
        bands, (names, kind) = json.loads(model[BANDS]), np.unique(kinds, return_inverse=True)
        below, above = np.array([bands.get(name, (P90, P90)) for name in names])[kind].T * deviation
        return Fill(value, below, above, ((below + above) / 2 / P90) ** 2, fallback)

    def _answers(self, panel: Panel, model: Model) -> tuple[Floats, Mask]:
        value = self.estimate(panel, model)
        if (unknown := ~np.isfinite(value)).any():
            ruled = by_rules(panel.values, panel.grid, panel.days)[panel.wanted]
            value = np.where(unknown, ruled, value)
        return value, unknown
