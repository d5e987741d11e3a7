"""What was due and what was read: read success, gaps and silent meters."""

from dataclasses import dataclass, replace
from datetime import date

import numpy as np

from taiqu.core.area import NO_AREA, Area, Curves, Problem
from taiqu.core.arrays import DAY, HOUR, MINUTE, Floats, Mask, ranges, runs
from taiqu.core.fill import SHORT_GAP_HOURS
from taiqu.jobs.check.inspection import Inspection

BILLING_DAYS = 20  # Registers that are never read closer together than this are read for bills.


@dataclass(frozen=True, eq=False)
class Coverage:
    due: Floats  # [meter, day]
    read: Floats
    problems: list[Problem]


def coverage(inspection: Inspection, today: date, first_register: np.datetime64) -> Coverage:
    """A meter is counted by its first channel, or on days without one by its closing register.

    Readings are due from the area's first up to `today`, even if it has fallen silent.
    `first_register` is the time of its first register reading in the whole history, or NaT.
    """
    area, problems = inspection.area, []
    until_today = (area.days.dates <= np.datetime64(today)) & (area.id != NO_AREA)
    register_read = _registers_read(inspection)
    area = _with_curves_due(inspection, register_read, until_today)
    due, read = np.zeros((2, *area.meters.listed.shape))
    counted, missing = np.zeros(len(area.meters), bool), []
    for curves in area.curves:
        grid, known = curves.grid, ~np.isnan(curves.values)
        gaps = area.expected(curves) & ~known & ~inspection.outages[grid.step_minutes]
        read_daily = grid.daily_sum(known)
        if (coarse := _coarser_days(curves, known, read_daily)).any():
            gaps &= ~grid.by_interval(coarse)
            flagged = np.zeros(due.shape, bool)
            flagged[curves.rows] = coarse
            problems += inspection.in_days("step_change", flagged, step_minutes=grid.step_minutes)
        if (first := ~counted[curves.rows] & ~curves.spot).any():
            rows = curves.rows[first]
            due[rows], read[rows] = (read_daily + grid.daily_sum(gaps))[first], read_daily[first]
            counted[rows] = True
        missing.append(gaps if curves.rejected is None else gaps & np.isnan(curves.rejected))

    closed = register_read[:, 1:] & ~_skipped_periods(area)
    some = np.count_nonzero(register_read, axis=0) > 0
    begun = np.maximum.accumulate(some)[:-1] | (inspection.midnights[:-1] >= first_register)
    goes_on = np.maximum.accumulate(some[::-1])[::-1][1:]
    listed = area.meters.listed & begun & _reading_days(register_read, area)
    by_register = (due == 0) & listed & (goes_on | until_today)
    due, read = np.where(by_register, 1, due), np.where(by_register, closed, read)
    absent = ~counted & ~closed.any(axis=1)
    for curves in () if some.any() else area.curves:  # Spot readings are all that is collected.
        absent[curves.rows] = False
    never_read = np.isnat(area.first_time) & np.isnat(first_register)
    owed = _usual_due(inspection, area, due, absent)
    due = np.maximum(due, np.where(never_read, area.meters.listed & until_today, owed))

    silent_days = inspection.settings.silent_days
    nothing_later = ~np.maximum.accumulate(read.sum(axis=0)[::-1] > 0)[::-1]
    off_line = _spells((nothing_later & due.any(axis=0) & until_today)[None], silent_days)
    problems += [replace(each, meter=None) for each in inspection.in_days("silent_area", off_line)]
    silent = _spells((due > 0) & (read == 0), silent_days) | off_line
    problems += inspection.in_days("silent_meter", silent & ~off_line)
    for curves, gaps in zip(area.curves, missing, strict=True):
        if silent[curves.rows].any():
            gaps &= ~curves.grid.by_interval(silent[curves.rows])
        problems += inspection.in_curves("gaps", curves, gaps)
    unread = (
        (by_register | listed & goes_on) & ~closed & ~silent & closed.any(axis=1, keepdims=True)
    )
    problems += inspection.in_days("gaps", unread, channel="import_kwh")
    return Coverage(due, read, problems)


def _with_curves_due(inspection: Inspection, register_read: Mask, until_today: Mask) -> Area:
    """The area with its curves due until today, unless registers go on after they end."""
    area, edges = inspection.area, inspection.midnights
    last_register = edges[:-1][register_read[:, 1:].any(axis=0)].max(initial=edges[0] - DAY)
    end = edges[until_today.sum()]
    if until_today.any() and last_register <= area.last_time < end - SHORT_GAP_HOURS * HOUR:
        return replace(area, last_time=end - MINUTE)
    return area


def _coarser_days(curves: Curves, known: Mask, read_daily: Floats) -> Mask:
    """[row, day]: days read in full at a longer step, whose empty slots are no gaps."""
    grid, coarse = curves.grid, np.zeros(read_daily.shape, bool)
    for stride in range(2, 60 // grid.step_minutes + 1):
        if grid.per_day % stride == 0 and (fits := read_daily == grid.per_day // stride).any():
            rows = fits.any(axis=1)
            on_step = grid.daily_sum(known[rows] & (grid.slot % stride == 0))
            coarse[rows] |= fits[rows] & (on_step == read_daily[rows])
    return coarse


def _registers_read(inspection: Inspection) -> Mask:
    """[meter, midnight]"""
    area = inspection.area
    read = np.zeros((len(area.meters), len(area.days) + 1), bool)
    for energy in filter(None, (area.imported, area.exported)):
        read |= ~np.isnan(energy.total_kwh)
    # A register that lacks only its multiplier was still read.
    unscaled = np.isnan(np.fmax.reduce(area.meters.multiplier, axis=1))[area.registers.rows]
    unscaled &= ~np.isnan(area.registers.import_kwh)
    noons = inspection.midnights[:-1] + np.diff(inspection.midnights) // 2
    read[area.registers.rows[unscaled], np.searchsorted(noons, area.registers.times[unscaled])] = 1
    return read


def _skipped_periods(area: Area) -> Mask:
    """[meter, day]: the days left out by a file that gives each day's energy."""
    skipped = np.zeros(area.meters.listed.shape, bool)
    if area.registers.periods and area.imported:
        skipped = np.diff(area.imported.segment) != 0
        skipped[area.registers.rows[~np.isnan(area.registers.import_kwh)]] = False
    return skipped


def _reading_days(read: Mask, area: Area) -> Mask:
    """[meter, day]: every day, or where most meters are read only for bills, the days of those."""
    every_day = np.ones(area.meters.listed.shape, bool)
    if 2 * np.count_nonzero((read[:, 1:] & read[:, :-1]).any(axis=1)) >= len(read):
        return every_day
    rows, days = np.nonzero(read)
    shortest = np.full(len(read), np.inf)
    np.minimum.at(shortest, rows[1:][np.diff(rows) == 0], np.diff(days)[np.diff(rows) == 0])
    billed = shortest >= BILLING_DAYS
    if np.count_nonzero(billed & np.isfinite(shortest)) <= np.count_nonzero(~billed):
        return every_day
    closed = read[:, 1:]
    return ~billed[:, None] | closed | (closed[billed].mean(axis=0) > 0.25)


def _usual_due(inspection: Inspection, area: Area, due: Floats, absent: Mask) -> Floats:
    """[meter, day]: a listed meter that sent nothing at all owes what most of the others do."""
    usual = np.zeros(due.shape)
    if absent.any():
        edges = inspection.midnights
        curves_due = (edges[1:] > area.first_time) & (edges[:-1] <= area.last_time)
        others = due[~absent & (area.meters.role != "head")]
        daily = np.median(others, axis=0).round() if len(others) else curves_due
        usual[absent] = daily * area.meters.listed[absent]
    return usual


def _spells(flagged: Mask, length: int) -> Mask:
    if np.count_nonzero(flagged) < length:
        return np.zeros(flagged.shape, bool)
    rows, starts, ends = runs(flagged)
    long, spells = ends - starts >= length, np.zeros(flagged.shape, bool)
    spells.flat[ranges((rows * flagged.shape[1] + starts)[long], (ends - starts)[long])] = True
    return spells
