"""Build each area's arrays from the plain rows of a batch."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from taiqu.core.area import NO_AREA, Area, Curves, Meters, Problem, Registers
from taiqu.core.arrays import Floats, Texts
from taiqu.core.calendar import Days
from taiqu.core.grid import Grid, grid_of, midnights
from taiqu.core.messages import InputError, Message
from taiqu.core.step import weather_by_area
from taiqu.core.tables import CHANNELS, Tables
from taiqu.core.weather import Weather
from taiqu.quality.gridding import to_curves, to_regular_curves
from taiqu.quality.registers import periods
from taiqu.quality.stamp_runs import RUN, Block, Runs, by_channel

MOST_METERS = 20_000
NO_TIME = np.datetime64("NaT", "us")


def area_builders(
    tables: Tables, days: Days, timezone: str | None, blocks: Sequence[Block] = ()
) -> Iterator[tuple[str, Callable[[], Area]]]:
    """Each area's id, and a call that builds it. A meter of no known area comes on its own.

    `tables` are those of `conventions.apply`. Their rows name a meter by the archive's `series`.
    `blocks` stand in for the table of readings.
    """
    archive = tables["meters"].sort("area", "meter", "installed")
    archive = archive.with_columns(number=pl.col("series").rle_id().cast(pl.Int64))
    listing = archive.select("series", "number").unique()
    blocks, edges = blocks or [Block.of_rows(tables["readings"])], midnights(days.span, timezone)
    groups = by_channel(blocks, listing)
    all_runs = cache(lambda: Runs.of(pl.concat(b.runs.select(RUN) for b in blocks), listing))
    given = [name for name in periods.COLUMNS if name in tables["registers"].columns]
    numeric = tables["registers"].cast(dict.fromkeys(given, pl.Float64))
    registers = {name: numeric[name].to_numpy() for name in ("import_kwh", "export_kwh", *given)}
    register_runs = Runs.of(Block.of_rows(numeric).runs, listing)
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

        def own(runs: Runs) -> Runs:
            return runs.of_meters(first, end).within(*edges[[0, -1]].view(np.int64))

        problems = [
            Problem("other_side", meter, edges[index], edges[index + 1], 1)
            for meter, day in overruled.get(area, ())
            if 0 <= (index := (day - days.span.first).days) < len(days) and meter in meters.ids
        ]
        curves, misplaced = _gridded(((own(r), each) for r, each in groups), meters.ids, grid_at)
        rows, micros, picks = register_runs.of_meters(first, end).rows()
        values = {name: column[picks] for name, column in registers.items()}
        energies = {name: values.pop(name) for name in given}
        first_time, last_time = _extent(fact, lambda: own(all_runs()))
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
            first_time,
            last_time,
            problems=(*problems, *misplaced),
        )

    grid_at = partial(grid_of, days.span, timezone=timezone)
    group = pl.struct("area", pl.when(pl.col("area") == NO_AREA).then("meter"))
    sizes = archive.select(group.rle().struct.field("len")).to_series().to_numpy().astype(int)
    for end, size in zip(np.cumsum(sizes), sizes, strict=True):
        yield str(columns["area"][end - 1]), partial(build, slice(end - size, end))


def _gridded(
    groups: Iterable[tuple[Runs, dict[str, Floats]]], ids: Texts, grid_at: Callable[[int], Grid]
) -> tuple[list[Curves], list[Problem]]:
    """In the order of `CHANNELS`."""
    found: dict[str, tuple[list[Curves], list[Problem]]] = {}
    for runs, channels in (group for group in groups if len(group[0].meter)):
        regular = to_regular_curves(channels, runs, grid_at)
        found |= {channel: (curves, []) for channel, curves in regular.items()}
        if others := channels.keys() - regular.keys():
            meter, micros, picks = runs.rows()
            for name in others:
                found[name] = to_curves(name, meter, micros, channels[name][picks], ids, grid_at)
    ordered = [found[channel] for channel in CHANNELS if channel in found]
    return [c for curves, _ in ordered for c in curves], [p for _, each in ordered for p in each]


def _extent(fact: dict[str, Any], runs: Callable[[], Runs]) -> list[np.datetime64]:
    """The first and last stamps of an area's curves, from its `runs` unless they are known."""
    if fact.get("first_time") is not None:
        return [np.datetime64(fact[name], "us") for name in ("first_time", "last_time")]
    if not len((own := runs()).meter):
        return [NO_TIME, NO_TIME]
    return [np.datetime64(int(us), "us") for us in (own.first_us.min(), own.last_us.max())]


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
