"""What the head meter says of the gaps: its power is its customers' sum, plus a fitted loss."""

import numpy as np

from taiqu.core.arrays import Floats, Mask, ratio
from taiqu.core.calendar import Days
from taiqu.core.fill import like_day_weights
from taiqu.core.grid import Grid, restep
from taiqu.jobs.repair.reconcile.power import FilledPower
from taiqu.jobs.repair.reconcile.sums import SumConstraints, totals
from taiqu.stats.ridge import fit_ridge

FEWEST_STEPS = 24
BEST_ACCURACY = 5e-4  # No head meter is trusted beyond this share of its reading.
FIRST_ACCURACY = 0.002  # Where the estimate of its noise starts.
FADE_DAYS = 1.5
ROUNDS = 3
LEAST_SLOPE = 0.2  # A head that follows its customers less than this is not theirs.


def head_sums(power: FilledPower, days: Mask) -> SumConstraints | None:
    """A sum per interval of these days, on the coarsest grid. None unless head and customers fit.

    The fit's residuals set each day's noise. So a loss fault, an unread customer or a wrong clock
    makes the balance count for less, and is not shared out among the gaps.
    """
    area, role = power.area, power.area.meters.role
    steps = [part.curves.grid.step_minutes for part, *_ in power.parts]
    if "head" not in role or (step := int(np.lcm.reduce(steps))) > 60:
        return None
    grid, roles = area.grid(step), ("head", "customer", "generator")
    group, share = power.minute // step, power.hours * 60 / step
    of_role = [(role == name)[power.meter] for name in roles]
    is_head, is_customer = of_role[:2]
    by_role = np.array([totals(group, share * power.value * mask, len(grid)) for mask in of_role])
    unread, heads = np.zeros(len(grid)), np.zeros(len(grid))
    for rows, source, kw in power.tables():
        members, absent = np.equal.outer(roles, role[rows]).astype(float), np.isnan(kw)
        if absent.any():
            kw = np.where(absent, 0, kw)
            usual_kw = ratio(kw.sum(axis=1), (~absent).sum(axis=1), 0)
            unread += restep((members[1] * usual_kw) @ absent, source, grid)
        heads += restep(members[0] @ ~absent, source, grid)
        by_role += restep(members @ kw, source, grid)
    head_kw, sold_kw, generated_kw = by_role
    usable = days[grid.day] & (heads > 0) & (heads == heads.max()) & (head_kw != 0)
    if usable.sum() < FEWEST_STEPS or not sold_kw.any():
        return None

    # Of the part of each interval's balance that is estimated.
    variance = totals(group, share**2 * power.variance * (is_head | is_customer), len(grid))
    terms = [np.ones(len(grid)), sold_kw, sold_kw**2, generated_kw, unread]
    weights, residual_kw, noise = _fit_loss(area.days, grid, head_kw, terms, variance, usable)
    slope = 1 + weights[1] + 2 * weights[2] * sold_kw
    if not np.median(slope[usable]) > LEAST_SLOPE:
        return None
    weight = share * (slope.clip(LEAST_SLOPE)[group] * is_customer - is_head) * usable[group]
    target = residual_kw * usable + totals(group, weight * power.value, len(grid))
    return SumConstraints(group, weight, target, noise)


def _fit_loss(
    days: Days, grid: Grid, head_kw: Floats, terms: list[Floats], variance: Floats, usable: Mask
) -> tuple[Floats, Floats, Floats]:
    """Weighted least squares of the loss: its coefficients, residuals and their variance.

    An interval counts less the more of it is estimated. Later rounds add the first one's residuals
    at the same time on like days and on the nearest days, which follow unmetered load and solar.
    """
    loss_kw = head_kw - terms[1]
    apart = np.abs(np.subtract.outer(np.arange(len(days)), np.arange(len(days))))
    near = np.exp(-apart / FADE_DAYS)
    shape = (head_kw**2 + np.mean(head_kw[usable] ** 2)) / 2
    noise = shape * FIRST_ACCURACY**2
    patterns: list[Floats] = []
    for _ in range(ROUNDS):
        precision = usable / (variance + noise)
        design = np.array(terms + patterns)
        size = np.sqrt(design**2 @ precision) + 1e-12
        weights = fit_ridge(design.T, loss_kw, 1e-9 * size**2, precision)
        residual_kw = loss_kw - weights @ design
        if not patterns:
            weighted = np.array([precision * residual_kw, precision])
            top, bottom = np.nan_to_num(grid.to_days(weighted))
            kernels = (like_day_weights(days), near * (apart > 0))
            patterns = [grid.from_days(ratio(k @ top, k @ bottom, 0)) for k in kernels]
        for _ in range(2):
            # Where much is estimated, a residual is mostly the fills' error, so it counts little.
            counted = (usable * noise / (variance + noise)) ** 4
            excess = near @ grid.daily_sum(counted * (residual_kw**2 - variance) / shape)
            relative = ratio(excess, near @ grid.daily_sum(counted), 1).clip(BEST_ACCURACY**2)
            noise = shape * relative[grid.day]
    return weights, residual_kw, noise
