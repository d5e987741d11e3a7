"""The fewest single-phase customers to move, so that an area's phases carry alike."""

from dataclasses import dataclass

import numpy as np

from taiqu.core.area import Area
from taiqu.core.arrays import Floats, Ints, Mask, Texts, ratio, runs
from taiqu.core.grid import Grid
from taiqu.core.settings.network import NetworkSettings
from taiqu.jobs.loss.network.audit import audit
from taiqu.jobs.loss.network.curves import PHASES, known_means, loads_of, means, sole_head
from taiqu.jobs.loss.network.line_loss import METER_KW
from taiqu.jobs.loss.network.operating import imbalance, phase_curves
from taiqu.jobs.loss.network.phases import LAST_DAYS, UNNAMED_PHASES, wiring

LEAST_GAIN = 0.01  # A move must lower the imbalance by this much.
LASTING_SHARE = 0.5  # Of the limit. With less in the mean, the spells are chance and moves futile.
GOAL_SHARE = 1 / 3  # Of the imbalance, or of the limit if that is less.
MOST_MOVES = 30
PAIR_CANDIDATES = 300
LEAST_SPELL_DAYS = 3  # An imbalance on fewer days is no reason to rewire.
LEAST_PHASED_SHARE = 0.9  # Of the load, where the phases' currents are summed from the customers.
MOST_LISTED_EXCESS = 1.25  # A phase's customers over its current: more, and the list is wrong.


@dataclass(frozen=True, eq=False)
class PhasePlan:
    meters: Texts
    from_phase: Texts
    to_phase: Texts
    peak_kw: Floats  # Each one's mean load while the area is loaded.
    imbalance: tuple[float, float]  # Before and after.
    line_loss_kwh_per_day: tuple[float, float]  # NaN where the technical loss is not known.


def mean_imbalance(phase_kw: Floats) -> float:
    """(largest - smallest) / largest of the phases' mean loads. `phase_kw` is [phase, time]."""
    return float(imbalance(phase_kw.mean(axis=1, keepdims=True)).item())


def moved(phase_kw: Floats, kw: Floats, old: Ints, new: Ints) -> Floats:
    """The phases' loads [phase, time], with customers' loads `kw` taken from `old` to `new`."""
    return np.asarray(phase_kw + (np.eye(3)[new] - np.eye(3)[old]).T @ kw)


def plan_moves(phase_kw: Floats, kw: Floats, phase: Ints, goal: float) -> Ints:
    """Each customer's new phase, such that few change and the imbalance falls to `goal`.

    Each step takes one move that reaches the goal, or else two; failing that, one or two that
    come nearer. Among those it takes what most lowers Σ phase_kw² over all times, and so the loss
    in the trunk. Moves that later ones made needless are undone at the end.

    Parameters
    ----------
    phase_kw : [phase, time], all the load on each phase.
    kw : [customer, time], that of the customers who can be moved.
    phase : [customer], 0, 1 or 2.

    >>> kw = np.array([[4.0], [3.0], [2.0], [1.0], [2.0], [3.0]])
    >>> phase = np.array([0, 0, 0, 0, 1, 2])
    >>> plan_moves(np.array([[10.0], [2.0], [3.0]]), kw, phase, goal=0.1)
    array([0, 1, 2, 0, 1, 2])
    """
    gram, new = kw @ kw.T, phase.copy()

    def imbalance_with(choice: Ints) -> float:
        return mean_imbalance(moved(phase_kw, kw, phase, choice))

    while imbalance_with(new) > goal and np.count_nonzero(new != phase) < MOST_MOVES:
        if not (step := _next_step(moved(phase_kw, kw, phase, new), kw, gram, new, goal)):
            break
        new[step[0]] = step[1]
    reached = max(goal, imbalance_with(new))
    for row in sorted(np.flatnonzero(new != phase), key=lambda row: gram[row, row]):
        undone = np.where(np.arange(len(new)) == row, phase, new)
        if imbalance_with(undone) <= reached:
            new = undone
    return new


def _next_step(
    phase_kw: Floats, kw: Floats, gram: Floats, phase: Ints, goal: float
) -> tuple[Ints, Ints] | None:
    """One or two customers to move next, and their new phases."""
    row = np.tile(np.arange(len(phase)), 2)
    target = (phase[row] + np.repeat([1, 2], len(phase))) % 3
    overlap = phase_kw @ kw.T
    cost = overlap[target, row] - overlap[phase[row], row] + gram[row, row]  # Of Σ phase_kw² / 2.
    best = np.argsort(cost, kind="stable")[:PAIR_CANDIDATES]
    row, target, cost = row[best], target[best], cost[best]
    direction = np.eye(3)[target] - np.eye(3)[phase[row]]
    pair_cost = cost[:, None] + cost + gram[np.ix_(row, row)] * (direction @ direction.T)
    pair_cost[row[:, None] == row] = np.inf
    shift = np.ascontiguousarray(direction.T) * kw.mean(axis=1)[row]
    single = phase_kw.mean(axis=1, keepdims=True) + shift
    options = [
        (imbalance(single), cost),
        (imbalance(single[..., None] + shift[:, None]), pair_cost),
    ]
    for enough in (goal, mean_imbalance(phase_kw) - LEAST_GAIN):
        for left, costs in options:
            allowed = np.where(left <= enough, costs, np.inf)
            if allowed.min() < 0:
                chosen = np.array(np.unravel_index(allowed.argmin(), allowed.shape))
                return row[chosen], target[chosen]
    return None


def four_wire_loss(phase_kw: Floats) -> float:
    """The mean of Ia² + Ib² + Ic² + In², to which the loss in a shared cable is proportional.

    >>> four_wire_loss(np.array([[3.0], [0], [0]])) / four_wire_loss(np.ones((3, 1)))
    6.0
    """
    squares = np.square(phase_kw).sum(axis=0)
    neutral = 1.5 * squares - 0.5 * phase_kw.sum(axis=0) ** 2
    return float((squares + neutral).mean())


def phase_plan(area: Area, settings: NetworkSettings) -> PhasePlan | None:
    """None unless the area is over the imbalance limit, and moving customers would help."""
    head = sole_head(area)
    amps = None if head is None else phase_curves(area, "amps", head)
    phase, names, three_phase = _customer_phases(area, named=bool(amps))
    if not (phase >= 0).any() or not (amps or area.power()):
        return None
    loads = loads_of(area)
    grid = area.grid(int(np.lcm(loads.grid.step_minutes, 60)))
    kw, phase = means(loads.kw, loads.grid, grid), phase[loads.rows]
    movable, size = phase >= 0, np.abs(kw).sum(axis=1)
    if amps:
        currents = known_means(np.abs(amps[1]), amps[0], grid)
        kw = _with_shapes(kw, np.asarray(loads.gaps.all(axis=1)), currents.sum(axis=0), grid)
        phase_kw = ratio(currents, currents.sum(axis=0)) * kw.sum(axis=0)
    elif size[movable | three_phase[loads.rows]].sum() >= LEAST_PHASED_SHARE * size.sum():
        phase_kw = np.where(movable, phase == np.arange(3)[:, None], 1 / 3) @ kw
    else:
        return None

    recent = (grid.day >= len(area.days) - LAST_DAYS) & ~np.isnan(phase_kw).any(axis=0)
    total_kw = kw.sum(axis=0)
    full_kw = area.capacity_kva if area.capacity_kva > 0 else total_kw.max()
    loaded = recent & (total_kw > settings.imbalance_load_share * full_kw)
    if not _over_limit(phase_kw, loaded, grid, settings):
        return None
    before_kw, own_kw, phase = phase_kw[:, loaded], kw[movable][:, loaded], phase[movable]
    listed_kw = np.bincount(phase, own_kw.mean(axis=1), 3)
    if (listed_kw > MOST_LISTED_EXCESS * before_kw.mean(axis=1)).any():
        return None
    before = mean_imbalance(before_kw)
    if before < LASTING_SHARE * settings.imbalance_limit:
        return None
    goal = GOAL_SHARE * min(before, settings.imbalance_limit)
    new = plan_moves(before_kw, own_kw, phase, goal)
    if not (changed := new != phase).any():
        return None
    after_kw = moved(phase_kw, kw[movable], phase, new)
    # A customer's own cable is taken to have as much resistance as the part that it shares.
    own_loss = np.where(movable, 2, 1 / 3) @ np.square(kw[:, recent]).mean(axis=1)
    losses = [four_wire_loss(part[:, recent]) + own_loss for part in (phase_kw, after_kw)]
    line_kwh = _line_kwh_per_day(area)
    return PhasePlan(
        area.meters.ids[loads.rows[movable][changed]],
        names[phase[changed]],
        names[new[changed]],
        own_kw[changed].mean(axis=1),
        (before, mean_imbalance(after_kw[:, loaded])),
        (line_kwh, line_kwh * losses[1] / losses[0]),
    )


def _customer_phases(area: Area, named: bool) -> tuple[Ints, Texts, Mask]:
    """Each meter's phase, or -1 if it cannot be moved; the phases' names; and who has all three.

    Voltages come before the archive. With `named`, phases must have the head meter's names.
    """
    meters, names = area.meters, np.array(PHASES)
    phase = np.char.upper(meters.phase).astype("U3")
    three_phase = phase == "".join(PHASES)
    if found := wiring(area):
        three_phase[found.rows] |= found.three_phase
        if np.isin(found.phase, UNNAMED_PHASES).any() and not named:
            phase[:], names = "", np.array(UNNAMED_PHASES)
        known = np.isin(found.phase, names)
        phase[found.rows[known]] = found.phase[known]
        phase[found.rows[~found.belongs]] = ""
    single = (meters.role == "customer") & meters.listed[:, -1] & ~three_phase
    matches = (phase == names[:, None]) & single
    return np.where(matches.any(axis=0), matches.argmax(axis=0), -1), names, three_phase


def _with_shapes(kw: Floats, blank: Mask, head_amps: Floats, grid: Grid) -> Floats:
    """Customers that have only daily energies take the shape of the head's current."""
    known = ~np.isnan(head_amps)
    daily = ratio(grid.daily_sum(np.where(known, head_amps, 0)), grid.daily_sum(known))
    shape = np.nan_to_num(ratio(head_amps, daily[grid.day]), nan=1)
    return np.where(blank[:, None], kw * shape, kw)


def _over_limit(phase_kw: Floats, loaded: Mask, grid: Grid, settings: NetworkSettings) -> bool:
    """Whether spells over the limit recur, as `operating` would list them."""
    beyond = loaded & (imbalance(phase_kw) > settings.imbalance_limit)
    _, starts, ends = runs(beyond[None])
    long = np.repeat((ends - starts) * grid.step_hours >= settings.operating_hours, ends - starts)
    return len(np.unique(grid.day[beyond][long])) >= LEAST_SPELL_DAYS


def _line_kwh_per_day(area: Area) -> float:
    if not (found := audit(area)):
        return np.nan
    meters = area.meters.listed[area.meters.role == "customer"].sum(axis=0)
    return float((found.technical_kwh - 24 * METER_KW * meters)[-LAST_DAYS:].mean())
