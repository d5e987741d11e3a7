"""Each series' departure from its profile, as a ridge on all other series at the same time."""

from dataclasses import dataclass

import numpy as np

from taiqu.core.arrays import Floats, Ints, Mask

SLOW_HOURS = 3


def moving_mean(table: Floats, width: int) -> Floats:
    """[series, time]: centred means of an odd width. The end values stand in beyond the ends."""
    length, start = table.shape[1], 0
    sums = np.pad(table, ((0, 0), (width // 2, width // 2)), mode="edge")
    total = np.zeros_like(table)
    for bit in range(width.bit_length()):  # `sums` are those of 2 ** bit values.
        if bit:
            sums = sums[:, : -(1 << bit - 1)] + sums[:, 1 << bit - 1 :]
        if width >> bit & 1:
            total += sums[:, start : start + length]
            start += 1 << bit
    total /= width
    return total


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
    # Targets with equally many excluded series are solved together. A block has the rows of
    # `vectors` for the target and then for those series.
    others, blocks = excluded[targets] & (targets[:, None] != np.arange(count)), []
    lengths = others.sum(axis=1)
    for length in np.flatnonzero(np.bincount(lengths)):
        alike = np.flatnonzero(lengths == length)
        series_left_out = np.nonzero(others[alike])[1].reshape(len(alike), length)
        blocks.append((alike, vectors[np.column_stack([targets[alike], series_left_out])]))

    def solve(penalty: Floats) -> tuple[Floats, Floats]:
        """The weights, negated and in the eigenvectors' terms, and the variance left."""
        weights, unexplained = np.zeros((len(targets), count)), np.zeros(len(targets))
        for alike, block in blocks:
            scaled = block / (eigenvalues.clip(0) + penalty[alike, None])[:, None]
            inverse = np.linalg.inv(scaled @ block.mT)[:, :1]
            weights[alike] = (inverse @ scaled)[:, 0]
            unexplained[alike] = inverse[:, 0, 0] - penalty[alike]
        return weights, unexplained

    terms_per_sample = count / samples
    unexplained = (
        solve(np.full(len(targets), 0.01 * terms_per_sample + 1e-5))[1]
        / max(1 - terms_per_sample, 0.1)
    ).clip(0, 0.97)
    weights, _ = solve(terms_per_sample * unexplained / (1 - unexplained) + 1e-5)
    weights = -weights @ vectors.T * ~excluded[targets]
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
        slow = moving_mean(departures, width)
        quick, length = departures - slow, departures.shape[1]
        thinned = np.ascontiguousarray(slow[:, :: max(width // 3, 1)])
        of_slow = ridge_weights(thinned, excluded, targets, length / width / 3)
        of_quick = ridge_weights(np.diff(departures), excluded, targets, length / 3)
        peers = Peers(of_slow[0], of_quick[0], np.stack([of_slow[1], of_quick[1]], axis=1))
        return peers, peers.slow @ slow + peers.quick @ quick
