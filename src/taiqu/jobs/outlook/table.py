"""The `outlook` table for one month."""

from datetime import date

import numpy as np
import polars as pl

from taiqu.core.messages import Message
from taiqu.core.tables import Tables
from taiqu.jobs.loss import CLASSES
from taiqu.jobs.outlook.cases import UNCOMPUTABLE, OutlookMethod, cases_of, classes_of, with_days

RATES = ("loss_rate", "loss_rate_p10", "loss_rate_p90")
DIGITS = 10  # The last bits of a matrix product depend on how many areas share a batch.


def outlook_table(
    tables: Tables, method: OutlookMethod, month: date, last_day: date
) -> pl.DataFrame:
    """A row for each of `areas`, in order. Months from `month` on are not looked at."""
    settings = method.settings
    areas, stale_months = tables["areas"], settings.outlook.stale_months
    cases = with_days(cases_of(tables, month, 1, settings.loss), tables, month, last_day)
    fresh = cases.fresh(stale_months) | (cases.known_share > 0)
    forecast = method.predict(cases[fresh])
    rates, chances = np.full((3, len(areas)), np.nan), np.full((len(areas), len(CLASSES)), np.nan)
    rates[:, fresh], chances[fresh] = forecast.rates.clip(max=1), forecast.chances
    rates, chances = rates.round(DIGITS), chances.round(DIGITS)
    classes = classes_of(rates[0], cases.limits)
    if forecast.classes is None:
        classes[chances[:, UNCOMPUTABLE] > 0.5] = UNCOMPUTABLE
    else:
        classes[fresh] = forecast.classes
    names, reason = pl.Series(CLASSES), Message("outlook.no_rate", months=stale_months).record()
    return areas.select(
        "area",
        month=pl.lit(month),
        **dict(zip(RATES, rates, strict=True)),
        loss_class=names.gather(classes),
        **{f"p_{name}": column for name, column in zip(CLASSES, chances.T, strict=True)},
        last_loss_rate=np.where(cases.last_class == UNCOMPUTABLE, np.nan, cases.rates[:, -1]),
        last_loss_class=names.gather(cases.last_class),
        method=pl.when(pl.Series(fresh)).then(pl.lit(forecast.fallback or method.label)),
        reason_record=pl.when(pl.Series(~fresh)).then(pl.lit(reason)),
    )
