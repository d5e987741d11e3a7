"""Meters' errors from a long history of daily energies, where there are no curves."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from taiqu.core.area import Area
from taiqu.core.arrays import Dates, Floats, Mask, Texts, ranges
from taiqu.core.calendar import Span
from taiqu.core.tables import DATE, TEXT
from taiqu.jobs.loss.balance.energy import CURVE, MISSING, meter_days
from taiqu.jobs.loss.network.line_loss import Terms, line_loss_terms, usual_resistance
from taiqu.jobs.loss.network.regression import Balance, fit_balance, resolution
from taiqu.jobs.loss.network.verdicts import IDLE_DAYS, MOST_GAP_SHARE, MeterErrors, meter_errors

LEAST_DAYS, MOST_DAYS = 90, 730
ESTIMATE_SD = 0.3  # Of a day's estimate, as a share of itself.
LEVEL_SD, WEEKDAY_SD = 0.05, 0.003  # Of an unmetered load, as shares of the metered one.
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
    dates, kw, doubt_kw = dates[read], kwh[:, read] / 24, estimated_kwh[:, read] / 24
    loss_kw, load_kw = head_kwh[read] / 24 - kw.sum(axis=0), np.abs(kw).mean(axis=1).sum()
    resistance = usual_resistance(kw, float(np.median(loss_kw)))
    line = line_loss_terms(kw, resistance, np.zeros(len(kw), bool), pairs=False)
    weekday = dates.astype(int) % 7
    terms = [
        *line,
        Terms(np.ones((1, len(dates))), 0, LEVEL_SD * load_kw),
        Terms(1.0 * (weekday == np.arange(7)[:, None]), 0, WEEKDAY_SD * load_kw, adapts=True),
    ]
    allowance = np.full(len(kw), PLACE_SD * line[0].values.mean() / load_kw)
    gap_variance = np.nansum(np.square(ESTIMATE_SD * doubt_kw), axis=0)
    fit = fit_balance(
        Balance(
            loss_kw,
            kw,
            terms,
            allowance,
            resolution(kw),
            gap_variance,
            weekday,
            (dates - dates[0]).astype(int) // 7,
        )
    )
    usable = (doubt_kw != 0).sum(axis=1) <= MOST_GAP_SHARE * (kw != 0).sum(axis=1)
    usable &= ((kw != 0) & (doubt_kw == 0))[:, -IDLE_DAYS:].any(axis=1)
    return meter_errors(meters, fit, dates, usable)


def packed_days(areas: Sequence[Area], period: Span) -> pl.DataFrame:
    """A row for each head and customer, with the period's days as lists.

    Years of a whole batch fit in memory in this form, and not as `meter_days`.
    """
    parts: list[tuple[Texts, Texts, Mask, Floats, Floats]] = []
    for area in areas:
        energy, meters, days = meter_days(area), area.meters, area.days.index(period)
        rows = (meters.role != "generator") & meters.listed[:, days].any(axis=1)
        head, source = meters.role[rows] == "head", energy.source[rows, days]
        kwh = (energy.imported.kwh - energy.exported.kwh)[rows, days]
        estimated = np.where(source == MISSING, np.nan, energy.estimated_kwh[rows, days])
        kwh[head[:, None] & (source > CURVE)] = np.nan
        parts.append((np.full(len(head), area.id), meters.ids[rows], head, kwh, estimated))
    if not parts:
        return pl.DataFrame(schema=SCHEMA)
    names = [name for name in SCHEMA if name != "first"]
    columns = dict(zip(names, map(np.concatenate, zip(*parts, strict=True)), strict=True))
    return pl.DataFrame(columns).with_columns(first=period.first).select(*SCHEMA).cast(SCHEMA)


def errors_by_area(packed: pl.DataFrame, span: Span) -> Iterator[tuple[str, MeterErrors]]:
    """From the rows of `packed_days`, over the last `MOST_DAYS` of the span."""
    for (area,), rows in packed.group_by("area", maintain_order=True):
        meters, row = np.unique(rows["meter"].to_numpy().astype(str), return_inverse=True)
        head = np.isin(meters, rows.filter("head")["meter"].to_list())
        lengths = rows["kwh"].list.len().cast(pl.Int64).to_numpy()
        firsts = (rows["first"].to_numpy() - span.dates[0]).astype(int)
        kwh, estimated_kwh = np.zeros((2, len(meters), len(span)))
        at = row.repeat(lengths), ranges(firsts, lengths)
        kwh[at], estimated_kwh[at] = (
            rows[n].explode().to_numpy() for n in ("kwh", "estimated_kwh")
        )
        kwh, estimated_kwh = kwh[:, -MOST_DAYS:], estimated_kwh[:, -MOST_DAYS:]
        head_kwh = np.where(kwh[head].any(axis=0), kwh[head].sum(axis=0), np.nan)
        used = ~head & kwh.any(axis=1)
        dates = span.dates[-MOST_DAYS:]
        if found := daily_errors(meters[used], dates, head_kwh, kwh[used], estimated_kwh[used]):
            yield area, found
