"""Methods that give only a value. Their bands come from their errors on hidden readings."""

import json
from collections.abc import Sequence
from typing import Self

import numpy as np

from taiqu.core.arrays import Floats, Mask, Texts, ratio
from taiqu.core.fill import SHORT_GAP_HOURS, by_rules, gap_lengths
from taiqu.core.method import Method
from taiqu.jobs.repair.holdout import masked_panels
from taiqu.jobs.repair.panel import Fill, Panel
from taiqu.stats.bands import NORMAL_P90, empirical_band

BANDS = "bands.json"
CALIBRATION_CELLS = 10_000
CALIBRATION_ROUNDS = 4
FEWEST_ERRORS = 20


def standardised(values: Floats) -> tuple[Floats, Floats, Floats]:
    """Rows with mean 0 and deviation 1, then their means and deviations as columns."""
    mean, deviation = (f(values, axis=1, keepdims=True) for f in (np.nanmean, np.nanstd))
    return (values - mean) / np.where(deviation > 1e-9, deviation, 1), mean, deviation


def _gap_kinds(panel: Panel) -> tuple[Texts, Floats]:
    """Each wanted cell's kind of gap, such as `kw long`, and its series' deviation."""
    series = panel.cells[0]
    hours = gap_lengths(panel.values)[panel.wanted[np.isnan(panel.values)]] * panel.grid.step_hours
    length = np.where(hours > SHORT_GAP_HOURS, " long", " short")
    return np.strings.add(panel.quantity[series], length), np.nanstd(panel.values, axis=1)[series]


class PointRepair(Method[Sequence[Panel], Panel, Fill]):
    def learn(self, panels: Sequence[Panel]) -> None:
        """Any training, before the bands are calibrated."""

    def estimate(self, panel: Panel) -> Floats:
        """A value for each wanted cell; NaN where the method has no answer."""
        raise NotImplementedError

    def fit(self, sample: Sequence[Panel]) -> Self:
        self.learn(sample)
        rounds, cells, bands = [], 0, {}
        for panel, truth in masked_panels(sample, CALIBRATION_ROUNDS, self.settings.seed + 1):
            kinds, deviation = _gap_kinds(panel)
            rounds.append((kinds, ratio(truth - self._with_fallback(panel)[0], deviation, 0)))
            if (cells := cells + len(truth)) >= CALIBRATION_CELLS:
                break
        if rounds:
            kinds, errors = map(np.concatenate, zip(*rounds, strict=True))
            for kind, count in zip(*np.unique(kinds, return_counts=True), strict=True):
                if count >= FEWEST_ERRORS:
                    bands[str(kind)] = empirical_band(errors[kinds == kind])
        self.model = {**self.model, BANDS: json.dumps(bands).encode()}
        return self

    def predict(self, panel: Panel) -> Fill:
        (value, fallback), (kinds, deviation) = self._with_fallback(panel), _gap_kinds(panel)
        bands, (names, kind) = json.loads(self.model[BANDS]), np.unique(kinds, return_inverse=True)
        reaches = np.array([bands.get(name, (NORMAL_P90, NORMAL_P90)) for name in names])
        below, above = reaches[kind].T * deviation
        return Fill(value, below, above, ((below + above) / 2 / NORMAL_P90) ** 2, fallback)

    def _with_fallback(self, panel: Panel) -> tuple[Floats, Mask]:
        value = self.estimate(panel)
        if (unknown := ~np.isfinite(value)).any():
            ruled = by_rules(panel.values, panel.grid, panel.days)[panel.wanted]
            value = np.where(unknown, ruled, value)
        return value, unknown
