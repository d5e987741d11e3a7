"""The supply job's result tables."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from taiqu.core.arrays import Ints
from taiqu.core.messages import Message
from taiqu.core.tables import DATE, NUMBER, TEXT, Schema, Tables
from taiqu.jobs.supply.history import SupplyHistory, SupplyMethod
from taiqu.jobs.supply.offices import growth_changes
from taiqu.jobs.supply.reconcile import (
    SOURCES,
    SPLIT,
    ReconciledDays,
    months_ahead,
    reconcile_days,
    rounded_kwh,
)

KWH = dict.fromkeys(("supply_kwh", "supply_kwh_p10", "supply_kwh_p90"), NUMBER)
SCHEMAS: dict[str, Schema] = {
    "supply": {"month": DATE, **KWH, "known_kwh": NUMBER, "measured_share": NUMBER}
    | dict.fromkeys(("weather", "method", "reason_record"), TEXT),
    "supply_daily": {"date": DATE, "supply_kwh": NUMBER, "source": pl.Int64()},
    "supply_conflicts": {
        "month": DATE,
        "total_kwh": NUMBER,
        "known_kwh": NUMBER,
        "unknown_days": pl.Int64(),
    },
    "supply_changes": {"month": DATE, "change": NUMBER},
}
Columns = Sequence[NDArray[Any]]


def supply_tables(histories: Sequence[SupplyHistory], method: SupplyMethod) -> Tables:
    rows: dict[str, dict[str, Columns]] = defaultdict(dict)
    for history in histories:
        for name, columns in _area_rows(history, method).items():
            rows[name][history.area] = columns
    tables = {name: _frame(rows[name], schema) for name, schema in SCHEMAS.items()}
    source = pl.lit(pl.Series(SOURCES)).gather(pl.col("source"))
    tables["supply_daily"] = tables["supply_daily"].with_columns(source=source)
    tables["supply"] = tables["supply"].with_columns(
        pl.col("weather", "method", "reason_record").replace("", None)
    )
    return tables


def _area_rows(history: SupplyHistory, method: SupplyMethod) -> dict[str, Columns]:
    timeline, seen = history.timeline, history.seen_months
    ahead = timeline.months[timeline.origin :]

    def refused(reason: Message) -> Columns:
        texts = [np.full(len(ahead), text) for text in ("", "", reason.record())]
        return [ahead, *np.full((5, len(ahead)), np.nan), *texts]

    if not len(seen):
        return {"supply": refused(Message("supply.no_figures"))}
    estimate = method.predict(history)
    reconciled = reconcile_days(history, estimate.day_kwh)
    stale = history.is_stale(method.settings.supply.stale_months)
    days, conflicts = _shown_days(history, reconciled, stale), reconciled.conflicts
    rows: dict[str, Columns] = {
        "supply_daily": [
            timeline.days.dates[days],
            rounded_kwh(history, reconciled.day_kwh)[days],
            reconciled.source[days],
        ],
        "supply_conflicts": [
            column[conflicts]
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
    shares = 1 - history.unknown_days / np.diff(timeline.edges)
    measured = [values[timeline.origin :] for values in (history.known_kwh, shares)]
    labels = [
        weather,
        np.full(len(ahead), estimate.fallback or method.label),
        np.full(len(ahead), ""),
    ]
    return rows | {
        "supply": [ahead, *months_ahead(history, estimate), *measured, *labels],
        "supply_changes": growth_changes(history),
    }


def _shown_days(history: SupplyHistory, reconciled: ReconciledDays, stale: bool) -> Ints:
    """From the first figure to the end of the forecast; of a stale area, only its figures."""
    figures = np.flatnonzero(~np.isnan(history.day_kwh) | (reconciled.source == SPLIT))
    return (
        figures
        if stale
        else np.arange(min(figures[0], history.timeline.window.stop), len(reconciled.source))
    )


def _frame(by_area: dict[str, Columns], schema: Schema) -> pl.DataFrame:
    if not by_area:
        return pl.DataFrame(schema={"area": TEXT, **schema})
    lengths = [len(columns[0]) for columns in by_area.values()]
    area = pl.Series(list(by_area)).gather(np.repeat(np.arange(len(lengths)), lengths))
    joined = map(np.concatenate, zip(*by_area.values(), strict=True))
    columns = {"area": area, **dict(zip(schema, joined, strict=True))}
    return pl.DataFrame(columns).cast(pl.Schema(schema))
