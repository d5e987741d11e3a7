"""Keep a meter's filled phases and its filled total equal, if its readings are."""

from collections.abc import Sequence

import numpy as np

from taiqu.core.arrays import ratio
from taiqu.jobs.repair.estimates import GapEstimates
from taiqu.jobs.repair.reconcile.power import LEAST_VARIANCE
from taiqu.jobs.repair.reconcile.sums import SumConstraints, reconcile, totals

AGREEMENT = 0.01  # The mean difference between `kw` and its phases' sum, as a share of `kw`.


def tie_phases(channels: Sequence[GapEstimates], total_is_final: bool) -> None:
    """Moves estimates in place until `kw` equals the sum of the phases that the meter reports."""
    for total in (each for each in channels if each.curves.channel == "kw"):
        step = total.curves.grid.step_minutes
        phases = [each for each in channels if each.curves.channel.startswith("kw_")]
        if phases := [each for each in phases if each.curves.grid.step_minutes == step]:
            _tie(total, phases, total_is_final)


def _tie(total: GapEstimates, phases: Sequence[GapEstimates], total_is_final: bool) -> None:
    phased = np.concatenate([part.curves.rows for part in phases])
    meters = np.intersect1d(total.curves.rows, phased)
    if not len(meters):
        return
    parts, length = [(total, -1), *((part, 1) for part in phases)], len(total.curves.grid)
    measured, filled = np.zeros((2, len(meters), length))
    for part, sign in parts:
        rows = np.isin(part.curves.rows, meters)
        lines = np.searchsorted(meters, part.curves.rows[rows])
        measured[lines] += sign * part.curves.values[rows]
        filled[lines] += sign * part.filled()[rows]
    size = np.abs(total.curves.values[np.isin(total.curves.rows, meters)] + 0 * measured)
    agrees = ratio(np.nansum(np.abs(measured), axis=1), np.nansum(size, axis=1)) <= AGREEMENT
    tied = (agrees[:, None] & ~np.isnan(filled)).ravel()

    moving, columns = [], []
    for part, sign in parts[total_is_final:]:
        meter = part.curves.rows[part.row]
        group = np.searchsorted(meters, meter).clip(max=len(meters) - 1) * length + part.time
        entries = np.flatnonzero(np.isin(meter, meters) & tied[group] & part.powered)
        moving.append((part, entries))
        every = (group, np.full(len(group), sign), part.value, part.variance, part.lowest)
        columns.append([column[entries] for column in every])
    group, weight, value, variance, lowest = map(np.concatenate, zip(*columns, strict=True))
    places, group = np.unique(group, return_inverse=True)
    target = totals(group, weight * value, len(places)) - filled.ravel()[places]
    sums = SumConstraints(group, weight, target, np.zeros(len(places)))
    variance += LEAST_VARIANCE
    value = reconcile(value, variance, lowest, [sums])
    kept = 1 / (1 + sums.precision_gain(variance) * variance)
    start = 0
    for part, entries in moving:
        flat = slice(start, start := start + len(entries))
        part.value[entries] = value[flat]
        if not total_is_final:
            part.variance[entries] *= kept[flat]
            part.below[entries] *= np.sqrt(kept[flat])
            part.above[entries] *= np.sqrt(kept[flat])
