"""Line loss: the energy balance, its classes, and what to inspect."""

from taiqu.jobs.loss.balance import BALANCE
from taiqu.jobs.loss.classes import CLASSES, class_limits, loss_class
from taiqu.jobs.loss.diagnosis import DIAGNOSIS
from taiqu.jobs.loss.operating import OPERATING, voltage_limits
from taiqu.jobs.loss.totals import LOSS
from taiqu.jobs.loss.worklist import WORKLIST

__all__ = ["BALANCE", "CLASSES", "LOSS", "STEPS", "class_limits", "loss_class", "voltage_limits"]

STEPS = (LOSS, WORKLIST, BALANCE, DIAGNOSIS, OPERATING)
