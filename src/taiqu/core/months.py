"""Calendar months, each given by its first day."""

from datetime import date, timedelta

import numpy as np


def months_after(month: date, count: int) -> date:
    """The first day of the month that lies so many after this one."""
    return (np.datetime64(month, "M") + count).astype("M8[D]").item()


def last_whole_month(last_day: date) -> date:
    return months_after(last_day + timedelta(1), -1)


def months_to_forecast(last_month: date, last_day: date, after: int = 1) -> list[date]:
    """The month under way on `last_day`, if there is one, and so many after it.

    `last_month` is the last whole one.
    """
    under_way = last_day >= months_after(last_month, 1)
    return [months_after(last_month, 1 + ahead) for ahead in range(under_way + after)]
