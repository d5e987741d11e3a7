"""The paper's neural comparisons: a back-propagation network and an LSTM, one for each area."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from taiqu.core.arrays import Floats
from taiqu.jobs.forecast.windows import Windowed, Windows
from taiqu.neural.blocks import perceptron
from taiqu.neural.training import Schedule, predict, train

UNITS = 32
SCHEDULE = Schedule(epochs=80, batch_rows=64, learning_rate=0.01, patience=12)


class Perceptron(nn.Module):
    def __init__(self, windows: Windows) -> None:
        super().__init__()
        inputs = windows.inputs.shape[1] + windows.day_types.shape[1]
        self.layers = perceptron(inputs, UNITS, windows.outputs.shape[1])

    def forward(self, loads: Tensor, day_types: Tensor) -> Tensor:
        return self.layers(torch.cat([loads, day_types], dim=1))


class Recurrent(nn.Module):
    """Reads an hour of load at each step."""

    def __init__(self, windows: Windows) -> None:
        super().__init__()
        self.points = max(windows.per_day // 24, 1)
        self.cells = nn.LSTM(self.points, UNITS, batch_first=True)
        self.output = nn.Linear(UNITS + windows.day_types.shape[1], windows.outputs.shape[1])

    def forward(self, loads: Tensor, day_types: Tensor) -> Tensor:
        hours = loads[:, loads.shape[1] % self.points :].reshape(len(loads), -1, self.points)
        return self.output(torch.cat([self.cells(hours)[0][:, -1], day_types], dim=1))


def _loss(net: nn.Module, loads: Tensor, day_types: Tensor, wanted: Tensor) -> Tensor:
    return nn.functional.mse_loss(net(loads, day_types), wanted)


def _trained(
    kind: Callable[[Windows], nn.Module], name: str, windows: Windows, seed: int
) -> Floats:
    """The validation days stop the training. Values are centred, so that it starts at the mean."""
    count, mean = windows.training, windows.outputs[: windows.training].mean(axis=0)
    inputs = (windows.inputs - windows.inputs[:count].mean(axis=0), windows.day_types)
    rows = (*(column[:-1] for column in inputs), windows.outputs - mean)
    taught, held_out = zip(*(np.split(column, [count]) for column in rows), strict=True)
    net = train(
        partial(kind, windows), _loss, taught, SCHEDULE, seed=seed, name=name, held_out=held_out
    ).net
    return mean + predict(net, *(column[count:] for column in inputs), chunk_rows=32)


BP = Windowed(partial(_trained, Perceptron, "bp"))
LSTM = Windowed(partial(_trained, Recurrent, "lstm"))
