"""Each customer's phase, and whether it is fed by this area, from how its voltage moves.

Meters on one transformer rise and fall together. What is left after that is shared by the meters
on one phase.
"""

from dataclasses import dataclass

import numpy as np

from taiqu.core.area import Area, Curves
from taiqu.core.arrays import Floats, Ints, Mask, Texts, ratio
from taiqu.core.grid import Grid, restep
from taiqu.core.memo import once_per_area
from taiqu.jobs.loss.network.curves import LIVE_SHARE, PHASES, usual_level
from taiqu.jobs.loss.network.lag import clock_lag

UNNAMED_PHASES = ("1", "2", "3")
LAST_DAYS = 28
LEAST_STEPS = 96
LARGE_STEP = 2.0  # Steps beyond this many times a meter's mean step count for little more.
LEAST_CUSTOMERS = 4  # To tell a meter of another area from those of this one.
MOST_NEIGHBOURS = 200
FOREIGN_SHARE = 0.6  # Of the correlation that customers usually have with their nearest.
FULL_SLOPE = 0.9  # Of a meter's steps on its neighbour's.
LEAST_MARGIN = 0.15  # In correlation, between the best phase and the next.
LEAST_HEAD_CORRELATION = 0.5
ROUNDS = 4
TINY = 1e-9


@dataclass(frozen=True, eq=False)
class Wiring:
    """For the customers that have enough voltage readings."""

    rows: Ints  # Into the area's meters.
    phase: Texts  # Empty if unclear.
    correlation: Floats  # With the meter of this area that it follows most closely.
    belongs: Mask
    three_phase: Mask


@once_per_area
def wiring(area: Area) -> Wiring | None:
    """None without customers' voltages."""
    names = ("volts", "volts_a", "volts_b", "volts_c")
    found = [(n, curves) for n, name in enumerate(names) for curves in area.channel(name)]
    if not any((area.meters.role[curves.rows] == "customer").any() for _, curves in found):
        return None
    grid = area.grid(int(np.lcm.reduce([curves.grid.step_minutes for _, curves in found])))
    rows, channels, raw = _steps(found, grid)
    steps = _compressed(raw)
    is_head = (area.meters.role[rows] == "head") & (channels > 0)
    head = np.zeros((len(PHASES), steps.shape[1]), np.float32)
    head[channels[is_head] - 1] = steps[is_head]
    own = (area.meters.role[rows] == "customer") & area.meters.listed[rows, -1]
    customers, first, counts = np.unique(rows[own], return_index=True, return_counts=True)
    if not len(customers):
        return None
    whole = steps[own][first]  # Of a meter with three phases, any one shows its area.
    head = np.roll(head, -clock_lag(head.sum(axis=0), whole.sum(axis=0), grid), axis=1)
    # Each meter's nearest neighbour is sought among the head's phases and the other customers.
    similarity = _unit(whole) @ _unit(np.vstack([whole[:MOST_NEIGHBOURS], head])).T
    np.fill_diagonal(similarity[:, : min(len(whole), MOST_NEIGHBOURS)], 0)
    correlation = similarity.max(axis=1).astype(float)
    belongs = (
        correlation
        >= FOREIGN_SHARE * np.median(correlation) * (len(whole) >= LEAST_CUSTOMERS) - TINY
    )
    # A large load at the end of a line has steps of its own, but its neighbours' too, in full.
    for row in np.flatnonzero(~belongs):
        neighbour = raw[own][first[similarity[row, : min(len(whole), MOST_NEIGHBOURS)].argmax()]]
        belongs[row] = raw[own][first[row]] @ neighbour >= FULL_SLOPE * (neighbour @ neighbour)
    listed = np.char.upper(area.meters.phase[customers])
    three_phase = (counts > 1) | (listed == "ABC")
    phase, single = np.full(len(customers), ""), belongs & ~three_phase
    if single.any():
        phase[single] = _phases(whole[single], head, listed[single])
    return Wiring(
        customers, phase, correlation, belongs | (len(whole) < LEAST_CUSTOMERS), three_phase
    )


def _steps(found: list[tuple[int, Curves]], grid: Grid) -> tuple[Ints, Ints, Floats]:
    """For each voltage curve: its meter, its phase from 1 or else 0, and its steps; 0 in gaps."""
    recent = slice(-LAST_DAYS * grid.per_day, None)
    volts = np.vstack(
        [restep(c.values, c.grid, grid)[:, recent] for _, c in found], dtype=np.float32
    )
    volts[volts < LIVE_SHARE * usual_level(volts)[:, None]] = np.nan
    steps = np.diff(volts)
    usable = ~np.isnan(steps)
    steps[~usable] = 0
    enough = (usable.sum(axis=1) >= max(LEAST_STEPS, steps.shape[1] / 2)) & steps.any(axis=1)
    rows = np.concatenate([curves.rows for _, curves in found])
    channels = np.concatenate([np.full(len(curves.rows), n) for n, curves in found])
    return rows[enough], channels[enough], steps[enough]


def _compressed(steps: Floats) -> Floats:
    """Large steps cut down, or a customer's own loads would drown what it shares with others."""
    return np.tanh(steps / (LARGE_STEP * np.abs(steps).mean(axis=1, keepdims=True)))


def _unit(series: Floats) -> Floats:
    return series / (np.linalg.norm(series, axis=1, keepdims=True) + np.float32(TINY))


def _phases(steps: Floats, head: Floats, listed: Texts) -> Texts:
    """Three clusters, held in place by the head's phases if it has them."""
    follows = (_unit(head.sum(axis=0)[None]) @ _unit(steps.sum(axis=0)[None]).T).item()
    anchored = bool(head.any(axis=1).all() and follows > LEAST_HEAD_CORRELATION)
    if not anchored and len(steps) < 2 * len(PHASES):
        return np.full(len(steps), "")
    common = _unit((head if anchored else _unit(steps)).mean(axis=0, keepdims=True))
    residual, anchors = (
        _unit(series - (series @ common.T) * common) for series in (steps, head * anchored)
    )
    similarity: Floats = residual @ (anchors if anchored else _seeds(residual)).T
    for _ in range(ROUNDS):
        member = similarity.argmax(axis=1) == np.arange(len(PHASES))[:, None]
        centres = member.astype(np.float32) @ residual + anchors * np.float32(len(steps) / 6 + 1)
        # A meter is left out of its own centre, which would otherwise be drawn towards it.
        products, squares = residual @ centres.T, np.square(centres).sum(axis=1)
        lengths = np.sqrt((squares - member.T * (2 * products - 1)).clip(0).round(5))
        similarity = ratio(products - member.T, lengths, 0)
    cluster, ranked = similarity.argmax(axis=1), np.sort(similarity, axis=1)
    clear = (ranked[:, -1] - ranked[:, -2] > LEAST_MARGIN) & (ranked[:, -1] > LEAST_MARGIN)
    names = np.array(PHASES) if anchored else _names(cluster[clear], listed[clear])
    return np.where(clear, names[cluster], "")


def _seeds(residual: Floats) -> Floats:
    """Three directions in the plane along which the meters differ most, as far apart as can be."""
    sample = residual[:MOST_NEIGHBOURS]
    _, axes = np.linalg.eigh(sample @ sample.T)
    points = axes[:, -1] + 1j * axes[:, -2]
    turn = np.angle((points**3).sum()) / 3 + 2 * np.pi / 3 * np.arange(len(PHASES))
    return _unit(np.real(np.exp(-1j * turn)[:, None] * points) @ sample)


def _names(cluster: Ints, listed: Texts) -> Texts:
    """Each cluster's most listed phase, or numbers if the archive does not tell them apart."""
    votes = (cluster == np.arange(len(PHASES))[:, None]).astype(int) @ (listed[:, None] == PHASES)
    best = votes.argmax(axis=1)
    named = votes.any(axis=1).all() and len(set(best)) == len(PHASES)
    return np.array(PHASES)[best] if named else np.array(UNNAMED_PHASES)
