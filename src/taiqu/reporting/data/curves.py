"""One area's rows of `repaired`, as arrays.

That table may hold billions of rows. An area's are read once, from only the parts that hold them.
"""

from dataclasses import dataclass
from datetime import date, datetime, time, timedelta

import numpy as np
import polars as pl

from taiqu.core.arrays import MINUTE, MINUTE_US, Floats, Ints, Times
from taiqu.core.calendar import Span
from taiqu.core.tables import CHANNELS
from taiqu.reporting.data.tables import ResultTables

STATES = ("absent", "measured", "estimated", "missing")  # Absent: no reading is due.
ABSENT, MEASURED, ESTIMATED, MISSING = range(4)
SOURCE = pl.Enum(STATES[MEASURED:])


@dataclass(frozen=True)
class RepairedRows:
    """The arrays have an entry for each meter and time."""

    meters: list[str]  # In order.
    start: datetime  # The first midnight, on the local clock.
    meter: Ints  # A place in `meters`.
    minutes: Ints  # Since `start`.
    values: dict[str, Floats]  # By channel.
    states: dict[str, Ints]  # By channel, as places in STATES.

    def times(self, minutes: Ints) -> Times:
        return np.datetime64(self.start, "us") + minutes * MINUTE

    def measured(self, channel: str) -> Floats:
        return np.where(self.states[channel] == MEASURED, self.values[channel], np.nan)

    def of_meter(self, meter: str) -> "RepairedRows":
        """With only the channels that it has values for."""
        rows = np.flatnonzero(self.meter == self.meters.index(meter))
        values = {name: column[rows] for name, column in self.values.items()}
        values = {name: column for name, column in values.items() if not np.isnan(column).all()}
        states = {name: self.states[name][rows] for name in values}
        first = np.zeros_like(rows)
        return RepairedRows([meter], self.start, first, self.minutes[rows], values, states)


def read_curves(stored: ResultTables, area: str, day: date | None = None) -> RepairedRows | None:
    """The last `curve_days`, or as many around an earlier `day`. None if there are no rows."""
    if "repaired" not in stored:
        return None
    count = stored.settings.report.curve_days
    days = stored.last_days(count)
    if day and day < days.first:
        days = Span(first := day - timedelta(count // 2), first + timedelta(count - 1))
    scan = stored.as_stored("repaired", [area], days)
    columns = scan.collect_schema()
    channels = [name for name in CHANNELS if name in columns]
    scan = scan.select("meter", "time", *channels, *(f"{name}_source" for name in channels))
    rows, start = scan.collect(), datetime.combine(days.first, time())
    clock = rows["time"].dt.replace_time_zone(None) if stored.manifest["timezone"] else rows["time"]
    minutes = (clock.to_numpy() - np.datetime64(start)).view(np.int64) // MINUTE_US
    if not (kept := (minutes >= 0) & (minutes < count * 1440)).any():
        return None
    lengths, ids = rows["meter"].rle().struct.unnest()
    meters, numbers = np.unique(ids.to_list(), return_inverse=True)
    meter = numbers.astype(np.int32).repeat(lengths.cast(pl.Int64).to_numpy())[kept]
    # A meter may have rows in the parts, and none on these days.
    present = np.zeros(len(meters), bool)
    present[meter[run_starts(meter)]] = True
    if not present.all():
        meters, meter = meters[present], (present.cumsum() - 1)[meter]
    values = {name: rows[name].to_numpy()[kept] for name in channels}
    states = {name: _states(rows[f"{name}_source"])[kept] for name in channels}
    return RepairedRows(meters.tolist(), start, meter, minutes[kept], values, states)


def _states(sources: pl.Series) -> Ints:
    places = sources.cast(SOURCE).to_physical().cast(pl.Int8)
    return places.fill_null(ABSENT - MEASURED).to_numpy() + MEASURED


def run_starts(codes: Ints) -> Ints:
    return np.append(0, np.flatnonzero(codes[1:] != codes[:-1]) + 1)
