"""Keep a meter's filled phases and its filled total in step, where its readings are."""

from collections.abc import Sequence

import numpy as np

from taiqu.core.arrays import ratio
from taiqu.jobs.repair.estimates import Estimates
from taiqu.jobs.repair.power import LEAST_VARIANCE
from taiqu.jobs.repair.sums import Sums, meet, totals

AGREEMENT = 0.01  # The mean difference between `kw` and its phases' sum, as a share of `kw`.


def tie_phases(found: Sequence[Estimates], total_is_final: bool) -> None:
    """Moves estimates in place until `kw` equals the sum of the phases that the meter reports."""
    for total in (own for own in found if own.curves.channel == "kw"):
        grid = total.curves.grid
        phases = [own for own in found if own.curves.channel.startswith("kw_")]
        if phases := [own for own in phases if own.curves.grid.step_minutes == grid.step_minutes]:
            _tie(total, phases, total_is_final)


def _tie(total: Estimates, phases: Sequence[Estimates], total_is_final: bool) -> None:
    meters = np.intersect1d(total.curves.rows, np.concatenate([own.curves.rows for own in phases]))
    if not len(meters):
        return
    parts, length = [(total, -1), *((own, 1) for own in phases)], len(total.curves.grid)
    measured, filled = np.zeros((2, len(meters), length))
    for own, sign in parts:
        rows = np.isin(own.curves.rows, meters)
        lines = np.searchsorted(meters, own.curves.rows[rows])
        measured[lines] += sign * own.curves.values[rows]
        filled[lines] += sign * own.filled()[rows]
    size = np.abs(total.curves.values[np.isin(total.curves.rows, meters)] + 0 * measured)
    agrees = ratio(np.nansum(np.abs(measured), axis=1), np.nansum(size, axis=1)) <= AGREEMENT
    tied = (agrees[:, None] & ~np.isnan(filled)).ravel()

    moving, columns = [], []
    for own, sign in parts[total_is_final:]:
        meter = own.curves.rows[own.row]
        group = np.searchsorted(meters, meter).clip(max=len(meters) - 1) * length + own.time
        moving.append(
            (own, entries := np.flatnonzero(np.isin(meter, meters) & tied[group] & own.lit))
        )
        every = (group, np.full(len(group), sign), own.value, own.variance, own.lowest)
        columns.append([column[entries] for column in every])
    group, weight, value, variance, lowest = map(np.concatenate, zip(*columns, strict=True))
    places, group = np.unique(group, return_inverse=True)
    target = totals(group, weight * value, len(places)) - filled.ravel()[places]
    sums, variance = Sums(group, weight, target, np.zeros(len(places))), variance + LEAST_VARIANCE
    value, kept = meet(value, variance, lowest, [sums]), 1 / (1 + sums.tells(variance) * variance)
    start = 0
    for own, entries in moving:
        flat = slice(start, start := start + len(entries))
        own.value[entries] = value[flat]
        if not total_is_final:
            own.variance[entries] *= kept[flat]
            own.below[entries] *= np.sqrt(kept[flat])
            own.above[entries] *= np.sqrt(kept[flat])
