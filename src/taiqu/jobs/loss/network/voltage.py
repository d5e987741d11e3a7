"""The former place of `phases`."""

from taiqu.jobs.loss.network.curves import PHASES
from taiqu.jobs.loss.network.phases import wiring

__all__ = ["PHASES", "wiring"]
