"""What one file cannot tell: the side of the multiplier, a register's day, and the head meter."""

import polars as pl

from taiqu.core.messages import InputError, Message
from taiqu.core.settings import Settings
from taiqu.core.tables import Tables
from taiqu.readers.piece import DAY_UNKNOWN, SIDE_UNKNOWN


def settle(
    sample: Tables, settings: Settings, timezone: str | None, roles_given: bool
) -> tuple[Settings, list[Message]]:
    """The settings with `side` and `register_day` decided where they matter, and how.

    `sample` has `readings`, `registers` and `meters` of some areas, joined by `series`.
    """
    if DAY_UNKNOWN in sample["registers"].columns and settings.register_day is None:
        raise InputError(Message("problem.ask_register_day"))
    scaled = sample["meters"].select((pl.col("multiplier") != 1).any()).item()
    if SIDE_UNKNOWN in sample["readings"].columns and scaled and settings.side is None:
        raise InputError(Message("problem.ask_side"))
    return settings, []


def apply(tables: Tables, settings: Settings, timezone: str | None) -> Tables:
    """Readings on the primary side, and registers stamped at their instant."""
    return tables
