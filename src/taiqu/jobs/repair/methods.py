"""The repair methods, by name."""

from collections.abc import Sequence
from typing import Protocol

from taiqu.core.extras import find_method
from taiqu.core.settings import Settings
from taiqu.core.step import Model
from taiqu.jobs.repair.panel import Fill, Panel

METHODS = {
    "auto": "taiqu.jobs.repair.auto",
    "runet": "taiqu.jobs.repair.runet:RUNET",
    "imvmdmc": "taiqu.jobs.repair.imvmdmc:IMVMDMC",
    "autoencoder": "taiqu.jobs.repair.runet:AUTOENCODER",
    "knn": "taiqu.jobs.repair.baselines:KNN",
    "forest": "taiqu.jobs.repair.baselines:FOREST",
    "cubic": "taiqu.jobs.repair.baselines:CUBIC",
    "linear": "taiqu.jobs.repair.baselines:LINEAR",
    "like-day": "taiqu.jobs.repair.baselines:LIKE_DAY",
}


class Method(Protocol):
    def fit(self, panels: Sequence[Panel], settings: Settings) -> Model:
        """Learns from a sample of the fleet, which may be empty."""

    def fill(self, panel: Panel, model: Model) -> Fill:
        """A finite estimate for every wanted cell, of any panel."""


def method_named(name: str) -> Method:
    return find_method(METHODS, name)
