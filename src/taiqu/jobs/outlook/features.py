"""What an analyst reads off an area's last two years, as numbers.

A rate is its baseline, which rises with load, plus an excess. An excess that lasts is a fault.
One that swings is meters read early or late: the energy comes back in the next month.
"""

from dataclasses import dataclass

import numpy as np

from taiqu.core.arrays import Floats, ratio
from taiqu.jobs.outlook.cases import AreaMonths
from taiqu.stats.robust import known_median

LEAST_SPREAD = 0.002
USUAL_SPREAD = 0.01  # Counts as one month, so that a short history gets no tiny spread.
USUAL_PERSISTENCE, ASSUMED_MONTHS = 0.25, 3  # Likewise, for month-to-month correlation.


@dataclass(frozen=True, eq=False)
class RateFeatures:
    start: Floats  # A forecast that needs no training.
    spread: Floats  # The area's usual change in a month: the unit of `columns` and of targets.
    columns: Floats  # [case, feature]


def _mean(values: Floats, weights: Floats) -> Floats:
    weights = np.where(np.isnan(values), 0, weights)
    return ratio(np.nansum(values * weights, axis=1), weights.sum(axis=1))


def _loads(cases: AreaMonths) -> tuple[Floats, Floats]:
    """Each month's supply and the next month's likely one, against the area's usual."""
    load = (cases.supply_kwh / known_median(cases.supply_kwh)[:, None]).clip(0.2, 5)
    growth = np.nan_to_num(known_median(load[:, -4:] / load[:, -16:-12]), nan=1)
    coming = growth * known_median(load[:, [-24, -12]])
    return np.nan_to_num(load, nan=1), np.nan_to_num(
        np.where(np.isnan(coming), load[:, -1], coming), nan=1
    )


def baseline(cases: AreaMonths, load_power: float) -> tuple[Floats, Floats]:
    """The baseline rate of each month and of the next: the area's own, times load ** power."""
    load, coming = _loads(cases)
    level = cases.rates / load**load_power
    rough = known_median(level)[:, None]
    # Means over three months, in which early and late reads cancel.
    lost = np.where(np.isnan(level), rough, level) * load
    quarters = sum(lost[:, k : k + 22] for k in range(3)) / sum(
        load[:, k : k + 22] for k in range(3)
    )
    usual = known_median(np.where(np.isnan(level[:, 2:]), np.nan, quarters))
    usual = np.where(np.isnan(usual), rough[:, 0], usual)
    return usual[:, None] * load**load_power, usual * coming**load_power


def features(cases: AreaMonths, load_power: float) -> RateFeatures:
    (load, coming), (usual, usual_next) = _loads(cases), baseline(cases, load_power)
    excess = cases.rates - usual
    changes = np.abs(np.diff(excess))
    changes[cases.unseen_share > 0.5, -1] = np.nan  # A forecast says nothing of the spread.
    count = (~np.isnan(changes)).sum(axis=1)
    spread = (np.nan_to_num(known_median(changes)) * count + USUAL_SPREAD) / (
        count + 1
    ) + LEAST_SPREAD
    excess = excess / spread[:, None]
    # Excess energy, as a share of the coming month's supply, and its running total.
    energy = np.nan_to_num(excess) * load / coming[:, None]
    total = np.cumsum(energy, axis=1)
    owed = [total[:, -1] - known_median(total[:, -months - 1 : -1]) for months in (3, 6, 12)]
    owed += [energy @ fade ** np.arange(energy.shape[1])[::-1] for fade in (0.5, 0.8)]
    lasting = np.nan_to_num(known_median(np.c_[excess[:, -2:], np.zeros(len(cases))]))
    bounded, latest = excess.clip(-3, 3), (cases.latest_rate - usual_next) / spread

    def correlation(months: int, assumed: float) -> Floats:
        products = np.nansum(bounded[:, months:] * bounded[:, :-months], axis=1)
        return (products + assumed * ASSUMED_MONTHS) / (
            np.nansum(bounded**2, axis=1) + ASSUMED_MONTHS
        )

    # An excess counts once two months show it, or at once in an area whose excesses persist.
    persistence = correlation(1, USUAL_PERSISTENCE)
    carried = (2 * persistence).clip(0, 1)
    start = usual_next + spread * (carried * latest + (1 - carried) * lasting)
    in_spreads = [
        *excess[:, -4:].T,
        excess[:, -12],
        *(known_median(excess[:, -months:]) for months in (3, 6, 12)),
        *(_mean(excess[:, -months:], load[:, -months:]) for months in (2, 3)),
        *owed,
        lasting,
        excess[:, -1] - excess[:, -2],
        known_median(np.abs(excess[:, -4:])),
        latest,
        (start - usual_next) / spread,
        usual_next / spread,
    ]
    others = [
        persistence,
        correlation(12, 0),
        spread,
        count,
        coming,
        coming / load[:, -1],
        cases.customers,
        ratio(known_median(cases.supply_kwh), cases.capacity_kva),
    ]
    columns = np.column_stack([*in_spreads, *others]).astype(np.float32)
    return RateFeatures(start, spread, columns)
