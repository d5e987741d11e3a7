"""The `[loss]` table of the settings file."""

from pydantic import Field

from taiqu.core.settings.section import Section


class ClassLimits(Section):
    """An office's or an area's own limits. One that is left out is inherited."""

    high_above: float | None = Field(default=None, gt=0, lt=1)
    negative_below: float | None = Field(default=None, gt=-1, le=0)


class LossSettings(Section):
    high_above: float = Field(default=0.10, gt=0, lt=1)
    """A loss rate above this fraction is `high`."""
    negative_below: float = Field(default=0.0, gt=-1, le=0)
    """A loss rate below this fraction is `negative`."""
    offices: dict[str, ClassLimits] = {}
    """`high_above` and `negative_below` by office."""
    areas: dict[str, ClassLimits] = {}
    """The same by area, ahead of its office's."""
    most_estimated_share: float = Field(default=0.20, ge=0, le=1)
    """With more of its sales or supply estimated, an area is `uncomputable`."""
    most_estimated_head_share: float = Field(default=0.05, ge=0, le=1)
    """With more of the head meter's energy estimated, the head counts as unread."""

    least_kwh_per_day: float = Field(default=0.5, ge=0)
    """A finding that moves the daily balance by less is a problem, not a worklist row."""
    least_share: float = Field(default=0.005, ge=0, le=1)
    """The same as a share of supply, for a finding that points to no meter."""
    naming_confidence: float = Field(default=0.95, gt=0.5, lt=1)
    """A meter is named only when the evidence gives it this probability."""
    missing_days: int = Field(default=3, ge=1)
    """A meter that is unread for this many days in a row is listed under `missing_reads`."""

    heavy_load_share: float = Field(default=0.8, gt=0)
    """Load above this share of capacity is heavy."""
    overload_share: float = Field(default=1.0, gt=0)
    """Load above this share of capacity is an overload."""
    imbalance_limit: float = Field(default=0.25, gt=0, le=1)
    """The limit on (largest - smallest) / largest phase current."""
    imbalance_load_share: float = Field(default=0.3, ge=0)
    """Imbalance counts above this share of capacity or, without one, of the area's peak."""
    volts_limits: tuple[float, float] | None = None
    """The lowest and highest phase voltage. Default: 198 and 235.4 in China, else 207 and 253."""
    operating_hours: float = Field(default=2, ge=0)
    """A limit must be passed for this long without a break to be listed."""
