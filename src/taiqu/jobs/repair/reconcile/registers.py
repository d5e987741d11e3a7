"""What the registers say of the gaps: the energy between two reads, less what was measured."""

from collections.abc import Sequence

import numpy as np

from taiqu.core.area import Area, Energy
from taiqu.core.arrays import Floats, Mask, ratio
from taiqu.jobs.repair.reconcile.power import FilledPower
from taiqu.jobs.repair.reconcile.spans import LONGEST_SPLIT_DAYS, RegisterSpans
from taiqu.jobs.repair.reconcile.sums import SumConstraints, totals

RESOLUTION_KWH = 0.015  # Two reads, each rounded to 0.01 before the multiplier.
CURVE_ROUNDING = 0.002
PEAK_FACTOR, SERVICE_KW = 3, 25  # A gap averaged no more than the greater of 3 peaks and 25 kW.
FEWEST_MISMATCHES, MISMATCH_SHARE = 3, 0.25


def _exporting(area: Area) -> Mask:
    """[meter]: whether its export register moved."""
    if area.exported is None:
        return np.zeros(len(area.meters), bool)
    spans = RegisterSpans.of(area.exported)
    return totals(spans.meter, spans.kwh > 0, len(area.meters)) > 0


def register_sums(
    power: FilledPower, period: slice, cuts: Mask
) -> tuple[SumConstraints, list[SumConstraints]] | None:
    """Import less export; and import and export apart, if any meter has both.

    A meter whose curve or registers show no export has its import matched by its positive values.
    """
    imported, exported = power.area.imported, power.area.exported
    if imported is None:
        return None
    two_way = _exporting(power.area) & (power.extremes[0] < 0)
    if exported is None or not two_way.any():
        return _sums(power, imported, 1, ~two_way, period, cuts), []
    both = two_way[:, None]
    net = Energy(
        imported.total_kwh - np.where(both, exported.total_kwh, 0),
        imported.segment + np.where(both, exported.segment, 0),
    )
    apart = []
    for energy, sign in ((imported, 1), (exported, -1)):
        of_both = Energy(np.where(both, energy.total_kwh, np.nan), energy.segment)
        apart.append(_sums(power, of_both, sign, two_way, period, cuts))
    return _sums(power, net, 1, ~two_way, period, cuts), apart


def scaled_apart(value: Floats, apart: Sequence[SumConstraints]) -> Floats:
    """Positive values scaled to the import and negative ones to the export, where both can be."""
    scaled, possible = value.copy(), np.ones(len(value), bool)
    for sums in apart:
        terms = (sums.weight * value).clip(0)
        factor = ratio(sums.target, sums.total(terms))
        exact = (sums.noise == 0) & ((sums.target < RESOLUTION_KWH) | ~np.isnan(factor))
        possible &= (sums.weight != 0) & exact[sums.group]
        scaled *= np.where(terms > 0, factor[sums.group], 1)
    return np.where(possible, scaled, value)


def _sums(
    power: FilledPower, energy: Energy, sign: int, one_way: Mask, period: slice, cuts: Mask
) -> SumConstraints:
    spans, meters = RegisterSpans.of(energy), power.area.meters
    measured_kwh = np.zeros(spans.of_day.shape)
    for rows, grid, kw in power.tables():
        counted = (sign * kw).clip(np.where(one_way[rows], 0, -np.inf)[:, None], np.inf)
        measured_kwh[rows] += grid.daily_sum(counted) * grid.step_hours
    left_kwh = spans.kwh - totals(spans.of_day.ravel(), measured_kwh.ravel(), len(spans.kwh))

    span, least = spans.of_day[power.meter, power.day], np.where(one_way[power.meter], 0, -np.inf)
    hours, filled_kwh, deviation_kwh = (
        totals(span, terms, len(spans.kwh))
        for terms in (
            power.hours,
            np.maximum(sign * power.hours * power.value, least),
            power.hours * np.sqrt(power.variance),
        )
    )
    multiplier = np.fmax.reduce(meters.multiplier, axis=1, initial=1)[spans.meter]
    slack_kwh = RESOLUTION_KWH * multiplier + CURVE_ROUNDING * np.abs(spans.kwh)
    noise = _noise(spans, left_kwh - filled_kwh, slack_kwh, deviation_kwh, len(meters))

    lowest_kw, highest_kw = power.extremes
    peak_kw = np.maximum(PEAK_FACTOR * np.maximum(-lowest_kw, highest_kw), SERVICE_KW)
    most_kwh = hours * peak_kw[spans.meter] + slack_kwh
    least_kwh = np.where(one_way[spans.meter], -slack_kwh, -most_kwh)
    possible = (least_kwh <= left_kwh) & (left_kwh <= most_kwh)
    usable = possible | ((noise > 0) & ~np.isnan(left_kwh))
    left_kwh = np.where(one_way[spans.meter] & (noise == 0), left_kwh.clip(0), left_kwh)

    # Periods are repaired separately, and the days from a cut may be repaired again without those
    # before. So a span that crosses such a border is split by the hours of gap on each side.
    opens = np.diff(spans.of_day, prepend=-1) != 0
    opens |= cuts & (spans.days <= LONGEST_SPLIT_DAYS)[spans.of_day]
    opens[:, period.start : period.start + 1] = opens[:, period.stop : period.stop + 1] = True
    group, whole = (
        (opens.cumsum() - 1).reshape(opens.shape)[power.meter, power.day],
        spans.of_day[opens],
    )
    share = ratio(totals(group, power.hours, len(whole)), hours[whole], 0)
    target = np.where(usable, left_kwh, 0)[whole] * share
    return SumConstraints(
        group, sign * power.hours * usable[span], target, noise[whole] * share, least
    )


def _noise(
    spans: RegisterSpans,
    mismatch_kwh: Floats,
    slack_kwh: Floats,
    deviation_kwh: Floats,
    meters: int,
) -> Floats:
    """[span]: the variance of register less curve; 0 for a meter whose curves sum to its register.

    Instant values do not. Spans without gaps show which kind a meter has. A meter with none is
    taken to be like the area's others, unless its spans differ by more than their gaps could hold.
    """
    known = ~np.isnan(mismatch_kwh)
    whole = (
        known & (deviation_kwh == 0) & (np.abs(spans.kwh) + np.abs(mismatch_kwh) > 10 * slack_kwh)
    )
    off = known & (np.abs(mismatch_kwh) > slack_kwh + 2 * deviation_kwh)

    def count(which: Mask | Floats) -> Floats:
        return totals(spans.meter, which, meters)

    often_off = count(off) >= np.maximum(FEWEST_MISMATCHES, MISMATCH_SHARE * count(known))
    like_others = 2 * (off & whole).sum() > whole.sum()
    instant = np.where(
        count(whole) > 0, 2 * count(off & whole) > count(whole), often_off | like_others
    )

    # Spans with little estimated in them show the difference best.
    squares = np.where(known, mismatch_kwh**2 / spans.days, 0)
    typical = ratio(count(squares), count(known), 0)[spans.meter]
    weight = known * ratio(typical, typical + deviation_kwh**2 / spans.days, 1) ** 2
    daily = ratio(count(weight * squares), count(weight), 0)
    return (daily * instant)[spans.meter] * spans.days
