"""Rows that each cover a day, a month or a billing period: when it is, and each meter's energy."""

from collections.abc import Iterator, Sequence

import polars as pl

from taiqu.readers.headers.column import Column
from taiqu.readers.headers.glossary import ENERGIES, key_of
from taiqu.readers.layouts import values as shared
from taiqu.readers.layouts.estimates import Estimates
from taiqu.readers.piece import PERIOD_DAYS, PERIOD_KWH, SECONDARY, Piece
from taiqu.readers.table.rows import Table
from taiqu.readers.table.timeline import Timeline
from taiqu.readers.table.zones import in_zone

READING_DATES = ("抄表日期", "readdate", "cbrq")
SHORTEST_MONTH_DAYS = 27  # Of a February whose last day is not counted.
TIME = pl.col("time")
_MONTH_ONLY = r"^((19|20)\d\d([-/.年]\d\d?月?|\d\d)|[a-z]{3,9}[- ]\d{2,4}|\d\d?[-/.]\d{4})$"


class Periods:
    """What a sheet's dates say of the period of each row."""

    def __init__(self, table: Table, timeline: Timeline, values: Sequence[Column]) -> None:
        self._table, self._timeline, columns = table, timeline, table.columns
        assert columns.when
        main = columns.when.main
        self.until = columns.get("end") if main.name == "start" else None
        read_on = main.name == "end" or key_of(main.header) in READING_DATES
        days = None if timeline.within_hour else _usual_days(table, values, self.until)
        if timeline.within_hour:
            self.long = False
        elif days is not None:
            self.long = days >= SHORTEST_MONTH_DAYS
        else:
            self.long = read_on or bool(columns.get("month")) or is_monthly(table, timeline)
        # A bill's only date is that of its closing reading, unless it merely names the month.
        self.closes = self.long and main.name != "start" and (read_on or not timeline.first_days)

    def bounds(self, rows: pl.DataFrame) -> tuple[pl.Expr, pl.Expr]:
        """When each row's period starts and ends."""
        timeline, day = self._timeline, TIME.dt.truncate("1d")
        if timeline.within_hour:
            step = pl.duration(minutes=timeline.step_minutes)
            return (TIME - step, TIME) if timeline.ends else (TIME, TIME + step)
        if self.closes:
            return day.dt.offset_by("-1mo"), day
        if self.until is None:
            return day, day.dt.offset_by("1mo" if self.long else "1d")
        ends = self._table.parsed_stamps(rows[self.until.key])["time"].dt.replace_time_zone(None)
        start, end = TIME.dt.replace_time_zone(None), pl.lit(ends).dt.round("1m")
        # 1 to 31 January includes its last day, as do 21 January to 20 February, and a single day.
        inclusive = (end == start) | (end.dt.offset_by("1d") == start.dt.offset_by("1mo"))
        if self.long and (shown := self._ends_inclusive(rows, ends)) is not None:
            inclusive = pl.lit(shown)
        end = pl.when(inclusive).then(end.dt.offset_by("1d")).otherwise(end)
        return TIME, in_zone(end, timeline.zone) if timeline.zone else end

    def _ends_inclusive(self, rows: pl.DataFrame, ends: pl.Series) -> bool | None:
        """Whether the next period starts on the day after, if the rows show it."""
        start = TIME.dt.replace_time_zone(None)
        periods = rows.select(*shared.owners(self._table), start, end=ends).sort("time")
        gap = (TIME - pl.col("end").shift().over(shared.owners(self._table))).dt.total_days()
        after, same = periods.select((gap == 1).sum(), same=(gap == 0).sum()).row(0)
        return None if after == same else after > same


def is_monthly(table: Table, timeline: Timeline) -> bool:
    when = table.columns.when
    assert when
    if when.main.name in ("month", "year"):
        return True
    if when.main.name == "date" and when.main.plain:
        return False
    bare = table.columns.mostly(when.main, _MONTH_ONLY)
    return bare or (timeline.step_minutes or 0) in range(28 * 1440, 32 * 1440)


def split(
    table: Table, timeline: Timeline, values: Sequence[Column], has_registers: bool
) -> tuple[list[Column], list[Column]]:
    """The columns of each meter's energy per day or month, and the others."""
    by_name = {column.name: column for column in values if not column.meaning.phase}
    daily = timeline.dates_only or (timeline.step_minutes or 0) >= 1440 - 60
    if has_registers or not daily or "meter" not in table.columns.ids:
        return [], list(values)
    if energies := [by_name[name] for name in ENERGIES if name in by_name]:
        return energies, []
    if set(by_name) == {"sales_kwh"}:  # A customer's sales are its use.
        return [by_name["sales_kwh"].renamed("kwh")], []
    return [], list(values)


def read(table: Table, timeline: Timeline, values: Sequence[Column]) -> Iterator[Piece]:
    periods, estimates = Periods(table, timeline, values), Estimates(table, values)
    labels = [*estimates.labels, *filter(None, [periods.until])]
    energies = {PERIOD_KWH[str(column.name)]: pl.col(column.key) for column in values}
    for rows in estimates.blanked(timeline.rows(values, labels)):
        yield piece(table, rows, periods.bounds(rows), shared.owners(table), energies)
    yield from estimates.pieces()


def piece(
    table: Table,
    rows: pl.DataFrame,
    bounds: tuple[pl.Expr, pl.Expr],
    owners: Sequence[str],
    energies: dict[str, pl.Expr],
) -> Piece:
    """Rows of the registers table, stamped at each period's end."""
    table.note("period_energy")
    start, end = (bound.dt.truncate("1d") for bound in bounds)
    days = (end.dt.date() - start.dt.date()).dt.total_days().cast(pl.Float64)
    values = {name: shared.without_sentinels(table, value) for name, value in energies.items()}
    if table.options.side == "secondary":
        values[SECONDARY] = pl.lit(True)
    periods = rows.select(*owners, days.alias(PERIOD_DAYS), start=start, time=end, **values)
    periods = periods.filter(pl.col(PERIOD_DAYS) > 0)
    # An empty row at each meter's first start puts that day within the table's span.
    firsts = periods.group_by(owners, maintain_order=True).agg(time=pl.min("start"))
    return Piece("registers", pl.concat([firsts, periods.drop("start")], how="diagonal"))


def _usual_days(table: Table, values: Sequence[Column], until: Column | None) -> float | None:
    """From a period's start to its end, or else to its meter's next row, if it has one."""
    if (rows := next(table.rows(values, [until] if until else []), None)) is None:
        return None
    if until:
        ends = table.parsed_stamps(rows[until.key])["time"].dt.date()
        return rows.select((pl.lit(ends) - TIME.dt.date()).dt.total_days().median()).item()
    owners = shared.owners(table)
    rows = shared.owned(table, rows).select(*owners, "time").unique().sort("time")
    return rows.select(TIME.diff().over(owners).dt.total_days().median()).item()
