"""Each area's load for the next days, with warnings and office totals."""

from taiqu.jobs.forecast.backtest import STUDY
from taiqu.jobs.forecast.step import FORECAST
from taiqu.jobs.load import LOAD

STEPS = (FORECAST, LOAD)
BACKTEST = (STUDY,)
