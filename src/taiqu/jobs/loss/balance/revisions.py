"""The loss figures that an earlier run published and this one changes."""

import polars as pl

KEYS = ["area", "date"]
FIGURES = ("supply_kwh", "sales_kwh", "estimated_sales_kwh", "loss_kwh")
SHOWN = (*FIGURES, "loss_rate", "loss_class")
BLOCK_DAYS, JOINED_ROWS = 32, 1_500_000
BLOCK = pl.col("area").cast(pl.String).hash() ^ (pl.col("date").cast(pl.Int32) // BLOCK_DAYS).hash()
LEAST_CHANGE_KWH = 0.005  # Half the resolution of a register.


def revised(before: pl.LazyFrame, now: pl.LazyFrame) -> pl.DataFrame:
    """A row per area and day that changed, each figure beside its `_before`.

    A city's year is too large to join. So each area's days are hashed in blocks, and only the
    blocks that differ are compared, some at a time.
    """
    before, now = (rows.select(*KEYS, *SHOWN) for rows in (before, now))
    old = _hashes(before)
    now = now.filter(pl.col("date") <= pl.lit(old["last"].max(), pl.Date))
    differing = _hashes(now).join(old, on="block").filter(pl.col("hash") != pl.col("hash_right"))
    parts = [
        _changed(*(rows.filter(BLOCK.is_in(blocks["block"].implode())) for rows in (before, now)))
        for blocks in differing.iter_slices(JOINED_ROWS // BLOCK_DAYS)
    ]
    return pl.concat(parts or [_changed(before.clear(), now.clear())]).sort(KEYS)


def _hashes(rows: pl.LazyFrame) -> pl.DataFrame:
    row_hash = pl.struct("date", *SHOWN).hash() // BLOCK_DAYS  # So that their sum fits.
    blocks = rows.select("date", block=BLOCK, hash=row_hash).group_by("block")
    return blocks.agg(pl.sum("hash"), last=pl.max("date")).collect(engine="streaming")


def _changed(before: pl.LazyFrame, now: pl.LazyFrame) -> pl.DataFrame:
    both = now.join(before, on=KEYS, suffix="_before")
    changed = [
        ((new - old).abs() > LEAST_CHANGE_KWH).fill_null(new.is_null() != old.is_null())
        for name in FIGURES
        for new, old in [(pl.col(name), pl.col(f"{name}_before"))]
    ]
    reclassed = pl.col("loss_class").cast(pl.String) != pl.col("loss_class_before").cast(pl.String)
    columns = [name + suffix for name in SHOWN for suffix in ("_before", "")]
    rows = both.filter(pl.any_horizontal(*changed, reclassed)).select(*KEYS, *columns)
    return rows.collect(engine="streaming")
