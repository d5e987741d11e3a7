"""From flagged cells to `Problem` records."""

from typing import Any

import numpy as np

from taiqu.core.area import Problem
from taiqu.core.arrays import MINUTE, Ints, Mask, Texts, Times, row_counts


def by_day(
    code: str, ids: Texts, rows: Ints, times: Times, midnights: Times, **values: Any
) -> list[Problem]:
    """A problem per meter and day, from stamps sorted by meter and time.

    Split by day, they can be counted once in each period of results. An array in `values` has
    an entry per stamp, and gives its day's first.
    """
    day = np.searchsorted(midnights, times, "right")
    firsts = np.flatnonzero(np.diff(rows * (len(midnights) + 1) + day, prepend=-1))
    counts = np.diff(firsts, append=len(rows))
    ends = times[firsts + counts - 1] + MINUTE
    return _problems(code, ids[rows[firsts]], times[firsts], ends, counts, firsts, values)


def by_meter(code: str, ids: Texts, flagged: Mask, bounds: Times, **values: Any) -> list[Problem]:
    """A problem per flagged row of [row, interval]. Interval i is `bounds[i]` to `bounds[i + 1]`.

    An array in `values` has an entry per row.
    """
    rows = np.flatnonzero(flagged.any(axis=1))
    if not len(rows):
        return []
    flagged = flagged[rows]
    starts, ends = flagged.argmax(axis=1), flagged.shape[1] - flagged[:, ::-1].argmax(axis=1)
    counts = row_counts(flagged)
    return _problems(code, ids[rows], bounds[starts], bounds[ends], counts, rows, values)


def _problems(
    code: str,
    meters: Texts,
    starts: Times,
    ends: Times,
    counts: Ints,
    picks: Ints,
    values: dict[str, Any],
) -> list[Problem]:
    examples = {k: v[picks].tolist() for k, v in values.items() if isinstance(v, np.ndarray)}
    lines = zip(meters.tolist(), starts, ends, counts.tolist(), strict=True)
    return [
        Problem(code, *line, values | {name: each[n] for name, each in examples.items()})
        for n, line in enumerate(lines)
    ]
