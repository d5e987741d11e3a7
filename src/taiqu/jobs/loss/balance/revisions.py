"""The loss figures that an earlier run published and this one changes."""

import polars as pl

KEYS = ["area", "date"]
FIGURES = ("supply_kwh", "sales_kwh", "estimated_sales_kwh", "loss_kwh")
LEAST_CHANGE_KWH = 0.005  # Half the resolution of a register.


def revised(before: pl.LazyFrame, now: pl.LazyFrame) -> pl.DataFrame:
    """A row per area and day that changed, each figure beside its `_before`."""
    shown = [*FIGURES, "loss_rate", "loss_class"]
    both = now.select(*KEYS, *shown).join(before.select(*KEYS, *shown), on=KEYS, suffix="_before")
    changed = [
        ((new - old).abs() > LEAST_CHANGE_KWH).fill_null(new.is_null() != old.is_null())
        for name in FIGURES
        for new, old in [(pl.col(name), pl.col(f"{name}_before"))]
    ]
    reclassed = pl.col("loss_class").cast(pl.String) != pl.col("loss_class_before").cast(pl.String)
    columns = [name + suffix for name in shown for suffix in ("_before", "")]
    rows = both.filter(pl.any_horizontal(*changed, reclassed)).select(*KEYS, *columns)
    return rows.sort(KEYS).collect(engine="streaming")
