"""What an input holds on each day. `extent` finds the fleet's first and last day from these."""

import numpy as np
import polars as pl
import polars.selectors as cs

from taiqu.core.arrays import DAY_US, MINUTE_US, Ints
from taiqu.core.grid import local_clock
from taiqu.core.tables import DATE
from taiqu.engine.ingest.first_pass import SOURCE
from taiqu.engine.store.index import METERED, NAME
from taiqu.engine.store.packed import Packed, changes
from taiqu.readers.piece import BILLED, DAY_UNKNOWN, PERIOD_DAYS

SAMPLE_OWNERS = 3000
NOON_MINUTES = 720
# A row for each owner (a meter, or the area of a total) and day. A register's day runs from noon
# to noon, so that it holds the reading that closes it.
SAMPLE = {
    "table": NAME,
    "slot": pl.UInt16(),
    "owner": pl.UInt64(),
    "date": DATE,
    "day_unknown": pl.Boolean(),
    "energy": pl.Boolean(),  # False for voltages and currents alone, and for bills.
    "rows": pl.UInt32(),  # Those that are not empty.
    "last_minute": pl.Int16(),  # Of the last such row, from the start of the day.
}
OWNER_DAYS = SAMPLE | {SOURCE: pl.UInt16()}


def owner_days(
    runs: pl.DataFrame, rows: Packed, stamps: pl.Series, table: str, timezone: str | None
) -> pl.DataFrame:
    """`OWNER_DAYS` of some rows, whose `runs` have an `owner`. A day may come in several parts."""
    if timezone and table in METERED:
        stamps = pl.select(local_clock(pl.lit(stamps), timezone)).to_series()
    micros = stamps.to_numpy().view(np.int64)
    shift_us = NOON_MINUTES * MINUTE_US * (table == "registers")
    starts, run = _day_starts(rows, micros, shift_us)
    day, ends = (micros[starts] - shift_us) // DAY_US, np.r_[starts[1:], len(micros)]
    day_start_us = day * DAY_US + shift_us
    billed = cs.by_name(BILLED, require_all=False), cs.by_name(PERIOD_DAYS, require_all=False) > 1
    valued, energy, day_unknown = rows.values.select(
        valued=pl.any_horizontal(False, cs.float().is_not_null()),
        energy=pl.any_horizontal(table != "readings", cs.matches("^kw").is_not_null())
        & ~pl.any_horizontal(False, *billed).fill_null(False),
        day_unknown=pl.any_horizontal(False, cs.by_name(DAY_UNKNOWN, require_all=False)),
    ).fill_null(False)
    if valued.all():  # A run's stamps rise or fall, so its last is at one of its ends.
        counts, last_us = ends - starts, np.maximum(micros[starts], micros[ends - 1])
    else:
        known = np.broadcast_to(valued.to_numpy(), micros.shape)
        counts = np.add.reduceat(known, starts, dtype=np.int64)
        last_us = np.maximum.reduceat(np.where(known, micros, day_start_us.min()), starts)

    def any_of(flag: pl.Series) -> pl.Series | bool:
        if flag.all() or not flag.any():
            return flag.any()
        return pl.Series(np.logical_or.reduceat(flag.to_numpy(), starts))

    days = runs.select("slot", "owner", SOURCE)
    days = (days if run is None else days[run]).with_columns(
        table=pl.lit(table, NAME),
        date=pl.Series(day),
        day_unknown=any_of(day_unknown),
        energy=any_of(energy),
        rows=pl.Series(counts),
        last_minute=pl.Series((last_us - day_start_us).clip(0) // MINUTE_US),
    )
    return days[list(OWNER_DAYS)].cast(pl.Schema(OWNER_DAYS))


def _day_starts(rows: Packed, micros: Ints, shift_us: int) -> tuple[Ints, Ints | None]:
    """The rows that open a run or a day, and the run of each if some run has several days."""
    firsts, lasts = (micros[at] - shift_us for at in (rows.starts, rows.starts + rows.lengths - 1))
    if np.array_equal(firsts // DAY_US, lasts // DAY_US):
        return rows.starts, None
    opens = changes((micros - shift_us) // DAY_US)
    opens[rows.starts] = True
    starts = np.flatnonzero(opens)
    return starts, np.searchsorted(rows.starts, starts, "right") - 1


def day_totals(days: pl.DataFrame) -> pl.DataFrame:
    """Each source's rows by day, the most that an owner has, and two of their owners, which are
    the same if there is only one."""
    days = days.with_columns(pl.when(pl.col("rows") > 0).then("owner"))
    return days.group_by(SOURCE, "table", "date", "day_unknown").agg(
        pl.col("rows").cast(pl.Int64).sum(),
        most_rows=pl.max("rows"),
        owner=pl.min("owner"),
        other_owner=pl.max("owner"),
    )


def sampled(days: pl.DataFrame) -> pl.DataFrame:
    """The `first_slots` of each source and table."""
    if len(days) <= SAMPLE_OWNERS:
        return days
    return pl.concat(map(first_slots, days.partition_by(SOURCE, "table")))


def first_slots(days: pl.DataFrame) -> pl.DataFrame:
    """The rows of the first slots, up to about `SAMPLE_OWNERS` owners: a random sample of areas.

    The sample of several files together lies within the samples of each.
    """
    if len(days) <= SAMPLE_OWNERS:
        return days
    slots = days.select("owner", "slot").filter(changes(days["owner"].to_numpy()))
    if len(slots) > 8 * SAMPLE_OWNERS:  # Mostly it is enough to look at the first slots.
        few = slots.filter(pl.col("slot") <= slots["slot"].bottom_k(8 * SAMPLE_OWNERS).max())
        slots = few if few["owner"].n_unique() > SAMPLE_OWNERS else slots
    slots = slots.unique("owner")
    if len(slots) <= SAMPLE_OWNERS:
        return days
    return days.filter(pl.col("slot") <= slots["slot"].bottom_k(SAMPLE_OWNERS).max())
