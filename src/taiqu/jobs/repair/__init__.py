"""Fill gaps in power, current and voltage, and say how each value was made."""

from taiqu.jobs.repair.step import REPAIR, REPAIR_BACKTEST

STEPS = (REPAIR,)
BACKTEST = (REPAIR_BACKTEST,)
