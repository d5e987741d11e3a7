"""The `outlook` table for one month."""

from datetime import date

import numpy as np
import polars as pl

from taiqu.core.messages import Message
from taiqu.core.settings import Settings
from taiqu.core.step import Batch, Model
from taiqu.jobs.loss import CLASSES
from taiqu.jobs.outlook.cases import UNCOMPUTABLE, cases_of, classes_of, with_days
from taiqu.jobs.outlook.methods import Method

RATES = ("loss_rate", "loss_rate_p10", "loss_rate_p90")
DIGITS = 10  # The last bits of a matrix product depend on how many areas share a batch.


def outlook_table(
    batch: Batch, method: Method, model: Model, month: date, last_day: date, settings: Settings
) -> pl.DataFrame:
    """A row for each area, in the batch's order. Months from `month` on are not looked at."""
    areas, stale_months = batch.tables["areas"], settings.outlook.stale_months
    cases = with_days(cases_of(batch, month, 1, settings.loss), batch, month, last_day)
    fresh = cases.fresh(stale_months) | (cases.known_share > 0)
    found = method.predict(cases[fresh], model)
    rates, chances = np.full((3, len(areas)), np.nan), np.full((len(areas), len(CLASSES)), np.nan)
    rates[:, fresh], chances[fresh] = found.rates.clip(max=1), found.chances
    rates, chances = rates.round(DIGITS), chances.round(DIGITS)
    classes = classes_of(rates[0], areas, settings.loss)
    if found.classes is None:
        classes[chances[:, UNCOMPUTABLE] > 0.5] = UNCOMPUTABLE
    else:
        classes[fresh] = found.classes
    names, reason = pl.Series(CLASSES), Message("outlook.no_rate", months=stale_months).record()
    return areas.select(
        "area",
        month=pl.lit(month),
        **dict(zip(RATES, rates, strict=True)),
        loss_class=names.gather(classes),
        **{f"p_{name}": column for name, column in zip(CLASSES, chances.T, strict=True)},
        last_loss_rate=np.where(cases.last_class == UNCOMPUTABLE, np.nan, cases.rates[:, -1]),
        last_loss_class=names.gather(cases.last_class),
        method=pl.when(pl.Series(fresh)).then(pl.lit(found.method)),
        reason_record=pl.when(pl.Series(~fresh)).then(pl.lit(reason)),
    )
