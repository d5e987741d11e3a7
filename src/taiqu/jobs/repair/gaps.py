"""One area's repair: which gaps to fill, the method's estimates, and what must hold of them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np

from taiqu.core.area import Area, Curves
from taiqu.core.arrays import Floats, Ints, Mask, runs
from taiqu.core.calendar import Span
from taiqu.core.method import Adapter
from taiqu.core.settings import Settings
from taiqu.core.tables import quantity_of
from taiqu.evaluate.masks import stretches
from taiqu.jobs.repair.estimates import Basis, GapEstimates
from taiqu.jobs.repair.panel import Panel, RepairMethod, panels_of
from taiqu.jobs.repair.reconcile import reconcile_power
from taiqu.jobs.repair.reconcile.registers import bounded_days, seldom_read, span_checksums
from taiqu.quality.detectors import copied_days
from taiqu.quality.outage import outage

REACH = 0.25  # A fill may pass its meter's extremes by this share of their distance.
NEAR_DAYS = 7  # Around a period, for the fit of the head meter's loss.
AROUND_HOURS = 1
FEWEST_IDLE_DAYS = 5


@dataclass(frozen=True, eq=False)
class GapPlan:
    """One channel's [row, time] cells, by what is to be done with them."""

    values: Floats  # The readings to learn from: none in an outage, or on a copied day.
    gaps: Mask  # To estimate.
    in_outage: Mask  # Gaps in an outage.
    long: Mask  # Gaps past the limit.

    @staticmethod
    def of(area: Area, settings: Settings) -> list["GapPlan"]:
        grids = {curves.grid.step_minutes: curves.grid for curves in area.curves}
        outages, plans = {step: outage(area, grid) for step, grid in grids.items()}, []
        for curves in area.curves:
            grid, no_supply = curves.grid, outages[curves.grid.step_minutes]
            values = curves.values
            if (copied := copied_days(curves)).any() or no_supply.any():
                values = np.where(no_supply | copied[:, grid.day], np.nan, values)
            gaps = np.isnan(curves.values) & area.expected(curves)
            long = np.zeros(gaps.shape, bool)
            rows, of_rows = _long_gaps(area, curves, grid.daily_sum(gaps), settings)
            long[rows] = of_rows
            read = ~np.isnan(values).all(axis=1, keepdims=True)
            plans.append(GapPlan(values, gaps & ~no_supply & read, gaps & no_supply, long))
        return plans


def _long_gaps(
    area: Area, curves: Curves, absent: Floats | Ints, settings: Settings
) -> tuple[Ints, Mask]:
    """The rows that may have a gap past the limit, and their cells [row, time] in such gaps.

    `absent` counts the intervals without a reading in each [row, day].
    """
    longest = settings.repair.longest_gap_days * curves.grid.per_day
    rows = np.flatnonzero(absent.sum(axis=1) > longest)
    if not len(rows):
        return rows, np.zeros((0, len(curves.grid)), bool)
    some = Curves(curves.channel, curves.grid, curves.rows[rows], curves.values[rows])
    row, start, end = runs(np.isnan(some.values) & area.expected(some))
    over = end - start > longest
    return rows, stretches(len(rows), curves.grid, row[over], start[over], (end - start)[over])


def gap_states(area: Area, settings: Settings) -> list[Ints]:
    """For each of `area.curves`, a checksum [row, day] of what other days say of a day's gaps.

    It is 0 on a day without gaps. It changes when a gap grows past the limit, when a first reading
    comes, and when the register reads around a gap or the readings between those change. It does
    not depend on where the area's days begin or end.
    """
    states = []
    for curves in area.curves:
        grid = curves.grid
        absent = np.add.reduceat(np.isnan(curves.values), grid.edges[:-1], axis=1, dtype=np.int16)
        state = np.zeros(absent.shape, np.int64)
        state[absent.sum(axis=1) < len(grid)] = 1
        rows, long = _long_gaps(area, curves, absent, settings)
        state[rows] += 2 * grid.daily_sum(long).astype(int)
        if quantity_of(curves.channel) == "kw":
            state += 4096 * span_checksums(area, curves)
        states.append((state % (2**31 - 1) * (absent > 0)).astype(np.int32))
    return states


def training_panels(areas: Iterable[Area], settings: Settings) -> list[Panel]:
    """The areas as a method would be asked to fill them."""
    panels = []
    for area in areas:
        plans = GapPlan.of(area, settings)
        values, wanted = [p.values for p in plans], [p.gaps & ~p.long for p in plans]
        panels += [panel for panel, _ in panels_of(area, values, wanted, settings.seed)]
    return panels


def repair_area(
    area: Area, method: RepairMethod, period: Span, cuts: Sequence[date] = ()
) -> list[GapEstimates]:
    """Estimates for each of `area.curves`, by a fitted method.

    Far from `period`, gaps are filled only where a register difference may reach into it.
    """
    settings, plans = method.settings, GapPlan.of(area, method.settings)
    # The papers' methods are left as published.
    reconciled = method.label == "auto" or isinstance(method, Adapter)
    near = np.isin(area.days.dates, period.widened(NEAR_DAYS, NEAR_DAYS).dates)
    channels, wanted = [], []
    for curves, plan in zip(area.curves, plans, strict=True):
        too_long = plan.long
        if reconciled and quantity_of(curves.channel) == "kw" and too_long.any():
            too_long = too_long & ~bounded_days(area)[curves.rows][:, curves.grid.day]
        wanted.append(plan.gaps & ~too_long)
        if not near.all():
            wanted[-1] &= near[curves.grid.day] | seldom_read(area, NEAR_DAYS)[curves.rows, None]
        channels.append(GapEstimates.blank(curves, wanted[-1] | plan.in_outage, plan.in_outage))
        _set_limits(channels[-1], plan.values)

    # Panels come in the order of the meters, so each takes the next entries of its curves.
    waiting = [np.flatnonzero(estimates.powered) for estimates in channels]
    for panel, places in panels_of(area, [plan.values for plan in plans], wanted, settings.seed):
        if not panel.wanted.any():
            continue
        fill, owner = method.predict(panel), places[panel.cells[0]]
        for place in np.unique(places):
            picks = np.flatnonzero(owner == place)
            entries, waiting[place] = np.split(waiting[place], [len(picks)])
            channels[place].put(entries, fill, picks)

    if reconciled:
        is_cut = np.isin(area.days.dates, np.array(cuts, "datetime64[D]"))
        reconcile_power(area, channels, settings.repair, period, near, is_cut)
    return [
        each.only(~plan.long.take(each.cells) | ~each.powered | (each.basis & Basis.REGISTERS > 0))
        for each, plan in zip(channels, plans, strict=True)
    ]


def _set_limits(estimates: GapEstimates, values: Floats) -> None:
    """Sets what is physically possible, from what the meter has read around that time of day.

    A fill is not negative where the meter never ran backwards. It is 0 where the meter always
    read 0, as a solar plant does at night.
    """
    grid, days = estimates.curves.grid, estimates.curves.grid.to_days(values)
    least, most = np.fmin.reduce(days, axis=1), np.fmax.reduce(days, axis=1)
    steps = AROUND_HOURS * 60 // grid.step_minutes
    around = (np.arange(grid.per_day)[:, None] + np.arange(-steps, steps + 1)) % grid.per_day
    forwards = np.fmin.reduce(least[:, around], axis=2) >= 0
    idle = (least == 0) & (most == 0)
    if (rows := idle.any(axis=1)).any():
        idle[rows] &= (days[rows] == 0).sum(axis=1) >= FEWEST_IDLE_DAYS
        idle[rows] = idle[rows][:, around].all(axis=2)
    least, most = np.fmin.reduce(least, axis=1)[:, None], np.fmax.reduce(most, axis=1)[:, None]
    floor, ceiling = least - REACH * (most - least), most + REACH * (most - least)
    floor = np.where(forwards | (least >= 0), floor.clip(0), floor)
    ceiling = np.where(idle | (most <= 0), ceiling.clip(max=0), ceiling)
    powered = estimates.powered
    cells = estimates.row[powered], grid.slot[estimates.time[powered]]
    estimates.floor[powered], estimates.ceiling[powered] = floor[cells], ceiling[cells]
