"""Which of two files to believe, for rows that the readers marked. Rows are keyed by `series`."""

import polars as pl

from taiqu.core.tables import Tables
from taiqu.readers.piece import BILLED, EXPORT_KW, PERIOD_DAYS, REVISION

BILL_DOUBT_DAYS = 32  # A bill that gives only its month may have been read on any day of it.


def by_precedence(tables: Tables) -> Tables:
    return tables | {
        "readings": _newest(tables["readings"]),
        "registers": _without_covered_bills(tables["registers"]),
    }


def _newest(readings: pl.DataFrame) -> pl.DataFrame:
    """Without the values that a later revision of the same day has replaced."""
    if REVISION not in readings.columns:
        return readings
    revision, names = (
        pl.col(REVISION),
        [n for n in ("kw", "kvar", EXPORT_KW) if n in readings.columns],
    )

    def unless_replaced(name: str) -> pl.Expr:
        newest = revision.filter(pl.col(name).is_not_null()).max().over("series", "time")
        return pl.when((revision < newest).fill_null(False).not_()).then(name)

    return readings.with_columns(map(unless_replaced, names)).drop(REVISION)


def _without_covered_bills(registers: pl.DataFrame) -> pl.DataFrame:
    """A bill's reading counts only where its meter has no other reading or energy near it."""
    if BILLED not in registers.columns:
        return registers
    time, billed = pl.col("time"), pl.col(BILLED).fill_null(False)
    valued = pl.col("import_kwh").is_not_null()
    valued |= pl.col(PERIOD_DAYS) == 1 if PERIOD_DAYS in registers.columns else False
    other = pl.when(~billed & valued).then(time)
    before, after = other.forward_fill(), other.backward_fill()
    wait = pl.min_horizontal(time - before, after - time).over("series", order_by="time")
    near = (wait <= pl.duration(days=BILL_DOUBT_DAYS)).fill_null(False)
    return registers.remove(billed & near).drop(BILLED)
