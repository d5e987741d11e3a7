"""Random shapes that the parts of the simulation share."""

import numpy as np

from taiqu.core.arrays import Floats


def smooth_noise(random: np.random.Generator, shape: tuple[int, ...], memory: int) -> Floats:
    """A moving average of white noise over `memory` steps of the last axis, of unit variance."""
    white = random.random((*shape[:-1], shape[-1] + memory), np.float32) - 0.5
    sums = white.cumsum(axis=-1)
    return (sums[..., memory:] - sums[..., :-memory]) * (12 / memory) ** 0.5


def bell_curve(x: Floats, centre: float, width: float) -> Floats:
    return np.exp(-0.5 * ((x - centre) / width) ** 2)
