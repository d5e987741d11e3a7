"""Each area's load: its head meter, or else the sum of its customers. Other jobs start from it."""

from dataclasses import replace

import numpy as np
import polars as pl

from taiqu.core.area import Area, Curves
from taiqu.core.arrays import Floats, Mask, ratio, row_counts
from taiqu.core.fill import by_rules
from taiqu.core.grid import Grid, restep
from taiqu.core.stacking import stacked
from taiqu.core.step import Batch, Context, Model, Scope, Step
from taiqu.core.tables import DATE, NUMBER, TEXT, TIME, Tables
from taiqu.quality.detectors import copied_days
from taiqu.quality.head_curve import false_values

MOST_ESTIMATED_SHARE = 0.5  # With more of the customers' usual load unread, the sum is a gap.
CURVE = {
    "time": TIME,
    "kw": NUMBER,
    "estimated": pl.Boolean(),
    "step_minutes": pl.UInt8(),
    "copied": pl.Boolean(),
}
DAY = {"date": DATE, "supply_kwh": NUMBER, "estimated": pl.Boolean(), "copied": pl.Boolean()}
DAILY = {"area": TEXT} | DAY


def area_load(area: Area) -> tuple[Grid, Floats, Mask] | None:
    """kW into the area, NaN in gaps, and where it holds an estimate for an unread customer.

    A head meter's curve is a gap where it is stuck, or where the other meters contradict it.
    """
    power = area.power()
    for role in ("head", "customer"):
        chosen = [(c, rows) for c in power if (rows := area.meters.role[c.rows] == role).any()]
        if not chosen:
            continue
        grid = area.grid(int(np.lcm.reduce([curves.grid.step_minutes for curves, _ in chosen])))
        total, due, unread = np.zeros((3, len(grid)))
        for curves, rows in chosen:
            part = Curves("kw", curves.grid, curves.rows[rows], curves.values[rows])
            if role == "head":
                part = replace(part, values=np.where(false_values(area, part), np.nan, part.values))
            sums = _sums(area, part, estimate=role == "customer")
            total, due, unread = (
                a + restep(b, curves.grid, grid)
                for a, b in zip((total, due, unread), sums, strict=True)
            )
        total[~(ratio(unread, due) <= MOST_ESTIMATED_SHARE)] = np.nan
        return grid, total, (unread > 0) & ~np.isnan(total)
    return None


def copied_load(area: Area) -> Mask:
    """[day]: the load is a copy of another day's, on a head meter or on most of the customers.

    Such a day stays as read, but is not learnt from or scored against.
    """
    for role, least_share in (("head", 0.0), ("customer", 0.5)):
        copied_kw, usual_kw = np.zeros(len(area.days)), 0.0
        for curves in area.power():
            if (chosen := area.meters.role[curves.rows] == role).any():
                each_kw = _usual_kw(curves.values[chosen])
                copied_kw += each_kw @ copied_days(curves)[chosen]
                usual_kw += each_kw.sum()
        if usual_kw:
            return copied_kw > least_share * usual_kw
    return np.zeros(len(area.days), bool)


def _usual_kw(kw: Floats) -> Floats:
    """[row]: the mean size of each meter's power, as a weight that is never quite 0."""
    return np.fmax(np.abs(kw), 0).sum(axis=1) / row_counts(~np.isnan(kw)).clip(1) + 1e-9


def _sums(area: Area, curves: Curves, estimate: bool) -> tuple[Floats, Floats, Floats]:
    """Over the meters: kW, the usual kW of those that were due, and of those that were unread."""
    gaps = np.isnan(curves.values)
    due = area.expected(curves) | ~gaps
    values = by_rules(curves.values, curves.grid, area.days) if estimate else curves.values
    usual_kw = _usual_kw(curves.values)
    if estimate:
        values = np.nan_to_num(values)  # A meter that was never read has no usual load.
    return np.where(due, values, 0).sum(axis=0), usual_kw @ due, usual_kw @ (due & gaps)


def daily_supply(area: Area, load: tuple[Grid, Floats, Mask] | None) -> tuple[Floats, Mask]:
    """Each day's supply in kWh, and whether any of it is estimated. Registers come first.

    As in the balance, what customers feed in is supply too.
    """
    supply_kwh, estimated = np.full(len(area.days), np.nan), np.zeros(len(area.days), bool)
    if load:
        grid, kw, partly_estimated = load
        gaps = np.isnan(kw)
        filled = by_rules(kw[None], grid, area.days)[0] if gaps.any() else kw
        supply_kwh = grid.daily_sum(filled.clip(0)) * grid.step_hours
        supply_kwh[grid.daily_sum(gaps) > grid.per_day / 4] = np.nan
        estimated = grid.daily_sum(gaps | partly_estimated) > 0
    heads, customers = area.meters.role == "head", area.meters.role == "customer"
    if area.imported:
        rows = heads if heads.any() else customers
        listed = area.meters.listed[rows]
        read_kwh = np.where(listed, area.imported.daily_kwh[rows], 0).sum(axis=0)
        read = ~np.isnan(read_kwh) & listed.any(axis=0)
        supply_kwh, estimated = np.where(read, read_kwh, supply_kwh), estimated & ~read
    if heads.any() and customers.any():
        from taiqu.jobs.loss.balance.energy import meter_days  # Slow, and seldom needed.

        fed_in = meter_days(area).exported
        supply_kwh = supply_kwh + fed_in.kwh[customers].sum(axis=0)
        estimated |= fed_in.estimated_kwh[customers].any(axis=0)
    return supply_kwh, estimated


def _run(batch: Batch, model: Model, context: Context) -> Tables:
    curves, days = [], []
    for area in batch.areas:
        period, load = area.days.index(batch.period), area_load(area)
        copied = copied_load(area)
        if load:
            grid, kw, estimated = load
            times = grid.index(period)
            keep = times.start + np.flatnonzero(~np.isnan(kw[times]))
            step = np.full(len(keep), grid.step_minutes, np.uint8)
            columns = (grid.times[keep], kw[keep], estimated[keep], step, copied[grid.day[keep]])
            curves.append((area.id, dict(zip(CURVE, columns, strict=True))))
        supply_kwh, estimated = daily_supply(area, load)
        if area.imported:  # Then the day's supply is not the curve's.
            copied = copied & np.isnan(area.imported.daily_kwh).all(axis=0)
        totals = (each[period] for each in (area.days.dates, supply_kwh, estimated, copied))
        days.append((area.id, dict(zip(DAY, totals, strict=True))))
    daily = stacked(days, DAY).drop_nulls("supply_kwh")
    return {"load": stacked(curves, CURVE, enum=True), "load_daily": daily}


LOAD = Step(
    "load",
    Scope.MONTHS,
    _run,
    publishes=("load",),
    settings=(),
    span=lambda context: context.load_span,
)
