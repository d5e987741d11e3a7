"""Which days are worked, with China's make-up working days and the moving Spring Festival."""

from dataclasses import dataclass
from datetime import date, timedelta
from functools import cache, lru_cache

import holidays
import numpy as np

from taiqu.core.arrays import Dates, Floats, Ints, Mask
from taiqu.core.messages import InputError, Message

LUNAR_COUNTRIES = frozenset({"CN", "HK", "MO", "TW"})


@dataclass(frozen=True)
class Span:
    """Whole days, from `first` to `last` inclusive."""

    first: date
    last: date

    def __len__(self) -> int:
        return max((self.last - self.first).days + 1, 0)

    @property
    def dates(self) -> Dates:
        return np.datetime64(self.first, "D") + np.arange(len(self))

    def widened(self, before_days: int, after_days: int) -> "Span":
        return Span(self.first - timedelta(before_days), self.last + timedelta(after_days))

    def __and__(self, other: "Span") -> "Span":
        return Span(max(self.first, other.first), min(self.last, other.last))


@dataclass(frozen=True, eq=False)
class Days:
    """One value per day of `span`. Shared between callers: never write to these arrays."""

    calendar: "Calendar"
    span: Span
    dates: Dates
    weekday: Ints  # Monday is 0.
    working: Mask  # True on make-up working days too.
    holiday: Mask
    from_festival_days: Floats  # From the nearest lunar New Year; NaN where it is not kept.

    def __len__(self) -> int:
        return len(self.dates)

    def index(self, span: Span) -> slice:
        """Where the days of `span` lie in these arrays."""
        start = max((span.first - self.span.first).days, 0)
        return slice(start, start + len(span & self.span))


@dataclass(frozen=True)
class Calendar:
    """A country's calendar (weekends only without one), with the user's own days on top."""

    country: str | None = None
    holidays: tuple[date, ...] = ()
    working_days: tuple[date, ...] = ()

    def days(self, span: Span) -> Days:
        return _days(self, span)

    def notes(self, span: Span) -> list[Message]:
        """What the summary says of this calendar."""
        if self.country is None:
            return [Message("core.calendar_weekends")]
        notes = [Message("core.calendar_country", country=self.country)]
        year = span.last.year
        known = _official(self.country, year).weekend_workdays | set(self.working_days)
        if self.country == "CN" and not any(day.year == year for day in known):
            notes.append(Message("core.calendar_unknown_year", year=year))
        return notes


@cache
def _official(country: str, year: int) -> holidays.HolidayBase:
    try:
        # A year's make-up days may be announced with the next year's holidays.
        return holidays.country_holidays(country, years=(year, year + 1))
    except NotImplementedError as error:
        raise InputError(Message("core.unknown_country", country=country)) from error


@cache
def _spring_festival(year: int) -> date:
    """The lunar New Year; its mean date for a year that the calendar does not reach."""
    official = holidays.country_holidays("CN", years=year, language="zh_CN", observed=False)
    return min(official.get_named("春节", lookup="exact"), default=date(year, 2, 5))


@lru_cache(maxsize=256)
def _days(calendar: Calendar, span: Span) -> Days:
    dates, country = span.dates, calendar.country
    weekday = (dates.astype(np.int64) + 3) % 7
    holiday, working = np.zeros(len(dates), bool), weekday < 5
    if country:
        each = [(day, _official(country, day.year)) for day in dates.tolist()]
        holiday = np.array([day in official for day, official in each], bool)
        working = np.array([official.is_working_day(day) for day, official in each], bool)
    off = np.isin(dates, np.array(calendar.holidays, "datetime64[D]"))
    on = np.isin(dates, np.array(calendar.working_days, "datetime64[D]"))
    from_festival = np.full(len(dates), np.nan)
    if country in LUNAR_COUNTRIES and len(dates):
        years = range(span.first.year, span.last.year + 2)
        festivals = np.array([_spring_festival(year) for year in years], "datetime64[D]")
        apart = (dates[:, None] - festivals).astype(float)
        from_festival = apart[np.arange(len(dates)), np.abs(apart).argmin(axis=1)]
    working, holiday = (working | on) & ~off, (holiday | off) & ~on
    return Days(calendar, span, dates, weekday, working, holiday, from_festival)
