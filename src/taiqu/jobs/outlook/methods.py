"""What an outlook method is, and the methods by name."""

from dataclasses import dataclass
from typing import Protocol

from taiqu.core.arrays import Floats, Ints
from taiqu.core.extras import find_method
from taiqu.core.settings import Settings
from taiqu.core.step import Model
from taiqu.jobs.outlook.cases import Cases

METHODS = {
    "auto": "taiqu.jobs.outlook.auto",
    "gan-bp": "taiqu.jobs.outlook.gan_bp:GAN_BP",
    "bp": "taiqu.jobs.outlook.gan_bp:BP",
    "last-month": "taiqu.jobs.outlook.last_month",
}


@dataclass(frozen=True, eq=False)
class Prediction:
    method: str  # The one that was used: too few months need a simpler one.
    rates: Floats  # [3, case]: the forecast, its P10 and its P90.
    chances: Floats  # [case, class]
    classes: Ints | None = None  # Into `CLASSES`; by default that of the forecast rate.


class Method(Protocol):
    """Every case given has at least one earlier rate."""

    def fit(self, cases: Cases, settings: Settings) -> Model:
        """From past cases of a sample of the fleet, of which there may be none."""

    def predict(self, cases: Cases, model: Model) -> Prediction: ...


def method_named(name: str) -> Method:
    return find_method(METHODS, name)
