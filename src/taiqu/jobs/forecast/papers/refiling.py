"""The paper's first stage: curves are classified by area, and the classified data is forecast."""

from dataclasses import replace

import polars as pl

from taiqu.core.messages import Message
from taiqu.core.step import Context
from taiqu.jobs.classify.step import CLASSIFY
from taiqu.jobs.known_load import lacks_power

PAPER_METHODS = ("diff-rbf", "rbf", "bp", "lstm")


def _lacks(context: Context) -> Message | None:
    wanted = context.settings.method_for("forecast") in PAPER_METHODS
    return lacks_power(context) if wanted else Message("forecast.not_classified")


CLASSIFY_FIRST = replace(CLASSIFY, lacks=_lacks)


def refiled_load(load: pl.LazyFrame, misfiled: pl.DataFrame, timezone: str | None) -> pl.DataFrame:
    """The `load` table, with each misfiled day moved to its `predicted_area`.

    It is dropped if that area keeps a curve of its own for the day, or a likelier one moves there.
    """
    keys, time = ["area", "date"], pl.col("time")
    if timezone:
        time = time.dt.replace_time_zone("UTC").dt.convert_time_zone(timezone)
    rows = load.with_columns(date=time.dt.date()).collect()
    kept = rows.join(misfiled, keys, "anti")
    moves = misfiled.sort("probability", "area").unique(["predicted_area", "date"], keep="last")
    moved = rows.join(moves, keys).with_columns(area="predicted_area").select(kept.columns)
    return pl.concat([kept, moved.join(kept, keys, "anti")]).sort("area", "time").drop("date")
