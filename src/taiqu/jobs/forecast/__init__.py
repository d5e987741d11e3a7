"""Each area's load for the next days, with warnings and office totals."""

from taiqu.jobs.forecast.step import FORECAST, FORECAST_BACKTEST
from taiqu.jobs.load import LOAD

STEPS = (FORECAST, LOAD)
BACKTEST = (FORECAST_BACKTEST,)
