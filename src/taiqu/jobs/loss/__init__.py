"""Line loss: the energy balance, its classes, and what to inspect."""

from taiqu.jobs.loss import diagnosis, network
from taiqu.jobs.loss.balance.classes import CLASSES, LIMIT_KEYS, class_limits, loss_class
from taiqu.jobs.loss.balance.step import BALANCE
from taiqu.jobs.loss.balance.totals import LOSS
from taiqu.jobs.loss.cases import CASES
from taiqu.jobs.loss.network import voltage_limits

__all__ = [
    "BALANCE",
    "CLASSES",
    "LIMIT_KEYS",
    "LOSS",
    "STEPS",
    "class_limits",
    "loss_class",
    "voltage_limits",
]

STEPS = (LOSS, BALANCE, *diagnosis.STEPS, *network.STEPS, CASES)
