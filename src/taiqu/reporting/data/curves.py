"""What the page shows of `repaired`. That table may hold billions of rows, so each pass over it
serves all the detailed areas, and keeps only what is drawn."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta

import numpy as np
import polars as pl
import polars.selectors as cs

from taiqu.core.arrays import Ints
from taiqu.core.tables import CHANNELS, quantity_of
from taiqu.reporting.data.tables import ResultTables

STATES = ("absent", "measured", "estimated", "missing")
MEASURED = STATES.index("measured")
CELL = timedelta(minutes=15)
MAP_METERS = 80
CURVE_METERS = 3
KEYS = ("area", "meter")
# For each channel, 1 where it is estimated, 0 where it is not, and null where no reading is due.
ESTIMATED = (
    (cs.ends_with("_source").as_expr() == "estimated")
    .cast(pl.Float32)
    .name.replace("_source", "_estimated")
)


@dataclass(frozen=True)
class StateMap:
    meters: list[str]
    of_meters: int  # How many the area has.
    start: datetime
    step: timedelta
    cells: Ints  # [meter, cell], as places in STATES.


class RepairedCurves:
    def __init__(self, stored: ResultTables, areas: Sequence[str], leading: pl.DataFrame) -> None:
        """`leading` lists meters that come first, by `area`, `meter` and `place`."""
        days = stored.settings.report.curve_days
        self.start = datetime.combine(stored.first_day(days), time())
        self.cells = timedelta(days) // CELL
        self.stored, self.areas = stored, areas
        self.window = stored.during(self.start.date(), days)
        self.rows = stored.scan("repaired", self.window, areas=areas)
        self.channels = [name for name in CHANNELS if name in self.rows.collect_schema()]
        self.meters = self._meters(leading)

    def _states(self) -> pl.LazyFrame:
        """Each time's worst state among the meter's channels."""
        sources = [pl.col(f"{name}_source") for name in self.channels]
        state = pl.lit(MEASURED, pl.Int8)
        for number in range(MEASURED + 1, len(STATES)):
            found = pl.any_horizontal(source == STATES[number] for source in sources)
            state = pl.when(found).then(number).otherwise(state)
        cell = (pl.col("time") - self.start).dt.total_minutes() // (CELL.seconds // 60)
        return self.rows.select(*KEYS, cell=cell.clip(0, self.cells - 1), state=state)

    def _meters(self, leading: pl.DataFrame) -> pl.DataFrame:
        """Each area's meters in order: the leading ones, then those with most unread."""
        cell = pl.col("cell")
        unread = (pl.col("state") > MEASURED).mean()
        summary = self._states().group_by(KEYS)
        meters = summary.agg(first=cell.min(), last=cell.max(), count=pl.len(), unread=unread)
        return (
            meters.collect(engine="streaming")
            .join(leading, on=KEYS, how="left")
            .sort("area", "place", -pl.col("unread"), "meter", nulls_last=True)
            .with_columns(of=pl.len().over("area"), place=pl.int_range(pl.len()).over("area"))
        )

    def maps(self) -> dict[str, StateMap]:
        meters = self.meters.filter(pl.col("place") < MAP_METERS).with_row_index("row")
        first, last, count = (meters[name].to_numpy() for name in ("first", "last", "count"))
        # An hourly meter's row stands for four cells.
        width = np.round((last - first) / np.maximum(count - 1, 1)).clip(1, 4).astype(int)
        cells = np.arange(self.cells)
        states = ((cells >= first[:, None]) & (cells < (last + width)[:, None])).astype(np.int8)
        unread = self._states().filter(pl.col("state") > MEASURED)
        unread = unread.join(meters.lazy().select(*KEYS, "row"), on=KEYS)
        for batch in unread.select("row", "cell", "state").collect_batches():
            row, cell, state = (series.to_numpy() for series in batch)
            for offset in range(width.max()):
                covered = (cell + np.minimum(offset, width[row] - 1)).clip(max=self.cells - 1)
                np.maximum.at(states, (row, covered), state.astype(np.int8))
        return {
            area: StateMap(
                rows["meter"].to_list(), rows["of"][0], self.start, CELL, states[rows["row"]]
            )
            for (area,), rows in meters.group_by("area")
        }

    def leading(self) -> pl.DataFrame:
        """All the channels of each area's first few meters."""
        chosen = self.meters.filter(pl.col("place") < CURVE_METERS).select(*KEYS, "place")
        wanted = pl.col("meter").is_in(chosen["meter"].to_list())
        rows = self.stored.scan("repaired", self.window, wanted, areas=self.areas)
        rows = rows.join(chosen.lazy(), on=KEYS)
        sources = [f"{name}_source" for name in self.channels]
        rows = rows.select(*KEYS, "place", "time", *self.channels, *sources, ESTIMATED)
        return rows.sort("place", "time").collect(engine="streaming")

    def voltage_range(self) -> pl.DataFrame:
        """The lowest and highest voltage measured in each area, by the hour."""
        volts = [measured(name) for name in self.channels if quantity_of(name) == "volts"]
        if not volts:
            return pl.DataFrame()
        low, high = pl.min_horizontal(volts).min(), pl.max_horizontal(volts).max()
        hours = self.rows.group_by("area", pl.col("time").dt.truncate("1h"))
        return hours.agg(low=low, high=high).collect(engine="streaming")

    def by_hour(self, areas: Sequence[str]) -> pl.DataFrame:
        """Each meter's mean measured kW at each hour of the day, in some of the areas."""
        if "kw" not in self.channels or not areas:
            return pl.DataFrame()
        rows = self.stored.scan("repaired", self.window, areas=areas)
        hours = rows.group_by(*KEYS, hour=pl.col("time").dt.hour())
        return hours.agg(measured("kw").mean()).drop_nulls("kw").collect(engine="streaming")


def meter_curves(
    stored: ResultTables, areas: Sequence[str], meter: str | None = None, day: date | None = None
) -> list[pl.DataFrame]:
    """A table for each meter, or for that one: its last days, or those around `day`."""
    days = stored.settings.report.curve_days
    first = stored.first_day(days)
    if day and day < first:
        first = day - timedelta(days // 2)
    window = stored.during(first, days)
    chosen = [] if meter is None else [pl.col("meter") == meter]
    rows = stored.scan("repaired", window, *chosen, areas=areas)
    rows = rows.select(*KEYS, "time", cs.by_name(CHANNELS, require_all=False), ESTIMATED)
    return rows.collect(engine="streaming").partition_by(KEYS)


def measured(channel: str) -> pl.Expr:
    return pl.when(pl.col(f"{channel}_source") == "measured").then(channel).alias(channel)
