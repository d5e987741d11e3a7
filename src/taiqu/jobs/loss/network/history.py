"""Meters' errors from a long history of daily energies, where there are no curves."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl
from numpy.lib.stride_tricks import sliding_window_view

from taiqu.core.area import Area
from taiqu.core.arrays import Dates, Floats, Mask, Texts, ranges
from taiqu.core.calendar import Span
from taiqu.core.tables import DATE, TEXT
from taiqu.jobs.loss.balance.energy import CURVE, MISSING, meter_days
from taiqu.jobs.loss.network.line_loss import line_loss_terms, usual_resistance
from taiqu.jobs.loss.network.regression.balance import Balance, resolution
from taiqu.jobs.loss.network.regression.fit import fit_balance
from taiqu.jobs.loss.network.verdicts import IDLE_DAYS, MOST_GAP_SHARE, MeterErrors, meter_errors
from taiqu.stats.robust import known_median, robust_scale

LEAST_DAYS, MOST_DAYS = 90, 730
WEEK, ODD_Z = 7, 4.0
ESTIMATE_SD = 0.3  # Of a day's estimate, as a share of itself.
PLACE_SD = 0.4  # How a customer's share of the line loss differs from the area's, relative to it.
DAYS = pl.List(pl.Float32)
SCHEMA = {
    "area": TEXT,
    "meter": TEXT,
    "head": pl.Boolean(),
    "first": DATE,
    "kwh": DAYS,
    "estimated_kwh": DAYS,
}


def odd_days(loss: Floats) -> Mask:
    """The days whose loss is far from the median of their week; NaN is passed over.

    A register that is read late, or that skips a day and catches up, makes two such days.

    >>> odd_days(np.array([3, 3.1, 2.9, -90, 96, 3, 3.2, 2.8, 3.1])).nonzero()[0]
    array([3, 4])
    """
    weeks = sliding_window_view(np.pad(loss, WEEK // 2, "reflect"), WEEK)
    deviation = loss - known_median(weeks)
    # A day is often its week's median, so the scale is read from the changes between days.
    return np.asarray(np.abs(deviation) > ODD_Z * robust_scale(np.diff(loss)) / 2**0.5 + 1e-9)


def daily_balance(dates: Dates, head_kwh: Floats, kwh: Floats, estimated_kwh: Floats) -> Balance:
    """The days' balance for the regression. The arguments are those of `daily_errors`."""
    kw = kwh / 24
    loss_kw, load_kw = head_kwh / 24 - kw.sum(axis=0), np.abs(kw).mean(axis=1).sum()
    loss_kw = np.where(odd_days(loss_kw), np.nan, loss_kw)
    resistance = usual_resistance(kw, loss_kw)
    line = line_loss_terms(kw, resistance, np.zeros(len(kw), bool), pairs=False)
    week, weekday = np.divmod((dates - dates[0]).astype(int), WEEK)
    return Balance(
        loss=loss_kw,
        readings=kw,
        line=line,
        allowance=np.full(len(kw), PLACE_SD * line[0].values.mean() / load_kw),
        resolution=resolution(kw),
        gap_variance=np.nansum(np.square(ESTIMATE_SD * estimated_kwh / 24), axis=0),
        effect=weekday,
        season=weekday,
        cycle=week,
    )


def daily_errors(
    meters: Texts, dates: Dates, head_kwh: Floats, kwh: Floats, estimated_kwh: Floats
) -> MeterErrors | None:
    """Each customer's meter error, from the days' balances; None with too few days.

    Parameters
    ----------
    meters : [customer], their ids.
    dates : [day].
    head_kwh : [day], import less export; NaN where it was not read.
    kwh : [customer, day], the same; 0 while a meter is not in service.
    estimated_kwh : [customer, day], the part of `kwh` that is an estimate; NaN if there is none
        although the meter is in service.
    """
    read = ~np.isnan(head_kwh) & kwh.any(axis=0)
    if read.sum() < LEAST_DAYS * (1 - MOST_GAP_SHARE):
        return None
    dates, kwh, estimated_kwh = dates[read], kwh[:, read], estimated_kwh[:, read]
    fit = fit_balance(daily_balance(dates, head_kwh[read], kwh, estimated_kwh))
    used, estimated = kwh != 0, estimated_kwh != 0
    usable = estimated.sum(axis=1) <= MOST_GAP_SHARE * used.sum(axis=1)
    usable &= (used & ~estimated)[:, -IDLE_DAYS:].any(axis=1)
    return meter_errors(meters, fit, dates, usable)


def net_days(area: Area) -> tuple[Floats, Floats]:
    """[meter, day]: `kwh` and `estimated_kwh` as `daily_errors` takes them, the head's too."""
    energy = meter_days(area)
    kwh = energy.imported.kwh - energy.exported.kwh
    kwh[(area.meters.role == "head")[:, None] & (energy.source > CURVE)] = np.nan
    return kwh, np.where(energy.source == MISSING, np.nan, energy.estimated_kwh)


def packed_days(areas: Sequence[Area], period: Span) -> pl.DataFrame:
    """A row for each head and customer, with the period's days as lists.

    Years of a whole batch fit in memory in this form, and not as `meter_days`.
    """
    parts: list[tuple[Texts, Texts, Mask, Floats, Floats]] = []
    for area in areas:
        meters, days = area.meters, area.days.index(period)
        rows = (meters.role != "generator") & meters.listed[:, days].any(axis=1)
        kwh, estimated_kwh = (values[rows, days] for values in net_days(area))
        ids, head = meters.ids[rows], meters.role[rows] == "head"
        parts.append((np.full(len(ids), area.id), ids, head, kwh, estimated_kwh))
    if not any(len(ids) for _, ids, *_ in parts):
        return pl.DataFrame(schema=SCHEMA)
    texts, ids, head, *energies = map(np.concatenate, zip(*parts, strict=True))
    lists = (
        pl.Series(each.ravel(), dtype=pl.Float32).reshape(each.shape).arr.to_list()
        for each in energies
    )
    first = np.full(len(ids), np.datetime64(period.first))
    columns = (texts.tolist(), ids.tolist(), head, first, *lists)
    return pl.DataFrame(dict(zip(SCHEMA, columns, strict=True)), SCHEMA)


def errors_by_area(packed: pl.DataFrame, span: Span) -> Iterator[tuple[str, MeterErrors]]:
    """From the rows of `packed_days`, over the last `MOST_DAYS` of the span."""
    packed = packed.sort("area", maintain_order=True)
    areas = packed["area"].rle().struct.unnest().iter_rows()
    ids, heads = packed["meter"].to_numpy().astype(str), packed["head"].to_numpy()
    lengths = packed["kwh"].list.len().cast(pl.Int64).to_numpy()
    firsts = (packed["first"].to_numpy() - span.dates[0]).astype(int)
    values = [packed[name].explode().to_numpy() for name in ("kwh", "estimated_kwh")]
    edges, end = np.append(0, lengths.cumsum()), 0
    for count, area in areas:
        rows = slice(end, end := end + count)
        meters, row = np.unique(ids[rows], return_inverse=True)
        head = np.bincount(row, heads[rows]) > 0
        kwh, estimated_kwh = np.zeros((2, len(meters), len(span)))
        cells = ranges(row * len(span) + firsts[rows], lengths[rows])
        for table, days in zip((kwh, estimated_kwh), values, strict=True):
            table.put(cells, days[edges[rows.start] : edges[rows.stop]])
        kwh, estimated_kwh = kwh[:, -MOST_DAYS:], estimated_kwh[:, -MOST_DAYS:]
        head_kwh = np.where(kwh[head].any(axis=0), kwh[head].sum(axis=0), np.nan)
        used = ~head & kwh.any(axis=1)
        dates = span.dates[-MOST_DAYS:]
        if found := daily_errors(meters[used], dates, head_kwh, kwh[used], estimated_kwh[used]):
            yield area, found
