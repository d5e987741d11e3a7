"""Register sheets: cumulative readings, or each period's opening and closing ones."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from taiqu.core.arrays import Floats
from taiqu.readers.columns import Column
from taiqu.readers.glossary import ENDS, REGISTERS, key_of
from taiqu.readers.layouts import values as shared
from taiqu.readers.layouts.estimates import Estimates
from taiqu.readers.layouts.totals import is_monthly
from taiqu.readers.piece import DAY_UNKNOWN, Piece
from taiqu.readers.table import Table
from taiqu.readers.timeline import Timeline
from taiqu.readers.zones import in_zone

TWINS = dict(zip(shared.ENERGIES, REGISTERS, strict=True))
JUDGED_ROWS = 200_000


def split(
    table: Table, timeline: Timeline, values: Sequence[Column]
) -> tuple[list[Column], list[Column]]:
    """The register columns, and the others. A header in kWh is believed only as far as the
    values bear it out."""
    counted = [column for column in values if column.name in (*REGISTERS, *ENDS)]
    others = [column for column in values if column not in counted]
    energies = [column for column in others if column.name in TWINS and not column.meaning.phase]
    if counted:
        doubtful = [c for c in counted if c.name == "import_kwh" and c.meaning.rank > 0]
        if doubtful and timeline.within_hour and _judged(table, doubtful) is False:
            names = {register: energy for energy, register in TWINS.items()}
            return [], others + [_renamed(c, names) for c in counted if c.name in names]
        return counted, [column for column in others if column not in energies]
    if is_cumulative(table, [column for column in energies if column.name == "kwh"]):
        table.note("cumulative", columns=shared.listed(energies))
        return [_renamed(c, TWINS) for c in energies], [c for c in others if c not in energies]
    return [], others


def is_cumulative(table: Table, columns: Sequence[Column]) -> bool:
    doubtful = [c for c in columns if c.name == "kwh" and not c.by_option]
    per_interval = any("/hh" in key_of(column.header) for column in columns)
    return bool(doubtful) and not per_interval and bool(_judged(table, doubtful))


def climbs(series: Sequence[Floats]) -> bool | None:
    """Whether most meters' values, in order of time, are a register's. None if too few to tell."""
    votes = []
    for values in series:
        values = values[values > 0]
        changes = np.diff(values)
        rises, count = changes[changes > 0], np.count_nonzero(changes)
        if count >= 2 and len(rises) >= 0.9 * count:
            # A daily ramp also mostly rises, but ends where it began and stays near zero.
            height = np.median(values) / np.median(rises)
            gains = changes.sum() > 0.6 * rises.sum()
            votes += [True] * bool(height > 300 or (gains and (count >= 12 or height > 20)))
        elif count >= 12 and len(rises) < 0.8 * count:
            votes.append(False)
    return 2 * sum(votes) > len(votes) if votes else None


def piece(rows: pl.DataFrame, day_unknown: bool) -> Piece:
    return Piece(
        "registers", rows.with_columns(pl.lit(True).alias(DAY_UNKNOWN)) if day_unknown else rows
    )


def read(table: Table, timeline: Timeline, values: Sequence[Column]) -> Iterator[Piece]:
    estimates, keys = Estimates(table, values), shared.owners(table)
    by_name = {str(column.name): pl.col(column.key) for column in values}
    starts, ends = (
        {name: by_name[key] for name in REGISTERS if (key := name.replace("kwh", side)) in by_name}
        for side in ("start", "end")
    )
    until = table.columns.get("end") if table.columns.get("start") else None
    labels = [*estimates.labels, *filter(None, [until])]
    for rows in estimates.blanked(timeline.rows(values, labels)):
        rows = shared.owned(table, rows)
        if starts or ends:
            table.note("start_and_end")
            opening, closing = _period(table, timeline, rows, until)
            for time, sides in ((opening, starts), (closing, ends)):
                if sides:
                    yield piece(
                        rows.select(*keys, time.alias("time"), **sides).drop_nulls("time"), False
                    )
        else:
            unknown = timeline.dates_only and not _names_instants(table, values)
            yield piece(rows.select(*keys, "time", **by_name), unknown)
    yield from estimates.pieces()


def _judged(table: Table, columns: Sequence[Column]) -> bool | None:
    if (rows := table.first_rows(columns)) is None:
        return None
    rows, keys = rows.head(JUDGED_ROWS).sort("time"), list(table.columns.ids)
    meters = rows.partition_by(keys)[:1000] if keys else [rows]
    series = [meter[column.key].to_numpy() for meter in meters for column in columns]
    return climbs([np.where(np.isin(s, table.options.sentinels), np.nan, s) for s in series])


def _renamed(column: Column, names: dict[str, str]) -> Column:
    return column.meant(replace(column.meaning, name=names[str(column.name)], rank=1))


def _names_instants(table: Table, values: Sequence[Column]) -> bool:
    """Whether midnight is meant: in a plain table, or where a time column spells it out."""
    when = table.columns.when
    assert when
    if all(column.plain for column in values) or when.second:
        return True
    # Excel and databases add 00:00 to any date, so only text under a time header counts.
    spelt = table.sheet.origin == "text" and table.columns.cells(when.main).str.contains(":").any()
    return when.main.name == "time" and spelt


def _period(
    table: Table, timeline: Timeline, rows: pl.DataFrame, until: Column | None
) -> tuple[pl.Expr, pl.Expr]:
    """When each row's opening and closing readings were taken."""
    start = pl.col("time")
    if until is None:
        if not timeline.within_hour:
            day = start.dt.truncate("1d")
            return day, day.dt.offset_by("1mo" if is_monthly(table, timeline) else "1d")
        step = pl.duration(minutes=timeline.step_minutes)
        return (start - step, start) if timeline.ends else (start, start + step)
    end = pl.lit(table.parsed_stamps(rows[until.key])["time"].dt.replace_time_zone(None))
    clock = start.dt.replace_time_zone(None)
    # 1 to 31 January includes its last day, as does a period of one day.
    inclusive = (end == clock) | ((clock.dt.day() == 1) & (end == clock.dt.month_end()))
    end = pl.when(inclusive).then(end.dt.offset_by("1d")).otherwise(end)
    return start, in_zone(end, timeline.zone) if timeline.zone else end
