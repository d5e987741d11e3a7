"""The `outlook` table."""

from collections.abc import Sequence
from datetime import date

import numpy as np
import polars as pl

from taiqu.core.arrays import Floats, Ints, Mask
from taiqu.core.messages import Message
from taiqu.core.months import months_after
from taiqu.core.tables import Tables
from taiqu.jobs.loss import CLASSES
from taiqu.jobs.outlook.cases import (
    UNCOMPUTABLE,
    AreaMonths,
    OutlookMethod,
    cases_of,
    classes_of,
    following,
    with_days,
)

RATES = ("loss_rate", "loss_rate_p10", "loss_rate_p90")
DIGITS = 10  # The last bits of a matrix product depend on how many areas share a batch.


def outlook_table(
    tables: Tables, method: OutlookMethod, months: Sequence[date], last_day: date
) -> pl.DataFrame:
    """A row for each of `areas`, in order, and each of `months`.

    Of the first month only the days up to `last_day` are used. A second builds on its forecast.
    """
    areas, settings = tables["areas"], method.settings
    first = with_days(cases_of(tables, months[0], 1, settings.loss), tables, months[0], last_day)
    fresh = first.fresh(settings.outlook.stale_months) | (first.known_share > 0)
    names = pl.Series(CLASSES)
    reason = Message("outlook.no_rate", months=settings.outlook.stale_months).record()
    cases, parts = first, []
    for month in months:
        rates, chances, classes, used = _predicted(method, cases, fresh)
        rows = areas.select(
            "area",
            month=pl.lit(month),
            **dict(zip(RATES, rates, strict=True)),
            loss_class=names.gather(classes),
            **{f"p_{name}": column for name, column in zip(CLASSES, chances.T, strict=True)},
            measured_share=cases.known_share,
            last_loss_rate=np.where(first.last_class == UNCOMPUTABLE, np.nan, first.rates[:, -1]),
            last_loss_class=names.gather(first.last_class),
            method=pl.when(pl.Series(fresh)).then(pl.lit(used)),
            reason_record=pl.when(pl.Series(~fresh)).then(pl.lit(reason)),
        )
        parts.append(rows.with_row_index())
        if month != months[-1]:
            later = cases_of(tables, months_after(month, 1), 1, settings.loss)
            cases = following(cases, later, rates[0], classes)
    return pl.concat(parts).sort("index", "month").drop("index")


def _predicted(
    method: OutlookMethod, cases: AreaMonths, fresh: Mask
) -> tuple[Floats, Floats, Ints, str]:
    """Rates [3, case], chances [case, class], classes, and the method used. NaN unless `fresh`."""
    forecast = method.predict(cases[fresh])
    rates, chances = np.full((3, len(cases)), np.nan), np.full((len(cases), len(CLASSES)), np.nan)
    rates[:, fresh], chances[fresh] = forecast.rates.clip(max=1), forecast.chances
    rates, chances = rates.round(DIGITS), chances.round(DIGITS)
    classes = classes_of(rates[0], cases.limits)
    if forecast.classes is None:
        classes[chances[:, UNCOMPUTABLE] > 0.5] = UNCOMPUTABLE
    else:
        classes[fresh] = forecast.classes
    return rates, chances, classes, forecast.fallback or method.label
