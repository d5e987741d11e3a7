"""Each area's loss rate and class for the month under way and the next."""

from taiqu.jobs.outlook.step import OUTLOOK, OUTLOOK_BACKTEST

STEPS = (OUTLOOK,)
BACKTEST = (OUTLOOK_BACKTEST,)
