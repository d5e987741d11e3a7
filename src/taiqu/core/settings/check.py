"""The `[check]` table of the settings file."""

from fnmatch import fnmatchcase
from typing import Literal

from pydantic import Field, PositiveFloat

from taiqu.core.settings.section import Section


class CheckSettings(Section):
    impossible_load_ratio: float = Field(default=3, gt=1)
    """Power beyond this many times the transformer's capacity can be impossible."""
    largest_area_kw: float = Field(default=5000, gt=0)
    """The same limit, in kW, for an area of unknown capacity."""
    register_slack_minutes: float = Field(default=30, ge=0, le=720)
    """A register read this near to midnight counts for midnight."""
    runaway_factor: float = Field(default=20, gt=1)
    """A register runs away when it advances this many times faster than is usual for it."""
    silent_days: int = Field(default=2, ge=1)
    """A meter that sends nothing for this long is reported as silent."""
    stuck_hours: float = Field(default=6, gt=0)
    """A curve that repeats one value for this long can be stuck."""
    dead_hours: float = Field(default=24, ge=12)
    """A meter that shows no power for this long can be dead."""
    vacancy_days: int = Field(default=7, ge=1)
    """Premises that use nothing for this long are reported as vacant."""
    spike_factor: float = Field(default=4, gt=1)
    """A spike is this many times the meter's usual daily peak."""
    spike_floor_kw: float = Field(default=3, ge=0)
    """A spike is also at least this far above that peak."""
    mismatch_share: float = Field(default=0.3, gt=0, lt=1)
    """A day's curve and registers disagree when they differ by this share of the larger."""
    mismatch_days: int = Field(default=4, ge=1)
    """They are reported after disagreeing the same way for this many days."""
    lost_phase_share: float = Field(default=0.7, gt=0, lt=1)
    """A phase is lost when its voltage is under this share of the meter's highest."""
    lost_phase_hours: float = Field(default=1, gt=0)
    """How long that must last."""
    named_meters: int = Field(default=5, ge=1)
    """A problem of collection that strikes more of an area's meters than this gets one row."""
    head_meter: Literal["matching", "as_listed"] | None = None
    """Where an area has no one head meter: take the meter that matches the sum of the others, or
    keep the roles as they are listed."""
    curve_factors: dict[str, PositiveFloat] = {}
    """By file name or pattern, what its power curves are multiplied by to give kW."""
    primary_registers: bool = False
    """The registers already carry the multiplier."""
    accept_imbalance: bool = False
    """Go on although most areas' supply contradicts their sales, capacity or totals."""

    def curve_factor(self, file: str) -> float | None:
        patterns = (name for name in self.curve_factors if fnmatchcase(file, name))
        return self.curve_factors.get(file) or next(map(self.curve_factors.get, patterns), None)
