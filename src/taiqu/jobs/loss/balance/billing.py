"""Which month each day counts for. Where meters are read monthly, that is their billing period."""

import numpy as np

from taiqu.core.area import Area
from taiqu.core.arrays import Times

SHORTEST_PERIOD_DAYS = 20
LATE_READING_DAYS = 7  # A period that ends in a month's first days is the month before's.


def months_of_days(area: Area) -> Times:
    """[day]: its calendar month or, between two monthly readings, the month of the later one."""
    dates = area.days.dates
    months = dates.astype("datetime64[M]")
    if area.imported is None:
        return months
    read = ~np.isnan(area.imported.total_kwh)
    head, customer = (area.meters.role == role for role in ("head", "customer"))
    listed = area.meters.listed[customer].sum(axis=0)
    listed = np.append(listed, listed[-1])
    midnights = np.flatnonzero(read[head].any(axis=0) & (2 * read[customer].sum(axis=0) > listed))
    for number in np.flatnonzero(np.diff(midnights) >= SHORTEST_PERIOD_DAYS):
        first, end = midnights[number : number + 2]
        month = (dates[end - 1] - LATE_READING_DAYS).astype("datetime64[M]")
        months[first:end] = month
        if end == midnights[-1]:  # The next period is still open.
            months[end:] = np.maximum(months[end:], month + 1)
    return months
