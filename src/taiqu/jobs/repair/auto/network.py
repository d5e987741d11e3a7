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

HIDDEN = (64, 32)
OWN_OUTPUTS = 4  # An offset, and the logs of the band's two halves and of the variance.
BATCH_ROWS = (128, 1024)  # A small sample gets as many steps, in smaller batches.
MOST_EPOCHS = 6
LEARNING_RATE = 4e-3
MUON_RATE = 6  # Times the learning rate.
WEIGHT_DECAY = 0.25
SAFE_REPEATS = 7
# A sample holds few long gaps, so corrections deep inside one are drawn towards 0.
DEEP_STEPS, DEEP_PENALTY = 8, 0.3
MUON_SMOOTHING = 0.05  # The newest gradient's share of the running mean.
WARM_UP_STEPS = 20
CACHED_CELLS = 1024  # Worked at a time, so that they stay in the processor's cache.
GATE = 0.2  # Keeps first steps small, as every candidate moves the mean.
CANDIDATE_REACH = 2  # Units.
SPREAD_WEIGHT = 0.05  # The mean matters most.
VARIANCE_FLOOR = 0.3
LOG_LIMIT = 9
STORED_DECIMALS = 4
HALF_TRUSTED_READINGS = 1000


def _inputs(candidates: Floats, covariates: Floats) -> Floats:
    """[input, cell], with long tails compressed."""
    inputs = np.concatenate([candidates, covariates])
    scale = np.abs(inputs)
    scale *= 0.5
    scale += 1
    return np.divide(inputs, np.sqrt(scale, out=scale), out=inputs)


def _damped(candidates: Floats) -> Floats:
    """Shrunk where most are far off, as errors in their weights cost more."""
    mean_square = np.einsum("ij,ij->j", candidates, candidates) / len(candidates)
    return candidates * (1 / np.sqrt(1 + mean_square / CANDIDATE_REACH**2))


def _blocks(cells: int) -> list[slice]:
    return [slice(start, start + CACHED_CELLS) for start in range(0, cells, CACHED_CELLS)]


def _training_rows(examples: TrainingSet) -> Floats:
    """[cell, column]: the inputs, the damped candidates, then target, weight and penalty."""
    penalty = DEEP_PENALTY * np.minimum(examples.depth / DEEP_STEPS, 1)
    last = np.array([examples.target, examples.weight, penalty], np.float32)
    columns = 2 * len(examples.candidates) + len(examples.covariates) + len(last)
    rows = np.empty((len(penalty), columns), np.float32)
    for cells in _blocks(len(rows)):
        candidates, covariates = examples.candidates[:, cells], examples.covariates[:, cells]
        parts = _inputs(candidates, covariates), _damped(candidates), last[:, cells]
        rows[cells] = np.concatenate(parts).T
    return rows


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
        layers = [layer.astype(float).round(STORED_DECIMALS).tolist() for layer in self.layers]
        return json.dumps(layers, separators=(",", ":")).encode()

    @staticmethod
    def from_bytes(content: bytes) -> "CorrectionNetwork":
        return CorrectionNetwork([np.array(layer, np.float32) for layer in json.loads(content)])

    def _forward(self, inputs: Floats) -> list[Floats]:
        """Each layer's [unit, cell]."""
        states = [inputs]
        for layer in self.layers:
            state = layer[:-1].T @ states[-1]
            state += layer[-1][:, None]
            states.append(state if layer is self.layers[-1] else state.clip(0, np.inf, state))
        return states

    def predict(self, candidates: Floats, covariates: Floats) -> Floats:
        """[4, cell]: the correction, the distances from it to P10 and P90, and its variance."""
        results = np.empty((OWN_OUTPUTS, candidates.shape[1]), np.float32)
        for cells in _blocks(results.shape[1]):
            some = candidates[:, cells]
            outputs = self._forward(_inputs(some, covariates[:, cells]))[-1]
            results[0, cells], results[1:, cells] = _mean_and_spreads(outputs, _damped(some))
        return results

    def _gradients(
        self, inputs: Floats, candidates: Floats, target: Floats, weight: Floats, penalty: Floats
    ) -> list[Floats]:
        """Of the mean's squared error, the band's pinball loss and the variance's deviance."""
        states = self._forward(inputs)
        mean, (below, above, variance) = _mean_and_spreads(states[-1], candidates)
        error = target - mean
        slope = np.empty_like(states[-1])
        # Noisy cells count less. No weight depends on the error, which would bias the mean.
        slope[0] = (penalty * mean - error) * weight / np.sqrt(variance + VARIANCE_FLOOR)
        slope[1] = (0.1 - (error < -below)) * (3 * SPREAD_WEIGHT)
        slope[2] = (0.1 - (error > above)) * (3 * SPREAD_WEIGHT)
        slope[3] = np.maximum(1 - error**2 / variance, -30) * (SPREAD_WEIGHT / 2)
        np.multiply(candidates, GATE * slope[0], out=slope[OWN_OUTPUTS:])
        ones = np.ones(len(target), slope.dtype)
        gradients: list[Floats] = []
        for layer, state in zip(self.layers[::-1], states[-2::-1], strict=True):
            gradients.append(np.vstack([state @ slope.T, slope @ ones]))
            if state is not inputs:
                slope = layer[:-1] @ slope
                slope *= state > 0
        return gradients[::-1]

    def train(self, examples: TrainingSet, rng: np.random.Generator, steps: int) -> None:
        """Muon for the hidden layers and Adam for the last, at a rate that falls to zero."""
        rows, inputs = _training_rows(examples), len(self.layers[0]) - 1
        cells = len(rows)
        epochs = min(-(-steps * BATCH_ROWS[1] // cells), MOST_EPOCHS)
        order = np.concatenate([rng.permutation(cells) for _ in range(epochs)])
        size = int(np.clip(len(order) // steps, *BATCH_ROWS))
        batches = order[: min(len(order) // size, steps) * size].reshape(-1, size)
        # The more often a reading comes up, the easier it is to overfit.
        decay = WEIGHT_DECAY * max(batches.size / examples.readings / SAFE_REPEATS, 1)
        means = [np.zeros_like(layer) for layer in self.layers]
        square = np.zeros_like(self.layers[-1])
        for done, picks in enumerate(batches):
            rate = LEARNING_RATE * min(1 - done / len(batches), (done + 1) / WARM_UP_STEPS)
            batch = rows.take(picks, axis=0).T
            gradients = self._gradients(batch[:inputs], batch[inputs:-3], *batch[-3:])
            for layer, gradient, mean in zip(self.layers, gradients, means, strict=True):
                if layer is self.layers[-1]:
                    mean += 0.1 * (gradient - mean)
                    square += max(0.005, 1 / (done + 1)) * (gradient * gradient + 1e-6 - square)
                    change: Floats = mean / np.sqrt(square)
                else:
                    mean += MUON_SMOOTHING * (gradient - mean)
                    change = MUON_RATE * _orthogonal(mean + MUON_SMOOTHING * gradient)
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
    if matrix.shape[0] < matrix.shape[1]:
        return _orthogonal(matrix.T).T
    matrix = matrix / (np.linalg.norm(matrix) + 1e-7)
    for _ in range(4):
        gram = matrix.T.copy() @ matrix  # NumPy's symmetric product is slower at this size.
        matrix = 3.4445 * matrix + matrix @ (2.0315 * gram @ gram - 4.775 * gram)
    return matrix


def _mean_and_spreads(outputs: Floats, candidates: Floats) -> tuple[Floats, Floats]:
    mean = outputs[0] + GATE * np.einsum("ij,ij->j", outputs[OWN_OUTPUTS:], candidates)
    return mean, np.exp(outputs[1:OWN_OUTPUTS].clip(-LOG_LIMIT, LOG_LIMIT))
