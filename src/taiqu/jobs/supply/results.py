"""A batch's result tables."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from taiqu.core.arrays import Ints
from taiqu.core.messages import Message
from taiqu.core.tables import DATE, NUMBER, TEXT, Schema, Tables
from taiqu.jobs.supply.history import History
from taiqu.jobs.supply.methods import Forecast
from taiqu.jobs.supply.offices import surprises
from taiqu.jobs.supply.settle import SOURCES, SPLIT, Settled, months_ahead, settle_days

KWH = dict.fromkeys(("supply_kwh", "supply_kwh_p10", "supply_kwh_p90"), NUMBER)
SCHEMAS: dict[str, Schema] = {
    "supply": {"month": DATE, **KWH, "known_kwh": NUMBER}
    | dict.fromkeys(("weather", "method", "reason_record"), TEXT),
    "supply_daily": {"date": DATE, "supply_kwh": NUMBER, "source": pl.Int64()},
    "supply_conflicts": {
        "month": DATE,
        "total_kwh": NUMBER,
        "known_kwh": NUMBER,
        "unknown_days": pl.Int64(),
    },
    "supply_surprises": {"month": DATE, "surprise": NUMBER},
}
Columns = Sequence[NDArray[Any]]


def result_tables(
    histories: Sequence[History], forecast: Callable[[History], Forecast], stale_months: int
) -> Tables:
    found: dict[str, dict[str, Columns]] = defaultdict(dict)
    for history in histories:
        for name, columns in _area_rows(history, forecast, stale_months).items():
            found[name][history.area] = columns
    tables = {name: _frame(found[name], schema) for name, schema in SCHEMAS.items()}
    source = pl.lit(pl.Series(SOURCES)).gather(pl.col("source"))
    tables["supply_daily"] = tables["supply_daily"].with_columns(source=source)
    tables["supply"] = tables["supply"].with_columns(
        pl.col("weather", "method", "reason_record").replace("", None)
    )
    return tables


def _area_rows(
    history: History, forecast: Callable[[History], Forecast], stale_months: int
) -> dict[str, Columns]:
    timeline, seen = history.timeline, history.seen_months
    ahead = timeline.months[timeline.origin :]

    def refused(reason: Message) -> Columns:
        texts = [np.full(len(ahead), text) for text in ("", "", reason.record())]
        return [ahead, *np.full((4, len(ahead)), np.nan), *texts]

    if not len(seen):
        return {"supply": refused(Message("supply.no_figures"))}
    estimate = forecast(history)
    settled, stale = settle_days(history, estimate.day_kwh), history.is_stale(stale_months)
    days, odd = _shown_days(history, settled, stale), settled.conflicts
    rows: dict[str, Columns] = {
        "supply_daily": [timeline.days.dates[days], settled.day_kwh[days], settled.source[days]],
        "supply_conflicts": [
            column[odd]
            for column in (
                timeline.months,
                history.month_kwh,
                history.known_kwh,
                history.unknown_days,
            )
        ],
    }
    if stale:
        last = timeline.months[seen[-1]].astype("M8[M]")
        return rows | {"supply": refused(Message("supply.stale", month=str(last)))}
    given = timeline.monthly_sum(~np.isnan(history.temp_c)) / np.diff(timeline.edges)
    weather = np.where(given == 1, "given", np.where(given > 0, "partly", "past_years"))
    weather = weather[timeline.origin :] if given.any() else np.full(len(ahead), "none")
    known_kwh = history.known_kwh[timeline.origin :]
    labels = [weather, np.full(len(ahead), estimate.method), np.full(len(ahead), "")]
    return rows | {
        "supply": [ahead, *months_ahead(history, estimate), known_kwh, *labels],
        "supply_surprises": surprises(history),
    }


def _shown_days(history: History, settled: Settled, stale: bool) -> Ints:
    """From the first figure to the end of the forecast; of a stale area, only its figures."""
    figures = np.flatnonzero(~np.isnan(history.day_kwh) | (settled.source == SPLIT))
    return (
        figures
        if stale
        else np.arange(min(figures[0], history.timeline.window.stop), len(settled.source))
    )


def _frame(by_area: dict[str, Columns], schema: Schema) -> pl.DataFrame:
    if not by_area:
        return pl.DataFrame(schema={"area": TEXT, **schema})
    lengths = [len(columns[0]) for columns in by_area.values()]
    area = pl.Series(list(by_area)).gather(np.repeat(np.arange(len(lengths)), lengths))
    joined = map(np.concatenate, zip(*by_area.values(), strict=True))
    columns = {"area": area, **dict(zip(schema, joined, strict=True))}
    return pl.DataFrame(columns).cast(pl.Schema(schema))
