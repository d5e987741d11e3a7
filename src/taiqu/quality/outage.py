"""When a whole area was without supply."""

from dataclasses import replace

import numpy as np

from taiqu.core.area import Area, Curves
from taiqu.core.arrays import Floats, Ints, Mask, ranges, ratio, row_counts, runs
from taiqu.core.grid import Grid, restep
from taiqu.core.memo import once_per_area
from taiqu.core.tables import quantity_of
from taiqu.quality.detectors import NOTHING_KW

LIVE_VOLTS = 30
LIVE_AMPS = 1
LIVE_KWH = 0.1
FEWEST_CUSTOMERS = 3  # Without the head meter, so many must show nothing.
LONGEST_LONE_HOURS = 24  # On one meter's word alone, a longer silence is a dead meter.
DAYLIGHT_HOURS = (7, 18)
SUNNY_DAYS_SHARE = 0.1  # Daytime zeros on more of the days than this come from solar panels.
COARSE_DAYS_SHARE = 0.3  # Any zeros on more than this are a load under the last digit.


def outage(area: Area, grid: Grid, partly: bool = False) -> Mask:
    """[time]: intervals in which every meter that was read shows no power, and nothing
    contradicts that: no voltage, no current and no rise of a register.

    On a head meter's word alone, zeros are no outage if they could be its own fault, or solar
    panels covering the load. A time at which nothing was read is a gap, not an outage. With
    `partly`, any part of an interval counts.
    """
    if (found := _dark(area)) is None:
        return np.zeros(len(grid), bool)
    share = restep(*found, grid)
    return share > 0 if partly else share == 1


@once_per_area
def _dark(area: Area) -> tuple[Floats, Grid] | None:
    """1 in an outage and else 0, on the finest grid; None if there is no sign of any."""
    currents = [curves for curves in area.curves if quantity_of(curves.channel) == "amps"]
    flows = area.power() or [c for c in currents if c.channel != "amps_n" and not c.spot.all()]
    if not flows:
        return None
    fine = min((curves.grid for curves in flows), key=lambda grid: grid.step_minutes)
    largest = _largest(flows, fine)
    quiet = largest <= NOTHING_KW
    if not quiet.any():
        return None
    volts = _largest([c for c in area.curves if quantity_of(c.channel) == "volts"], fine)
    live = (volts > LIVE_VOLTS) | (_largest(currents, fine) > LIVE_AMPS)
    heads, customers = (_witnesses(area, flows, role, fine) for role in ("head", "customer"))
    several = customers >= FEWEST_CUSTOMERS
    quiet &= several | ((heads > 0) & ~_dead_head(area, flows, fine, largest))

    days_read = np.bincount(fine.slot, ~np.isnan(largest), fine.per_day)
    usually_quiet = ratio(np.bincount(fine.slot, quiet, fine.per_day), days_read, 0)[fine.slot]
    spells = [
        seen
        for start, end in zip(*runs((quiet | np.isnan(largest))[None])[1:], strict=True)
        if len(seen := start + np.flatnonzero(quiet[start:end]))
    ]
    explained = _passes_through_zero(spells, flows, largest) | _solar(spells, fine, largest)
    days_with_zeros = len({fine.day[seen[0]] for seen in spells})
    explained |= days_with_zeros > max(3, COARSE_DAYS_SHARE * days_read.max())
    dark = np.zeros(len(fine))
    for seen, doubtful in zip(spells, explained, strict=True):
        # Voltages and currents may come at a longer step, and so reach a little way into an outage.
        if live[seen].mean() > 0.5 or _register_rose(area, fine, seen):
            continue
        brief = (seen[-1] + 1 - seen[0]) * fine.step_hours < LONGEST_LONE_HOURS
        believable = several[seen].any() or (brief and not doubtful)
        if (volts[seen] <= LIVE_VOLTS).any() or (believable and usually_quiet[seen].mean() <= 0.5):
            dark[seen[0] : seen[-1] + 1] = 1
    return dark, fine


def _dead_head(area: Area, flows: list[Curves], grid: Grid, largest: Floats) -> Mask:
    """[time]: spells in which the head meter shows nothing, though at times another meter does."""
    rows = [(curves, area.meters.role[curves.rows] == "head") for curves in flows]
    head = _largest(
        [replace(c, values=c.values[of_head]) for c, of_head in rows if of_head.any()], grid
    )
    _, starts, ends = runs(~(head > NOTHING_KW)[None])
    contradicted = np.r_[0, np.cumsum((head <= NOTHING_KW) & (largest > NOTHING_KW))]
    # Clocks differ a little, so an outage may show on the head an interval early or late.
    false = contradicted[ends] - contradicted[starts] > 2
    dead = np.zeros(len(grid), bool)
    dead[ranges(starts[false], (ends - starts)[false])] = True
    return dead


def _beside(spells: list[Ints], largest: Floats, distance: int) -> Floats:
    """[spell, 2]: the value so many intervals before each spell, and that after it."""
    places = np.array([(seen[0] - distance, seen[-1] + distance) for seen in spells], int)
    return largest[places.reshape(-1, 2).clip(0, len(largest) - 1)]


def _passes_through_zero(spells: list[Ints], flows: list[Curves], largest: Floats) -> Mask:
    """[spell]: a load that changes sign reaches zero by a change of its usual size."""
    if not any((curves.values < -NOTHING_KW).any() for curves in flows):
        return np.zeros(len(spells), bool)
    usual_change = np.quantile(np.nan_to_num(np.abs(np.diff(largest))), 0.99)
    return (_beside(spells, largest, 1) < usual_change).all(axis=1)


def _solar(spells: list[Ints], grid: Grid, largest: Floats) -> Mask:
    """[spell]: zeros in daylight that come on many days, or that the load fades into and out of.

    A meter that counts only import shows these while solar panels cover the load.
    """
    hours = [grid.slot[seen] * grid.step_hours for seen in spells]
    daylight = np.array(
        [DAYLIGHT_HOURS[0] <= h.min() and h.max() < DAYLIGHT_HOURS[1] for h in hours], bool
    )
    if not daylight.any():
        return daylight
    days = {grid.day[seen[0]] for seen, by_day in zip(spells, daylight, strict=True) if by_day}
    days_read = len(np.unique(grid.day[~np.isnan(largest)]))
    often = len(days) > max(1, SUNNY_DAYS_SHARE * days_read)
    # The interval next to an outage is partly in it, so the one beyond is compared.
    fades = (_beside(spells, largest, 2) < 0.5 * np.nanmedian(largest)).all(axis=1)
    return daylight & (often | fades)


def _register_rose(area: Area, grid: Grid, seen: Ints) -> bool:
    """Whether a register advanced between two readings that both lie within these intervals.

    The last interval does not count: its value may be an instant's, taken before supply came back.
    """
    registers, (start, end) = area.registers, grid.times[seen[[0, -1]]]
    inside = np.flatnonzero((registers.times >= start) & (registers.times <= end))
    rows = registers.rows[inside]
    multiplier = area.meters.multiplier[rows[1:], grid.day[seen[0]]]
    rose = np.diff(registers.import_kwh[inside]) * multiplier > LIVE_KWH
    return bool((rose & (np.diff(rows) == 0)).any())


def _largest(curves: list[Curves], grid: Grid) -> Floats:
    """[time]: the largest size that any meter shows; NaN where none was read."""
    largest = np.full(len(grid), np.nan)
    for each in curves:
        size = np.fmax(np.fmax.reduce(each.values, axis=0), -np.fmin.reduce(each.values, axis=0))
        largest = np.fmax(largest, restep(size, each.grid, grid))
    return largest


def _witnesses(area: Area, flows: list[Curves], role: str, grid: Grid) -> Floats:
    """[time]: how many meters of this role were read, of those that mostly draw power."""
    count = np.zeros(len(grid))
    for curves in flows:
        values = curves.values[area.meters.role[curves.rows] == role]
        read = ~np.isnan(values)
        active = 2 * row_counts(np.abs(values) > NOTHING_KW) >= row_counts(read)
        count += restep(read[active | (role == "head")].sum(axis=0, dtype=float), curves.grid, grid)
    return count
