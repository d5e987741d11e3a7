"""The `[repair]` table of the settings file."""

from pydantic import Field

from taiqu.core.settings.section import Section


class RepairSettings(Section):
    longest_gap_days: float = Field(default=14, ge=0)
    """Longer gaps stay missing, unless registers bound them."""
    use_registers: bool = True
    """Whether reconciliation makes filled energy add up to the registers."""
    use_head: bool = True
    """Whether reconciliation uses the head meter's balance."""
    epochs: int = Field(default=16, ge=1)
    """The most epochs for which `runet` and `autoencoder` train."""
    runet_filters: tuple[int, ...] = Field(default=(8, 16), min_length=1)
    """The first block's sizes that `runet` tries; the best on validation data is trained."""
    backtest_methods: tuple[str, ...] = ()
    """The methods that `backtest` scores; by default all that are installed."""
