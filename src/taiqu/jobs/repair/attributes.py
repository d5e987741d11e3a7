"""For each series with gaps, the other series that go most closely with it."""

from collections.abc import Iterator

import numpy as np

from taiqu.core.arrays import Floats
from taiqu.core.association import pearson, unit_scaled
from taiqu.jobs.repair.panel import Panel

MOST_ATTRIBUTES = 12
LEAST_PRESENT = 0.5  # An attribute is of use only if it is known in this share of the gaps.
PEARSON_STEPS = 2000


def attributes_for(panel: Panel) -> Iterator[tuple[int, Floats, Floats]]:
    """A series, its [attribute, time] values from 0 to 1, and each one's |r|, the closest first.

    Candidates are the panel's other series, and the time of day as waves of 24 and 12 hours.
    """
    angle = 2 * np.pi * panel.grid.slot / panel.grid.per_day
    waves = [wave(turns * angle) for turns in (1, 2) for wave in (np.sin, np.cos)]
    table = unit_scaled(np.vstack([panel.values, *waves]))
    known, rng = ~np.isnan(table), np.random.default_rng(panel.seed)
    for series in np.flatnonzero(panel.wanted.any(axis=1)).tolist():
        present = np.flatnonzero(known[:, panel.wanted[series]].mean(axis=1) >= LEAST_PRESENT)
        steps = rng.permutation(np.flatnonzero(known[series]))[:PEARSON_STEPS]
        closeness = np.nan_to_num(
            np.abs(pearson(table[series, steps], table[np.ix_(present, steps)]))
        )
        order = np.argsort(-closeness, kind="stable")[:MOST_ATTRIBUTES]
        yield series, table[present[order]], closeness[order]
