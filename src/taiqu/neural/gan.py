"""A conditional generative adversarial network over rows of numbers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import l1_loss, softplus

from taiqu.core.arrays import Floats
from taiqu.neural.blocks import perceptron
from taiqu.neural.training import Schedule, predict, train

NOISE_COLUMNS = 5
HIDDEN_UNITS = 64
LEAK = 0.2
SLOPE_PENALTY = 0.1  # On the discriminator at real rows; without it the two players circle.
BATCH_ROWS = 128
EPOCH_STEPS = 10

Architecture: TypeAlias = Callable[[int, int], nn.Module]  # From the numbers of inputs and outputs.


def small_perceptron(inputs: int, outputs: int) -> nn.Module:
    return perceptron(inputs, HIDDEN_UNITS, HIDDEN_UNITS, outputs, leak=LEAK)


class Pair(nn.Module):
    """The generator, which `forward` runs, and the discriminator that trains it."""

    def __init__(self, columns: int, conditions: int, generator: Architecture) -> None:
        super().__init__()
        self.generator = generator(NOISE_COLUMNS + conditions, columns)
        self.discriminator = small_perceptron(columns + conditions, 1)

    def forward(self, noise: Tensor, given: Tensor) -> Tensor:
        return self.generator(torch.cat([noise, given], dim=1))

    def realness(self, rows: Tensor, given: Tensor) -> Tensor:
        """The log odds that each row is real."""
        return self.discriminator(torch.cat([rows, given], dim=1))

    def losses(self, real: Tensor, given: Tensor, closeness: float) -> Tensor:
        """Both players' losses. Each reaches only its own weights, so one step moves both."""
        made = self(2 * torch.rand(len(real), NOISE_COLUMNS, device=real.device) - 1, given)
        probe = real.clone().requires_grad_()
        verdict = self.realness(probe, given)
        (slope,) = torch.autograd.grad(verdict.sum(), probe, create_graph=True)
        told = softplus(-verdict) + softplus(self.realness(made.detach(), given))
        told = told + SLOPE_PENALTY * slope.square().sum(dim=1, keepdim=True)
        self.discriminator.requires_grad_(False)
        fooled = softplus(-self.realness(made, given))
        self.discriminator.requires_grad_(True)
        return (told + fooled).mean() + closeness * l1_loss(made, real)


@dataclass(frozen=True, eq=False)
class Gan:
    pair: Pair
    mean: Floats
    spread: Floats

    def generate(self, given: Floats, seed: int) -> Floats:
        """A new row for each row of conditions, from noise in (-1, 1)."""
        noise = np.random.default_rng(seed).uniform(-1, 1, (len(given), NOISE_COLUMNS))
        return self.mean + self.spread * predict(self.pair, noise, given)


def train_gan(
    real: Floats,
    given: Floats,
    steps: int,
    seed: int,
    closeness: float = 0.0,
    generator: Architecture = small_perceptron,
) -> Gan:
    """Learns to make rows like `real` [row, column] from `given` [row, condition].

    Conditions should be of about unit size; there may be none. `closeness` weights a pull of each
    made row towards the real one with its conditions, which steadies training on few rows.
    """
    mean, spread = real.mean(axis=0), real.std(axis=0)
    scaled = (real - mean) / np.where(spread > 0, spread, 1)
    epoch_rows = EPOCH_STEPS * BATCH_ROWS
    picks = np.tile(np.arange(len(real)), -(-epoch_rows // len(real)))
    trained = train(
        lambda: Pair(real.shape[1], given.shape[1], generator),
        lambda pair, rows, conditions: pair.losses(rows, conditions, closeness),
        (scaled[picks], given[picks]),
        Schedule(max(steps // EPOCH_STEPS, 1), BATCH_ROWS, 1e-3, epoch_rows, momentum=0.0),
        seed=seed,
        name="GAN",
    )
    return Gan(trained.net, mean, spread)
