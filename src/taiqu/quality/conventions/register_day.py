"""Whether a register that carries only a date opens or closes that day."""

from datetime import timedelta

import numpy as np
import polars as pl

from taiqu.core.messages import Message
from taiqu.core.questions import Choice, Question
from taiqu.quality.conventions.daily import TIME, sample_rows
from taiqu.readers.piece import DAY_UNKNOWN

FEWEST_DAYS = 7


def any_undated(registers: pl.DataFrame) -> bool:
    return DAY_UNKNOWN in registers.columns and registers[DAY_UNKNOWN].any()


def at_instants(registers: pl.DataFrame, day: str | None, timezone: str | None) -> pl.DataFrame:
    """Registers that close their date move to the next local midnight."""
    if day == "closes" and any_undated(registers):
        zoned = TIME.dt.replace_time_zone("UTC").dt.convert_time_zone(timezone or "UTC")
        later = zoned.dt.offset_by("1d").dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        registers = registers.with_columns(time=pl.when(DAY_UNKNOWN).then(later).otherwise(TIME))
    return registers.drop(DAY_UNKNOWN, strict=False)


def day_shown(curves: pl.DataFrame, timed: pl.DataFrame, rises: pl.DataFrame) -> str | None:
    """Whether a day's energy matches the rise after the register of its date, or the one before.

    The energy is that of the `curves`, or the rise of `timed` registers, which give the hour.
    """
    closing = rises.with_columns(pl.col("day") + timedelta(1))
    known = [
        curves.filter(quantity="kw").select("series", "day", "kwh", "multiplier"),
        timed.select("series", "day", kwh="rise", multiplier=1.0),
    ]
    days = pl.concat(known).unique()
    days = days.join(rises, on=["series", "day"], how="left")
    days = days.join(closing, on=["series", "day"], how="left", suffix="_closing")

    def error(rise: str) -> pl.Expr:
        """In logarithms: on whichever side fits better or, over enough days, in whatever unit."""
        ratio = (pl.col("kwh") / pl.col(rise)).abs().log()
        usual = pl.when(ratio.count() >= FEWEST_DAYS).then(ratio.median()).over("series")
        return pl.min_horizontal(
            (ratio - level).abs() for level in (0, pl.col("multiplier").log(), usual)
        )

    errors = days.select(opens=error("rise"), closes=error("rise_closing"))
    both = errors.drop_nulls()
    for name, other in (("opens", "closes"), ("closes", "opens")):
        lead = (both[other] - both[name]).to_numpy()
        wins, losses = (lead > 0.005).sum(), (lead < -0.005).sum()
        if wins - losses > 3 * np.sqrt(wins + losses) and wins >= 1.5 * losses:  # A sign test.
            return name
        # A few days are enough if they match closely one way and not the other.
        named = errors[name].drop_nulls().to_numpy()
        close = len(named) >= 2 and np.median(named) < 0.01 and not losses
        if close and (np.median(lead) > 0.03 if len(lead) else not errors[other].count()):
            return name
    return None


def question(registers: pl.DataFrame, meters: pl.DataFrame) -> Question:
    rows = registers.filter(DAY_UNKNOWN).select(
        "series", TIME.dt.date().alias("date"), "import_kwh"
    )
    return Question(
        Message("problem.ask_register_day"),
        [
            Choice(Message(f"problem.choice_{day}"), {"register_day": day})
            for day in ("opens", "closes")
        ],
        sample_rows=sample_rows(rows, meters),
    )
