"""Tables of [day, hour]: to and from a finer step, and means over nearby hours."""

from functools import cache

import numpy as np

from taiqu.core.arrays import Floats

HOURS = np.arange(24, dtype=np.float32) + 0.5


@cache
def _overlap(per_day: int) -> Floats:
    """[slot, hour]: the share of each hour that a slot covers."""
    edges, hours = np.linspace(0, 24, per_day + 1)[:, None], np.arange(24)
    shares = np.minimum(edges[1:], hours + 1) - np.maximum(edges[:-1], hours)
    return shares.clip(0).round(6).astype(np.float32)


def hourly(table: Floats) -> Floats:
    """[day, slot] as [day, hour]: the mean of what is known of each hour."""
    gaps, shares = np.isnan(table), _overlap(table.shape[1])
    values = table.astype(np.float32)
    values[gaps] = 0
    with np.errstate(invalid="ignore"):
        return (values @ shares) / ((~gaps).astype(np.float32) @ shares)


@cache
def spreading(per_day: int) -> Floats:
    """[hour, slot]: gives the smoothest curve that has the hours' means."""
    shares, bends = _overlap(per_day).astype(float), np.diff(np.eye(per_day), 2, axis=0)
    stiffness = 1e-6 * (per_day / 24) ** 3
    curves = np.linalg.solve(shares @ shares.T + stiffness * bends.T @ bends, shares)
    return curves.T.astype(np.float32)


@cache
def smoothing(width_hours: float, per_day: int = 24) -> Floats:
    """[hour, slot]: a bell-weighted mean of the nearby hours of the same day."""
    middles = (np.arange(per_day) + 0.5) * 24 / per_day
    bells = np.exp(-0.5 * ((HOURS[:, None] - middles) / width_hours) ** 2).clip(1e-12)
    return (bells / bells.sum(axis=0)).astype(np.float32)


def lagging(values: Floats, half_life_hours: int) -> Floats:
    """A running mean over the hours before: walls and water tanks warm up slowly."""
    weights = 0.5 ** (np.arange(6 * half_life_hours, dtype=np.float32) / half_life_hours)
    padded = np.r_[np.full(len(weights) - 1, values[0].mean(), np.float32), values.ravel()]
    return np.convolve(padded, weights / weights.sum(), "valid").reshape(values.shape)


def level(table: Floats) -> Floats:
    """[day, 1]: each day's mean."""
    return table @ _even_weights(table.shape[1])  # Far quicker than `mean` over short rows.


@cache
def _even_weights(count: int) -> Floats:
    return np.full((count, 1), 1 / count, np.float32)
