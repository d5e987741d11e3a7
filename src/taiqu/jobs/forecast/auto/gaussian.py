"""A Gaussian process over days: each day is expected to be like those that resemble it.

Days resemble each other if they are close in time, of the same type, and about as warm. All hours
share one kernel, so a forecast is a weighted sum of earlier days' curves, and every hour gets a
response to temperature of its own. Areas with the same weather share the weights.
"""

from functools import lru_cache

import numpy as np

from taiqu.core.arrays import Floats
from taiqu.core.calendar import Days
from taiqu.jobs.forecast.past import Origin, squared_distances
from taiqu.stats.hours import lagging, level
from taiqu.stats.ridge import lower_inverse

ALIKE_C = 8  # The kernel's length scale in temperature.


class DayProcess:
    """For the days from `first_day` on, as each day's origin would have seen them."""

    def __init__(self, days: Days, temp_c: Floats | None, first_day: int, origin: Origin) -> None:
        given = b"" if temp_c is None else temp_c.astype(np.float32).tobytes()
        self._first, self._weights = first_day, _weights(days, given, first_day, origin.whole_days)

    def expected(self, table: Floats) -> Floats:
        """[day, slot], from a table with no gaps. Each day but the first rests on earlier ones."""
        expected, start = table.copy(), table[self._first]
        expected[self._first :] = start + self._weights @ (table[self._first :] - start)
        return expected


@lru_cache(maxsize=16)
def _weights(days: Days, temp_c: bytes, first_day: int, lead_days: int) -> Floats:
    """[day, other day]. With K = LLᵀ, L⁻¹y holds each day's surprise, and L carries it forward."""
    kernel = day_kernel(days, np.frombuffer(temp_c, np.float32).reshape(-1, 24))
    root = np.linalg.cholesky(kernel[first_day:, first_day:])
    return np.tril(root, -lead_days) @ lower_inverse(root)


def day_kernel(days: Days, temp_c: Floats) -> Floats:
    """[day, day]: covariances, in units of the variance between working days and days off."""
    kernel, slow = _calendar_kernel(days)
    if not temp_c.size:
        return kernel
    means_c = np.c_[level(temp_c), level(lagging(temp_c, 24)), level(temp_c[:, 12:17])]
    alike = np.exp(-squared_distances((means_c - means_c.mean()) / ALIKE_C) / 2)
    return kernel + 4 * alike * (1 + slow)


@lru_cache(maxsize=2)
def _calendar_kernel(days: Days) -> tuple[Floats, Floats]:
    """The part that needs no weather, and the slow fading with which habits change."""
    apart = np.abs(np.subtract.outer(np.arange(len(days)), np.arange(len(days))))
    working, holiday, weekday = (
        np.equal.outer(kind, kind) for kind in (days.working, days.holiday, days.weekday)
    )
    slow = np.exp(-apart / 100)
    constant, season, spell = 10, 2 * np.exp(-apart / 60), 0.3 * np.exp(-apart / 2)
    day_type, noise = slow * (0.2 * weekday + working + holiday), 0.7 * (apart == 0)
    kernel = constant + season + spell + day_type + noise
    return kernel.astype(np.float32), slow.astype(np.float32)
