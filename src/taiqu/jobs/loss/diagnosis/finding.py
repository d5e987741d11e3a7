"""One thing to tell the analyst about an area's loss."""

from dataclasses import dataclass

import numpy as np

from taiqu.core.messages import Message
from taiqu.core.settings.loss import LossSettings
from taiqu.core.tables import DATE, NUMBER, TEXT

FINDINGS = {
    "area": TEXT,
    "cause": TEXT,
    "meter": TEXT,
    "since": DATE,
    "kwh_per_day": NUMBER,
    "confidence": NUMBER,
    "evidence_record": TEXT,
    "shortlist": TEXT,
    "partner_area": TEXT,
}
SHORTLIST = 5
SETTLED_CHANCE = 0.999  # A less sure finding gives way to a meter from another area.


@dataclass(frozen=True)
class Finding:
    cause: str
    since: np.datetime64
    kwh_per_day: float  # What it adds to the loss.
    confidence: float
    evidence: Message
    meter: str | None = None
    shortlist: tuple[str, ...] = ()
    lesser: str | None = None  # Its code among the problems, if it is not for the worklist.

    def row(self, area: str) -> tuple[object, ...]:
        figures = (round(self.kwh_per_day, 2), round(self.confidence, 3))
        words = (self.evidence.record(), ", ".join(self.shortlist) or None, None)
        return (area, self.cause, self.meter, self.since.item(), *figures, *words)


@dataclass(frozen=True)
class Limits:
    """An area's class limits, and the fleet's settings."""

    negative_below: float
    high_above: float
    settings: LossSettings

    def abnormal(self, rate: float) -> bool:
        return not self.negative_below <= rate <= self.high_above

    def least_kwh(self, supply_kwh: float) -> float:
        """What a finding that points to no meter must move in a day."""
        return max(self.settings.least_kwh_per_day, self.settings.least_share * supply_kwh)
