"""How far the head meter's clock is from its customers'."""

import numpy as np

from taiqu.core.arrays import Floats
from taiqu.core.grid import Grid

LONGEST_LAG_HOURS = 8


def clock_lag(head: Floats, customers: Floats, grid: Grid) -> int:
    """The intervals by which the head's curve runs later than its customers'.

    Both arguments are changes from one interval to the next, with 0 in gaps. The lag is the peak
    of their cross-correlation, and 0 unless that peak is above 0.5 and twice the value at no lag.
    """
    most = int(LONGEST_LAG_HOURS / grid.step_hours)
    match = np.correlate(np.pad(head, most), customers, "valid")
    clear = match.max() > max(
        2 * match[most], 0.5 * np.sqrt((head @ head) * (customers @ customers))
    )
    return int(match.argmax()) - most if clear else 0
