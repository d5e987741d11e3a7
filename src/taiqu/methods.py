"""Fit and apply any method in memory, with no files and no results folder.

Each class takes a built-in method's name or your own object, and `predict` returns the table that
the verb of the same job would write. docs/methods.md shows how to write a method.
"""

from collections.abc import Iterable, Mapping
from datetime import date, timedelta
from typing import Any, ClassVar, Self, TypeAlias

import polars as pl

from taiqu.core.area import Area
from taiqu.core.calendar import Calendar, Span
from taiqu.core.messages import InputError, Message
from taiqu.core.method import Estimator, Method, Registry
from taiqu.core.months import last_whole_month, months_to_forecast
from taiqu.core.settings import Settings, validated
from taiqu.core.tables import CHANNELS, SCHEMAS, TEXT, WHEN, Tables, agreed
from taiqu.engine.results.outward import IDS_AS_TEXT, RECORD, outward, worded
from taiqu.jobs.classify.tables import classified_tables, day_curves
from taiqu.jobs.forecast import methods as forecast
from taiqu.jobs.forecast.history import HistoryBuilder, LoadHistory
from taiqu.jobs.forecast.step import CURVES
from taiqu.jobs.loss.balance.totals import loss_tables
from taiqu.jobs.loss.diagnosis import DailyBalance, Finding, diagnose
from taiqu.jobs.loss.network.audit import Audit, audit
from taiqu.jobs.outlook import methods as outlook
from taiqu.jobs.outlook.cases import AreaMonths, training_cases
from taiqu.jobs.outlook.table import outlook_table
from taiqu.jobs.relate.table import relations_table
from taiqu.jobs.repair import methods as repair
from taiqu.jobs.repair.gaps import training_panels
from taiqu.jobs.repair.panel import Panel
from taiqu.jobs.repair.table import repaired_tables
from taiqu.jobs.supply import methods as supply
from taiqu.jobs.supply.history import SupplyHistory, histories
from taiqu.jobs.supply.tables import supply_tables
from taiqu.quality import area_from_frames, areas_from_frames
from taiqu.quality.frames import plain_tables

__all__ = [
    "Area",
    "AreaMonths",
    "Audit",
    "DailyBalance",
    "Finding",
    "LoadForecaster",
    "LoadHistory",
    "LossForecaster",
    "Panel",
    "Repairer",
    "SupplyForecaster",
    "SupplyHistory",
    "area_from_frames",
    "areas_from_frames",
    "audit",
    "classify_days",
    "diagnose",
    "relations",
]

Areas: TypeAlias = Area | Iterable[Area] | Mapping[str, Area]
Keys: TypeAlias = Mapping[str, Any] | None  # Of the settings file.


class _InMemory:
    registry: ClassVar[Registry[Any, Any, Any]]

    def __init__(self, method: str | Estimator = "auto", *, settings: Keys = None) -> None:
        self.settings = validated({**(settings or {}), "method": {self.registry.job: method}})
        self.registry.create(self.settings)  # Refuses an unknown method at once.
        self._method: Method[Any, Any, Any] | None = None

    def _fit(self, sample: Any) -> Self:
        self._method = self.registry.create(self.settings).fit(sample)
        return self

    @property
    def _fitted(self) -> Method[Any, Any, Any]:
        if self._method is None:
            raise InputError(Message("method.not_fitted"))
        return self._method


class Repairer(_InMemory):
    """Fills gaps in power, current and voltage.

    Parameters
    ----------
    method
        A name, such as `auto`, `knn` or `linear`, or your own object. Its `predict` takes a `Panel`
        and returns an array like `panel.values`. Like those of `auto`, its estimates of power are
        then made to agree with the registers and the head meter.
    settings
        Keys of the settings file, such as `{"seed": 1, "repair": {"longest_gap_days": 3}}`.

    Examples
    --------
    >>> from datetime import datetime
    >>> import polars as pl
    >>> times = [datetime(2025, 5, 13, hour) for hour in range(24)]
    >>> area = area_from_frames(pl.DataFrame({"time": times, "kw": [40, None, 44] * 8}))
    >>> repaired = Repairer("linear").fit(area).predict(area)
    >>> repaired.select("kw", "kw_source", "kw_method").head(2).rows()
    [(40.0, 'measured', None), (42.0, 'estimated', 'linear')]
    """

    registry = repair.METHODS

    def fit(self, areas: Areas) -> Self:
        """Learns from these areas, by hiding some of their readings. About eight are enough."""
        return self._fit(training_panels(_listed(areas), self.settings))

    def predict(self, areas: Areas) -> pl.DataFrame:
        """The `repaired` table: a row per meter and interval, in kW, kvar, V and A."""
        areas = _listed(areas)
        given = {curves.channel for area in areas for curves in area.curves}
        channels = [channel for channel in CHANNELS if channel in given]
        parts = [
            next(repaired_tables([a], self._fitted, [a.days.span], channels))[0] for a in areas
        ]
        table = pl.concat(part.with_columns(IDS_AS_TEXT) for part in parts)
        return _published(table, areas[0].timezone, self.settings)


class LoadForecaster(_InMemory):
    """Forecasts each area's load for the days after its last whole day of readings.

    Parameters
    ----------
    method
        A name, such as `auto` or `diff-rbf`, a scikit-learn regressor, or your own object. Its
        `predict` takes a `LoadHistory` and returns kW as [day to forecast, interval of the day].
    days
        How many days to forecast, from 1 to 14.
    settings
        Keys of the settings file, such as `{"as_of": "2025-05-13"}`. The calendar is the areas'.

    Examples
    --------
    >>> from datetime import datetime
    >>> import polars as pl
    >>> from sklearn.linear_model import Ridge
    >>> times = pl.datetime_range(datetime(2025, 5, 1), datetime(2025, 5, 28, 23), "1h", eager=True)
    >>> area = area_from_frames(pl.DataFrame({"time": times, "kw": 30 + times.dt.hour()}))
    >>> table = LoadForecaster(Ridge(), days=2).fit(area).predict(area)
    >>> len(table), str(table["time"][18]), round(table["kw"][18])
    (48, '2025-05-29 18:00:00', 48)
    """

    registry = forecast.METHODS

    def __init__(
        self, method: str | Estimator = "auto", *, days: int = 1, settings: Keys = None
    ) -> None:
        super().__init__(method, settings={"days": days, **(settings or {})})

    def fit(self, areas: Areas) -> Self:
        """Learns what these areas have in common."""
        return self._fit([history for _, history in self._histories(_listed(areas))])

    def predict(self, areas: Areas) -> pl.DataFrame:
        """The `forecast` table, in kW. An area with no load has no rows."""
        areas, parts = _listed(areas), [pl.DataFrame(schema=CURVES)]
        for area, history in self._histories(areas):
            grid = history.wanted_grid(area.timezone)
            low, kw, high = grid.from_days(forecast.bounded_forecast(self._fitted, history).kw)
            columns = (history.area, grid.times, kw, low, high)
            parts.append(pl.DataFrame(dict(zip(CURVES, columns, strict=True)), CURVES))
        return _published(pl.concat(parts), areas[0].timezone, self.settings)

    def _histories(self, areas: list[Area]) -> Iterable[tuple[Area, LoadHistory]]:
        for area in (area for area in areas if area.curves):
            hours = area.grid(60)
            whole_days = (hours.times[hours.edges[1:] - 1] <= area.last_time).sum()
            first = area.days.span.first
            last = self.settings.as_of or first + timedelta(int(whole_days) - 1)
            back = timedelta(self.settings.forecast.history_days - 1)
            if known := Span(max(first, last - back), last):
                builder = HistoryBuilder(
                    known, self.settings.days, area.days.calendar, area.timezone
                )
                if history := builder.from_area(area):
                    yield area, history


class SupplyForecaster(_InMemory):
    """Forecasts each area's supply for the month under way, if there is one, and those after it.

    `fit` and `predict` take polars or pandas frames of the tables `monthly`, `daily` and
    `weather`, in any order. Each is recognised by its columns.

    Parameters
    ----------
    method
        A name, such as `auto` or `last-year`, or your own object. Its `predict` takes a
        `SupplyHistory` and returns the kWh of each month to forecast.
    months
        How many months to forecast after the one under way, from 1 to 24.
    settings
        Keys of the settings file, such as `{"country": "CN"}`.

    Examples
    --------
    >>> from datetime import date
    >>> import polars as pl
    >>> months = pl.date_range(date(2024, 1, 1), date(2025, 6, 1), "1mo", eager=True)
    >>> kwh = 1000.0 * months.dt.days_in_month()
    >>> monthly = pl.DataFrame({"area": "north", "month": months, "supply_kwh": kwh})
    >>> table = SupplyForecaster("last-year").fit(monthly).predict(monthly)
    >>> table.select("area", "month", "supply_kwh").rows()
    [('north', datetime.date(2025, 7, 1), 31000.0)]
    """

    registry = supply.METHODS

    def __init__(
        self, method: str | Estimator = "auto", *, months: int = 1, settings: Keys = None
    ) -> None:
        super().__init__(method, settings={"months": months, **(settings or {})})

    def fit(self, *frames: Any) -> Self:
        """Learns what these areas have in common."""
        stale_months = self.settings.supply.stale_months
        return self._fit([h for h in self._histories(frames) if not h.is_stale(stale_months)])

    def predict(self, *frames: Any) -> pl.DataFrame:
        """The `supply` table, in kWh."""
        tables = supply_tables(self._histories(frames), self._fitted)
        return _published(tables["supply"], None, self.settings)

    def _histories(self, frames: tuple[Any, ...]) -> list[SupplyHistory]:
        tables, last_day, calendar, timezone = _totals(frames, self.settings)
        last_month = last_whole_month(last_day)
        ahead = len(
            months_to_forecast(last_month, self.settings.as_of or last_day, self.settings.months)
        )
        return list(histories(tables, last_month, ahead, calendar, timezone))


class LossForecaster(_InMemory):
    """Predicts each area's loss rate and class for the month under way, if any, and the next.

    `fit` and `predict` take polars or pandas frames of the tables `monthly`, `daily` and `areas`,
    in any order. Each is recognised by its columns.

    Parameters
    ----------
    method
        A name, such as `auto` or `gan-bp`, or your own object. Its `predict` takes `AreaMonths` and
        returns a loss rate for each case, as a fraction.
    settings
        Keys of the settings file, such as `{"loss": {"high_above": 0.07}}`.

    Examples
    --------
    >>> from datetime import date
    >>> import polars as pl
    >>> months = pl.date_range(date(2025, 1, 1), date(2025, 6, 1), "1mo", eager=True)
    >>> monthly = pl.DataFrame({"area": "a", "month": months, "supply_kwh": 900, "sales_kwh": 792})
    >>> table = LossForecaster().fit(monthly).predict(monthly)
    >>> table.select("month", pl.col("loss_rate").round(2), "loss_class").rows()
    [(datetime.date(2025, 7, 1), 0.12, 'high')]
    """

    registry = outlook.METHODS

    def fit(self, *frames: Any) -> Self:
        """Learns from these areas' last 24 months."""
        tables, last_day = self._balanced(frames)
        return self._fit(training_cases(tables, last_whole_month(last_day), self.settings))

    def predict(self, *frames: Any) -> pl.DataFrame:
        """The `outlook` table. Rates and chances are fractions."""
        tables, last_day = self._balanced(frames)
        months = months_to_forecast(last_whole_month(last_day), self.settings.as_of or last_day)
        return _published(
            outlook_table(tables, self._fitted, months, last_day), None, self.settings
        )

    def _balanced(self, frames: tuple[Any, ...]) -> tuple[Tables, date]:
        tables, last_day, *_ = _totals(frames, self.settings)
        return tables | loss_tables(tables, self.settings.loss), last_day


def relations(areas: Areas, *, settings: Keys = None) -> pl.DataFrame:
    """The `relations` table: what goes with each area's load and voltage, the strongest first.

    Parameters
    ----------
    areas
        One `Area` or several.
    settings
        Keys of the settings file, such as `{"forecast": {"grey_resolution": 0.3}}`.

    Examples
    --------
    >>> from datetime import datetime
    >>> import polars as pl
    >>> times = pl.datetime_range(datetime(2025, 7, 1), datetime(2025, 7, 3, 23), "1h", eager=True)
    >>> weather = pl.DataFrame({"time": times, "temp_c": 20 + times.dt.hour() / 2})
    >>> area = area_from_frames(weather.select("time", kw=3 * pl.col("temp_c")), weather=weather)
    >>> relations(area).select("target", "driver", pl.col("pearson").round(2)).rows()
    [('kw', 'temp_c', 0.96)]
    """
    return relations_table(_listed(areas), validated(settings or {}).forecast.grey_resolution)


def classify_days(areas: Areas, *, settings: Keys = None) -> pl.DataFrame:
    """The `classified` table: which area of its office each day's load curve looks like.

    Parameters
    ----------
    areas
        The areas to tell apart. Their first block of days is only learnt from.
    settings
        Keys of the settings file, such as `{"forecast": {"classify_block_days": 5}}`.

    Examples
    --------
    >>> from datetime import datetime
    >>> import polars as pl
    >>> times = pl.datetime_range(datetime(2025, 7, 1), datetime(2025, 7, 8, 23), "1h", eager=True)
    >>> homes = pl.DataFrame({"area": "homes", "time": times, "kw": 30 + times.dt.hour()})
    >>> mill = pl.DataFrame({"area": "mill", "time": times, "kw": 60 - times.dt.hour()})
    >>> table = classify_days(areas_from_frames(pl.concat([homes, mill])))
    >>> table.select("area", "predicted_area").rows()
    [('homes', 'homes'), ('mill', 'mill')]
    """
    areas = _listed(areas)
    spans = [area.days.span for area in areas]
    span = Span(min(each.first for each in spans), max(each.last for each in spans))
    offices = pl.LazyFrame(
        [(area.id, area.office) for area in areas], {"area": TEXT, "office": TEXT}, orient="row"
    )
    curves, days = day_curves(areas, (), span).lazy(), areas[0].days.calendar.days(span)
    return classified_tables(curves, offices, days, validated(settings or {}))[0].fill_nan(None)


def _listed(areas: Areas) -> list[Area]:
    given = areas.values() if isinstance(areas, Mapping) else areas
    listed = list(given) if isinstance(given, Iterable) else [given]
    if not listed or not all(isinstance(area, Area) for area in listed):
        raise InputError(Message("method.not_an_area", got=type(areas).__name__))
    return listed


def _totals(
    frames: tuple[Any, ...], settings: Settings
) -> tuple[Tables, date, Calendar, str | None]:
    """The plain tables up to `as_of`, with every area listed; their last day, calendar and zone."""
    if not all(hasattr(frame, "columns") for frame in frames):
        raise InputError(Message("method.no_totals"))
    tables, settings, timezone = plain_tables(frames, settings)
    ends = []
    for name in ("daily", "monthly"):
        when, values = pl.col(WHEN[name]), pl.exclude("area", WHEN[name])
        end = when.dt.month_end() if name == "monthly" else when
        rows = tables[name].select(*SCHEMAS[name]).filter(end <= (settings.as_of or date.max))
        # As in a run, rows for one date that disagree count as unknown.
        tables[name] = rows.group_by("area", when).agg(agreed(values)).sort("area", when)
        ends.append(
            tables[name].filter(pl.any_horizontal(values.is_not_null())).select(end.max()).item()
        )
    if not any(ends):
        raise InputError(Message("method.no_totals"))
    ids = pl.concat(tables[name].select("area") for name in ("areas", "daily", "monthly")).unique()
    tables["areas"] = ids.join(tables["areas"].unique("area", keep="last"), "area", "left").sort(
        "area"
    )
    country = settings.country and settings.country.upper()
    calendar = Calendar(country, settings.holidays, settings.working_days)
    return tables, max(filter(None, ends)), calendar, timezone


def _published(table: pl.DataFrame, timezone: str | None, settings: Settings) -> pl.DataFrame:
    return worded(outward(table, timezone), settings.lang).drop(pl.selectors.ends_with(RECORD))
