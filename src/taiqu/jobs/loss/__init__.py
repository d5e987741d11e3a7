"""Line loss: the energy balance, its classes, and what to inspect."""

from taiqu.jobs.loss.balance.classes import CLASSES, class_limits, loss_class
from taiqu.jobs.loss.balance.step import BALANCE
from taiqu.jobs.loss.balance.totals import LOSS
from taiqu.jobs.loss.diagnosis.step import DIAGNOSIS
from taiqu.jobs.loss.diagnosis.worklist import WORKLIST
from taiqu.jobs.loss.network.operating import OPERATING, voltage_limits

__all__ = ["BALANCE", "CLASSES", "LOSS", "STEPS", "class_limits", "loss_class", "voltage_limits"]

STEPS = (LOSS, WORKLIST, BALANCE, DIAGNOSIS, OPERATING)
