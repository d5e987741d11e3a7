"""The default method: Gaussian estimates from a meter's history and its peers, then a network."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Self

import numpy as np

from taiqu.core.method import Method
from taiqu.jobs.repair.auto.features import gap_features
from taiqu.jobs.repair.auto.network import CorrectionNetwork
from taiqu.jobs.repair.auto.training import training_set
from taiqu.jobs.repair.panel import Fill, Panel

FILE = "network.json"

_stored = lru_cache(maxsize=2)(CorrectionNetwork.from_bytes)


class AutoRepair(Method[Sequence[Panel], Panel, Fill]):
    def fit(self, sample: Sequence[Panel]) -> Self:
        if examples := training_set(sample, self.settings.seed):
            rng = np.random.default_rng(self.settings.seed)
            sizes = len(examples.candidates), len(examples.covariates)
            network = CorrectionNetwork.untrained(*sizes, rng)
            network.train(examples, rng)
            network.shrink_corrections(examples.readings)
            self.model = {FILE: network.to_bytes()}
        return self

    def predict(self, panel: Panel) -> Fill:
        features = gap_features(panel)
        inputs, unit = (features.candidates, features.covariates), features.unit
        if FILE in self.model:
            network = _stored(self.model[FILE])
        else:
            network = CorrectionNetwork.untrained(
                len(inputs[0]), len(inputs[1]), np.random.default_rng(0)
            )
        correction, below, above, variance = network.predict(*inputs)
        value, fallback = features.base + unit * correction, np.zeros(len(unit), bool)
        return Fill(value, unit * below, unit * above, unit**2 * variance, fallback)
