"""`taiqu backtest --job repair` on the inputs of the case `repair`."""

from speed import repair

VERB = "backtest"
OPTIONS = repair.OPTIONS | {"job": "repair"}
SIZES = repair.SIZES
PEERS = {}
write_inputs = repair.write_inputs
