"""The contract between a job and the code that runs it over a fleet."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from enum import Enum, auto
from functools import cached_property
from typing import Any, TypeAlias

import polars as pl
from numpy.typing import NDArray

from taiqu.core.area import Area
from taiqu.core.calendar import Calendar, Span
from taiqu.core.messages import Message
from taiqu.core.settings import COMMON_KEYS, Settings
from taiqu.core.tables import Tables
from taiqu.core.weather import Weather

# A pooled model, as file names and their contents: JSON, LightGBM text or safetensors.
Model: TypeAlias = Mapping[str, bytes]


@dataclass(frozen=True)
class Context:
    """What is true of the whole run. Only weather reaches past `--as-of`."""

    settings: Settings
    calendar: Calendar
    timezone: str | None  # With a zone, times in arrays and tables are UTC and carry none.
    span: Span  # The days with readings or registers; without any, the days with totals.
    as_of: date  # The origin of load forecasts.
    last_month: date  # The first day of the fleet's last whole month.
    tables: frozenset[str]  # The input tables that have rows.
    channels: tuple[str, ...]  # The channels of the readings table.
    roles: frozenset[str]  # The roles of the fleet's meters.
    load_span: Span  # `span`, and the later days that have load.


@dataclass(frozen=True, eq=False)
class Batch:
    """Some whole areas."""

    tables: Tables  # Their rows of `areas`, `weather`, and what a step `reads` if it exists.
    period: Span  # The days to give results for; `areas` has more days around them.
    areas: Sequence[Area] = ()  # Gridded and cleaned; empty in the TOTALS scope.
    strays: Sequence[Area] = ()  # Meters of no known area, one each.

    def weather(self, area: str) -> Weather:
        """The area's own weather, or else that given for no area in particular."""
        return self._weather.get(area) or self._weather.get(None) or Weather()

    @cached_property
    def _weather(self) -> dict[str | None, Weather]:
        return weather_by_area(self.tables["weather"])


def weather_by_area(table: pl.DataFrame) -> dict[str | None, Weather]:
    return {area: Weather.from_table(rows) for (area,), rows in table.group_by("area")}


class Scope(Enum):
    MONTHS = auto()  # Meter arrays, a period at a time. May not depend on the context's dates.
    RECENT = auto()  # Meter arrays of the last `recent_days`, once.
    TOTALS = auto()  # Tables only, over the whole history. Runs after the other two.


@dataclass(frozen=True)
class Outcome:
    """What a fleet pass gives: tables that add to or replace the batches', and summary lines."""

    # A lazy one amends the batches' table, and is written as a stream.
    tables: Mapping[str, pl.DataFrame | pl.LazyFrame] = field(default_factory=dict)
    notes: Sequence[Message] = ()
    records: Tables = field(default_factory=dict)  # Rows to add to the tables of `core.records`.


@dataclass(frozen=True)
class Segmented:
    """A `run` for tables with a row per reading, which are too large to write again each night.

    The period is cut into segments. One that has settled is kept until its own data changes.
    """

    # The tables of each of these segments in turn. Together they are the batch's period.
    run: Callable[[Batch, Sequence[Span], Model, Context], Iterator[Tables]]
    # What else than its readings makes a day's rows stale, as arrays [..., day].
    states: Callable[[Area, Context], Sequence[NDArray[Any]]] = lambda area, context: ()
    # The days that must be made again together with these.
    reach: Callable[[Area, Span], Span] = lambda area, days: days
    # A segment is made each night until it has the first of these numbers of later days, and
    # then once more as it reaches each of the others.
    later_days: tuple[int, ...] = (0,)
    least_days: int = 0  # In a shorter window, nothing settles.


@dataclass(frozen=True, eq=False)
class Step:
    """A piece of a job. An area's rows may not depend on which areas share its batch.

    Every table from `run` has an `area` column, and the same columns in every batch. A column
    `NAME_record` holds `Message.record()`, and is published with `NAME` in the user's language.
    If `run` raises, the batch is split until only the areas at fault fail.
    """

    name: str
    scope: Scope
    run: Callable[[Batch, Model, Context], Tables] | Segmented | None = None
    publishes: tuple[str, ...] = ()  # The tables that users get; the rest serve later steps.
    after: tuple["Step", ...] = ()  # Steps whose tables this one reads.
    # `events` or `visits`; in RECENT also a table of an earlier RECENT step; in TOTALS `daily`,
    # `monthly`, or a table of any earlier step.
    reads: tuple[str, ...] = ()
    # For a table of an earlier step, the days that are needed. Rows of others may be left out.
    days: Mapping[str, Callable[[Context], Sequence[Span]]] = field(default_factory=dict)
    # What `run` and `fit` read beyond COMMON_KEYS, such as `repair` or `loss.high_above`.
    settings: tuple[str, ...] = ()
    span: Callable[[Context], Span] = lambda context: context.span  # The days that it covers.
    # Too slow for every night. In a large fleet with a long history, its span ends on the batch's
    # last turn, which comes every eight days. It may use neither weather nor the other dates.
    weekly: bool = False
    lacks: Callable[[Context], Message | None] = lambda context: None  # Why it cannot run.
    fit: Callable[[Batch, Context], Model] | None = None  # Given a sample of areas.
    sample_areas: int = 32
    study: Callable[[Batch, Context], Outcome] | None = None  # Results from that sample alone.
    # Before any batch. It sees `areas`, `given_answers`, `customers`, and each of `CASE_RECORDS`
    # as `recorded_NAME`. A table that it gives, if it has `area`, is one that steps may read.
    prepare: Callable[[Mapping[str, pl.LazyFrame], Context], Outcome] | None = None
    # The fleet pass. It also sees `meters`, `input_problems`, `failed_areas` and every
    # step's tables.
    finish: Callable[[Mapping[str, pl.LazyFrame], Context], Outcome] | None = None

    @property
    def setting_keys(self) -> tuple[str, ...]:
        return (*COMMON_KEYS, *self.settings)

    def narrowed(self, context: Context) -> Context:
        """The context of `run` and `fit`. Their results are cached under just these settings."""
        return replace(context, settings=context.settings.only(self.setting_keys))
