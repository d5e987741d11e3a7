"""Each series' departure from its profile, as a ridge on all other series at the same time."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import uniform_filter1d

from taiqu.core.arrays import Floats, Ints, Mask

SLOW_HOURS = 3


def ridge_weights(
    series: Floats, excluded: Mask, targets: Ints, samples: float
) -> tuple[Floats, Floats]:
    """[target, source] weights that are 0 where `excluded`, and the share of variance explained.

    One eigendecomposition serves every target. A target that the others explain badly is shrunk
    hard, as a Gaussian prior on its weights would have it.
    """
    gram = (series @ series.T).astype(float)
    size = np.sqrt(gram.diagonal()) + 1e-6
    eigenvalues, vectors = np.linalg.eigh(gram / np.outer(size, size))
    count = len(series)
    # Each target first, then the other series that are excluded for it.
    order = np.argsort(~excluded * 2 + ~np.eye(count, dtype=bool), axis=1, kind="stable")[targets]
    lengths = excluded[targets].sum(axis=1)

    def solve(penalty: Floats) -> tuple[Floats, Floats]:
        weights, unexplained = np.zeros((len(targets), count)), np.zeros(len(targets))
        for length in np.unique(lengths):
            alike = np.flatnonzero(lengths == length)
            block = vectors[order[alike, :length]]
            scaled = block / (eigenvalues.clip(0) + penalty[alike, None])[:, None]
            inverse = np.linalg.inv(scaled @ block.transpose(0, 2, 1))[:, :1]
            weights[alike] = -(inverse @ scaled)[:, 0] @ vectors.T
            unexplained[alike] = inverse[:, 0, 0] - penalty[alike]
        return weights * ~excluded[targets], unexplained

    terms_per_sample = count / samples
    unexplained = (
        solve(np.full(len(targets), 0.01 * terms_per_sample + 1e-5))[1]
        / max(1 - terms_per_sample, 0.1)
    ).clip(0, 0.97)
    weights, _ = solve(terms_per_sample * unexplained / (1 - unexplained) + 1e-5)
    return (weights * size[targets, None] / size).astype(series.dtype), 1 - unexplained


@dataclass(frozen=True, eq=False)
class Peers:
    """Slow swings, as from weather, and quick steps, as from switching, are weighted apart."""

    slow: Floats  # [target, source]
    quick: Floats
    explained: Floats  # [target, 2]: slow, quick.

    @staticmethod
    def of(
        departures: Floats, excluded: Mask, step_hours: float, targets: Ints
    ) -> tuple["Peers", Floats]:
        """The weights, and what they say of each cell."""
        width = max(int(SLOW_HOURS / step_hours) | 1, 3)
        slow = uniform_filter1d(departures, width, axis=1, mode="nearest")
        quick, length = departures - slow, departures.shape[1]
        thinned = np.ascontiguousarray(slow[:, :: max(width // 3, 1)])
        of_slow = ridge_weights(thinned, excluded, targets, length / width / 3)
        of_quick = ridge_weights(np.diff(departures), excluded, targets, length / 3)
        peers = Peers(of_slow[0], of_quick[0], np.stack([of_slow[1], of_quick[1]], axis=1))
        return peers, peers.slow @ slow + peers.quick @ quick
