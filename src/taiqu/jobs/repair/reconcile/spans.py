"""The spans of days between register reads, which tie the gaps within them together."""

from dataclasses import astuple, dataclass
from functools import lru_cache

import numpy as np

from taiqu.core.area import Area, Curves, Energy
from taiqu.core.arrays import Floats, Ints, Mask
from taiqu.core.calendar import Span
from taiqu.core.tables import quantity_of
from taiqu.jobs.repair.reconcile.sums import totals

LONGEST_SPLIT_DAYS = 5  # Splitting a longer span at every cut would cost accuracy.


@dataclass(frozen=True, eq=False)
class RegisterSpans:
    """Runs of days between two reads of one register. Days outside any get the last span."""

    of_day: Ints  # [meter, day]
    meter: Ints  # [span]
    days: Ints
    kwh: Floats  # NaN for the last.

    @staticmethod
    @lru_cache(maxsize=8)
    def of(energy: Energy) -> "RegisterSpans":
        meter, edge = np.nonzero(~np.isnan(energy.total_kwh))
        segment, total_kwh = energy.segment[meter, edge], energy.total_kwh[meter, edge]
        opens = np.flatnonzero((np.diff(meter) == 0) & (np.diff(segment) == 0))
        latest = np.full(energy.total_kwh.shape, -1)
        latest[meter, edge] = np.arange(len(meter))
        number = np.full(len(meter) + 1, len(opens))
        number[opens] = np.arange(len(opens))
        return RegisterSpans(
            number[np.maximum.accumulate(latest, axis=1)[:, :-1]],
            np.append(meter[opens], 0),
            np.append(np.diff(edge)[opens], 1),
            np.append(np.diff(total_kwh)[opens], np.nan),
        )


def bounded_days(area: Area) -> Mask:
    """[meter, day]: whether a day lies between two reads of the meter's import register."""
    if area.imported is None:
        return np.zeros(area.meters.listed.shape, bool)
    spans = RegisterSpans.of(area.imported)
    return ~np.isnan(spans.kwh)[spans.of_day]


def span_checksums(area: Area, curves: Curves) -> Ints:
    """[row, day]: of the register reads around a day, and of the readings on their other days."""
    checksums = np.zeros((len(curves.rows), len(area.days)), np.int64)
    for energy in (area.imported, area.exported):
        if energy is None:
            continue
        spans = RegisterSpans.of(energy)
        span = spans.of_day[curves.rows]
        shared = spans.days[span] > 1
        days = curves.grid.to_days(curves.values)[shared]
        terms = np.nansum(days, axis=1) + 0.377 * np.isnan(days).sum(axis=1)
        amounts = 7 * spans.kwh + spans.days + totals(span[shared], terms, len(spans.kwh))
        checksums = 31 * checksums + np.nan_to_num(np.rint(1000 * amounts)).astype(np.int64)[span]
    return checksums


def whole_spans(area: Area, period: Span) -> Span:
    """The period, widened to hold whole each long register span that has gaps in it and outside.

    Estimates that add up to one register difference can only be replaced together.
    """
    if area.imported is None:
        return period
    spans, days = RegisterSpans.of(area.imported), area.days.index(period)
    inside = np.zeros(len(area.days), bool)
    inside[days] = True
    long = (spans.days > LONGEST_SPLIT_DAYS)[spans.of_day]
    gaps = np.zeros(long.shape, bool)
    for curves in area.curves if long.any() else ():
        if quantity_of(curves.channel) == "kw":
            gaps[curves.rows] |= curves.grid.daily_sum(np.isnan(curves.values)) > 0
    gaps &= long & area.meters.listed
    while (more := (gaps & tied_days(area, gaps & inside) & ~inside)).any():
        reached = np.flatnonzero(inside | more.any(axis=0))
        inside[reached[0] : reached[-1] + 1] = True
    first, last = area.days.dates[inside][[0, -1]].tolist() if inside.any() else astuple(period)
    return Span(min(first, period.first), max(last, period.last))


def tied_days(area: Area, days: Mask) -> Mask:
    """[meter, day]: these, and the days that lie between the same two register reads as one."""
    tied = days.copy()
    for energy in (area.imported, area.exported):
        if energy is not None:
            spans = RegisterSpans.of(energy)
            reached = np.zeros(len(spans.kwh), bool)
            reached[spans.of_day[days]] = True
            tied |= (reached & ~np.isnan(spans.kwh))[spans.of_day]
    return tied
