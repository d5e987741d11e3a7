"""Each area's load for the next days, with warnings and office totals."""

from taiqu.jobs.forecast.backtest import STUDY
from taiqu.jobs.forecast.step import FORECAST

STEPS = (FORECAST,)
BACKTEST = (STUDY,)
