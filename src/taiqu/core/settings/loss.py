"""The `[loss]` table of the settings file."""

from pydantic import Field

from taiqu.core.settings.diagnosis import DiagnosisSettings
from taiqu.core.settings.network import NetworkSettings
from taiqu.core.settings.section import Section


class ClassLimits(Section):
    """An office's or an area's own limits. One that is left out is inherited."""

    high_above: float | None = Field(default=None, gt=0, lt=1)
    negative_below: float | None = Field(default=None, gt=-1, le=0)


class LossSettings(DiagnosisSettings, NetworkSettings):
    high_above: float = Field(default=0.10, gt=0, lt=1)
    """A loss rate above this fraction is `high`."""
    negative_below: float = Field(default=0.0, gt=-1, le=0)
    """A loss rate below this fraction is `negative`."""
    offices: dict[str, ClassLimits] = {}
    """`high_above` and `negative_below` by office."""
    areas: dict[str, ClassLimits] = {}
    """The same by area, ahead of its office's."""
    small_area_margin_kwh: float = Field(default=0.5, ge=0)
    """A small area must pass its limit by this much a day, or by its meters' rounding if more."""
    small_area_share: float = Field(default=0.01, ge=0)
    """An area is small where that margin is above this share of its supply."""
    most_estimated_share: float = Field(default=0.20, ge=0, le=1)
    """With more of its sales or supply estimated, an area is `uncomputable`."""
    most_estimated_head_share: float = Field(default=0.05, ge=0, le=1)
    """With more of the head meter's energy estimated, the head counts as unread."""
