"""What every supply method is given, as arrays over whole months, and what it gives back."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property, lru_cache
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from taiqu.core.arrays import Dates, Floats, Ints, Mask
from taiqu.core.calendar import Calendar, Days, Span
from taiqu.core.method import Method
from taiqu.core.months import months_after
from taiqu.core.step import weather_by_area
from taiqu.core.tables import SCHEMAS, Tables, conform
from taiqu.core.weather import Weather
from taiqu.jobs.load import DAILY

WINDOW_MONTHS = 48  # Methods learn from these; older months are only split into days.


@dataclass(frozen=True, eq=False)
class MonthTimeline:
    """Whole months: at least `WINDOW_MONTHS` of the past, then those to forecast."""

    days: Days
    months: Dates  # First days.
    edges: Ints  # Month m is `edges[m]:edges[m + 1]`.
    month: Ints  # Each day's month.
    origin: int  # The first month to forecast.

    @property
    def window(self) -> slice:
        """The past days that methods learn from."""
        return slice(int(self.edges[self.origin - WINDOW_MONTHS]), int(self.edges[self.origin]))

    def monthly_sum(self, values: Floats | Mask) -> Floats:
        """[day, ...] summed to [month, ...]."""
        return np.add.reduceat(values, self.edges[:-1], dtype=np.float64)


@lru_cache(maxsize=32)
def timeline_of(calendar: Calendar, last_month: date, back: int, ahead: int) -> MonthTimeline:
    starts = (np.datetime64(last_month, "M") + np.arange(1 - back, ahead + 2)).astype("M8[D]")
    edges = (starts - starts[0]).astype(int)
    days = calendar.days(Span(starts[0].item(), (starts[-1] - 1).item()))
    return MonthTimeline(
        days, starts[:-1], edges, np.repeat(np.arange(back + ahead), np.diff(edges)), back
    )


@dataclass(frozen=True, eq=False)
class SupplyHistory:
    """One area's supply over whole months, and then the months to forecast. NaN is unknown.

    Attributes
    ----------
    area
        The area's id.
    totals_kwh : [month]
        Each month's given total, or else the sum of its days where all are known.
    ahead_months
        How many of the last months are to be forecast. At least 48 come before them.
    timeline
        `timeline.months` are the months' first days, and `timeline.days` is the calendar.
    day_kwh, estimated : [day]
        Each day's supply, and whether it holds a filled gap.
    month_kwh : [month]
        The totals that were given.
    temp_c, rain_mm : [day]
        The day's mean temperature and its rain.
    """

    area: str
    timeline: MonthTimeline
    day_kwh: Floats
    estimated: Mask
    month_kwh: Floats
    temp_c: Floats
    rain_mm: Floats

    @cached_property
    def unknown_days(self) -> Floats:
        """How many each month has."""
        return self.timeline.monthly_sum(np.isnan(self.day_kwh))

    @cached_property
    def known_kwh(self) -> Floats:
        """The sum of each month's known days."""
        return self.timeline.monthly_sum(np.nan_to_num(self.day_kwh))

    @property
    def totals_kwh(self) -> Floats:
        summed = self.timeline.monthly_sum(self.day_kwh)
        return np.where(np.isnan(self.month_kwh), summed, self.month_kwh)

    @cached_property
    def seen_months(self) -> Ints:
        """The months with any figure."""
        some_days = self.unknown_days < np.diff(self.timeline.edges)
        return np.flatnonzero(some_days | ~np.isnan(self.month_kwh))

    @property
    def ahead_months(self) -> int:
        return len(self.timeline.months) - self.timeline.origin

    def earlier(self, months: int) -> "SupplyHistory":
        """As it stood so many months before, but for the weather, which is kept.

        Filled days of its last month are left out too, as filling draws on the days after.
        """
        now = self.timeline
        last_month = months_after(now.months[now.origin - 1].item(), -months)
        then = timeline_of(now.days.calendar, last_month, now.origin, self.ahead_months)
        days = int((now.months[0] - then.months[0]).astype(int))

        def moved(values: Floats, by: int, length: int) -> Floats:
            return np.r_[np.full(by, np.nan), values][:length]

        unknown = (now.month >= now.origin - months) | (
            self.estimated & (now.month == now.origin - months - 1)
        )
        day_kwh, estimated, temp_c, rain_mm = (
            moved(values, days, len(then.days))
            for values in (
                np.where(unknown, np.nan, self.day_kwh),
                self.estimated * 1.0,
                self.temp_c,
                self.rain_mm,
            )
        )
        month_kwh = moved(self.month_kwh, months, len(then.months))
        month_kwh[then.origin :] = np.nan
        return SupplyHistory(self.area, then, day_kwh, estimated == 1, month_kwh, temp_c, rain_mm)

    def is_stale(self, months: int) -> bool:
        return not (self.seen_months >= self.timeline.origin - months).any()


@dataclass(frozen=True, eq=False)
class SupplyForecast:
    day_kwh: Floats  # An estimate for every day of the timeline, known or not.
    low_kwh: Floats  # P10 of the sum of each coming month's unknown days.
    high_kwh: Floats
    fallback: str | None = None  # The method that stood in, where the history was too short.


SupplyMethod: TypeAlias = Method[Sequence[SupplyHistory], SupplyHistory, SupplyForecast]


def histories(
    tables: Tables, last_month: date, ahead: int, calendar: Calendar, timezone: str | None
) -> Iterator[SupplyHistory]:
    """One for each of `areas`, from `weather` and any of `daily`, `load_daily` and `monthly`.

    Totals after `last_month` are left out; days are kept.
    """
    days = _by_area(_known_days(tables), "date", "supply_kwh", "estimated")
    monthly = tables.get("monthly", pl.DataFrame(schema=SCHEMAS["monthly"]))
    monthly = monthly.filter(pl.col("supply_kwh").is_finite(), pl.col("month") <= last_month)
    months = _by_area(monthly, "month", "supply_kwh")
    last, nothing = np.datetime64(last_month, "M"), np.array([], "M8[D]")
    weathers, no_weather = weather_by_area(tables["weather"]), Weather()
    climates: dict[object, tuple[Floats, Floats]] = {}
    for area in tables["areas"]["area"]:
        dates, kwh, guessed = days.get(area, (nothing, np.array([]), np.array([], bool)))
        starts, totals = months.get(area, (nothing, np.array([])))
        first = min([last, *dates[:1].astype("M8[M]"), *starts[:1].astype("M8[M]")])
        # In whole years, so that many areas share a timeline whatever their batch.
        back = max(WINDOW_MONTHS, 12 * (int((last - first).astype(int)) // 12 + 1))
        timeline = timeline_of(calendar, last_month, back, ahead)
        span, weather = timeline.days.span, weathers.get(area) or weathers.get(None) or no_weather
        if (key := (weather, timeline)) not in climates:
            temp_c, rain_mm = (weather.daily(n, span, timezone) for n in ("temp_c", "rain_mm"))
            climates[key] = temp_c, rain_mm
        day_kwh, estimated = np.full(len(span), np.nan), np.zeros(len(span), bool)
        at = (dates - timeline.months[0]).astype(int)
        inside = at < len(span)
        day_kwh[at[inside]], estimated[at[inside]] = kwh[inside], guessed[inside]
        month_kwh = np.full(len(timeline.months), np.nan)
        month_kwh[np.searchsorted(timeline.months, starts, "right") - 1] = totals
        yield SupplyHistory(area, timeline, day_kwh, estimated, month_kwh, *climates[key])


def _known_days(tables: Tables) -> pl.DataFrame:
    """Given daily totals come before those worked out from meters. A copied day is unknown."""
    given, metered = (
        conform(tables.get(name, pl.DataFrame()), DAILY).select(*DAILY).remove("copied")
        for name in ("daily", "load_daily")
    )
    rows = pl.concat([given, metered]).filter(pl.col("supply_kwh").is_finite())
    if len(given) and len(metered):
        rows = rows.unique(["area", "date"], keep="first", maintain_order=True)
    return rows.with_columns(pl.col("estimated").fill_null(False))


def _by_area(table: pl.DataFrame, *names: str) -> dict[str, tuple[Any, ...]]:
    """Each area's columns, in the order of the first."""
    table = table.sort("area", names[0])
    areas = table["area"].rle().struct.unnest()
    cuts = areas["len"].cum_sum().to_numpy()
    parts = (np.split(table[name].to_numpy(), cuts)[:-1] for name in names)
    return dict(zip(areas["value"], zip(*parts, strict=True), strict=True))
