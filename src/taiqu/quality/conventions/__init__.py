"""What no single file can tell, and what files say against each other.

`settle` weighs a sample of the fleet once. It decides what the data shows and asks about the rest.
`apply` then puts each batch's rows on the primary side and at their true times.
"""

from dataclasses import dataclass, field

import polars as pl

from taiqu.core.grid import local_clock
from taiqu.core.messages import Message
from taiqu.core.questions import Question, QuestionError
from taiqu.core.settings import Settings
from taiqu.core.tables import Tables
from taiqu.quality.conventions import register_day, sides, units
from taiqu.quality.conventions.daily import FILE, curve_days, netted, ratios_on, register_days
from taiqu.readers.numbers import unless_sentinel
from taiqu.readers.piece import DAY_UNKNOWN
from taiqu.readers.precedence import by_precedence


@dataclass(frozen=True)
class Settled:
    settings: Settings  # With `side` and `register_day`, where the data shows them.
    file_sides: dict[str, bool] = field(default_factory=dict)  # True for the secondary side.
    notes: list[Message] = field(default_factory=list)
    questions: list[Question] = field(default_factory=list)


def settle(sample: Tables, settings: Settings, timezone: str | None) -> Settled:
    """Compare the curves of a sample with its registers.

    `sample` has `readings`, `registers` and `meters`, joined by `series`. The readings may have a
    column `file`.
    """
    sample = by_precedence(sample)
    readings, meters = sample["readings"], sample["meters"]
    registers = _before_multiplier(sample, settings, timezone)
    if FILE not in readings.columns:
        readings = readings.with_columns(pl.lit("").alias(FILE))
    notes, questions = [], []
    curves = curve_days(sides.presumed(readings, settings), meters, settings, timezone)
    if settings.register_day is None and register_day.any_undated(registers):
        undated = register_days(registers.filter(DAY_UNKNOWN), settings, timezone)
        timed = register_days(registers.remove(DAY_UNKNOWN), settings, timezone)
        if day := register_day.day_shown(curves, timed, undated):
            settings = settings.model_copy(update={"register_day": day})
            notes.append(Message(f"problem.day_{day}"))
        else:
            questions.append(register_day.question(registers, meters))
    # Either day will do for telling a multiplier from 1.
    dated = register_day.at_instants(registers, settings.register_day or "opens", timezone)
    rises = register_days(dated, settings, timezone)

    shown, file_sides = sides.sides_shown(curves, rises, meters, settings)
    if shown and settings.side is None:
        settings = settings.model_copy(update={"side": shown})
        notes.append(Message(f"problem.side_{shown}"))
    readings = sides.with_file_sides(sides.presumed(readings, settings), file_sides)
    notes += sides.notes(readings, meters)
    curves = sides.with_file_sides(sides.presumed(curves, settings), file_sides)
    if side_question := sides.question(readings, sides.overruled(curves, rises), meters, timezone):
        questions += _unit_hides_side(curves, rises, meters, settings) or [side_question]
    else:
        questions += units.questions(sides.primary_days(curves, rises), meters, settings)
    return Settled(settings, file_sides, notes, questions)


def _unit_hides_side(
    curves: pl.DataFrame, rises: pl.DataFrame, meters: pl.DataFrame, settings: Settings
) -> list[Question]:
    """Curves in another unit fit neither side. Then the unit is the thing to ask about."""
    for side in sides.SIDES.values():
        on_side = sides.presumed(curves, settings.model_copy(update={"side": side}))
        asked = units.questions(sides.primary_days(on_side, rises), meters, settings)
        if asked and all(each.message.values.get("factor") in units.SLIPS for each in asked):
            return asked
    return []


def apply(tables: Tables, settings: Settings, timezone: str | None) -> Tables:
    """Readings on the primary side, and registers stamped at their instant.

    The table `other_side` is added: each `series` and `day` on which the registers showed a curve
    to be on the other side from the rest of its file.
    """
    tables = by_precedence(tables)
    registers, meters = _before_multiplier(tables, settings, timezone), tables["meters"]
    if settings.register_day is None and register_day.any_undated(registers):
        raise QuestionError(register_day.question(registers, meters))
    registers = register_day.at_instants(registers, settings.register_day, timezone)
    readings, other_side = sides.on_primary_side(
        tables["readings"], registers, meters, settings, timezone
    )
    return tables | {
        "readings": netted(readings, settings),
        "registers": registers,
        "other_side": other_side,
    }


def _before_multiplier(tables: Tables, settings: Settings, timezone: str | None) -> pl.DataFrame:
    registers = tables["registers"]
    if not settings.check.primary_registers:
        return registers
    day = local_clock(pl.col("time"), timezone).dt.date()
    multiplier = ratios_on(day, registers, tables["meters"])["kw"].fill_null(1.0)
    return registers.with_columns(
        unless_sentinel(pl.col(name), pl.col(name) / multiplier, settings.sentinels)
        for name in ("import_kwh", "export_kwh")
    )
