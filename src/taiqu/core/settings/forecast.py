"""The `[forecast]` table of the settings file, which `classify` and `relate` read too."""

from typing import Literal

from pydantic import Field

from taiqu.core.settings.section import Section


class ForecastSettings(Section):
    history_days: int = Field(default=400, ge=14, le=1100)
    """The days of load that a forecast looks back on."""
    stale_hours: float = Field(default=24, gt=0)
    """An area with no reading in so many hours before the forecast starts is flagged as stale."""
    reverse_overload_share: float = Field(default=0.8, gt=0)
    """Reverse overload starts where feed-in reaches this share of capacity."""
    power_factor: float = Field(default=0.95, gt=0, le=1)
    """Turns kW into kVA, to compare with capacity."""
    diff_rbf_inputs: Literal["levels", "differences"] = "levels"
    """What the network of `diff-rbf` is given. The paper gives it differences."""
    chronos_model: str = "amazon/chronos-2"
    """The folder or hub name of the model that `chronos` and `blend` use."""
    chronos_context_points: int = Field(default=2048, ge=64, le=8192)
    """The latest readings that Chronos-2 sees. Its time grows in proportion."""
    backtest_origins: int = Field(default=8, ge=1, le=100)
    """The days from which the back-test forecasts."""
    backtest_areas: int = Field(default=8, ge=1, le=64)
    """The areas, as unlike each other as can be found, that the back-test scores."""
    classify_block_days: int = Field(default=7, ge=2, le=31)
    """The days in each block of the stream that `classify` tests and then learns from."""
    classify_members: int = Field(default=5, ge=1, le=20)
    """The classifiers in the ensemble."""
    swap_days: int = Field(default=3, ge=1)
    """So many days in a row of looking like the same other area make a curve `misfiled`."""
    grey_resolution: float = Field(default=0.5, gt=0, le=1)
    """The resolution coefficient of the grey relational grade."""
