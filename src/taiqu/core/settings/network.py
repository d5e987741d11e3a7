"""The keys of `[loss]` that limit load, current, voltage and meters' errors."""

from pydantic import Field

from taiqu.core.settings.section import Section


class NetworkSettings(Section):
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
    meter_tolerance: float = Field(default=0.02, gt=0, lt=1)
    """A meter whose error is beyond this fraction, either way, is out of tolerance."""
    operating_hours: float = Field(default=2, ge=0)
    """A limit must be passed for this long without a break to be listed."""
