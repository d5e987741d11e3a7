"""Meters' events, each under the area that lists its meter."""

from collections.abc import Iterable
from datetime import date

import polars as pl

from taiqu.core.grid import local_clock
from taiqu.core.tables import TEXT, TIME, conform
from taiqu.engine.store.tables import Store

EVENTS = {"meter": TEXT, "time": TIME, "end": TIME, "event": TEXT}


def with_events(store: Store, tables: Iterable[pl.DataFrame], as_of: date | None) -> Store:
    """The store with the events up to `as_of`. A meter that moved has them in both its areas."""
    given = [conform(table, EVENTS).select(*EVENTS) for table in tables]
    if not given:
        return store
    events = pl.concat(given).unique()
    if as_of:
        events = events.filter(local_clock(pl.col("time"), store.timezone).dt.date() <= as_of)
    listed = store.meters.select("area", "meter").unique()
    return store.with_table("events", listed.join(events, on="meter"))
