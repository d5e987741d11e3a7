"""For each series with gaps, the other series that go most closely with it."""

from collections.abc import Iterator

import numpy as np

from taiqu.core.arrays import Floats
from taiqu.jobs.repair.panel import Panel
from taiqu.stats.association import pearson, unit_scaled

MOST_ATTRIBUTES = 12
MOST_ABSENT = 0.6  # An attribute that is missing in more of a series' gaps is of no use.
PEARSON_STEPS = 2000


def attributes_for(panel: Panel) -> Iterator[tuple[int, Floats, Floats]]:
    """A series, its [attribute, time] values from 0 to 1, and each one's |r|, the closest first.

    Candidates are the panel's other series, the time of day as waves of 24 and 12 hours, and the
    series' own readings one step before and after.
    """
    angle = 2 * np.pi * panel.grid.slot / panel.grid.per_day
    waves = [wave(turns * angle) for turns in (1, 2) for wave in (np.sin, np.cos)]
    table = unit_scaled(np.vstack([panel.values, *waves, np.full((2, len(angle)), np.nan)]))
    rng = np.random.default_rng(panel.seed)
    for series in np.flatnonzero(panel.wanted.any(axis=1)).tolist():
        target = table[series]
        table[-2, 1:], table[-1, :-1] = target[:-1], target[1:]
        absent = np.isnan(table[:, panel.wanted[series]]).mean(axis=1)
        present = np.flatnonzero(absent <= MOST_ABSENT)
        times = rng.permutation(np.flatnonzero(~np.isnan(target)))[:PEARSON_STEPS]
        closeness = np.nan_to_num(np.abs(pearson(target[times], table[np.ix_(present, times)])))
        order = np.argsort(-closeness, kind="stable")[:MOST_ATTRIBUTES]
        yield series, table[present[order]], closeness[order]
