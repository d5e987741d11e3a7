"""Gaps with known answers, for a method to learn from: real readings, hidden as real gaps fall."""

from collections.abc import Iterator, Sequence
from itertools import count, cycle, islice

import numpy as np

from taiqu.core.arrays import Floats, runs
from taiqu.evaluate import masks
from taiqu.jobs.repair.panel import Panel, gaps_together

GOLDEN = 0.618034  # Its multiples spread evenly over [0, 1), however many are taken.
MOST_COPIES = 6  # Of a panel's own gaps in one round, each moved to other days.


def _copies(panel: Panel, share: float) -> int:
    """How often to repeat a panel's own gaps in a round. Long ones are few, and give few examples.

    Scattered ones are not repeated: that would blur the autocorrelation which they are filled by.
    """
    series, start, end = runs(panel.wanted)
    if not len(series):
        return 0
    gap_share = (end - start).sum() / len(np.unique(series)) / len(panel.grid)
    return max(int(min(share / gap_share, (end - start).mean(), MOST_COPIES)), 1)


def masked_panels(
    panels: Sequence[Panel], most: int, seed: int, share: float = 0.1
) -> Iterator[tuple[Panel, Floats]]:
    """Panels in turn with readings hidden, and those readings.

    Rounds alternate between the panel's own gaps and runs of every length: the next night's gaps,
    or another area's, may be of another kind.
    """
    rng = np.random.default_rng(seed)
    panels = [panels[place] for place in rng.permutation(len(panels))]
    turns = (number * GOLDEN % 1 for number in count(1))
    for number, panel in enumerate(islice(cycle(panels), most)):
        hidden = np.zeros(panel.values.shape, bool)
        if sum(divmod(number, len(panels))) % 2 == 0:
            for turn in islice(turns, _copies(panel, share)):
                hidden |= masks.shifted(panel.wanted, panel.grid, turn)
        if (more := share - hidden.mean()) > share / 2:
            group = gaps_together(panel)
            hidden |= masks.mixed_runs(rng, group.max() + 1, panel.grid, more)[group]
        if (masked := panel.masked(hidden)).wanted.any():
            yield masked, panel.values[masked.wanted]
