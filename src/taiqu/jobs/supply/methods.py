"""What a supply method is, and the methods by name."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from taiqu.core.arrays import Floats
from taiqu.core.extras import find_method
from taiqu.core.settings import Settings
from taiqu.core.step import Model
from taiqu.jobs.supply.history import History

P90 = 1.2816  # Of a standard normal.

METHODS = {
    "auto": "taiqu.jobs.supply.auto",
    "gan-resnet": "taiqu.jobs.supply.networks:GAN_RESNET",
    "even-resnet": "taiqu.jobs.supply.networks:EVEN_RESNET",
    "resnet": "taiqu.jobs.supply.networks:RESNET",
    "cnn": "taiqu.jobs.supply.networks:CNN",
    "last-year": "taiqu.jobs.supply.last_year",
}


@dataclass(frozen=True, eq=False)
class Forecast:
    method: str  # The one that was used: a short history may need a simpler one.
    day_kwh: Floats  # An estimate for every day of the timeline, known or not.
    low_kwh: Floats  # P10 of the sum of each coming month's unknown days.
    high_kwh: Floats


class Method(Protocol):
    def fit(self, histories: Sequence[History]) -> Model:
        """What is learned from a sample of the fleet, which may be empty."""

    def forecast(self, history: History, model: Model, settings: Settings) -> Forecast:
        """For an area with at least one figure."""


def method_named(name: str) -> Method:
    return find_method(METHODS, name)
