"""What a run knows once its inputs are read."""

from dataclasses import dataclass
from datetime import date
from typing import Any

import polars as pl

from taiqu.core.messages import Message
from taiqu.core.step import Context
from taiqu.core.tables import Tables
from taiqu.engine.store.tables import Store


@dataclass(frozen=True)
class Fleet:
    store: Store
    context: Context
    inputs: list[dict[str, Any]]  # For the manifest: each source, and how it was read.
    problems: pl.DataFrame  # With files and the archive, not with any meter's values.
    notes: list[Message]
    last_day: date  # Of any table but weather. Totals may run on past the meter data.
    tables: Tables  # `inputs`, `given_answers`, `customers` and `archive_changes`.
    records: Tables  # The rows that the archive adds to the records.
