"""What voltages, currents and the balance say of an area's network and its meters."""

from taiqu.jobs.loss.network.errors_step import METER_ERRORS
from taiqu.jobs.loss.network.operating import voltage_limits
from taiqu.jobs.loss.network.step import AUDIT, OPERATING, PHASING

__all__ = ["STEPS", "voltage_limits"]

STEPS = (METER_ERRORS, AUDIT, PHASING, OPERATING)
