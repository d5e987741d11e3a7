"""Build each area's arrays from the plain rows of a batch."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from taiqu.core.area import NO_AREA, Area, Curves, Meters, Problem, Registers
from taiqu.core.arrays import Floats, Ints, Times, ranges
from taiqu.core.calendar import Days
from taiqu.core.grid import grid_of, midnights
from taiqu.core.messages import InputError, Message
from taiqu.core.step import weather_by_area
from taiqu.core.tables import CHANNELS, Tables
from taiqu.core.weather import Weather
from taiqu.quality.gridding import to_curves
from taiqu.quality.registers import periods

MOST_METERS = 20_000
NO_TIME = np.datetime64("NaT", "us")


@dataclass(frozen=True)
class MeterRows:
    """A table's rows as arrays, with its runs of one meter sorted by that meter's number."""

    micros: Ints
    columns: dict[str, Floats]
    numbers: Ints
    starts: Ints
    lengths: Ints

    @staticmethod
    def of(table: pl.DataFrame, names: list[str], listing: pl.DataFrame) -> "MeterRows":
        runs = table["series"].rle().struct.unnest().cast({"len": pl.Int64})
        numbered = (
            runs.select(series="value", length="len", start=pl.col("len").cum_sum() - pl.col("len"))
            .join(listing, on="series")
            .sort("number", "start")
        )
        return MeterRows(
            table["time"].to_numpy().view(np.int64),
            {name: table[name].to_numpy() for name in names},
            *(numbered[name].to_numpy() for name in ("number", "start", "length")),
        )

    def between(self, first: int, end: int) -> tuple[Ints, Ints, dict[str, Floats]]:
        """Meter rows, times and values of meter numbers `first:end`, sorted by meter and time."""
        runs = slice(*np.searchsorted(self.numbers, (first, end)))
        picks = ranges(self.starts[runs], self.lengths[runs])
        rows, micros = np.repeat(self.numbers[runs] - first, self.lengths[runs]), self.micros[picks]
        if ((micros[1:] < micros[:-1]) & (rows[1:] == rows[:-1])).any():
            order = np.lexsort((micros, rows))
            picks, micros = picks[order], micros[order]
        return rows, micros, {name: values[picks] for name, values in self.columns.items()}


def area_builders(
    tables: Tables, days: Days, timezone: str | None
) -> Iterator[tuple[str, Callable[[], Area]]]:
    """Each area's id, and a call that builds it. A meter of no known area comes on its own.

    `tables` are those of `conventions.apply`. Their rows name a meter by the archive's `series`.
    """
    archive = tables["meters"].sort("area", "meter", "installed")
    archive = archive.with_columns(number=pl.col("series").rle_id().cast(pl.Int64))
    listing = archive.select("series", "number").unique()
    channels = [name for name in CHANNELS if name in tables["readings"].columns]
    readings = MeterRows.of(tables["readings"], channels, listing)
    given = [name for name in periods.COLUMNS if name in tables["registers"].columns]
    numeric = tables["registers"].cast(dict.fromkeys(given, pl.Float64))
    registers = MeterRows.of(numeric, ["import_kwh", "export_kwh", *given], listing)
    columns = {
        name: archive[name].to_numpy() for name in ("number", "multiplier", "installed", "removed")
    }
    for name in ("area", "meter", "role", "phase"):
        columns[name] = archive[name].fill_null("").to_numpy().astype(str)
    feeds_in = archive.get_column("feed_in", default=pl.repeat(False, len(archive), eager=True))
    columns["feed_in"] = feeds_in.fill_null(False).to_numpy()
    other_side = (
        tables["other_side"].join(archive.unique("series"), on="series").sort("meter", "day")
    )
    overruled = other_side.select("area", "meter", "day").rows_by_key("area")
    facts = tables["areas"].rows_by_key("area", named=True, unique=True)
    weather = weather_by_area(tables["weather"])

    def build(lines: slice) -> Area:
        listed = {name: values[lines] for name, values in columns.items()}
        area, first, end = str(listed["area"][0]), listed["number"][0], listed["number"][-1] + 1
        if end - first > MOST_METERS:
            raise InputError(
                Message("problem.too_many_meters", count=end - first, limit=MOST_METERS)
            )
        meters, fact = _meters(listed, days), facts.get(area, {})
        rows, micros, values = readings.between(first, end)
        curves: list[Curves] = []
        edges = midnights(days.span, timezone)
        problems = [
            Problem("other_side", meter, edges[index], edges[index + 1], 1)
            for meter, day in overruled.get(area, ())
            if 0 <= (index := (day - days.span.first).days) < len(days) and meter in meters.ids
        ]
        for channel, measured in values.items():
            gridded, misplaced = to_curves(channel, rows, micros, measured, meters.ids, grid_at)
            curves, problems = curves + gridded, problems + misplaced
        spanned = micros.view("datetime64[us]")
        rows, micros, values = registers.between(first, end)
        energies = {name: values.pop(name) for name in given}
        return Area(
            area,
            days,
            timezone,
            meters,
            tuple(curves),
            Registers(rows, micros.view("datetime64[us]"), **values, periods=energies),
            weather.get(area) or weather.get(None) or Weather(),
            fact.get("capacity_kva") or np.nan,
            fact.get("office"),
            _stamp(fact.get("first_time"), spanned, np.min),
            _stamp(fact.get("last_time"), spanned, np.max),
            problems=tuple(problems),
        )

    grid_at = partial(grid_of, days.span, timezone=timezone)
    group = pl.struct("area", pl.when(pl.col("area") == NO_AREA).then("meter"))
    sizes = archive.select(group.rle().struct.field("len")).to_series().to_numpy().astype(int)
    for end, size in zip(np.cumsum(sizes), sizes, strict=True):
        yield str(columns["area"][end - 1]), partial(build, slice(end - size, end))


def _stamp(known: Any, stamps: Times, pick: Callable[[Times], np.datetime64]) -> np.datetime64:
    if known is not None:
        return np.datetime64(known, "us")
    return pick(stamps) if len(stamps) else NO_TIME


def _meters(lines: dict[str, NDArray[Any]], days: Days) -> Meters:
    """From the archive's dated lines. A meter is in service from `installed` until `removed`."""
    rows = lines["number"] - lines["number"][0]
    latest = np.flatnonzero(np.diff(rows, append=-1))
    # Comparisons with an empty date are false, so an open end is in service.
    active = ~(days.dates < lines["installed"][:, None]) & ~(
        days.dates >= lines["removed"][:, None]
    )
    listed, multiplier = active[latest], np.repeat(lines["multiplier"][latest, None], len(days), 1)
    for line in np.flatnonzero(np.diff(rows, append=-1) == 0):
        listed[rows[line]] |= active[line]
        multiplier[rows[line], active[line]] = lines["multiplier"][line]
    ids, role, phase, feed_in = (
        lines[name][latest] for name in ("meter", "role", "phase", "feed_in")
    )
    return Meters(ids, role, phase, listed, multiplier, feed_in)
