"""One area's repair: which gaps to fill, the method's estimates, and what must hold of them."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from taiqu.core.area import Area
from taiqu.core.arrays import Floats, Mask, runs
from taiqu.core.calendar import Span
from taiqu.core.settings import Settings
from taiqu.core.step import Model
from taiqu.core.tables import quantity_of
from taiqu.evaluate.masks import stretches
from taiqu.jobs.repair.balance import balance
from taiqu.jobs.repair.estimates import Estimates, Ground
from taiqu.jobs.repair.methods import method_named
from taiqu.jobs.repair.panel import Panel, panels_of
from taiqu.jobs.repair.phases import tie_phases
from taiqu.jobs.repair.registers import bounded_days, seldom_read
from taiqu.quality.outage import outage

REACH = 0.25  # A fill may pass its meter's extremes by this share of their distance.
NEAR_DAYS = 7  # Around a period, for the fit of the head meter's loss.
AROUND_HOURS = 1
FEWEST_IDLE_DAYS = 5


@dataclass(frozen=True, eq=False)
class Survey:
    """One channel's [row, time] cells, by what is to be done with them."""

    values: Floats  # The readings to learn from: an outage says nothing of the usual load.
    gaps: Mask  # To estimate.
    unlit: Mask  # Gaps in an outage.
    long: Mask  # Gaps past the limit.

    @staticmethod
    def of(area: Area, settings: Settings) -> list["Survey"]:
        grids = {curves.grid.step_minutes: curves.grid for curves in area.curves}
        outages, surveys = {step: outage(area, grid) for step, grid in grids.items()}, []
        for curves in area.curves:
            dark = outages[curves.grid.step_minutes]
            values = np.where(dark, np.nan, curves.values) if dark.any() else curves.values
            gaps = np.isnan(curves.values) & area.expected(curves)
            row, start, end = runs(gaps)
            past = end - start > settings.repair.longest_gap_days * curves.grid.per_day
            long = stretches(len(gaps), curves.grid, row[past], start[past], (end - start)[past])
            read = ~np.isnan(values).all(axis=1, keepdims=True)
            surveys.append(Survey(values, gaps & ~dark & read, gaps & dark, long))
        return surveys


def practice_panels(areas: Iterable[Area], settings: Settings) -> list[Panel]:
    """The areas as a method would be asked to fill them."""
    panels = []
    for area in areas:
        surveys = Survey.of(area, settings)
        values, wanted = [s.values for s in surveys], [s.gaps & ~s.long for s in surveys]
        panels += [panel for panel, _ in panels_of(area, values, wanted, settings.seed)]
    return panels


def repair_area(
    area: Area, name: str, model: Model, settings: Settings, period: Span
) -> list[Estimates]:
    """Estimates for each of `area.curves`, by the method of this name.

    Far from `period`, gaps are filled only where a register difference may reach into it.
    """
    method, surveys = method_named(name), Survey.of(area, settings)
    near = np.isin(area.days.dates, period.widened(NEAR_DAYS, NEAR_DAYS).dates)
    found, wanted = [], []
    for curves, survey in zip(area.curves, surveys, strict=True):
        past_help = survey.long
        if name == "auto" and quantity_of(curves.channel) == "kw" and past_help.any():
            past_help = past_help & ~bounded_days(area)[curves.rows][:, curves.grid.day]
        wanted.append(survey.gaps & ~past_help)
        if not near.all():
            wanted[-1] &= near[curves.grid.day] | seldom_read(area, NEAR_DAYS)[curves.rows, None]
        found.append(Estimates.blank(curves, wanted[-1] | survey.unlit, survey.unlit, name))
        _limit(found[-1], survey.values)

    # Panels come in the order of the meters, so each takes the next entries of its curves.
    waiting = [np.flatnonzero(own.lit) for own in found]
    for panel, places in panels_of(area, [s.values for s in surveys], wanted, settings.seed):
        if not panel.wanted.any():
            continue
        fill, owner = method.fill(panel, model), places[panel.cells[0]]
        for place in np.unique(places):
            picks = np.flatnonzero(owner == place)
            entries, waiting[place] = np.split(waiting[place], [len(picks)])
            found[place].put(entries, fill, picks)

    if name == "auto":
        tie_phases(found, total_is_final=False)
        balance(area, found, settings.repair, period, near)
        tie_phases(found, total_is_final=True)
    return [
        own.only(~survey.long.take(own.cells) | ~own.lit | (own.grounds & Ground.REGISTERS > 0))
        for own, survey in zip(found, surveys, strict=True)
    ]


def _limit(found: Estimates, values: Floats) -> None:
    """Sets what is physically possible, from what the meter has read around that time of day.

    Where it never ran backwards it does not in a gap, and where it always read 0, as a solar
    plant does at night, it reads 0.
    """
    grid, days = found.curves.grid, found.curves.grid.to_days(values)
    least, most = np.fmin.reduce(days, axis=1), np.fmax.reduce(days, axis=1)
    steps = AROUND_HOURS * 60 // grid.step_minutes
    around = (np.arange(grid.per_day)[:, None] + np.arange(-steps, steps + 1)) % grid.per_day
    forwards = np.fmin.reduce(least[:, around], axis=2) >= 0
    idle = (least == 0) & (most == 0)
    if (rows := idle.any(axis=1)).any():
        idle[rows] &= (days[rows] == 0).sum(axis=1) >= FEWEST_IDLE_DAYS
        idle[rows] = idle[rows][:, around].all(axis=2)
    least, most = (
        f.reduce(x, axis=1, keepdims=True) for f, x in ((np.fmin, least), (np.fmax, most))
    )
    floor, ceiling = least - REACH * (most - least), most + REACH * (most - least)
    floor = np.where(forwards | (least >= 0), floor.clip(0), floor)
    ceiling = np.where(idle | (most <= 0), ceiling.clip(max=0), ceiling)
    cells = found.row[found.lit], grid.slot[found.time[found.lit]]
    found.floor[found.lit], found.ceiling[found.lit] = floor[cells], ceiling[cells]
