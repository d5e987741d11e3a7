"""The default method: Gaussian estimates from a meter's history and its peers, then a network."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from taiqu.core.settings import Settings
from taiqu.core.step import Model
from taiqu.jobs.repair import practice
from taiqu.jobs.repair.auto.evidence import gather
from taiqu.jobs.repair.auto.network import Network
from taiqu.jobs.repair.panel import Fill, Panel

FILE = "network.json"
PRACTICE_CELLS = 120_000
PRACTICE_ROUNDS = 24
WILDEST = 30  # Units. One absurd reading must not teach the network.

_stored = lru_cache(maxsize=2)(Network.from_bytes)


def fit(panels: Sequence[Panel], settings: Settings) -> Model:
    rng, lessons, cells = np.random.default_rng(settings.seed), [], 0
    for panel, truth in practice.rounds(panels, PRACTICE_ROUNDS, settings.seed):
        found = gather(panel)
        varies = found.unit > 0
        target = ((truth - found.base)[varies] / found.unit[varies]).clip(-WILDEST, WILDEST)
        lessons.append((found.rivals[:, varies], found.facts[:, varies], target))
        if (cells := cells + len(target)) >= PRACTICE_CELLS:
            break
    if not cells:
        return {}
    rivals, facts, target = (np.concatenate(part, axis=-1) for part in zip(*lessons, strict=True))
    network = Network.untrained(len(rivals), len(facts), rng)
    network.train(rivals, facts, target, rng)
    return {FILE: network.to_bytes()}


def fill(panel: Panel, model: Model) -> Fill:
    found = gather(panel)
    if FILE in model:
        network = _stored(model[FILE])
    else:
        network = Network.untrained(len(found.rivals), len(found.facts), np.random.default_rng(0))
    correction, below, above, variance = network.predict(found.rivals, found.facts)
    unit = found.unit
    return Fill(
        found.base + unit * correction,
        unit * below,
        unit * above,
        unit**2 * variance,
        np.zeros(len(unit), bool),
    )
