"""Names for the NumPy arrays that methods pass around. NaN is a gap."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]
Texts: TypeAlias = NDArray[np.str_]
Dates: TypeAlias = NDArray[np.datetime64]  # In days.
Times: TypeAlias = NDArray[np.datetime64]  # In microseconds: UTC if the fleet has a zone.

MINUTE_US = 60_000_000
DAY_US = 1440 * MINUTE_US
MINUTE = np.timedelta64(MINUTE_US, "us")
HOUR = 60 * MINUTE
DAY = 24 * HOUR


def ratio(top: Floats | Ints, bottom: Floats | Ints, otherwise: float = np.nan) -> Floats:
    """`top / bottom`, and `otherwise` where `bottom` is zero."""
    result = np.full(np.broadcast(top, bottom).shape, float(otherwise))
    return np.divide(top, bottom, out=result, where=bottom != 0)


def row_counts(mask: Mask) -> Ints:
    """How many cells are True along the last axis. NumPy's own count is five times as slow."""
    if mask.shape[-1] >= 2**16:
        return np.count_nonzero(mask, axis=-1)
    return np.add.reduce(mask.view(np.uint8), axis=-1, dtype=np.uint16).astype(np.int64)


def runs(mask: Mask) -> tuple[Ints, Ints, Ints]:
    """Row, first column and end column (exclusive) of each run of True in a 2-D mask."""
    flips = np.flatnonzero(np.diff(mask, axis=1, prepend=False, append=False))
    row, column = np.divmod(flips, mask.shape[1] + 1)
    return row[::2], column[::2], column[1::2]


def ranges(starts: Ints, lengths: Ints) -> Ints:
    """`start, start + 1, ...` for each start and length, end to end."""
    return np.arange(lengths.sum()) + np.repeat(starts - np.cumsum(lengths) + lengths, lengths)
