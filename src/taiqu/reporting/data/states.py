"""Maps of what was measured, estimated and missing: a row for each meter."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from functools import reduce

import numpy as np
import polars as pl

from taiqu.core.arrays import Ints
from taiqu.reporting.data.curves import ESTIMATED, MEASURED, MISSING, RepairedRows, run_starts
from taiqu.reporting.data.tables import KEYS, by_key

CELL_MINUTES = 15
MAP_METERS = 80
DAY_STATES = {"split": ESTIMATED, "estimated": ESTIMATED, "missing": MISSING}  # Or else measured.


@dataclass(frozen=True)
class StateMap:
    meters: list[str]  # All that the area has. The first MAP_METERS have cells.
    start: datetime
    step: timedelta
    cells: Ints  # [meter, cell], as places in STATES.


def curve_states(rows: RepairedRows, days: int, leading: Sequence[str]) -> StateMap:
    """Each cell's worst state among the channels. After `leading` come those with most unread."""
    size, meters = days * 1440 // CELL_MINUTES, len(rows.meters)
    worst = reduce(np.maximum, rows.states.values())
    unread = np.flatnonzero(worst > MEASURED)
    starts = run_starts(rows.meter)
    owners = rows.meter[starts]
    counts = np.bincount(owners, np.diff(starts, append=len(worst)))
    first, last = np.full(meters, size - 1), np.zeros(meters, int)
    np.minimum.at(first, owners, np.minimum.reduceat(rows.minutes, starts) // CELL_MINUTES)
    np.maximum.at(last, owners, np.maximum.reduceat(rows.minutes, starts) // CELL_MINUTES)

    # An hourly meter's row stands for four cells.
    widths = np.round((last - first) / np.maximum(counts - 1, 1)).clip(1, 4).astype(int)
    cells = np.zeros((meters, size), np.int8)
    for line, start, end in zip(cells, first, last + widths, strict=True):
        line[start:end] = MEASURED
    meter, cell = rows.meter[unread], rows.minutes[unread] // CELL_MINUTES
    for offset in range(widths.max()):
        covered = (cell + np.minimum(offset, widths[meter] - 1)).clip(0, size - 1)
        np.maximum.at(cells.ravel(), meter * size + covered, worst[unread])

    places = {name: place for place, name in enumerate(dict.fromkeys(leading))}
    shares = np.bincount(meter, minlength=meters) / counts
    ranks = np.array([places.get(name, len(places)) for name in rows.meters])
    order = np.lexsort((-shares, ranks))  # Ties stay in order of id.
    names = [rows.meters[number] for number in order]
    return StateMap(names, rows.start, timedelta(minutes=CELL_MINUTES), cells[order[:MAP_METERS]])


def day_states(meter_days: pl.LazyFrame) -> dict[str, StateMap]:
    """By area. The head comes first, then the meters with most days unread."""
    state = pl.col("source").replace_strict(DAY_STATES, default=MEASURED, return_dtype=pl.Int8)
    rows = meter_days.select(*KEYS, "date", state=state, customer=pl.col("role") != "head")
    meters = rows.group_by(KEYS).agg("date", "state", pl.all("customer"), total=pl.sum("state"))
    meters = meters.sort("customer", -pl.col("total"), "meter")
    maps = {}
    for area, lines in by_key(meters.collect(), "area").items():
        dates, states = (lines[name].explode().to_numpy() for name in ("date", "state"))
        days = (dates - dates.min()).astype(int)
        cells = np.zeros((len(lines), days.max() + 1), np.int8)
        cells[np.arange(len(lines)).repeat(lines["date"].list.len().cast(pl.Int64)), days] = states
        start = datetime.combine(dates.min().item(), time())
        maps[area] = StateMap(lines["meter"].to_list(), start, timedelta(1), cells[:MAP_METERS])
    return maps
