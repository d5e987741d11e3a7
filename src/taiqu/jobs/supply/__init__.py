"""Each area's supply for the coming months, and its history day by day."""

from taiqu.jobs.supply.step import SUPPLY, SUPPLY_BACKTEST

STEPS = (SUPPLY,)
BACKTEST = (SUPPLY_BACKTEST,)
