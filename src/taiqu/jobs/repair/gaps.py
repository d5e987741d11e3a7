"""One area's repair: which gaps to fill, the method's estimates, and what must hold of them."""

from collections.abc import Iterable, Sequence
from datetime import date

import numpy as np

from taiqu.core.area import Area
from taiqu.core.arrays import Floats, Mask
from taiqu.core.calendar import Span
from taiqu.core.method import Adapter
from taiqu.core.settings import Settings
from taiqu.core.tables import quantity_of
from taiqu.jobs.repair.context import context_days, cropped, widened
from taiqu.jobs.repair.estimates import Basis, GapEstimates
from taiqu.jobs.repair.panel import Panel, RepairMethod, panels_of
from taiqu.jobs.repair.plan import GapPlan
from taiqu.jobs.repair.reconcile import reconcile_power
from taiqu.jobs.repair.reconcile.spans import bounded_days, tied_days

REACH = 0.25  # A fill may pass its meter's extremes by this share of their distance.
FEWEST_BALANCE_DAYS = 5  # For the fit of the head meter's loss.
AROUND_HOURS = 1
FEWEST_IDLE_DAYS = 5
DECIMALS = {"kw": 3, "kvar": 3, "amps": 3, "volts": 2}  # As meters report them.
# A small meter gets more decimals, until its range has so many steps.
FEWEST_DIGIT_STEPS, MOST_DECIMALS = 100, 6


def training_panels(areas: Iterable[Area], settings: Settings) -> list[Panel]:
    """The areas as a method would be asked to fill them."""
    panels = []
    for area in areas:
        plans = [GapPlan.of(area, curves, settings) for curves in area.curves]
        values, wanted = [p.values() for p in plans], [p.gaps & ~p.long for p in plans]
        panels += [panel for panel, _ in panels_of(area, values, wanted, settings.seed)]
    return panels


def repair_area(
    area: Area, method: RepairMethod, period: Span, cuts: Sequence[date] = ()
) -> list[GapEstimates]:
    """Estimates for the period's gaps in each of `area.curves`, by a fitted method.

    `cuts` are the first days of parts of the period that may later be repaired again alone.
    """
    settings, days, total = method.settings, area.days.index(period), len(area.days)
    plans = [GapPlan.of(area, curves, settings) for curves in area.curves]
    # The papers' methods are left as published.
    reconciled = method.label == "auto" or isinstance(method, Adapter)
    balanced = np.zeros(total, bool)
    balanced[widened(days, FEWEST_BALANCE_DAYS, total)] = True
    wanted = [_wanted(area, plan, days, balanced, reconciled) for plan in plans]
    context = slice(0, total)
    if method.label == "auto":
        wanted_days, readings = [on for _, on in wanted], [plan.readings for plan in plans]
        context = context_days(area, days, wanted_days, readings)

    nearby, channels, values, asked = cropped(area, context), [], [], []
    for curves, plan, (cells, _) in zip(nearby.curves, plans, wanted, strict=True):
        times = plan.curves.grid.index(context)
        values.append(plan.values(times))
        asked.append(cells[:, times])
        in_outage = plan.in_outage[:, times]
        channels.append(GapEstimates.blank(curves, asked[-1] | in_outage, in_outage))
        _set_limits(channels[-1], values[-1])
    _estimate(nearby, method, values, asked, channels)
    if reconciled:
        is_cut = np.isin(nearby.days.dates, np.array(cuts, "datetime64[D]"))
        reconcile_power(nearby, channels, settings.repair, period, balanced[context], is_cut)

    results = []
    for estimates, plan in zip(channels, plans, strict=True):
        grid, times = plan.curves.grid, plan.curves.grid.index(days)
        row, time = estimates.row, estimates.time + grid.edges[context.start]
        kept = ~plan.long[row, time] | ~estimates.powered | (estimates.basis & Basis.REGISTERS > 0)
        kept &= (times.start <= time) & (time < times.stop)
        results.append(estimates.finished(plan.curves, row * len(grid) + time, kept))
    return results


def _wanted(
    area: Area, plan: GapPlan, period: slice, balanced: Mask, reconciled: bool
) -> tuple[Mask, Mask]:
    """The cells [row, time] to estimate, and the [row, day] that must be in view for that.

    Power is also filled outside the period: on the `balanced` days, for the head meter's fit, and
    wherever a register difference reaches.
    """
    grid, rows = plan.curves.grid, plan.curves.rows
    days, too_long = np.zeros(plan.readings.shape, bool), plan.long
    days[:, period] = True
    is_power = reconciled and quantity_of(plan.curves.channel) == "kw"
    if is_power and too_long.any():
        too_long = too_long & ~grid.by_interval(bounded_days(area)[rows])
    cells = plan.gaps & ~too_long
    has_gaps = grid.daily_sum(cells) > 0
    days &= has_gaps
    if is_power:
        of_meters = np.zeros(area.meters.listed.shape, bool)
        of_meters[rows] = days
        days = tied_days(area, of_meters)[rows] | (balanced & has_gaps)
    return cells & grid.by_interval(days), days


def _estimate(
    area: Area,
    method: RepairMethod,
    values: Sequence[Floats],
    wanted: Sequence[Mask],
    channels: Sequence[GapEstimates],
) -> None:
    """Puts the method's fills into `channels`."""
    # Panels come in the order of the meters, so each takes the next entries of its curves.
    waiting = [np.flatnonzero(estimates.powered) for estimates in channels]
    for panel, places in panels_of(area, values, wanted, method.settings.seed):
        if not panel.wanted.any():
            continue
        fill, owner = method.predict(panel), places[panel.cells[0]]
        for place in np.unique(places):
            picks = np.flatnonzero(owner == place)
            entries, waiting[place] = np.split(waiting[place], [len(picks)])
            channels[place].put(entries, fill, picks)


def _set_limits(estimates: GapEstimates, values: Floats) -> None:
    """Sets the precision, and what is physically possible at each time of day, from the readings.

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
    finest = np.log10(FEWEST_DIGIT_STEPS / np.fmax(most - least, 10.0**-MOST_DECIMALS)[:, 0])
    usual = DECIMALS[quantity_of(estimates.curves.channel)]
    estimates.scale[:] = (10 ** np.ceil(finest).clip(usual, MOST_DECIMALS))[estimates.row]
    floor, ceiling = least - REACH * (most - least), most + REACH * (most - least)
    floor = np.where(forwards | (least >= 0), floor.clip(0), floor)
    ceiling = np.where(idle | (most <= 0), ceiling.clip(max=0), ceiling)
    powered = estimates.powered
    cells = estimates.row[powered], grid.slot[estimates.time[powered]]
    estimates.floor[powered], estimates.ceiling[powered] = floor[cells], ceiling[cells]
