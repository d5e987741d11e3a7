"""What was due and what was read: read success, gaps and silent meters."""

from dataclasses import dataclass

import numpy as np

from taiqu.core.area import Curves, Problem
from taiqu.core.arrays import Floats, Mask, ranges, runs
from taiqu.jobs.check.scene import Scene


@dataclass(frozen=True, eq=False)
class Coverage:
    due: Floats  # [meter, day]
    read: Floats
    problems: list[Problem]


def coverage(scene: Scene) -> Coverage:
    """A meter is counted by its first channel, or on days without one by its closing register."""
    area, problems = scene.area, []
    due, read = np.zeros((2, *area.meters.listed.shape))
    counted, missing = np.zeros(len(area.meters), bool), []
    for curves in area.curves:
        grid, known = curves.grid, ~np.isnan(curves.values)
        gaps = area.expected(curves) & ~known & ~scene.outages[grid.step_minutes]
        read_daily = grid.daily_sum(known)
        if (coarse := _coarser_days(curves, known, read_daily)).any():
            gaps &= ~coarse[:, grid.day]
            flagged = np.zeros(due.shape, bool)
            flagged[curves.rows] = coarse
            problems += scene.in_days("step_change", flagged, step_minutes=grid.step_minutes)
        if (first := ~counted[curves.rows]).any():
            rows = curves.rows[first]
            due[rows], read[rows] = (read_daily + grid.daily_sum(gaps))[first], read_daily[first]
            counted[rows] = True
        missing.append(gaps if curves.rejected is None else gaps & np.isnan(curves.rejected))

    register_due, register_read = _registers(scene)
    usual = _usual_due(scene, due, counted, register_read)
    by_register = (due == 0) & register_due
    due = np.where(by_register, 1, due)
    read = np.where(by_register, register_read, read)
    due = np.maximum(due, usual)

    silent = _spells((due > 0) & (read == 0), scene.settings.silent_days)
    problems += scene.in_days("silent_meter", silent)
    for curves, gaps in zip(area.curves, missing, strict=True):
        if silent[curves.rows].any():
            gaps &= ~silent[curves.rows][:, curves.grid.day]
        problems += scene.in_curves("gaps", curves, gaps)
    unread = register_due & ~register_read & ~silent & register_read.any(axis=1, keepdims=True)
    problems += scene.in_days("gaps", unread, channel="import_kwh")
    return Coverage(due, read, problems)


def _coarser_days(curves: Curves, known: Mask, read_daily: Floats) -> Mask:
    """[row, day]: days read in full at a longer step, whose empty slots are no gaps."""
    grid, found = curves.grid, np.zeros(read_daily.shape, bool)
    for stride in range(2, 60 // grid.step_minutes + 1):
        if grid.per_day % stride == 0 and (fits := read_daily == grid.per_day // stride).any():
            found |= fits & (grid.daily_sum(known & (grid.slot % stride == 0)) == read_daily)
    return found


def _registers(scene: Scene) -> tuple[Mask, Mask]:
    """[meter, day]: closing readings due and read, between the area's first and last."""
    area = scene.area
    read = np.zeros((len(area.meters), len(area.days) + 1), bool)
    for energy in filter(None, (area.imported, area.exported)):
        read |= ~np.isnan(energy.total_kwh)
    # A register that lacks only its multiplier was still read.
    unscaled = np.isnan(np.fmax.reduce(area.meters.multiplier, axis=1))[area.registers.rows]
    unscaled &= ~np.isnan(area.registers.import_kwh)
    noons = scene.midnights[:-1] + np.diff(scene.midnights) // 2
    read[area.registers.rows[unscaled], np.searchsorted(noons, area.registers.times[unscaled])] = 1
    some = read.sum(axis=0) > 0
    spanned = np.maximum.accumulate(some)[:-1] & np.maximum.accumulate(some[::-1])[::-1][1:]
    return area.meters.listed & spanned, read[:, 1:]


def _usual_due(scene: Scene, due: Floats, counted: Mask, register_read: Mask) -> Floats:
    """[meter, day]: a listed meter that sent nothing at all owes what most of the others do."""
    area = scene.area
    absent = ~counted & ~register_read.any(axis=1)
    usual = np.zeros(due.shape)
    if absent.any():
        spanned = (scene.midnights[1:] > area.first_time) & (scene.midnights[:-1] <= area.last_time)
        others = due[~absent & (area.meters.role != "head")]
        daily = np.maximum(np.median(others, axis=0).round() if len(others) else 0, spanned)
        usual[absent] = daily * area.meters.listed[absent]
    return usual


def _spells(flagged: Mask, length: int) -> Mask:
    rows, starts, ends = runs(flagged)
    long, found = ends - starts >= length, np.zeros(flagged.shape, bool)
    found.flat[ranges((rows * flagged.shape[1] + starts)[long], (ends - starts)[long])] = True
    return found
