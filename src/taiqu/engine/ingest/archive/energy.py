"""The daily energies that a change of the archive is dated by."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from taiqu.core.area import Area
from taiqu.core.arrays import Floats, Ints, Mask, ratio
from taiqu.core.calendar import Span
from taiqu.core.messages import Message
from taiqu.core.step import Context
from taiqu.core.tables import DATE, NUMBER, TEXT
from taiqu.engine.execution.loading import load_batch
from taiqu.engine.execution.workers import Workers
from taiqu.engine.store.tables import Store

AREAS_PER_CALL = 32
FEWEST_READINGS = 0.9  # Of a day's curve, as a share, to count the day as read.
AREA_DAYS = {"area": TEXT, "date": DATE, "supply_kwh": NUMBER, "loss_kwh": NUMBER}
METER_DAYS = {"meter": TEXT, "date": DATE, "imported": NUMBER, "exported": NUMBER}


def daily_energies(
    wanted: pl.DataFrame, store: Store, context: Context, workers: Workers
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """`AREA_DAYS`, and `METER_DAYS` before the multiplier, for the days that were read.

    `wanted` has `area`, `meter`, and the `first` and `last` day.
    """
    calls = [
        partial(_read, part, context, window, meters)
        for part, window, meters in _parts(wanted, store, context.span)
    ]
    found = workers.values(calls, Message("archive.dating"))
    areas = pl.concat([pl.DataFrame(schema=AREA_DAYS), *(each[0] for each in found)])
    meters = pl.concat([pl.DataFrame(schema=METER_DAYS), *(each[1] for each in found)])
    return areas, meters.group_by("meter", "date").max()  # A meter that moved is in two areas.


def _parts(
    wanted: pl.DataFrame, store: Store, span: Span
) -> Iterator[tuple[Store, Span, set[str]]]:
    areas = wanted.group_by("area").agg("meter", pl.min("first"), pl.max("last"))
    areas = areas.join(store.areas.select("area", "slot"), on="area").sort("first", "area")
    for rows in areas.iter_slices(AREAS_PER_CALL):
        first, last = rows.select(pl.min("first"), pl.max("last")).row(0)
        own = pl.col("area").is_in(rows["area"].implode())
        slots = [store.part(range(slot, slot + 1)) for slot in rows["slot"].unique().sort()]
        part = replace(
            store,
            index=pl.concat(each.index for each in slots).remove(table="weather"),
            meters=pl.concat(each.meters for each in slots).filter(own),
            areas=pl.concat(each.areas for each in slots).filter(own),
            by_area={},
        )
        if window := Span(first, last) & span:
            yield part.during(window), window, set(rows["meter"].explode())


def _read(
    store: Store, context: Context, window: Span, meters: set[str]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    batch, _ = load_batch(store, context, window)
    area_days, meter_days = [pl.DataFrame(schema=AREA_DAYS)], [pl.DataFrame(schema=METER_DAYS)]
    for area in batch.areas:
        kwh, followed = _measured_kwh(area), np.isin(area.meters.ids, list(meters))
        supply_kwh, loss_kwh = _balance_kwh(area, kwh, followed)
        columns = (area.id, window.dates, supply_kwh, loss_kwh)
        area_days.append(pl.DataFrame(dict(zip(AREA_DAYS, columns, strict=True)), AREA_DAYS))
        unscaled = kwh / area.meters.multiplier
        rows, days = np.nonzero(followed[:, None] & ~np.isnan(kwh[0]))
        each = (area.meters.ids[rows].tolist(), window.dates[days], *unscaled[:, rows, days])
        meter_days.append(pl.DataFrame(dict(zip(METER_DAYS, each, strict=True)), METER_DAYS))
    return pl.concat(area_days), pl.concat(meter_days).fill_nan(None)


def _measured_kwh(area: Area) -> Floats:
    """[import or export, meter, day], from the registers or else the curves. NaN where unread."""
    kwh = np.full((2, *area.meters.listed.shape), np.nan)
    for curves in area.power():
        grid, kw = curves.grid, curves.values
        share = grid.daily_sum(~np.isnan(kw)) / np.diff(grid.edges)
        flows = np.array([grid.daily_sum(np.fmax(sign * kw, 0)) for sign in (1, -1)])
        whole = np.where(share >= FEWEST_READINGS, share, np.nan)
        kwh[:, curves.rows] = flows * grid.step_hours / whole
    for flow, energy in zip(kwh, (area.imported, area.exported), strict=True):
        if energy:
            np.copyto(flow, energy.daily_kwh, where=~np.isnan(energy.daily_kwh))
            for row in np.flatnonzero(np.isnan(flow).any(axis=1)):
                shared_kwh = _shared_kwh(energy.total_kwh[row], energy.segment[row])
                np.copyto(flow[row], shared_kwh, where=np.isnan(flow[row]))
    return np.where(np.isnan(kwh[0]), np.nan, np.nan_to_num(kwh))


def _shared_kwh(total_kwh: Floats, segment: Ints) -> Floats:
    """[day]: the energy between two readings of one register, in equal shares."""
    read, shared_kwh = np.flatnonzero(~np.isnan(total_kwh)), np.full(len(total_kwh) - 1, np.nan)
    if len(read) > 1:
        each_kwh = np.where(
            np.diff(segment[read]), np.nan, np.diff(total_kwh[read]) / np.diff(read)
        )
        shared_kwh[read[0] : read[-1]] = each_kwh.repeat(np.diff(read))
    return shared_kwh


def _balance_kwh(area: Area, kwh: Floats, followed: Mask) -> tuple[Floats, Floats]:
    """Supply and loss. An unread customer counts with its mean; an unread head gives NaN.

    A `followed` meter may have come or gone, so it counts only from its first day to its last.
    The loss is unknown on the days next to those, for a part of which it may have been there.
    """
    read, meters = ~np.isnan(kwh[0]), area.meters
    between = (read.cumsum(axis=1) > 0) & (read[:, ::-1].cumsum(axis=1)[:, ::-1] > 0)
    counted = meters.listed & (between | ~followed[:, None])
    mean_kwh = ratio(np.nansum(kwh, axis=2), read.sum(axis=1), 0)
    head, customer = (counted & (meters.role == role)[:, None] for role in ("head", "customer"))
    head_in, head_out = np.where(head, kwh, 0).sum(axis=1)
    bought, fed_in = (np.where(read, kwh, mean_kwh[..., None]) * customer).sum(axis=1)
    supply_kwh = np.where(head.any(axis=0), head_in + fed_in, np.nan)
    there = np.pad(between[followed], ((0, 0), (1, 1)))
    beside = ~there[:, 1:-1] & (there[:, :-2] | there[:, 2:])
    return supply_kwh, np.where(beside.any(axis=0), np.nan, supply_kwh - bought - head_out)
