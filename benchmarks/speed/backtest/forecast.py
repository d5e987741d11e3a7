"""`taiqu backtest --job forecast` on the inputs of the case `forecast`."""

from speed import forecast

VERB = "backtest"
OPTIONS = forecast.OPTIONS | {"job": "forecast"}
SIZES = forecast.SIZES
PEERS = {}
write_inputs = forecast.write_inputs
