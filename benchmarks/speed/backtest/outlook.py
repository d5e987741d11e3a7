"""`taiqu backtest --job outlook` on the inputs of the case `outlook`."""

from speed import outlook

VERB = "backtest"
OPTIONS = outlook.OPTIONS | {"job": "outlook"}
SIZES = outlook.SIZES
PEERS = {}
write_inputs = outlook.write_inputs
