"""Random shapes that the parts of the simulation share."""

import numpy as np

from taiqu.core.arrays import Floats


def wander(random: np.random.Generator, shape: tuple[int, ...], memory: int) -> Floats:
    """Bell-shaped noise of unit variance whose last axis forgets after `memory` steps."""
    white = random.random((*shape[:-1], shape[-1] + memory), np.float32) - 0.5
    sums = white.cumsum(axis=-1)
    return (sums[..., memory:] - sums[..., :-memory]) * (12 / memory) ** 0.5


def bump(x: Floats, centre: float, width: float) -> Floats:
    return np.exp(-0.5 * ((x - centre) / width) ** 2)
