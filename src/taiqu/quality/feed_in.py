"""Feed-in meters (发电上网关口). Some are wired so that the forward register counts the feed-in."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from taiqu.core.area import Area, Curves, Energy, Problem
from taiqu.core.arrays import Mask, ratio
from taiqu.core.grid import midnights
from taiqu.core.tables import quantity_of
from taiqu.quality.daily import curve_kwh, register_kwh, rough_loss_kwh
from taiqu.stats.robust import known_median

USUAL_LOSS_RATE = 0.03
NIGHT_SHARE = 0.05  # Of a solar plant's energy, at most, between 21:00 and 05:00.


def with_feed_in_as_export(area: Area) -> Area:
    """The area with the directions of such meters swapped, and a problem that says so."""
    if not area.meters.feed_in.any() or not (swap := _feeds_in_forward(area)).any():
        return area
    edges = midnights(area.days.span, area.timezone)
    problems = [
        Problem("feed_in_swapped", meter, start, end, 1)
        for meter in area.meters.ids[swap].tolist()
        for start, end in pairwise(edges)
    ]
    rows = swap[area.registers.rows]
    forward, reverse = area.registers.import_kwh, area.registers.export_kwh
    no_reverse = np.where(np.isnan(forward), np.nan, 0)
    registers = replace(
        area.registers,
        import_kwh=np.where(rows, np.where(np.isnan(reverse), no_reverse, reverse), forward),
        export_kwh=np.where(rows, forward, reverse),
    )
    imported, exported = _swapped(area.imported, area.exported, swap)
    return replace(
        area,
        curves=tuple(_reversed(curves, swap) for curves in area.curves),
        registers=registers,
        imported=imported,
        exported=exported,
        problems=(*area.problems, *problems),
    )


def _feeds_in_forward(area: Area) -> Mask:
    """[meter]: feed-in meters that seem to draw energy, where the area balances better if they
    give it. Without a balance, those that are idle at night or never count in reverse."""
    kwh = register_kwh(area)
    kwh = np.where(np.isnan(kwh), curve_kwh(area), kwh)
    mean_kwh = ratio(np.nansum(kwh, axis=1), np.count_nonzero(~np.isnan(kwh), axis=1))
    swap = area.meters.feed_in & (mean_kwh > 0)
    loss_kwh = rough_loss_kwh(area, kwh)
    if np.isnan(loss_kwh).all():
        one_way = (
            ~(area.exported.daily_kwh > 0.1 * kwh.clip(0)).any(axis=1) if area.exported else True
        )
        for curves in area.power():
            kw, hour = np.nan_to_num(curves.values), curves.grid.slot * curves.grid.step_hours
            night = np.abs(kw[:, (hour < 5) | (hour >= 21)]).sum(axis=1)
            swap[curves.rows] &= night <= NIGHT_SHARE * kw.sum(axis=1)
        return swap & one_way
    # Swapping a meter raises the loss by twice its energy.
    supply_kwh = np.nansum(kwh[area.meters.role == "head"], axis=0)
    excess_kwh = known_median(loss_kwh - USUAL_LOSS_RATE * np.abs(supply_kwh))
    for row in sorted(np.flatnonzero(swap), key=lambda row: -mean_kwh[row]):
        swap[row] = excess_kwh + mean_kwh[row] < 0
        excess_kwh = excess_kwh + 2 * mean_kwh[row] * swap[row]
    return swap


def _reversed(curves: Curves, swap: Mask) -> Curves:
    if quantity_of(curves.channel) not in ("kw", "kvar") or not swap[curves.rows].any():
        return curves
    return replace(
        curves, values=np.where(swap[curves.rows, None], 0 - curves.values, curves.values)
    )


def _swapped(
    imported: Energy | None, exported: Energy | None, swap: Mask
) -> tuple[Energy | None, Energy | None]:
    """A meter with no reverse register imports nothing."""
    if imported is None:
        return imported, exported
    unread = np.full(imported.total_kwh.shape, np.nan)
    exported = exported or Energy(unread, np.zeros_like(imported.segment))
    has_reverse = ~np.isnan(exported.total_kwh).all(axis=1, keepdims=True)
    reverse_kwh = np.where(has_reverse, exported.total_kwh, 0 * imported.total_kwh)
    rows = swap[:, None]
    return (
        Energy(
            np.where(rows, reverse_kwh, imported.total_kwh),
            np.where(rows, exported.segment, imported.segment),
        ),
        Energy(
            np.where(rows, imported.total_kwh, exported.total_kwh),
            np.where(rows, imported.segment, exported.segment),
        ),
    )
