"""The `[repair]` table of the settings file."""

from typing import Annotated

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
    visible_weight: float = Field(default=0.05, ge=0, le=1)
    """In their loss, the weight of a reading that is not hidden. A hidden one has 1."""
    runet_blocks: tuple[Annotated[int, Field(ge=2, le=12, multiple_of=2)], ...] = Field(
        default=(4, 6, 8), min_length=1
    )
    """The depths that `runet` tries, in residual blocks: half go down, and half up."""
    runet_filters: tuple[Annotated[int, Field(ge=1)], ...] = Field(default=(8, 16), min_length=1)
    """The first block's sizes to try at each depth; the best on validation data is trained."""
    backtest_methods: tuple[str, ...] = ()
    """The methods that `backtest` scores; by default all that are installed."""
