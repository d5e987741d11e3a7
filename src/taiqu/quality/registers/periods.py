"""Energy that files give per day or per month, in place of register readings."""

from dataclasses import replace

import numpy as np

from taiqu.core.area import Area, Energy, Problem
from taiqu.core.arrays import Floats, Ints, Mask, ranges, ratio
from taiqu.core.grid import midnights
from taiqu.core.settings.check import CheckSettings
from taiqu.quality.records import by_day
from taiqu.quality.registers.energy import DIRECT_METER_KW
from taiqu.quality.values import ceiling_kw
from taiqu.readers.piece import PERIOD_DAYS, PERIOD_KWH, SECONDARY

COLUMNS = (PERIOD_DAYS, *PERIOD_KWH.values(), SECONDARY)
SIDE_EVIDENCE = 3  # By this factor, one side must bring the head closer to its customers.


def with_period_energy(area: Area, settings: CheckSettings) -> Area:
    """The area with those energies on the days that its registers do not cover."""
    given, rows = area.registers.periods, area.registers.rows
    if PERIOD_DAYS not in given:
        return area
    edges = midnights(area.days.span, area.timezone)
    end = np.searchsorted(edges, area.registers.times).clip(max=len(edges) - 1)
    first = end - np.nan_to_num(given[PERIOD_DAYS]).astype(np.int64)
    inside = (edges[end] == area.registers.times) & (first >= 0) & (first < end)
    first = np.where(inside, first, 0)
    blank = np.full(len(rows), np.nan)
    inward, outward = (
        np.where(inside, given.get(name, blank), np.nan) for name in PERIOD_KWH.values()
    )
    multiplier = area.meters.multiplier[rows, first]
    stated = given.get(SECONDARY, blank) == 1
    secondary = stated | _lacks_multiplier(
        area, rows, np.where(stated, np.nan, inward), multiplier, end - first
    )
    ceiling_kwh = 24 * max(ceiling_kw(area, settings), DIRECT_METER_KW)
    energies, problems = [], list[Problem]()
    for channel, kwh, energy in (
        ("import_kwh", inward, area.imported),
        ("export_kwh", outward, area.exported),
    ):
        kwh = kwh * np.where(secondary, multiplier, 1)
        impossible = (kwh < 0) | _runaway(rows, ratio(kwh, end - first), ceiling_kwh, settings)
        if impossible.any():
            where = (area.meters.ids, rows[impossible], edges[first[impossible]], edges)
            problems += by_day("impossible_value", *where, channel=channel, value=kwh[impossible])
        used = ~np.isnan(kwh) & ~impossible
        periods = rows[used], first[used], end[used], kwh[used]
        energies.append(
            _merged(energy, area.meters.listed.shape, *periods) if used.any() else energy
        )
    return replace(
        area, imported=energies[0], exported=energies[1], problems=(*area.problems, *problems)
    )


def _runaway(rows: Ints, daily_kwh: Floats, ceiling_kwh: float, settings: CheckSettings) -> Mask:
    """More than the area can carry, or both large and far above the meter's usual day."""
    runaway = daily_kwh > ceiling_kwh
    for row in np.unique(rows[daily_kwh > 24 * DIRECT_METER_KW]):
        of_meter = rows == row
        usual_kwh = np.median(daily_kwh[of_meter & (daily_kwh > 0)])
        runaway |= of_meter & (
            daily_kwh > max(24 * DIRECT_METER_KW, settings.runaway_factor * usual_kwh)
        )
    return runaway


def _lacks_multiplier(area: Area, rows: Ints, kwh: Floats, multiplier: Floats, days: Ints) -> bool:
    """Energies carry their multiplier, unless the head matches its customers only with it."""
    used = (kwh >= 0) & ~np.isnan(multiplier)
    rows, role = rows[used], area.meters.role
    day_counts = np.bincount(rows, days[used], len(role))

    def mismatch(factor: Floats | float) -> float:
        per_day = np.nan_to_num(ratio(np.bincount(rows, kwh[used] * factor, len(role)), day_counts))
        supply, sales = per_day[role == "head"].sum(), per_day[role == "customer"].sum()
        return max(supply / sales, sales / supply) if supply and sales else np.inf

    return SIDE_EVIDENCE * mismatch(multiplier[used]) < mismatch(1) < np.inf


def _merged(
    energy: Energy | None, shape: tuple[int, ...], rows: Ints, first: Ints, end: Ints, kwh: Floats
) -> Energy:
    """Shorter periods go in first. One that overlaps a known day, or a rival, is left out."""
    gain_kwh, covered, read = _spans(energy, shape)
    distinct = np.unique(np.column_stack([rows, first, end, kwh]), axis=0)
    rows, first, end = distinct[:, :3].T.astype(np.int64)
    for length in np.unique(end - first):
        picks = np.flatnonzero(end - first == length)
        cells = ranges(rows[picks] * shape[1] + first[picks], np.full(len(picks), length))
        claims = np.bincount(cells, minlength=covered.size) + covered.ravel()
        picks = picks[(claims[cells].reshape(len(picks), length) == 1).all(axis=1)]
        covered.ravel()[
            ranges(rows[picks] * shape[1] + first[picks], np.full(len(picks), length))
        ] = True
        gain_kwh[rows[picks], end[picks] - 1] = distinct[picks, 3]
        read[rows[picks], first[picks]] = read[rows[picks], end[picks]] = True
    total_kwh, segment = (
        np.pad(days.cumsum(axis=1), ((0, 0), (1, 0))) for days in (gain_kwh, ~covered)
    )
    total_kwh = np.where(read, total_kwh, np.nan)
    if energy:  # Other meters keep their readings.
        others = ~np.isin(np.arange(shape[0]), rows)
        total_kwh[others], segment[others] = energy.total_kwh[others], energy.segment[others]
    return Energy(total_kwh, segment)


def _spans(energy: Energy | None, shape: tuple[int, ...]) -> tuple[Floats, Mask, Mask]:
    """Registers as periods: each one's kWh on its last day, its days, and the midnights read."""
    gain_kwh, covered = np.zeros(shape), np.zeros(shape, bool)
    if energy is None:
        return gain_kwh, covered, np.zeros((shape[0], shape[1] + 1), bool)
    read = ~np.isnan(energy.total_kwh)
    rows, days = np.nonzero(read)
    linked = np.flatnonzero((np.diff(rows) == 0) & (np.diff(energy.segment[read]) == 0))
    gain_kwh[rows[linked], days[linked + 1] - 1] = np.diff(energy.total_kwh[read])[linked]
    covered.ravel()[ranges(rows[linked] * shape[1] + days[linked], np.diff(days)[linked])] = True
    return gain_kwh, covered, read
