"""Each area's loss rate and class for the coming month."""

from taiqu.jobs.outlook.step import OUTLOOK, OUTLOOK_BACKTEST

STEPS = (OUTLOOK,)
BACKTEST = (OUTLOOK_BACKTEST,)
