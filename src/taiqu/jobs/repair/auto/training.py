"""What the network learns from: the features of hidden readings, and those readings."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np

from taiqu.core.arrays import Floats, ratio, runs
from taiqu.jobs.repair import holdout
from taiqu.jobs.repair.auto.features import gap_features
from taiqu.jobs.repair.panel import Panel

CELLS = 190_000
MOST_ROUNDS = 32
SHARE = 0.16  # Of the readings, hidden in a round.
THREADS = 2  # No worker can start before the fit ends.
MOST_CORRECTION = 30  # In units. Keeps an absurd reading from ruling the training.
MOST_WEIGHT = 4


@dataclass(frozen=True, eq=False)
class TrainingSet:
    candidates: Floats  # [candidate, cell]
    covariates: Floats  # [covariate, cell]
    target: Floats  # The right correction.
    weight: Floats
    depth: Floats  # Steps to the nearest reading.
    readings: int  # In the sample. A reading may be hidden in several rounds.


def training_set(panels: Sequence[Panel], seed: int, cells: int, rounds: int) -> TrainingSet | None:
    """Of about so many cells, from so many masked panels at most. None if no series varies."""
    asked = _thinned(holdout.masked_panels(panels, rounds, seed, SHARE), seed, cells)
    with ThreadPoolExecutor(THREADS) as threads:
        parts = list(threads.map(lambda pair: _examples(*pair), asked))
    if not any(len(part[-1]) for part in parts):
        return None
    candidates, covariates, target, weight, depth = (
        np.concatenate(p, -1) for p in zip(*parts, strict=True)
    )
    readings = sum(int(np.count_nonzero(~np.isnan(panel.values))) for panel in panels)
    return TrainingSet(candidates, covariates, target, weight, depth, readings)


def _thinned(
    rounds: Iterator[tuple[Panel, Floats]], seed: int, most_cells: int
) -> Iterator[tuple[Panel, Floats]]:
    """Masked panels that ask for only some cells of each long gap, and their true values.

    The cells of a long gap share one error of level. Given them all, the network would overfit it.
    """
    rng, cells = np.random.default_rng(seed), 0
    for panel, truth in rounds:
        _, start, end = runs(panel.wanted)
        hours = np.repeat(end - start, end - start) * panel.grid.step_hours
        kept = rng.random(len(hours)) < hours**-0.5
        kept[0] = True
        wanted = np.zeros_like(panel.wanted)
        wanted[panel.wanted] = kept
        yield replace(panel, wanted=wanted), truth[kept]
        if (cells := cells + int(kept.sum())) >= most_cells:
            return


def _examples(panel: Panel, truth: Floats) -> tuple[Floats, ...]:
    features, series = gap_features(panel), panel.cells[0]
    varies = features.unit > 0
    target = ((truth - features.base)[varies] / features.unit[varies]).clip(
        -MOST_CORRECTION, MOST_CORRECTION
    )
    # A large meter's errors matter more. The square root keeps some weight for small meters.
    size = np.sqrt(ratio(np.bincount(series, features.unit), np.bincount(series), 0))[series]
    quantity = np.unique(panel.quantity, return_inverse=True)[1][series]
    usual = ratio(np.bincount(quantity, size), np.bincount(quantity), 0)[quantity]
    weight = (size[varies] / usual[varies]).clip(max=MOST_WEIGHT)
    inputs = features.candidates, features.covariates
    return (
        *(each if varies.all() else each[:, varies] for each in inputs),
        target,
        weight,
        features.depth[varies],
    )
