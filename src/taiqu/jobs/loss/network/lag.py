"""How far meters' clocks are from one another, judged by their curves."""

from dataclasses import replace

import numpy as np

from taiqu.core.area import Area
from taiqu.core.arrays import Floats, ratio
from taiqu.core.grid import Grid
from taiqu.core.memo import once_per_area
from taiqu.jobs.loss.network.curves import Loads, has_customer_curves, loads_of
from taiqu.stats.matrices import symmetric_inverse

LEAST_DAYS = 7  # Of times at which the head was read.
LEAST_COVERED_SHARE = 0.8  # Of the customers' energy, by their measured curves.
MOST_HEAD_RATIO = 2.5
LONGEST_LAG_HOURS = 8
LEAST_SLIP = 0.03  # Of an interval.
SUSPECT_Z, CLEAR_Z = 4, 7
SPIKE_QUANTILES = 3  # A loss beyond this many times its 99th percentile is clipped.


@once_per_area
def aligned_loads(area: Area) -> Loads | None:
    """The curves without the head's lag or the customers' smaller slips.

    None unless the head and most customers have a week of curves, and roughly agree.
    """
    if not has_customer_curves(area) or not _comparable(loads := loads_of(area)):
        return None
    head_kw, sold_kw = loads.head_kw, loads.kw.sum(axis=0)
    if lag := clock_lag(np.nan_to_num(np.diff(head_kw)), np.diff(sold_kw), loads.grid):
        head_kw = earlier(head_kw, lag)
    kw = aligned(loads.kw, clock_slips(loads.kw, head_kw - sold_kw))
    return replace(loads, kw=kw, head_kw=head_kw, lag_hours=lag * loads.grid.step_hours)


def _comparable(loads: Loads) -> bool:
    """A head that is wrong by a multiple, or reversed, is left to the diagnosis."""
    read = ~np.isnan(loads.head_kw)
    if read.sum() < LEAST_DAYS * loads.grid.per_day or loads.covered_share < LEAST_COVERED_SHARE:
        return False
    sold_kw = loads.kw.sum(axis=0)[read]
    slope = loads.head_kw[read] @ sold_kw / (sold_kw @ sold_kw + 1e-12)
    return bool(1 / MOST_HEAD_RATIO < slope < MOST_HEAD_RATIO)


def clock_lag(head: Floats, customers: Floats, grid: Grid) -> int:
    """The intervals by which the head's curve runs later than its customers'.

    Both arguments are changes from one interval to the next, with 0 in gaps. The lag is the peak
    of their cross-correlation, and 0 unless that peak is above 0.5 and twice the value at no lag.
    """
    most = int(LONGEST_LAG_HOURS / grid.step_hours)
    match = np.correlate(np.pad(head, most), customers, "valid")
    clear = match.max() > max(
        2 * match[most], 0.5 * np.sqrt((head @ head) * (customers @ customers))
    )
    return int(match.argmax()) - most if clear else 0


def clock_slips(kw: Floats, loss_kw: Floats) -> Floats:
    """The share of an interval by which each customer's curve runs later than the head's.

    A curve that is late by s leaves s × its slope in the loss, so the loss is regressed on all
    curves' central differences. A slip that is not clearly its own is that of the majority.

    Parameters
    ----------
    kw : [customer, time], without gaps.
    loss_kw : [time], the head's curve less the customers'; NaN in gaps.

    Returns
    -------
    [customer], from -1 to 1.

    >>> true = np.random.default_rng(0).gamma(1, 1, (3, 2000))
    >>> shown = np.array([true[0], true[1], np.roll(true[2], 1)])
    >>> clock_slips(shown, true.sum(axis=0) - shown.sum(axis=0)).round(1)
    array([0., 0., 1.])
    """
    # Both sides are differenced once more, which takes out most of the loss in the lines.
    loss, steps = np.diff(loss_kw[1:-1]), np.diff(kw.astype(np.float32, copy=False))
    known = ~np.isnan(loss)
    slopes = steps[:, 2:] - steps[:, :-2]
    slopes *= known / np.float32(2)
    sizes = np.sort(np.abs(loss[known]))
    limit = SPIKE_QUANTILES * sizes[int(0.99 * (len(sizes) - 1))]
    loss = np.where(known, loss, 0).clip(-limit, limit).astype(np.float32)
    products, squares = slopes @ loss, np.square(slopes)
    # Most areas have no slip. A score test of each curve alone, and of their sum, tells them.
    scores = np.append(products, products.sum())
    variances = np.append(squares @ loss**2, np.square(slopes.sum(axis=0) * loss).sum())
    if (scores**2 <= SUSPECT_Z**2 * variances).all():
        return np.zeros(len(kw))
    covariance = symmetric_inverse((slopes @ slopes.T).astype(float) + 1e-3 * np.eye(len(kw)))
    slips = covariance @ products
    residual = loss - slips.astype(np.float32) @ slopes
    noise = ratio(squares @ residual**2, squares.sum(axis=1), 1)
    sd = np.sqrt(noise * np.diag(covariance)) + 1e-9
    usual = np.quantile(slips, 0.5, weights=1 / sd, method="inverted_cdf")
    usual *= abs(usual) > max(LEAST_SLIP, CLEAR_Z / np.sqrt(np.sum(sd**-2)))
    own = np.abs(slips - usual) > np.maximum(CLEAR_Z * sd, LEAST_SLIP)
    return np.where(own, slips, usual).clip(-1, 1) + 0


def earlier(values: Floats, steps: int) -> Floats:
    """[..., time] moved earlier by so many intervals, or later if negative, with NaN at the end."""
    moved = np.roll(values, -steps, axis=-1)
    moved[..., slice(moved.shape[-1] - steps, None) if steps >= 0 else slice(-steps)] = np.nan
    return moved


def aligned(kw: Floats, slips: Floats) -> Floats:
    """Curves [customer, time] moved earlier by their slips, by linear interpolation."""
    moved = kw.copy() if slips.any() else kw
    for row in np.flatnonzero(slips):
        moved[row] += abs(slips[row]) * (np.roll(kw[row], -int(np.sign(slips[row]))) - kw[row])
    return moved
