"""`taiqu backtest --job supply` on the inputs of the case `supply`."""

from speed import supply

VERB = "backtest"
OPTIONS = supply.OPTIONS | {"job": "supply"}
SIZES = supply.SIZES
PEERS = {}
write_inputs = supply.write_inputs
