"""Areas from frames in memory, for calling a method without a run or a results folder."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import timedelta
from typing import Any

import polars as pl

from taiqu.core.area import NO_AREA, ONLY_AREA, Area
from taiqu.core.calendar import Calendar, Span
from taiqu.core.grid import local_clock
from taiqu.core.messages import InputError, Message
from taiqu.core.questions import QuestionError
from taiqu.core.settings import Settings, validated
from taiqu.core.tables import DATE, SCHEMAS, TIME, Tables, conform
from taiqu.quality import conventions
from taiqu.quality.assemble import area_builders
from taiqu.quality.clean import clean
from taiqu.quality.conventions.heads import head_question
from taiqu.quality.limits.weather import impossible_weather
from taiqu.readers import read_frame

AREA, METER = pl.col("area"), pl.col("meter")
METERED = ("readings", "registers")


def area_from_frames(
    readings: Any = None,
    meters: Any = None,
    registers: Any = None,
    weather: Any = None,
    *,
    capacity_kva: float | None = None,
    settings: Settings | Mapping[str, Any] | None = None,
) -> Area:
    """One transformer area as meters × time arrays, cleaned as a run would clean it.

    Sentinels and impossible values become gaps, curves are put on the primary side, and registers
    become energy. Nothing is filled. The area covers every day that the frames do.

    Parameters
    ----------
    readings
        A polars or pandas frame with `time`, optionally `meter`, and channels such as `kw`,
        `kvar`, `volts` or `amps`. Without `meter` it is the head meter's curve. Any layout that
        the command reads will do, here and below.
    meters
        `meter`, `role` (`head`, `customer` or `generator`), and optionally `multiplier`, `phase`,
        `installed` and `removed`. A meter that is not listed is a customer.
    registers
        `meter`, `time`, `import_kwh` and optionally `export_kwh`, before the multiplier.
    weather
        `time`, `temp_c` and any other numbers. Rows past the last reading are the forecast.
    capacity_kva
        The transformer's rating, which bounds the power that is believed.
    settings
        Keys of the settings file, such as `{"country": "CN", "timezone": "Asia/Shanghai"}`.

    Raises
    ------
    InputError
        If the frames cannot be read, hold several areas, or leave a question open.

    Examples
    --------
    >>> from datetime import datetime
    >>> import polars as pl
    >>> times = [datetime(2025, 5, 13, hour) for hour in range(24)]
    >>> area = area_from_frames(pl.DataFrame({"time": times, "kw": [40, -9999, 42] * 8}))
    >>> (power,) = area.power()
    >>> power.grid.step_minutes, power.values[0, :3].tolist()
    (60, [40.0, nan, 42.0])
    """
    tables, settings, timezone = plain_tables((readings, meters, registers, weather), settings)
    count = tables["meters"].remove(AREA == NO_AREA)["area"].n_unique()
    if count != 1:
        raise InputError(Message("problem.not_one_area", count=count))
    if capacity_kva is not None:
        tables["areas"] = tables["meters"][:1].select("area", capacity_kva=float(capacity_kva))
    (area,) = _areas(tables, settings, timezone).values()
    return area


def areas_from_frames(
    readings: Any = None,
    meters: Any = None,
    registers: Any = None,
    weather: Any = None,
    *,
    areas: Any = None,
    settings: Settings | Mapping[str, Any] | None = None,
) -> dict[str, Area]:
    """Several areas by id, all over the same days. A meter of no known area is left out.

    Parameters
    ----------
    readings, meters, registers, weather, settings
        As for `area_from_frames`, with an `area` column in `meters` or in the readings.
    areas
        `area`, and optionally `capacity_kva` and `office`.

    Examples
    --------
    >>> import polars as pl
    >>> days = pl.DataFrame({
    ...     "area": ["north", "north", "south", "south"],
    ...     "time": ["2025-05-13", "2025-05-14"] * 2,
    ...     "import_kwh": [1000, 1480, 500, 740],
    ... })
    >>> areas_from_frames(registers=days)["south"].imported.daily_kwh.tolist()
    [[240.0]]
    """
    return _areas(*plain_tables((readings, meters, registers, weather, areas), settings))


def plain_tables(
    frames: Iterable[Any], options: Settings | Mapping[str, Any] | None
) -> tuple[Tables, Settings, str | None]:
    """The plain tables, with each meter's rows under its `series`; the settings; the zone."""
    settings = options if isinstance(options, Settings) else validated(options or {})
    parts: dict[str, list[pl.DataFrame]] = defaultdict(lambda: [pl.DataFrame()])
    timezone, chinese = settings.timezone, False
    for frame in (frame for frame in frames if frame is not None):
        for piece in read_frame(frame, ONLY_AREA, settings):
            timezone = getattr(piece.frame.schema.get("time"), "time_zone", None) or timezone
            chinese |= piece.chinese
            plain = pl.col(pl.Datetime).cast(TIME), pl.col(pl.Categorical).cast(pl.String)
            parts[piece.table].append(piece.frame.with_columns(plain))
    if chinese and not settings.country:
        settings = settings.model_copy(update={"country": "CN"})
    given = {name: pl.concat(parts[name], how="diagonal_relaxed") for name in SCHEMAS}
    tables = {name: conform(rows, SCHEMAS[name]) for name, rows in given.items()}
    if not {"multiplier", "ct", "pt"} & set(given["meters"].columns):
        tables["meters"] = tables["meters"].with_columns(multiplier=1.0)
    weather = tables["weather"]
    tables["weather"] = weather.with_columns(
        weather[bad.name].set(bad, None) for bad in impossible_weather(weather)
    )
    return _with_series(tables), settings, timezone


def _with_series(tables: Tables) -> Tables:
    """Every meter gets a line in `meters`, and its rows that line's `series`."""
    lines = conform(tables["meters"], {"valid_from": DATE}).with_columns(
        multiplier=pl.coalesce("multiplier", pl.col("ct") * pl.col("pt").fill_null(1.0)),
        installed=pl.coalesce("valid_from", "installed"),
    )
    heads = lines.filter(role="head").select(AREA.fill_null(ONLY_AREA), head="meter")
    rows = {
        name: tables[name]
        .join(heads.unique("area", keep="last"), on="area", how="left", maintain_order="left")
        .with_columns(meter=pl.coalesce("meter", "head", "area"))
        .drop("head")
        for name in METERED
    }
    seen = pl.concat(each.select("area", "meter").unique() for each in rows.values()).unique()
    unlisted = seen.join(lines, on="meter", how="anti").with_columns(multiplier=1.0)
    homes = seen.group_by("meter").agg(home=pl.max("area"))
    lines = pl.concat([lines, unlisted], how="diagonal").join(homes, on="meter", how="left")
    area = pl.coalesce("area", "home")
    no_area = pl.when(area.count() > 0).then(pl.lit(NO_AREA)).otherwise(pl.lit(ONLY_AREA))
    next_line = pl.col("installed").shift(-1).over("meter")
    lines = lines.sort("meter", "installed").with_columns(
        area.fill_null(no_area),
        pl.col("role").fill_null(pl.when(AREA == METER).then(pl.lit("head"))),
        removed=pl.min_horizontal("removed", next_line),
    )
    lines = lines.with_columns(series=pl.struct("area", "meter").hash()).drop("home")
    owners = lines.select("meter", "series", home="area").unique()
    # Areas may reuse each other's meter numbers.
    elsewhere = AREA.ne(pl.col("home")) & (pl.col("home").n_unique().over("meter") > 1)
    for name, each in rows.items():
        each = each.join(owners, on="meter", maintain_order="left").remove(elsewhere)
        rows[name] = each.drop("area", "meter", "home")
    return tables | rows | {"meters": lines}


def _areas(tables: Tables, settings: Settings, timezone: str | None) -> dict[str, Area]:
    roles_given = tables["meters"]["role"].count() > 0
    tables["meters"] = tables["meters"].with_columns(pl.col("role").fill_null("customer"))
    settled = conventions.settle(tables, settings, timezone)
    if settled.questions:
        raise QuestionError(*settled.questions)
    settings = settled.settings
    tables = conventions.apply(tables, settings, timezone)
    span, country = _span(tables, settings, timezone), settings.country
    days = Calendar(country and country.upper(), settings.holidays, settings.working_days).days(
        span
    )
    day = local_clock(pl.col("time"), timezone).dt.date()
    tables["readings"] = tables["readings"].filter(day.is_between(span.first, span.last))
    areas = {
        area: clean(build(), settings.check, settings.sentinels)
        for area, build in area_builders(tables, days, timezone)
        if area != NO_AREA
    }
    if not roles_given and (question := head_question(list(areas.values()), roles_given)):
        raise QuestionError(replace(question, choices=()))  # Here the answer is a meters frame.
    return areas


def _span(tables: Tables, settings: Settings, timezone: str | None) -> Span:
    clock, ends = local_clock(pl.col("time"), timezone), []
    # A register read near midnight ends one day and starts the next.
    for name, margin in (("readings", timedelta(0)), ("registers", timedelta(hours=12))):
        if len(rows := tables[name]):
            ends.append(rows.select(first=clock.min() + margin, last=clock.max() - margin).row(0))
    if not ends:
        raise InputError(Message("fleet.no_data"))
    span = Span(min(first for first, _ in ends).date(), max(last for _, last in ends).date())
    return replace(span, last=min(span.last, settings.as_of or span.last))
