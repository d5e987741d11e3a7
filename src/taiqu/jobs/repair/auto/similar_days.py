"""Days that resemble each other, as the area's other meters show it.

Weather, holidays and switching signals move many meters at once. A ridge of each day on the other
days, over all meters, finds the days that a gap's day is like without naming the cause.
"""

import numpy as np

from taiqu.core.arrays import Floats, Ints

FOLDS = 4
PARTS = 8  # Of a day. Each has its own weights, drawn towards the whole day's.
POOLING = 0.5
PENALTY = 6
EVEN_SHARE = 0.3  # Spread over all days, before negative weights are cut off.
TINY_WEIGHT = 1e-4


def similar_day_profile(values: Floats, known: Floats, like: Floats, meter: Ints) -> Floats:
    """A profile [series, day, slot] from arrays of that shape; `like` stands in for gaps.

    A meter's weights never come from its own readings, or they would fit its noise.
    """
    count, days, per_day = values.shape
    parts, other = int(np.gcd(per_day, PARTS)), 1 - np.eye(days)
    whole = values + like * (1 - known)
    whole -= whole.mean(axis=1, keepdims=True)
    flat = whole.reshape(count, -1)
    flat /= np.sqrt(np.vecdot(flat, flat) / flat.shape[1])[:, None] + 1e-3

    def cut(table: Floats, rows: Ints) -> Floats:
        """[part, day, series × slot of the part]"""
        split = table[rows].reshape(len(rows), days, parts, per_day // parts)
        return split.transpose(2, 1, 0, 3).reshape(parts, days, -1)

    fold = meter % FOLDS
    folds = [np.flatnonzero(fold == number) for number in np.unique(fold)]
    grams = np.array([(part := cut(whole, rows)) @ part.mT for rows in folds], float)
    grams = grams.sum(axis=0) - grams
    grams += POOLING * grams.mean(axis=1, keepdims=True)
    size = np.trace(grams, axis1=2, axis2=3)[..., None, None] / days
    precision = np.linalg.inv(grams + (PENALTY * size + 1) * np.eye(days))
    ridge = -precision / precision.diagonal(axis1=2, axis2=3)[..., None]
    weights = (((ridge + EVEN_SHARE / days).clip(0) + TINY_WEIGHT) * other).astype(values.dtype)
    profile = np.empty_like(values)
    for rows, fold_weights in zip(folds, weights, strict=True):
        means = fold_weights @ cut(values, rows) / (fold_weights @ cut(known, rows) + TINY_WEIGHT)
        profile[rows] = (
            means.reshape(parts, days, len(rows), -1)
            .transpose(2, 1, 0, 3)
            .reshape(-1, days, per_day)
        )
    return profile
