"""The default method: Gaussian estimates from a meter's history and its peers, then a network."""

from collections.abc import Sequence
from functools import lru_cache
from importlib.resources import files
from typing import Self

import numpy as np

from taiqu.core.method import Method
from taiqu.jobs.repair.auto import training
from taiqu.jobs.repair.auto.features import gap_features
from taiqu.jobs.repair.auto.network import CorrectionNetwork
from taiqu.jobs.repair.panel import Fill, Panel

# Version 0.1.0's `network.json` has other inputs, so the shipped weights stand in for it.
FILE = "correction.json"
STEPS = 700


def _shipped() -> CorrectionNetwork:
    """Trained on simulated areas, by `packaging/pretrain_repair.py`."""
    return CorrectionNetwork.from_bytes(files(__name__).joinpath(FILE).read_bytes())


@lru_cache(maxsize=2)
def _stored(content: bytes | None) -> CorrectionNetwork:
    return _shipped() if content is None else CorrectionNetwork.from_bytes(content)


class AutoRepair(Method[Sequence[Panel], Panel, Fill]):
    def fit(self, sample: Sequence[Panel]) -> Self:
        seed = self.settings.seed
        if examples := training.training_set(sample, seed, training.CELLS, training.MOST_ROUNDS):
            network = _shipped()
            network.train(examples, np.random.default_rng(seed), STEPS)
            network.shrink_corrections(examples.readings)
            self.model = {FILE: network.to_bytes()}
        return self

    def predict(self, panel: Panel) -> Fill:
        features, network = gap_features(panel), _stored(self.model.get(FILE))
        correction, below, above, variance = network.predict(
            features.candidates, features.covariates
        )
        unit = features.unit
        value, fallback = features.base + unit * correction, np.zeros(len(unit), bool)
        return Fill(value, unit * below, unit * above, unit**2 * variance, fallback)
