"""What voltages and currents say of an area's network."""

from taiqu.jobs.loss.network.operating import OPERATING, voltage_limits

__all__ = ["STEPS", "voltage_limits"]

STEPS = (OPERATING,)
