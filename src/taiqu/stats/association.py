"""How closely series go together. Time is the last axis, and gaps (NaN) are passed over."""

import numpy as np

from taiqu.core.arrays import Floats, ratio

FEWEST_PAIRS = 3  # Any two points lie on a line.


def unit_scaled(series: Floats) -> Floats:
    """Each series from 0 at its least value to 1 at its greatest; all 0 if it never changes."""
    least = np.fmin.reduce(series, axis=-1, keepdims=True, initial=np.nan)
    width = np.fmax.reduce(series, axis=-1, keepdims=True, initial=np.nan) - least
    return (series - least) / np.where(width > 0, width, 1)


def pearson(reference: Floats, series: Floats) -> Floats:
    """Pearson's r of `reference` [time] with each of `series` [row, time], where both are known.

    The two broadcast. NaN where either never changes, or with under three pairs.
    """
    known = ~(np.isnan(reference) | np.isnan(series))
    pairs = known.sum(axis=-1, keepdims=True)

    def centred(values: Floats) -> Floats:
        # Scaling first makes a constant series exactly zero, with no rounding left to correlate.
        values = np.nan_to_num(unit_scaled(np.where(known, values, np.nan)))
        return np.where(known, values - ratio(values.sum(axis=-1, keepdims=True), pairs, 0), 0)

    x, y = centred(reference), centred(series)
    r = ratio((x * y).sum(axis=-1), np.sqrt((x * x).sum(axis=-1) * (y * y).sum(axis=-1)))
    return np.where(pairs[..., 0] >= FEWEST_PAIRS, r.clip(-1, 1), np.nan)


def entropy_weights(series: Floats) -> Floats:
    """A weight for each of `series` [row, time], summing to 1; equal if none ever changes.

    With p a unit-scaled series' shares of its own sum, e = -Σ p ln p / ln n, and the weight is in
    proportion to 1 - e. A series that never changes tells nothing and gets 0.
    """
    scaled, counts = np.nan_to_num(unit_scaled(series)), (~np.isnan(series)).sum(axis=-1)
    totals = scaled.sum(axis=-1, keepdims=True)
    shares = ratio(scaled, totals, 0)
    entropy = -(shares * np.log(np.where(shares > 0, shares, 1))).sum(axis=-1)
    spread = np.where(totals[..., 0] > 0, 1 - entropy / np.log(counts.clip(2)), 0)
    return ratio(spread, spread.sum(axis=-1, keepdims=True), 1 / max(spread.shape[-1], 1))


def grey_grades(reference: Floats, series: Floats, resolution: float = 0.5) -> Floats:
    """Deng's grey relational grade of each of `series` [row, time] to `reference` [time].

    With Δ the distance between the unit-scaled series, it is the mean of
    (Δmin + r Δmax) / (Δ + r Δmax), where r is `resolution` and the extremes are over all rows and
    times. NaN for a row that is never known together with the reference.
    """
    apart = np.abs(unit_scaled(series) - unit_scaled(reference))
    least = np.fmin.reduce(apart, axis=None, initial=np.nan)
    slack = resolution * np.fmax.reduce(apart, axis=None, initial=np.nan)
    closeness = ratio(np.asarray(least + slack), apart + slack, 1)
    return ratio(np.nansum(closeness, axis=-1), (~np.isnan(apart)).sum(axis=-1))
