"""One thing to tell the analyst about an area's loss."""

from dataclasses import dataclass, replace

import numpy as np

from taiqu.core.arrays import Dates, Floats, Mask
from taiqu.core.messages import Message
from taiqu.jobs.loss.diagnosis.inference.daysets import is_scattered
from taiqu.stats.bands import NORMAL_P90

LEAST_PROBABILITY = 0.9  # That something is wrong at all, for it to be a finding.
SHORTLIST = 5


@dataclass(frozen=True, eq=False)
class Finding:
    """One cause of an area's loss. docs/diagnosis.md describes the fields, as `findings`."""

    cause: str
    dates: Dates  # The days examined, from its first to its last.
    daily_kwh: Floats  # What it adds to the loss on each of them.
    confidence: float | None
    evidence: Message
    meter: str | None = None
    shortlist: tuple[str, ...] = ()
    ended: bool = False
    unbilled_kwh: tuple[float, float, float] | None = None  # The estimate, P10 and P90.
    correction_factor: float | None = None  # True energy over shown energy.
    provisional: bool = True  # A meter that is unread or listed elsewhere might explain it too.

    @property
    def since(self) -> np.datetime64:
        return np.datetime64(self.dates[0])

    @property
    def until(self) -> np.datetime64 | None:
        return self.dates[-1] if self.ended else None

    @property
    def kwh_per_day(self) -> float:
        return round(float(self.daily_kwh.mean()), 2)

    def with_unbilled(self, relative_error: float, share: float = 1) -> "Finding":
        """With `share` of its energy unbilled. An uncomputable day counts as an average one."""
        days = int((self.dates[-1] - self.since).astype(int)) + 1
        kwh, width = share * self.kwh_per_day * days, NORMAL_P90 * float(relative_error)
        low, high = sorted((kwh * max(1 - width, 0), kwh * (1 + width)))
        return replace(self, unbilled_kwh=(round(kwh, 1), round(low, 1), round(high, 1)))


def mean_text(kwh: Floats) -> float:
    """A mean as a sentence gives it: `kwh_per_day`, to one decimal."""
    return round(round(float(kwh.mean()), 2), 1)


def describe_days(days: Mask, dates: Dates) -> Message:
    first, last = (str(date) for date in dates[days][[0, -1]])
    if is_scattered(days):
        return Message("loss.when_at_times", days=int(days.sum()), first=first, last=last)
    if not days[-1]:
        return Message("diagnosis.when_between", first=first, last=last)
    return Message("loss.when_always" if days[0] else "loss.when_since", first=first)
