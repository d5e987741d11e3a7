"""How the fleet is cut into batches of areas and periods of days."""

from collections.abc import Iterable, Iterator
from datetime import date, timedelta
from itertools import groupby, pairwise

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
# A batch of more rows holds at most this share of the fleet, so that workers have several.
SMALL_BATCH_ROWS, MOST_FLEET_SHARE = 4_000_000, 0.4
TOTALS_BATCH_AREAS = 128
LOAD_DAYS = 400  # The most of an area's load that a step reads.
PENTAD_DAYS, PENTADS = 5, 6  # A month's last pentad has its remaining 3 to 6 days.
TURN_DAYS = 8  # A power of two, so that halving the slots parts the turns.
LATE_DAYS = 2  # Most late readings have come by then, and so do not cause a second turn.
SMALL_FLEET_AREAS = 64  # So few take little time even if all open work is done each night.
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


def pentads(period: Span) -> list[Span]:
    """The period cut after the 5th, 10th, 15th, 20th, 25th and last day of each month."""
    days: list[date] = period.dates.tolist()
    groups = groupby(days, lambda day: min((day.day - 1) // PENTAD_DAYS, PENTADS - 1))
    return [Span(each[0], each[-1]) for _, group in groups for each in [list(group)]]


def is_large(store: Store) -> bool:
    return len(store.areas) > SMALL_FLEET_AREAS


def rotates(store: Store, span: Span, settings: Settings) -> bool:
    """Whether batches take turns at the weekly steps. A short history has no days to spare."""
    return is_large(store) and len(span) > settings.recent_days


def last_turn(slots: range, today: date) -> date:
    """The last day of data for a batch's weekly steps.

    It depends on the date and the slots alone, so a fresh run finds the same day.
    """
    latest = today - timedelta(LATE_DAYS)
    return latest - timedelta((latest.toordinal() - slots.start * TURN_DAYS // SLOTS) % TURN_DAYS)


def batches(store: Store, span: Span, settings: Settings, channels: int = 1) -> list[range]:
    """Ranges of slots for the meter arrays.

    They are sized for the longest window, so that a growing history does not move their bounds.
    """
    days = max(LONGEST_WINDOW_DAYS, settings.recent_days)
    # Beside its values, a row has a meter and a time.
    rows = _window_rows(store, days) * (max(channels, 1) + 2) / 3
    most = min(settings.batch_rows, max(MOST_FLEET_SHARE * rows.sum(), SMALL_BATCH_ROWS))
    return _halved(store, rows / most, BATCH_AREAS, rotates(store, span, settings))


def totals_batches(store: Store, span: Span, settings: Settings) -> list[range]:
    """Ranges of slots for the steps that need only each area's totals and load."""
    areas, meters = (np.bincount(t["slot"], minlength=SLOTS) for t in (store.areas, store.meters))
    load_rows = _window_rows(store, LOAD_DAYS) * areas / meters.clip(1)
    shares = 2 * load_rows / settings.batch_rows  # A row of load is twice as wide as a reading.
    return _halved(store, shares, TOTALS_BATCH_AREAS, rotates(store, span, settings))


def _halved(store: Store, shares: Floats, most_areas: int, by_turn: bool) -> list[range]:
    """The slots, halved until small enough. `shares` is how much of a batch each one fills."""
    filled, widest = np.r_[0, np.cumsum(shares)], SLOTS // TURN_DAYS if by_turn else SLOTS
    areas = np.r_[0, np.cumsum(np.bincount(store.areas["slot"], minlength=SLOTS))]

    def halved(start: int, stop: int) -> Iterator[range]:
        size, count, width = filled[stop] - filled[start], areas[stop] - areas[start], stop - start
        if width > 1 and (size > 1 or count > most_areas or width > widest):
            yield from halved(start, start + width // 2)
            yield from halved(start + width // 2, stop)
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
