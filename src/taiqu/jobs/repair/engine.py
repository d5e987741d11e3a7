"""One area's repair: which gaps to fill, the method's estimates, and what must hold of them."""

from collections.abc import Iterable

import numpy as np

from taiqu.core.area import Area, Curves
from taiqu.core.arrays import Floats, Ints, Mask, runs
from taiqu.core.calendar import Span
from taiqu.core.settings import Settings
from taiqu.core.step import Model
from taiqu.core.tables import quantity_of
from taiqu.jobs.repair.balance import balance
from taiqu.jobs.repair.estimates import Estimates, Ground
from taiqu.jobs.repair.methods import method_named
from taiqu.jobs.repair.panel import Panel, panels_of
from taiqu.jobs.repair.registers import bounded_days
from taiqu.quality.outage import outage

REACH = 0.25  # A fill may pass its meter's extremes by this share of their distance.


def _survey(area: Area, curves: Curves, settings: Settings) -> tuple[Floats, Mask, Mask, Mask]:
    """Readings to learn from; gaps to estimate; gaps in an outage; and gaps past the limit."""
    values, dark = curves.values, outage(area, curves.grid)
    gaps = np.isnan(values) & area.expected(curves)
    if dark.any():
        values = np.where(dark, np.nan, values)
    unlit, long = gaps & dark, np.zeros(gaps.shape, bool)
    for row, start, end in zip(*_long_runs(gaps, curves, settings), strict=True):
        long[row, start:end] = True
    return values, gaps & ~dark & ~np.isnan(values).all(axis=1, keepdims=True), unlit, long


def _long_runs(gaps: Mask, curves: Curves, settings: Settings) -> Iterable[Ints]:
    row, start, end = runs(gaps)
    long = end - start > settings.repair.longest_gap_days * curves.grid.per_day
    return row[long], start[long], end[long]


def practice_panels(areas: Iterable[Area], settings: Settings) -> list[Panel]:
    """The areas as a method would be asked to fill them."""
    panels = []
    for area in areas:
        surveys = [_survey(area, curves, settings) for curves in area.curves]
        wanted = [gaps & ~long for _, gaps, _, long in surveys]
        found = panels_of(area, [survey[0] for survey in surveys], wanted, settings.seed)
        panels += [panel for panel, _ in found]
    return panels


def repair_area(
    area: Area, name: str, model: Model, settings: Settings, period: Span
) -> list[Estimates]:
    """Estimates for each of `area.curves`, by the method of this name."""
    method, balanced = method_named(name), name == "auto"
    surveys = [_survey(area, curves, settings) for curves in area.curves]
    found, wanted = [], []
    for curves, (values, gaps, unlit, long) in zip(area.curves, surveys, strict=True):
        past_help = long
        if long.any() and balanced and quantity_of(curves.channel) == "kw":
            past_help = long & ~bounded_days(area)[curves.rows][:, curves.grid.day]
        wanted.append(gaps & ~past_help)
        found.append(Estimates.blank(curves, wanted[-1] | unlit, unlit, name))
        _limit(found[-1], values)

    done = [0] * len(found)
    for panel, places in panels_of(area, [s[0] for s in surveys], wanted, settings.seed):
        if not panel.wanted.any():
            continue
        fill, owner = method.fill(panel, model), places[panel.cells[0]]
        for place in np.unique(owner):
            own = np.flatnonzero(owner == place)
            targets = np.flatnonzero(found[place].grounds & Ground.OUTAGE == 0)
            found[place].put(targets[done[place] : done[place] + len(own)], fill, own)
            done[place] += len(own)

    if balanced:
        balance(area, found, settings.repair, period)
    return [
        own.only(~long.take(own.cells) | (own.grounds & (Ground.REGISTERS | Ground.OUTAGE) > 0))
        for own, (*_, long) in zip(found, surveys, strict=True)
    ]


def _limit(found: Estimates, values: Floats) -> None:
    """Sets what is physically possible. A meter that never ran backwards does not in a gap."""
    least, most = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
    reach = REACH * (most - least)
    floor = np.where(least < 0, least - reach, (least - reach).clip(0))
    ceiling = np.where((most <= 0) & (least < 0), (most + reach).clip(max=0), most + reach)
    lit = found.grounds & Ground.OUTAGE == 0
    found.floor[lit], found.ceiling[lit] = floor[found.row[lit]], ceiling[found.row[lit]]
