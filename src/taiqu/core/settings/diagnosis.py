"""The keys of `[loss]` that decide what is a finding."""

from pydantic import Field

from taiqu.core.settings.section import Section


class DiagnosisSettings(Section):
    least_kwh_per_day: float = Field(default=0.5, ge=0)
    """A finding that moves the daily balance by less is left off the worklist."""
    least_share: float = Field(default=0.005, ge=0, le=1)
    """The same as a share of supply, for a finding that points to no meter."""
    naming_confidence: float = Field(default=0.95, gt=0.5, lt=1)
    """A meter is named only when the evidence gives it this probability."""
    missing_days: int = Field(default=3, ge=1)
    """A meter is listed when it is unread, or a head shows nothing, for this many days."""
