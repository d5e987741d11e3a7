"""A small perceptron that weighs the candidate estimates of a gap, and gives their band.

It is written in NumPy because it predicts many times faster than boosted trees, needs no extra,
and learns the mean, P10, P90 and variance together.
"""

import json
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from taiqu.core.arrays import Floats
from taiqu.jobs.repair.auto.training import TrainingSet

HIDDEN = (96, 48)
OWN_OUTPUTS = 4  # An offset, and the logs of the band's two halves and of the variance.
STEPS = 1400  # A small sample gets as many, in smaller batches.
BATCH_ROWS = (128, 512)
MOST_EPOCHS = 6
MOST_ROWS = 720_000  # Over all epochs.
LEARNING_RATE = 4e-3
MUON_RATE = 6  # Times the learning rate.
WEIGHT_DECAY = 0.5
SAFE_REPEATS = 7
# A sample holds few long gaps, so corrections deep inside one are drawn towards 0.
DEEP_STEPS, DEEP_PENALTY = 8, 0.5
GATE = 0.2  # Keeps first steps small, as every candidate moves the mean.
CANDIDATE_REACH = 2  # Units.
SPREAD_WEIGHT = 0.1  # The mean matters most.
VARIANCE_FLOOR = 0.3
LOG_LIMIT = 9
HALF_TRUSTED_READINGS = 1000


def _inputs(candidates: Floats, covariates: Floats) -> Floats:
    """[cell, input], with long tails compressed."""
    inputs = np.concatenate([candidates, covariates])
    return (inputs / np.sqrt(1 + np.abs(inputs) * np.float32(0.5))).T


def _damped(candidates: Floats) -> Floats:
    """[cell, candidate]. Shrunk where most are far off, as errors in their weights cost more."""
    mean_square = np.mean(candidates * candidates, axis=0)
    return (candidates / np.sqrt(1 + mean_square / CANDIDATE_REACH**2)).T


@dataclass(frozen=True, eq=False)
class CorrectionNetwork:
    layers: list[Floats]  # Each [input + 1, output]; the last row is the bias.

    @staticmethod
    def untrained(
        candidates: int, covariates: int, rng: np.random.Generator
    ) -> "CorrectionNetwork":
        """One that leaves the Gaussian estimate as it is, with a band of one unit each way."""
        widths = (candidates + covariates, *HIDDEN, OWN_OUTPUTS + candidates)
        layers = [
            (rng.standard_normal((inputs + 1, outputs)) / np.sqrt(inputs)).astype(np.float32)
            for inputs, outputs in pairwise(widths)
        ]
        layers[-1][:] = 0
        return CorrectionNetwork(layers)

    def to_bytes(self) -> bytes:
        return json.dumps([layer.tolist() for layer in self.layers]).encode()

    @staticmethod
    def from_bytes(content: bytes) -> "CorrectionNetwork":
        return CorrectionNetwork([np.array(layer, np.float32) for layer in json.loads(content)])

    def _forward(self, inputs: Floats) -> list[Floats]:
        states = [inputs]
        for layer in self.layers:
            state = states[-1] @ layer[:-1]
            state += layer[-1]
            states.append(state if layer is self.layers[-1] else np.maximum(state, 0, out=state))
        return states

    def predict(
        self, candidates: Floats, covariates: Floats
    ) -> tuple[Floats, Floats, Floats, Floats]:
        """The correction, the distances from it to P10 and P90, and its variance."""
        outputs = self._forward(_inputs(candidates, covariates))[-1]
        mean, spreads = _mean_and_spreads(outputs, _damped(candidates))
        return mean, spreads[:, 0], spreads[:, 1], spreads[:, 2]

    def _gradients(
        self, inputs: Floats, candidates: Floats, target: Floats, weight: Floats, penalty: Floats
    ) -> list[Floats]:
        """Of the mean's squared error, the band's pinball loss and the variance's deviance."""
        states = self._forward(inputs)
        mean, spreads = _mean_and_spreads(states[-1], candidates)
        error = target - mean
        slope = np.empty_like(states[-1])
        # Noisy cells count less. No weight depends on the error, which would bias the mean.
        mean_slope = (penalty * mean - error) * weight / np.sqrt(spreads[:, 2] + VARIANCE_FLOOR)
        slope[:, 0] = mean_slope
        slope[:, 1] = (0.1 - (error < -spreads[:, 0])) * (3 * SPREAD_WEIGHT)
        slope[:, 2] = (0.1 - (error > spreads[:, 1])) * (3 * SPREAD_WEIGHT)
        slope[:, 3] = (1 - error**2 / spreads[:, 2]).clip(-30) * (SPREAD_WEIGHT / 2)
        slope[:, OWN_OUTPUTS:] = candidates * (GATE * mean_slope)[:, None]
        gradients = []
        for layer, state in zip(self.layers[::-1], states[-2::-1], strict=True):
            gradients.append(np.vstack([state.T @ slope, slope.sum(axis=0)]))
            if state is not inputs:
                slope = (slope @ layer[:-1].T) * (state > 0)
        return gradients[::-1]

    def train(self, examples: TrainingSet, rng: np.random.Generator) -> None:
        """Muon for the hidden layers and Adam for the last, at a rate that falls to zero."""
        inputs = np.ascontiguousarray(_inputs(examples.candidates, examples.covariates))
        penalty = DEEP_PENALTY * np.minimum(examples.depth / DEEP_STEPS, 1)
        columns = (_damped(examples.candidates), examples.target, examples.weight, penalty)
        rows = [inputs, *(np.ascontiguousarray(each, np.float32) for each in columns)]
        epochs = [rng.permutation(len(inputs)) for _ in range(MOST_EPOCHS)]
        order = np.concatenate(epochs)[:MOST_ROWS]
        size = int(np.clip(len(order) // STEPS, *BATCH_ROWS))
        # The more often a reading comes up, the easier it is to overfit.
        decay = WEIGHT_DECAY * max(len(order) / examples.readings / SAFE_REPEATS, 1)
        batches = order[: len(order) // size * size].reshape(-1, size)
        means = [np.zeros_like(layer) for layer in self.layers]
        square = np.zeros_like(self.layers[-1])
        for done, picks in enumerate(batches):
            rate = LEARNING_RATE * min(1 - done / len(batches), (done + 1) / 100)
            gradients = self._gradients(*(each[picks] for each in rows))
            for layer, gradient, mean in zip(self.layers, gradients, means, strict=True):
                if layer is self.layers[-1]:
                    mean += 0.1 * (gradient - mean)
                    square += max(0.005, 1 / (done + 1)) * (gradient * gradient + 1e-6 - square)
                    change: Floats = mean / np.sqrt(square)
                else:
                    mean += 0.05 * (gradient - mean)
                    change = MUON_RATE * _orthogonal(mean + 0.05 * gradient)
                layer -= rate * (change + decay * layer)

    def shrink_corrections(self, readings: int) -> None:
        """What a network learns from a few hundred readings is mostly their noise."""
        share = readings / (readings + HALF_TRUSTED_READINGS)
        self.layers[-1][:, 0] *= share
        self.layers[-1][:, OWN_OUTPUTS:] *= share


def _orthogonal(matrix: Floats) -> Floats:
    """With its singular values brought near 1, by Newton-Schulz steps.

    The candidates are much alike. Without this, what tells them apart is learnt last.
    """
    matrix = matrix / (np.linalg.norm(matrix) + 1e-7)
    for _ in range(4):
        gram = matrix.T @ matrix
        matrix = 3.4445 * matrix + matrix @ (2.0315 * gram @ gram - 4.775 * gram)
    return matrix


def _mean_and_spreads(outputs: Floats, candidates: Floats) -> tuple[Floats, Floats]:
    mean = outputs[:, 0] + GATE * np.vecdot(outputs[:, OWN_OUTPUTS:], candidates)
    return mean, np.exp(outputs[:, 1:OWN_OUTPUTS].clip(-LOG_LIMIT, LOG_LIMIT))
