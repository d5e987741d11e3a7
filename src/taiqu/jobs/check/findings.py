"""Run the detectors over one area."""

from dataclasses import replace

import numpy as np

from taiqu.core.area import Curves, Problem
from taiqu.core.arrays import Floats, runs
from taiqu.core.grid import restep
from taiqu.core.tables import quantity_of
from taiqu.jobs.check.idle import SOME_KWH, idle_problems
from taiqu.jobs.check.scene import Scene
from taiqu.quality import detectors
from taiqu.quality.outage import LIVE_VOLTS
from taiqu.quality.records import by_meter
from taiqu.quality.values import highest_phase, is_sentinel, lost_voltage

LOADED_AMPS = 10  # With this much on one phase, a transformer's others are never quite empty.
EMPTY_SHARE = 0.005
MOST_LAG_HOURS = 8  # A clock left on UTC in China.
FINEST_LAG_MINUTES = 5


def findings(scene: Scene) -> list[Problem]:
    problems = [*_from_cleaning(scene), *_outages(scene), *_power(scene), *_clocks(scene)]
    for curves in scene.area.curves:
        problems += [*_rejected(scene, curves), *_stuck(scene, curves), *_phases(scene, curves)]
    return problems + _registers(scene)


def _from_cleaning(scene: Scene) -> list[Problem]:
    """Each belongs to the period in which it ends."""
    edges, period = scene.midnights, scene.period
    start = edges[period.start] if period.start else np.datetime64("0001", "us")
    end = edges[period.stop] if period.stop < len(edges) - 1 else np.datetime64("9999", "us")
    return [problem for problem in scene.area.problems if start < problem.end <= end]


def _outages(scene: Scene) -> list[Problem]:
    for step, dark in scene.outages.items():
        grid = scene.area.grid(step)
        if (own := dark[None, grid.index(scene.period)]).any():
            _, starts, ends = runs(own)
            hours = round(float((ends - starts).max() * grid.step_hours), 2)
            facts = {"step_minutes": step, "hours": hours}
            (found,) = by_meter("outage", np.array([""]), own, scene.bounds(grid), **facts)
            return [replace(found, meter=None)]
    return []


def _rejected(scene: Scene, curves: Curves) -> list[Problem]:
    if (raw := curves.rejected) is None:
        return []
    rejected, sentinel = ~np.isnan(raw), np.zeros(raw.shape, bool)
    sentinel[rejected] = is_sentinel(raw[rejected], scene.sentinels)
    zero = (raw == 0) & ~sentinel
    return [
        *scene.in_curves("sentinel", curves, sentinel, value=raw),
        *scene.in_curves("zero_voltage", curves, zero),
        *scene.in_curves("impossible_value", curves, rejected & ~sentinel & ~zero, value=raw),
    ]


def _stuck(scene: Scene, curves: Curves) -> list[Problem]:
    length = scene.settings.stuck_hours / curves.grid.step_hours
    floor = detectors.STANDBY[quantity_of(curves.channel)]
    flagged = detectors.stuck(curves.values, length, floor)
    return scene.in_curves("stuck_meter", curves, flagged, value=curves.values)


def _phases(scene: Scene, curves: Curves) -> list[Problem]:
    area, settings = scene.area, scene.settings
    if curves.channel.startswith("volts_"):
        return scene.in_curves("lost_phase", curves, lost_voltage(area, curves, settings))
    heads = area.meters.role[curves.rows] == "head"
    if not curves.channel.startswith("amps_") or not heads.any():
        return []
    head = Curves(curves.channel, curves.grid, curves.rows[heads], curves.values[heads])
    length = settings.dead_hours / curves.grid.step_hours
    amps, highest = np.abs(head.values), highest_phase(area, head)
    lost = detectors.lost_phase(amps, highest, EMPTY_SHARE, LOADED_AMPS, length)
    return scene.in_curves("lost_phase", head, lost)


def _power(scene: Scene) -> list[Problem]:
    settings, problems = scene.settings, []
    idle = np.zeros(scene.area.meters.listed.shape, bool)
    for curves in scene.power:
        grid, kw = curves.grid, curves.values
        peak_kw = detectors.usual_peak(kw, grid.per_day)
        spikes = detectors.spikes(kw, peak_kw, settings)
        problems += scene.in_curves("spike", curves, spikes, value=kw, usual=peak_kw)
        dead = detectors.dead(kw, peak_kw, settings.dead_hours / grid.step_hours)
        rows = np.flatnonzero(dead.any(axis=1))
        dead = dead[rows] & ~scene.outages[grid.step_minutes]
        idle[curves.rows[rows]] = 2 * grid.daily_sum(dead) >= np.diff(grid.edges)
    return problems + idle_problems(scene, idle)


def _registers(scene: Scene) -> list[Problem]:
    area, register_kwh, problems = scene.area, scene.register_kwh, []
    if area.imported and scene.power:
        curve_kwh = scene.curve_kwh
        # Where either shows nothing, the meter is dead or stopped.
        judged = np.where((register_kwh == 0) | (curve_kwh == 0), np.nan, curve_kwh)
        off = detectors.disagree(judged, register_kwh, scene.settings)
        problems += scene.in_days("curve_mismatch", off, curve=curve_kwh, register=register_kwh)
    if not area.meters.listed.all():
        # Registers follow a meter that moves to both its areas, so only curves can tell.
        outside = ~area.meters.listed & (np.abs(scene.curve_kwh) > SOME_KWH)
        problems += scene.in_days("outside_service", outside)
    unscaled = np.isnan(area.meters.multiplier) & area.meters.listed & (area.id != "")
    return problems + scene.in_days("no_multiplier", unscaled)


def _clocks(scene: Scene) -> list[Problem]:
    """The head meter's power against its customers' sum. Then each meter's voltage against the
    mean of the area's, which needs a few of them."""
    area, problems = scene.area, []
    heads, customers = (_of_role(scene, role) for role in ("head", "customer"))
    if heads and customers:
        steps = [curves.grid.step_minutes for curves in heads + customers]
        grid = area.grid(int(np.lcm.reduce(steps)))
        total_kw = sum(restep(_total(curves.values), curves.grid, grid) for curves in customers)
        for head in heads:
            head = Curves("kw", grid, head.rows, restep(head.values, head.grid, grid))
            problems += _lagging(scene, head, np.asarray(total_kw))
    for curves in area.curves:
        if quantity_of(curves.channel) == "volts" and len(curves.rows) >= 4:
            volts = np.where(curves.values > LIVE_VOLTS, curves.values, np.nan)
            problems += _lagging(scene, replace(curves, values=volts), _total(volts))
    return problems


def _of_role(scene: Scene, role: str) -> list[Curves]:
    return [
        Curves("kw", curves.grid, curves.rows[own], curves.values[own])
        for curves in scene.power
        if (own := scene.area.meters.role[curves.rows] == role).any()
    ]


def _total(values: Floats) -> Floats:
    """[time]: a series that changes as the sum of the meters read on both sides of each change."""
    changes = np.diff(values, axis=1)
    return np.r_[0, changes.sum(axis=0, where=~np.isnan(changes)).cumsum()]


def _lagging(scene: Scene, curves: Curves, reference: Floats) -> list[Problem]:
    grid = scene.area.grid(max(curves.grid.step_minutes, FINEST_LAG_MINUTES))
    own, most = grid.index(scene.period), int(MOST_LAG_HOURS / grid.step_hours)
    values, guide = (restep(a, curves.grid, grid)[..., own] for a in (curves.values, reference))
    if not (lags := detectors.lags(values, guide, most)).any():
        return []
    flagged = (lags != 0)[:, None] & ~np.isnan(curves.values)
    return scene.in_curves("clock_offset", curves, flagged, minutes=lags * grid.step_minutes)
