"""The `[outlook]` table of the settings file."""

from pydantic import Field

from taiqu.core.settings.section import Section


class OutlookSettings(Section):
    stale_months: int = Field(default=6, ge=1, le=24)
    """An area with no loss rate in so many last months gets a reason, not an outlook."""
    as_published: bool = False
    """Whether `gan-bp` and `bp` cluster on one month's supply, with first weights in (-1, 1)."""
    generated_rows: int = Field(default=6000, ge=1)
    """The rows that `gan-bp`'s GAN adds to each cluster."""
    gan_steps: int = Field(default=1000, ge=10)
    """Training steps of each cluster's GAN."""
    network_epochs: int = Field(default=30, ge=1)
    """Training epochs of each cluster's perceptron, at most."""
    backtest_months: int = Field(default=3, ge=1, le=12)
    """The last months that `backtest` predicts, each from the month before it."""
