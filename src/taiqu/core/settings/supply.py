"""The `[supply]` table of the settings file."""

from pydantic import Field

from taiqu.core.settings.section import Section


class SupplySettings(Section):
    stale_months: int = Field(default=6, ge=1, le=36)
    """An area with no supply figure in so many last months gets a reason, not a forecast."""
    as_published: bool = False
    """Whether `gan-resnet`'s generator and its input from another year are the paper's own."""
    gan_steps: int = Field(default=600, ge=10)
    """Training steps of the GAN in `gan-resnet`."""
    network_steps: int = Field(default=300, ge=10)
    """Training steps of the residual network and the CNN, at most."""
    backtest_months: int = Field(default=6, ge=1, le=24)
    """The last months that `backtest` forecasts, each from the month before it."""
    backtest_network_areas: int = Field(default=2, ge=1)
    """The areas of a `backtest` whose `--method` trains a network for each area and month."""
