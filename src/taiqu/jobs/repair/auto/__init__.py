"""The default method: Gaussian estimates from a meter's history and its peers, then a network."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from taiqu.core.settings import Settings
from taiqu.core.step import Model
from taiqu.jobs.repair.auto.evidence import gather
from taiqu.jobs.repair.auto.lessons import lessons_from
from taiqu.jobs.repair.auto.network import Network
from taiqu.jobs.repair.panel import Fill, Panel

FILE = "network.json"

_stored = lru_cache(maxsize=2)(Network.from_bytes)


def fit(panels: Sequence[Panel], settings: Settings) -> Model:
    if not (lessons := lessons_from(panels, settings.seed)):
        return {}
    rng = np.random.default_rng(settings.seed)
    network = Network.untrained(len(lessons.rivals), len(lessons.facts), rng)
    network.train(lessons, rng)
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
