"""How the fleet is cut into batches of areas and periods of days."""

from collections.abc import Iterable, Iterator
from datetime import timedelta
from itertools import pairwise

import numpy as np
import polars as pl

from taiqu.core.arrays import Floats
from taiqu.core.calendar import Span
from taiqu.core.settings import Settings
from taiqu.engine.slots import SLOTS
from taiqu.engine.store.index import METERED
from taiqu.engine.store.tables import Store

CONTEXT_DAYS = (35, 15)  # What a month's results may draw on, before and after it.
LONGEST_WINDOW_DAYS = 31 + sum(CONTEXT_DAYS)
BATCH_AREAS = 256
SAMPLE_ROWS = 4_000_000


def recent_window(span: Span, settings: Settings) -> Span:
    return span & Span(span.last - timedelta(settings.recent_days - 1), span.last)


def periods(span: Span, settings: Settings) -> list[tuple[Span, Span]]:
    """Each period of results, and the window of days that it is computed from.

    A short history is one period. In a long one, each month whose window is complete is a period
    that new days leave as it is. The open days after those are one period. Its window is the
    recent one where that is long enough, so that a night builds its arrays once.
    """
    if len(span) <= settings.recent_days:
        return [(span, span)]
    months = np.arange(np.datetime64(span.first, "M"), np.datetime64(span.last, "M") + 2)
    starts = months.astype("datetime64[D]")
    whole = [Span(a.item(), (b - 1).item()) for a, b in pairwise(starts)]
    closed = [month for month in whole if month.widened(*CONTEXT_DAYS).last <= span.last]
    rest = Span(whole[len(closed)].first, span.last)
    first = min(rest.widened(*CONTEXT_DAYS).first, recent_window(span, settings).first)
    windows = [(month, month.widened(*CONTEXT_DAYS)) for month in closed]
    windows.append((rest, Span(first, span.last)))
    return [(period & span, window & span) for period, window in windows]


def batches(store: Store, span: Span, settings: Settings) -> list[range]:
    """Ranges of slots, halved until small enough, so that growth moves few of their bounds."""
    days = min(len(span), max(LONGEST_WINDOW_DAYS, settings.recent_days))
    rows = np.r_[0, np.cumsum(_window_rows(store, days))]
    areas = np.r_[0, np.cumsum(np.bincount(store.areas["slot"], minlength=SLOTS))]

    def halved(start: int, stop: int) -> Iterator[range]:
        size, count = rows[stop] - rows[start], areas[stop] - areas[start]
        if stop - start > 1 and (size > settings.batch_rows or count > BATCH_AREAS):
            yield from halved(start, (start + stop) // 2)
            yield from halved((start + stop) // 2, stop)
        elif size or count:
            yield range(start, stop)

    return list(halved(0, SLOTS))


def sample_slots(store: Store, tables: Iterable[str], areas: int, window: Span | None) -> range:
    """The first slots that hold this many areas with data. A window's rows are bounded too."""
    index = (store.during(window) if window else store).index
    used = np.zeros(SLOTS, bool)
    used[index.filter(pl.col("table").is_in(list(tables)))["slot"]] = True
    enough = np.cumsum(np.bincount(store.areas["slot"], minlength=SLOTS) * used) >= areas
    if window:
        enough |= np.cumsum(_window_rows(store, len(window)) * used) >= SAMPLE_ROWS
    return range(int(enough.argmax()) + 1 if enough.any() else SLOTS)


def _window_rows(store: Store, days: int) -> Floats:
    """About how many readings and registers each slot has in so many of its busiest days."""
    length = (pl.max("last") - pl.min("first")).dt.total_days() + 1
    months = store.index.filter(pl.col("table").is_in(METERED)).group_by("slot", "month")
    daily = months.agg(rows=pl.sum("rows") / length).group_by("slot").agg(pl.max("rows"))
    return np.bincount(daily["slot"], daily["rows"], SLOTS) * float(days)
