"""What an input holds on each day. `extent` finds the fleet's first and last day from these."""

import numpy as np
import polars as pl
import polars.selectors as cs

from taiqu.core.arrays import DAY_US, MINUTE_US
from taiqu.core.grid import local_clock
from taiqu.core.tables import DATE, TEXT
from taiqu.engine.store.packed import Packed
from taiqu.readers.piece import BILLED, DAY_UNKNOWN, PERIOD_DAYS

SAMPLE_OWNERS = 3000
NOON_MINUTES = 720
# A row for each owner (a meter, or the area of a total) and day. A register's day runs from noon
# to noon, so that it holds the reading that closes it.
OWNER_DAYS = {
    "table": TEXT,
    "slot": pl.UInt16(),
    "owner": pl.UInt64(),
    "date": DATE,
    "day_unknown": pl.Boolean(),
    "energy": pl.Boolean(),  # False for voltages and currents alone, and for bills.
    "rows": pl.UInt32(),  # Those that are not empty.
    "last_minute": pl.Int16(),  # Of the last such row, from the start of the day.
}


def owner_days(
    rows: Packed, stamps: pl.Series, table: str, owner: pl.Expr, timezone: str | None
) -> pl.DataFrame:
    """`OWNER_DAYS` of some rows. An owner's day may come in several parts."""
    if table in ("readings", "registers"):
        stamps = pl.select(local_clock(pl.lit(stamps), timezone)).to_series()
    micros = stamps.to_numpy().view(np.int64)
    shift_us = NOON_MINUTES * MINUTE_US * (table == "registers")
    day = (micros - shift_us if shift_us else micros) // DAY_US
    opens, run_starts = np.zeros(len(day), bool), rows.starts
    opens[run_starts] = True
    opens[1:] |= day[1:] != day[:-1]
    starts = np.flatnonzero(opens)
    billed = cs.by_name(BILLED, require_all=False), cs.by_name(PERIOD_DAYS, require_all=False) > 1
    flags = rows.values.select(
        valued=pl.any_horizontal(False, cs.float().is_not_null()),
        energy=pl.any_horizontal(table != "readings", cs.matches("^kw").is_not_null())
        & ~pl.any_horizontal(False, *billed).fill_null(False),
        day_unknown=pl.any_horizontal(False, cs.by_name(DAY_UNKNOWN, require_all=False)),
    ).fill_null(False)
    valued, energy, day_unknown = (
        np.broadcast_to(flag.to_numpy(), day.shape) for flag in flags.iter_columns()
    )
    day_start_us, ends = day[starts] * DAY_US + shift_us, np.r_[starts[1:], len(day)]
    if flags["valued"].all():  # A run's stamps rise or fall, so its last is at one of its ends.
        counts, last_us = ends - starts, np.maximum(micros[starts], micros[ends - 1])
    else:
        counts = np.add.reduceat(valued, starts, dtype=np.int64)
        last_us = np.maximum.reduceat(np.where(valued, micros, day_start_us.min()), starts)
    run = np.searchsorted(run_starts, starts, "right") - 1
    days = rows.runs.select("slot", owner=owner)[run].with_columns(
        table=pl.lit(table),
        date=pl.Series(day[starts]),
        day_unknown=pl.Series(day_unknown[starts]),
        energy=flags["energy"].all() or pl.Series(np.logical_or.reduceat(energy, starts)),
        rows=pl.Series(counts),
        last_minute=pl.Series((last_us - day_start_us).clip(0) // MINUTE_US),
    )
    return days.select(pl.col(name).cast(kind) for name, kind in OWNER_DAYS.items())


def day_totals(days: pl.DataFrame) -> pl.DataFrame:
    """Each day's rows, and two of their owners, which are the same if there is only one."""
    owner = pl.col("owner").filter(pl.col("rows") > 0)
    return days.group_by("table", "date", "day_unknown").agg(
        rows=pl.col("rows").cast(pl.Int64).sum(), owner=owner.min(), other_owner=owner.max()
    )


def first_slots(days: pl.DataFrame) -> pl.DataFrame:
    """The rows of the first slots, up to about `SAMPLE_OWNERS` owners: a random sample of areas.

    The sample of several files together lies within the samples of each.
    """
    if len(days) <= SAMPLE_OWNERS:
        return days
    slots = days.group_by("owner").agg(pl.first("slot"))["slot"]
    if len(slots) <= SAMPLE_OWNERS:
        return days
    return days.filter(pl.col("slot") <= slots.bottom_k(SAMPLE_OWNERS).max())
