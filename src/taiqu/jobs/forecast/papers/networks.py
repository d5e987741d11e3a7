"""The paper's neural comparisons: a back-propagation network and an LSTM, one for each area."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from taiqu.core.arrays import Floats
from taiqu.jobs.forecast.papers.windows import WindowForecast, Windows
from taiqu.neural.blocks import perceptron
from taiqu.neural.training import Schedule, predict, train

UNITS = 32
LOAD_SIZE = 0.3
SCHEDULE = Schedule(epochs=40, batch_rows=64, learning_rate=0.01, patience=10)
LEAST_STEPS = 200  # A short history has few batches in an epoch, so it gets more epochs.


def _start_at_zero(layer: nn.Module) -> None:
    """There are too few windows to train a random start away."""
    for weights in layer.parameters():
        nn.init.zeros_(weights)


class Perceptron(nn.Module):
    def __init__(self, windows: Windows) -> None:
        super().__init__()
        inputs = windows.inputs.shape[1] + windows.day_types.shape[1]
        self.layers = perceptron(inputs, UNITS, windows.outputs.shape[1])
        _start_at_zero(self.layers[-1])

    def forward(self, loads: Tensor, day_types: Tensor) -> Tensor:
        return self.layers(torch.cat([loads, day_types], dim=1))


class Recurrent(nn.Module):
    """Reads an hour of load at each step."""

    def __init__(self, windows: Windows) -> None:
        super().__init__()
        self.points = max(windows.per_day // 24, 1)
        self.cells = nn.LSTM(self.points, UNITS, batch_first=True)
        self.output = nn.Linear(UNITS + windows.day_types.shape[1], windows.outputs.shape[1])
        _start_at_zero(self.output)

    def forward(self, loads: Tensor, day_types: Tensor) -> Tensor:
        hours = loads[:, loads.shape[1] % self.points :].reshape(len(loads), -1, self.points)
        return self.output(torch.cat([self.cells(hours)[0][:, -1], day_types], dim=1))


def _loss(net: nn.Module, loads: Tensor, day_types: Tensor, wanted: Tensor) -> Tensor:
    return nn.functional.mse_loss(net(loads, day_types), wanted)


def _trained(
    kind: Callable[[Windows], nn.Module], name: str, windows: Windows, seed: int
) -> Floats:
    """The validation days say how long to train. The final network learns from them too."""
    count, mean = windows.training, windows.outputs[: windows.training].mean(axis=0)
    size = np.sqrt(windows.outputs[:count].var(axis=0).mean()) or 1
    # The many load inputs are kept small, or they would drown the few day types.
    loads = (windows.inputs - windows.inputs[:count].mean(axis=0)) / size * LOAD_SIZE
    inputs = (loads, windows.day_types)
    rows = (*(column[:-1] for column in inputs), (windows.outputs - mean) / size)
    training, held_out = zip(*(np.split(column, [count]) for column in rows), strict=True)
    run = partial(train, partial(kind, windows), _loss, seed=seed, name=name)
    epochs = max(SCHEDULE.epochs, LEAST_STEPS // max(count // SCHEDULE.batch_rows, 1))
    tried = run(training, replace(SCHEDULE, epochs=epochs, patience=epochs // 4), held_out=held_out)
    final = run(rows, replace(SCHEDULE, epochs=tried.epochs))
    outputs = [
        predict(trained.net, *(column[days] for column in inputs), chunk_rows=32)
        for trained, days in ((tried, slice(count, -1)), (final, slice(-1, None)))
    ]
    return mean + size * np.concatenate(outputs)


class BpForecast(WindowForecast):
    def network(self, windows: Windows) -> Floats:
        return _trained(Perceptron, "bp", windows, self.settings.seed)


class LstmForecast(WindowForecast):
    def network(self, windows: Windows) -> Floats:
        return _trained(Recurrent, "lstm", windows, self.settings.seed)
