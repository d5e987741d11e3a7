"""Meters' events, each under the area that lists its meter. One with no meter is the head's."""

from collections.abc import Iterable
from datetime import date

import polars as pl

from taiqu.core.grid import local_clock
from taiqu.core.tables import SCHEMAS, conform
from taiqu.engine.store.tables import Store


def with_events(store: Store, tables: Iterable[pl.DataFrame], as_of: date | None) -> Store:
    """The store with the events up to `as_of`. A meter that moved has them in both its areas."""
    given = [conform(table, SCHEMAS["events"]).select(*SCHEMAS["events"]) for table in tables]
    if not given:
        return store
    events = pl.concat(given)
    if as_of:
        events = events.filter(local_clock(pl.col("time"), store.timezone).dt.date() <= as_of)
    listed = store.meters.select("area", "meter")
    heads = store.meters.filter(role="head").select("area", "meter")
    of_meters = listed.join(events.drop("area"), on="meter")
    of_areas = heads.join(events.filter(pl.col("meter").is_null()).drop("meter"), on="area")
    return store.with_table("events", pl.concat([of_meters, of_areas]).unique())
