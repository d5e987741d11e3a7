"""Run the detectors over one area."""

from dataclasses import replace

import numpy as np

from taiqu.core.area import Curves, Problem
from taiqu.core.arrays import Floats, Mask, runs
from taiqu.core.grid import restep
from taiqu.core.tables import quantity_of
from taiqu.jobs.check.idle import SOME_KWH, idle_problems
from taiqu.jobs.check.inspection import Inspection
from taiqu.quality import detectors
from taiqu.quality.outage import LIVE_VOLTS
from taiqu.quality.records import by_meter
from taiqu.quality.values import highest_phase, is_sentinel, lost_voltage

LOADED_AMPS = 10  # With this much on one phase, a transformer's others are never quite empty.
EMPTY_SHARE = 0.005
MOST_LAG_HOURS = 8  # A clock left on UTC in China.
FINEST_LAG_MINUTES = 5


def detect(inspection: Inspection) -> list[Problem]:
    problems = [
        *_from_cleaning(inspection),
        *_outages(inspection),
        *_power(inspection),
        *_clocks(inspection),
    ]
    copies = np.zeros(inspection.area.meters.listed.shape, bool)
    for curves in inspection.area.curves:
        problems += [
            *_rejected(inspection, curves),
            *_stuck(inspection, curves),
            *_phases(inspection, curves),
        ]
        copies[curves.rows] |= detectors.copied_days(curves)
    problems += inspection.in_days("copied_day", copies)
    return problems + _registers(inspection) + _reverse_energy(inspection)


def _from_cleaning(inspection: Inspection) -> list[Problem]:
    """Each belongs to the period in which it ends."""
    edges, period = inspection.midnights, inspection.period
    start = edges[period.start] if period.start else np.datetime64("0001", "us")
    end = edges[period.stop] if period.stop < len(edges) - 1 else np.datetime64("9999", "us")
    return [problem for problem in inspection.area.problems if start < problem.end <= end]


def _outages(inspection: Inspection) -> list[Problem]:
    for step, dark in inspection.outages.items():
        grid = inspection.area.grid(step)
        if (in_period := dark[None, grid.index(inspection.period)]).any():
            _, starts, ends = runs(in_period)
            hours = round(float((ends - starts).max() * grid.step_hours), 2)
            facts = {"step_minutes": step, "hours": hours}
            (problem,) = by_meter(
                "outage", np.array([""]), in_period, inspection.bounds(grid), **facts
            )
            return [replace(problem, meter=None)]
    return []


def _rejected(inspection: Inspection, curves: Curves) -> list[Problem]:
    if (raw := curves.rejected) is None:
        return []
    rejected, sentinel = ~np.isnan(raw), np.zeros(raw.shape, bool)
    sentinel[rejected] = is_sentinel(raw[rejected], inspection.sentinels)
    zero = (raw == 0) & ~sentinel
    return [
        *inspection.in_curves("sentinel", curves, sentinel, value=raw),
        *inspection.in_curves("zero_voltage", curves, zero),
        *inspection.in_curves("impossible_value", curves, rejected & ~sentinel & ~zero, value=raw),
    ]


def _stuck(inspection: Inspection, curves: Curves) -> list[Problem]:
    length = inspection.settings.stuck_hours / curves.grid.step_hours
    floor = detectors.STANDBY[quantity_of(curves.channel)]
    flagged = detectors.stuck(curves.values, length, floor)
    return inspection.in_curves("stuck_meter", curves, flagged, value=curves.values)


def _phases(inspection: Inspection, curves: Curves) -> list[Problem]:
    area, settings = inspection.area, inspection.settings
    if curves.channel.startswith("volts_"):
        return inspection.in_curves("lost_phase", curves, lost_voltage(area, curves, settings))
    heads = (area.meters.role[curves.rows] == "head") & ~curves.spot
    if curves.channel not in ("amps_a", "amps_b", "amps_c") or not heads.any():
        return []
    head = Curves(curves.channel, curves.grid, curves.rows[heads], curves.values[heads])
    length = settings.dead_hours / curves.grid.step_hours
    amps, highest = np.abs(head.values), highest_phase(area, head)
    lost = detectors.lost_phase(amps, highest, EMPTY_SHARE, LOADED_AMPS, length)
    return inspection.in_curves("lost_phase", head, lost)


def _power(inspection: Inspection) -> list[Problem]:
    settings, problems = inspection.settings, []
    idle = np.zeros(inspection.area.meters.listed.shape, bool)
    for curves in inspection.power:
        grid, kw = curves.grid, curves.values
        peak_kw = detectors.usual_peak(kw, grid.per_day)
        spikes = detectors.spikes(kw, peak_kw, settings)
        problems += inspection.in_curves("spike", curves, spikes, value=kw, usual=peak_kw)
        dead = detectors.dead(kw, peak_kw, settings.dead_hours / grid.step_hours)
        rows = np.flatnonzero(dead.any(axis=1))
        dead = dead[rows] & ~inspection.outages[grid.step_minutes]
        idle[curves.rows[rows]] = 2 * grid.daily_sum(dead) >= np.diff(grid.edges)
    return problems + idle_problems(inspection, idle)


def _registers(inspection: Inspection) -> list[Problem]:
    area, register_kwh, problems = inspection.area, inspection.register_kwh, []
    if area.imported and inspection.power:
        curve_kwh = inspection.curve_kwh
        # Where either shows nothing, the meter is dead or stopped.
        judged = np.where((register_kwh == 0) | (curve_kwh == 0), np.nan, curve_kwh)
        off = detectors.disagree(judged, register_kwh, inspection.settings)
        problems += inspection.in_days(
            "curve_mismatch", off, curve=curve_kwh, register=register_kwh
        )
    if not area.meters.listed.all():
        # Registers follow a meter that moves to both its areas, so only curves can tell.
        outside = ~area.meters.listed & (np.abs(inspection.curve_kwh) > SOME_KWH)
        problems += inspection.in_days("outside_service", outside)
    unscaled = np.isnan(area.meters.multiplier) & area.meters.listed & (area.id != "")
    return problems + inspection.in_days("no_multiplier", unscaled)


def _reverse_energy(inspection: Inspection) -> list[Problem]:
    """Customers who send energy back, in an area where the archive lists no generation."""
    area, meters = inspection.area, inspection.area.meters
    customers = (meters.role == "customer") & ~meters.feed_in
    # Without a head meter the roles may be mere defaults.
    if set(meters.role.tolist()) != {"head", "customer"}:
        return []
    sent_kwh = area.exported.daily_kwh if area.exported else np.full(meters.listed.shape, np.nan)
    for curves in inspection.power:
        reverses = np.flatnonzero(np.fmin.reduce(curves.values, axis=1) < 0)
        kwh = curves.grid.daily_sum(np.fmax(-curves.values[reverses], 0)) * curves.grid.step_hours
        rows = curves.rows[reverses]
        sent_kwh[rows] = np.where(np.isnan(sent_kwh[rows]), kwh, sent_kwh[rows])
    flagged = (sent_kwh > np.maximum(SOME_KWH, 0.02 * meters.multiplier)) & meters.listed
    flagged &= (customers & (flagged.sum(axis=1) > 1))[:, None]  # One day may be a glitch.
    return inspection.in_days("reverse_energy", flagged, kwh=sent_kwh)


def _clocks(inspection: Inspection) -> list[Problem]:
    """The head meter's power against its customers' sum. Then each meter's voltage against the
    mean of the area's, which needs a few of them."""
    area, problems = inspection.area, []
    heads, customers = (_of_role(inspection, role) for role in ("head", "customer"))
    if heads and customers:
        steps = [curves.grid.step_minutes for curves, _ in heads + customers]
        grid = area.grid(int(np.lcm.reduce(steps)))
        total_kw = sum(restep(_total(inspection, *each), each[0].grid, grid) for each in customers)
        for curves, chosen in heads:
            kw = restep(curves.values[chosen], curves.grid, grid)
            head = Curves("kw", grid, curves.rows[chosen], kw)
            problems += _lagging(inspection, head, np.asarray(total_kw))
    for curves in area.curves:
        if quantity_of(curves.channel) == "volts" and np.count_nonzero(~curves.spot) >= 4:
            live = replace(
                curves, values=np.where(curves.values > LIVE_VOLTS, curves.values, np.nan)
            )
            problems += _lagging(inspection, live, _total(inspection, live, slice(None)))
    return problems


def _of_role(inspection: Inspection, role: str) -> list[tuple[Curves, Mask]]:
    return [
        (curves, chosen)
        for curves in inspection.power
        if (chosen := inspection.area.meters.role[curves.rows] == role).any()
    ]


def _total(inspection: Inspection, curves: Curves, rows: Mask | slice) -> Floats:
    """[time]: in the period, it changes as the sum of the rows read on both sides of a change."""
    times, total = curves.grid.index(inspection.period), np.zeros(len(curves.grid))
    changes = np.diff(curves.values[rows, times], axis=1)
    changes[np.isnan(changes)] = 0
    total[times][1:] = changes.sum(axis=0).cumsum()
    return total


def _lagging(inspection: Inspection, curves: Curves, reference: Floats) -> list[Problem]:
    grid = inspection.area.grid(max(curves.grid.step_minutes, FINEST_LAG_MINUTES))
    times, most = grid.index(inspection.period), int(MOST_LAG_HOURS / grid.step_hours)
    values, guide = (restep(a, curves.grid, grid)[..., times] for a in (curves.values, reference))
    if not (lags := detectors.lags(values, guide, most)).any():
        return []
    flagged = (lags != 0)[:, None] & ~np.isnan(curves.values)
    return inspection.in_curves("clock_offset", curves, flagged, minutes=lags * grid.step_minutes)
