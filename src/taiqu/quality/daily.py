"""Each meter's net energy by day, as [meter, day] arrays, for checks to compare."""

from collections.abc import Iterable

import numpy as np

from taiqu.core.area import Area, Curves
from taiqu.core.arrays import Floats, Mask, ratio

MOSTLY_READ = 0.9  # With this much of a day's curve, its mean stands for the day.


def has_export_register(area: Area) -> Mask:
    """[meter]"""
    if not area.exported:
        return np.zeros(len(area.meters), bool)
    return np.asarray(~np.isnan(area.exported.total_kwh).all(axis=1))


def register_kwh(area: Area) -> Floats:
    """Import less export."""
    net_kwh = (
        area.imported.daily_kwh if area.imported else np.full(area.meters.listed.shape, np.nan)
    )
    if area.exported:
        net_kwh = net_kwh - np.where(has_export_register(area)[:, None], area.exported.daily_kwh, 0)
    return net_kwh


def curve_kwh(area: Area, power: Iterable[Curves] | None = None) -> Floats:
    """The same from all its power curves or from some, on days that are mostly read."""
    net_kwh = np.full(area.meters.listed.shape, np.nan)
    for curves in area.power() if power is None else power:
        grid, gaps = curves.grid, np.isnan(curves.values)
        kw, back = np.fmax(curves.values, 0), np.fmin.reduce(curves.values, axis=1) < 0
        if area.imported:  # An import register alone does not see what flows back.
            back &= has_export_register(area)[curves.rows]
        kw[back] += np.fmin(curves.values[back], 0)
        read = 1 - grid.daily_sum(gaps) / np.diff(grid.edges)
        kwh = ratio(grid.daily_sum(kw) * grid.step_hours, read)
        net_kwh[curves.rows] = np.where(read >= MOSTLY_READ, kwh, np.nan)
    return net_kwh


def rough_loss_kwh(area: Area, kwh: Floats) -> Floats:
    """[day]: a balance of `kwh` in which an unread customer uses its mean. NaN without a head."""
    meters, known = area.meters, ~np.isnan(kwh)
    heads, customers = meters.role == "head", meters.role == "customer"
    mean_kwh = ratio(np.nansum(kwh, axis=1), known.sum(axis=1), 0)
    sales_kwh = (np.where(known, kwh, mean_kwh[:, None]) * meters.listed)[customers].sum(axis=0)
    supply_kwh = np.where(meters.listed, kwh, 0)[heads].sum(axis=0)
    return np.where(meters.listed[heads].any(axis=0), supply_kwh - sales_kwh, np.nan)
