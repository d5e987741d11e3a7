"""A Gaussian radial basis network with a linear output, on differences or on the load itself.

Duan, Xiang, Wu, Lu, Li and Sun. As with the paper's goal of 0.001, every window is a centre.
"""

import numpy as np

from taiqu.core.arrays import Floats
from taiqu.jobs.forecast.papers.windows import WindowForecast, Windows

SPREADS = (0.75, 1.5, 3, 6)  # Times the usual distance between windows.
PENALTIES = np.array([0.001, 0.01, 0.03, 0.1, 0.3, 1, 3])
DAY_TYPE_WEIGHT = 0.5


def activations(inputs: Floats, spread: float) -> Floats:
    """[window, centre]: exp(-|x - c|² / 2 spread²)."""
    sizes = (inputs * inputs).sum(axis=1)
    return np.exp(-(sizes[:, None] + sizes - 2 * inputs @ inputs.T).clip(0) / (2 * spread**2))


def responses(hidden: Floats, outputs: Floats, penalties: Floats) -> Floats:
    """[penalty, later window, point], from a ridge output layer fitted on the first windows."""
    count, mean = len(outputs), outputs.mean(axis=0)
    strengths, vectors = np.linalg.eigh(hidden[:count, :count])
    shrunk = hidden[count:, :count] @ vectors / (strengths + penalties[:, None, None])
    return mean + shrunk @ (vectors.T @ (outputs - mean))


class Rbf(WindowForecast):
    def network(self, windows: Windows) -> Floats:
        usual = np.sqrt(2 * windows.inputs.var(axis=0).sum()) or 1
        inputs = np.c_[windows.inputs / usual, DAY_TYPE_WEIGHT * windows.day_types]
        layers = [activations(inputs, spread) for spread in SPREADS]
        training, held_out = np.split(windows.outputs, [windows.training])
        tried = np.array([responses(hidden, training, PENALTIES)[:, :-1] for hidden in layers])
        errors = np.abs(windows.decode(tried - held_out)).mean(axis=(2, 3))
        spread, penalty = np.unravel_index(errors.argmin(), errors.shape)
        final = responses(layers[spread], windows.outputs, PENALTIES[[penalty]])[0]
        return np.r_[tried[spread, penalty], final]


class DiffRbf(Rbf):
    """The paper takes differences of the inputs too, which hides the load's level from it."""

    differenced_outputs = True

    @property
    def differenced_inputs(self) -> bool:
        return self.settings.forecast.diff_rbf_inputs == "differences"
