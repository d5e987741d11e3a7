"""What the network learns from: the evidence on hidden readings, and those readings."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np

from taiqu.core.arrays import Floats, ratio, runs
from taiqu.jobs.repair import practice
from taiqu.jobs.repair.auto.evidence import gather
from taiqu.jobs.repair.panel import Panel

CELLS = 250_000
MOST_ROUNDS = 64
THREADS = 2  # No worker can start before the fit ends.
WILDEST = 30  # Units. One absurd reading must not teach the network.
HEAVIEST = 4


@dataclass(frozen=True, eq=False)
class Lessons:
    rivals: Floats  # [rival, cell]
    facts: Floats  # [fact, cell]
    target: Floats  # The right correction.
    weight: Floats
    depth: Floats  # Steps to the nearest reading.
    readings: int  # In the sample. A reading may be hidden in several rounds.


def lessons_from(panels: Sequence[Panel], seed: int) -> Lessons | None:
    """None if no series varies."""
    with ThreadPoolExecutor(THREADS) as threads:
        parts = list(threads.map(lambda asked: _lesson(*asked), _questions(panels, seed)))
    if not any(len(part[-1]) for part in parts):
        return None
    rivals, facts, target, weight, depth = (np.concatenate(p, -1) for p in zip(*parts, strict=True))
    readings = sum(int(np.count_nonzero(~np.isnan(panel.values))) for panel in panels)
    return Lessons(rivals, facts, target, weight, depth, readings)


def _questions(panels: Sequence[Panel], seed: int) -> Iterator[tuple[Panel, Floats]]:
    """Practice rounds, with only some cells of each long gap.

    Its cells share one error of level. Given them all, the network learns that error by heart.
    """
    rng, cells = np.random.default_rng(seed), 0
    for panel, truth in practice.rounds(panels, MOST_ROUNDS, seed):
        _, start, end = runs(panel.wanted)
        hours = np.repeat(end - start, end - start) * panel.grid.step_hours
        kept = rng.random(len(hours)) < hours**-0.5
        kept[0] = True
        wanted = np.zeros_like(panel.wanted)
        wanted[panel.wanted] = kept
        yield replace(panel, wanted=wanted), truth[kept]
        if (cells := cells + int(kept.sum())) >= CELLS:
            return


def _lesson(panel: Panel, truth: Floats) -> tuple[Floats, ...]:
    found, series = gather(panel), panel.cells[0]
    varies = found.unit > 0
    target = ((truth - found.base)[varies] / found.unit[varies]).clip(-WILDEST, WILDEST)
    # A large meter's errors matter more. By the root, so that small meters still teach.
    size = np.sqrt(ratio(np.bincount(series, found.unit), np.bincount(series), 0))[series]
    quantity = np.unique(panel.quantity, return_inverse=True)[1][series]
    usual = ratio(np.bincount(quantity, size), np.bincount(quantity), 0)[quantity]
    weight = (size[varies] / usual[varies]).clip(max=HEAVIEST)
    return found.rivals[:, varies], found.facts[:, varies], target, weight, found.depth[varies]
