"""An area's curves by the hour: its loss, its customers' loads, and their squares."""

from dataclasses import dataclass

import numpy as np

from taiqu.core.area import Area
from taiqu.core.arrays import Floats, Mask, ratio
from taiqu.core.grid import Grid, restep

LEAST_COVERED_SHARE = 0.9  # Of the customers' energy, by those who have curves.
LEAST_HEAD_SHARE = 0.5  # Of the head's curve.
SQUARED_CUSTOMERS = 48  # The largest get terms of their own in the technical loss.
LONGEST_LAG_HOURS = 8
TINY = 1e-9


@dataclass(frozen=True, eq=False)
class Hours:
    """Means over about an hour, as [..., day, hour]. Intervals with gaps count for less."""

    hour: Floats  # [hour]: its middle on the clock.
    weight: Floats  # The inverse of the loss's variance, up to a factor.
    loss_kw: Floats
    kw: Floats  # Each customer, and last their sum.
    shared: Floats  # The squared sum, and the sum of squares.
    own: Floats  # Each large customer's load times the sum; then each one's squared load.
    daily_squares: Floats  # [term, day]: `shared` and `own` as plain means of whole days.
    midnight: Floats  # [2, day + 1]: as each day turns, the load, and the sum of squared loads.
    lag_hours: float  # How much later the head's curve runs than its customers'.


def hours_of(area: Area, days: Mask, energy_kwh: Floats) -> Hours | None:
    """None unless the head and nearly all customers have curves."""
    role, power = area.meters.role, area.power()
    has_curve = np.isin(np.arange(len(role)), [row for c in power for row in c.rows.tolist()])
    covered_kwh = energy_kwh[has_curve[role == "customer"]].sum()
    if not has_curve[role == "head"].any() or covered_kwh <= LEAST_COVERED_SHARE * energy_kwh.sum():
        return None
    grid = area.grid(int(np.lcm.reduce([curves.grid.step_minutes for curves in power])))
    head_kw = _by_day(area, "head", grid, days).sum(axis=0)
    kw = _by_day(area, "customer", grid, days)
    if np.isnan(head_kw).mean() > 1 - LEAST_HEAD_SHARE or grid.per_day < 12:
        return None
    gap_variance = _fill(kw)
    sold_kw, squares = kw.sum(axis=0), np.square(kw)
    summed_squares = squares.sum(axis=0)
    lag = lag_of(np.nan_to_num(np.diff(head_kw.ravel())), np.diff(sold_kw.ravel()), grid)
    loss_kw = _earlier(head_kw.ravel(), lag).reshape(head_kw.shape) - sold_kw

    load_kw = np.where(np.isnan(head_kw) | (lag != 0), sold_kw, head_kw)

    # Noise grows with the load. Its size is read from the steps of the loss between intervals.
    noise = (1 + _relative(sold_kw**2) + _relative(summed_squares)) / 3
    steps = np.abs(np.diff(loss_kw / np.sqrt(noise)))
    unit = np.square(np.quantile(np.append(steps[steps > 0], TINY), 0.25) * 2.2) + TINY
    weight = np.where(np.isnan(loss_kw), 0, 1 / (noise + gap_variance / unit))

    size = max(n for n in range(1, max(60 // grid.step_minutes, 1) + 1) if grid.per_day % n == 0)
    blocks = weight.reshape(len(weight), -1, size)
    shares = ratio(blocks, blocks.sum(axis=2, keepdims=True), 0).astype(np.float32)

    def hourly(values: Floats) -> Floats:
        parts = values.reshape(*values.shape[:-1], -1, size)
        return sum(parts[..., part] * shares[..., part] for part in range(size))  # type: ignore[return-value]

    large = np.argsort(-energy_kwh, kind="stable")[:SQUARED_CUSTOMERS]
    terms = np.concatenate([[sold_kw**2, summed_squares], kw[large] * sold_kw, squares[large]])
    hourly_terms = hourly(terms)
    return Hours(
        hour=(np.arange(blocks.shape[1]) + 0.5) * size * grid.step_hours,
        weight=blocks.mean(axis=2),
        loss_kw=hourly(np.nan_to_num(loss_kw)),
        kw=np.concatenate([hourly(kw), hourly(sold_kw)[None]]),
        shared=hourly_terms[:2],
        own=hourly_terms[2:],
        daily_squares=terms.mean(axis=2),
        midnight=np.array([np.r_[a[:, 0], a[-1, -1]] for a in (load_kw, summed_squares)], float),
        lag_hours=lag * grid.step_hours,
    )


def head_swing(area: Area, days: Mask) -> Floats | None:
    """The variance of the head's curve within each day: a peaky day loses more in the lines."""
    steps = [c.grid for c in area.power() if (area.meters.role[c.rows] == "head").any()]
    if not steps:
        return None
    kw = _by_day(area, "head", steps[-1], days).sum(axis=0, keepdims=True)
    _fill(kw)
    return kw[0].var(axis=1).astype(float)


def _by_day(area: Area, role: str, grid: Grid, days: Mask) -> Floats:
    """[meter of this role, day, slot]: 0 while it is not listed, or if it has no curve."""
    chosen = area.meters.role == role
    kw = np.zeros((int(chosen.sum()), int(days.sum()), grid.per_day), np.float32)
    for curves in area.power():
        own = chosen[curves.rows]
        values = restep(curves.values[own], curves.grid, grid).astype(np.float32)
        kw[(np.cumsum(chosen) - 1)[curves.rows[own]]] = grid.to_days(values)[:, days]
    kw[~area.meters.listed[chosen][:, days]] = 0
    return kw


def _fill(kw: Floats) -> Floats:
    """Put each meter's usual load into its gaps. Gives the variance that this adds to their sum."""
    rows, days, slots = np.unravel_index(np.flatnonzero(np.isnan(kw)), kw.shape)
    kw[rows, days, slots] = 0
    counts = np.full((len(kw), kw.shape[2]), kw.shape[1])
    np.subtract.at(counts, (rows, slots), 1)
    usual = ratio(kw.sum(axis=1), counts, 0)
    variance = ratio(np.einsum("mds,mds->ms", kw, kw), counts, 0) - usual**2
    kw[rows, days, slots] = usual[rows, slots]
    added = np.bincount(days * kw.shape[2] + slots, variance.mean(axis=1)[rows], kw[0].size)
    return added.reshape(kw.shape[1:]).clip(0)


def _relative(values: Floats) -> Floats:
    return values / (values.mean() + TINY)


def _earlier(values: Floats, steps: int) -> Floats:
    moved = np.roll(values, -steps)
    moved[slice(len(moved) - steps, None) if steps >= 0 else slice(-steps)] = np.nan
    return moved


def lag_of(head: Floats, customers: Floats, grid: Grid) -> int:
    """The shift at which the head's rises and falls match its customers', if clearly not 0."""
    most = int(LONGEST_LAG_HOURS / grid.step_hours)
    match = np.correlate(np.pad(head, most), customers, "valid")
    clear = match.max() > max(
        2 * match[most], 0.5 * np.sqrt((head @ head) * (customers @ customers))
    )
    return int(match.argmax()) - most if clear else 0
