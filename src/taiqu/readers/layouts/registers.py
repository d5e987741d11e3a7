"""Register sheets: cumulative readings, or each period's opening and closing ones."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from taiqu.core.arrays import Floats
from taiqu.readers.headers.column import Column
from taiqu.readers.headers.glossary import ENDS, ENERGIES, REGISTERS, key_of, terms_of
from taiqu.readers.layouts import values as shared
from taiqu.readers.layouts.estimates import Estimates
from taiqu.readers.layouts.periods import Periods
from taiqu.readers.piece import BILLED, DAY_UNKNOWN, Piece
from taiqu.readers.questions import column_choices
from taiqu.readers.table.rows import Table
from taiqu.readers.table.timeline import Timeline

AS_REGISTER = dict(zip(ENERGIES, REGISTERS, strict=True))
AS_ENERGY = dict(zip(REGISTERS, ENERGIES, strict=True))
JUDGED_ROWS, JUDGED_METERS = 200_000, 50
JITTER = 0.01  # A smaller fall, as a share of the value, may be a stopped dial's.
SMALL_KWH = 100  # Most dials show more than this, and most days' energies less.


def split(
    table: Table, timeline: Timeline, values: Sequence[Column]
) -> tuple[list[Column], list[Column]]:
    """The register columns, and the others. A header is believed only as far as the values
    bear it out."""
    counted = [column for column in values if column.name in (*REGISTERS, *ENDS)]
    others = [column for column in values if column not in counted]
    energies = [column for column in others if column.name in ENERGIES]
    if counted:
        if not energies and _hold_energy(table, counted):
            table.note("not_cumulative", columns=shared.listed(counted))
            return [], others + [c.renamed(AS_ENERGY[str(c.name)]) for c in counted]
        return counted, [column for column in others if column not in energies]
    if is_cumulative(table, [column for column in energies if column.name == "kwh"]):
        table.note("cumulative", columns=shared.listed(energies))
        counted = [
            _of_all_phases(phases)
            for name in ENERGIES
            if (phases := [c for c in energies if c.name == name])
        ]
        return counted, [column for column in others if column not in energies]
    return [], others


def is_cumulative(table: Table, columns: Sequence[Column]) -> bool:
    doubtful = [c for c in columns if c.name == "kwh" and not c.by_option]
    per_interval = any("/hh" in key_of(column.header) for column in columns)
    return bool(doubtful) and not per_interval and bool(climbs(_series(table, doubtful)))


def climbs(series: Sequence[Floats]) -> bool | None:
    """Whether most meters' values, in order of time, are a register's. None if too few to tell."""
    votes, falls, moves = [], 0, 0
    for values in series:
        if len(values := values[values > 0]) < 2:
            continue
        changes = np.diff(values)
        rises, count = changes[changes > 0], int(np.count_nonzero(changes))
        drops = int(np.count_nonzero(changes < -JITTER * values[1:]))
        falls, moves = falls + drops, moves + count
        if count >= 2 and len(rises) >= 0.9 * count:
            # A daily ramp also mostly rises, but ends where it began and stays near zero.
            height = np.median(values) / np.median(rises)
            gains = changes.sum() > 0.6 * rises.sum()
            votes += [True] * bool(height > 300 or (gains and (count >= 12 or height > 20)))
        elif count >= 12 and drops > 0.2 * count:
            votes.append(False)
    if moves >= 8 and falls >= 0.3 * moves:  # Even where each meter has only a few days.
        return False
    return 2 * sum(votes) > len(votes) if votes else None


def piece(table: Table, rows: pl.DataFrame, dates_only: bool) -> Piece:
    """With `dates_only`, each reading may open or close its day."""
    if dates_only and table.options.register_day is None:
        rows = rows.with_columns(pl.lit(True).alias(DAY_UNKNOWN))
    elif dates_only and table.options.register_day == "closes":
        rows = rows.with_columns(pl.col("time").dt.offset_by("1d"))
    return Piece("registers", rows)


def read(table: Table, timeline: Timeline, values: Sequence[Column]) -> Iterator[Piece]:
    if any(column.name in ENDS for column in values):
        yield from _read_ends(table, timeline, values)
        return
    estimates = Estimates(table, values)
    by_name = {str(column.name): pl.col(column.key) for column in values}
    dates_only = timeline.dates_only and not _names_instants(table, values)
    for rows in estimates.blanked(timeline.rows(values, estimates.labels)):
        rows = shared.owned(table, rows).select(*shared.owners(table), "time", **by_name)
        yield piece(table, rows, dates_only)
    yield from estimates.pieces()


def _read_ends(table: Table, timeline: Timeline, values: Sequence[Column]) -> Iterator[Piece]:
    table.note("start_and_end")
    estimates, periods = Estimates(table, values), Periods(table, timeline, values)
    by_name = {str(column.name): pl.col(column.key) for column in values}
    sides = [
        {name: by_name[key] for name in REGISTERS if (key := name.replace("kwh", side)) in by_name}
        for side in ("start", "end")
    ]
    if periods.closes:  # The day of the opening reading is not given.
        sides[0] = {}
    billed = {BILLED: pl.lit(True)} if periods.long else {}
    labels = [*estimates.labels, *filter(None, [periods.until])]
    for rows in estimates.blanked(timeline.rows(values, labels)):
        rows = shared.owned(table, rows)
        for time, readings in zip(periods.bounds(rows), sides, strict=True):
            if readings:
                side_rows = rows.select(*shared.owners(table), time=time, **readings, **billed)
                yield Piece("registers", side_rows.drop_nulls("time"))
    yield from estimates.pieces()


def _hold_energy(table: Table, counted: Sequence[Column]) -> bool:
    """Whether columns that are headed as registers hold the energy of each row's interval."""
    if any(column.name in ENDS or column.by_option for column in counted):
        return False
    forward = next((column for column in counted if column.name == "import_kwh"), counted[0])
    terms = terms_of(forward.header)
    if terms and terms.has("register"):
        return False
    series = _series(table, [forward])
    if (rises := climbs(series)) is not None:
        return not rises
    values = np.concatenate([np.empty(0), *series])
    values = values[values > 0]
    if terms and terms.has("energy") and len(values) and np.median(values) < SMALL_KWH:
        choices = column_choices(forward.header, (AS_ENERGY[str(forward.name)], str(forward.name)))
        raise table.question("ask_cumulative", choices, forward)
    return False


def _series(table: Table, columns: Sequence[Column]) -> list[Floats]:
    """The first meters' values, in order of time."""
    phase = table.columns.get("phase")
    if (rows := next(table.rows(columns, [phase] if phase else []), None)) is None:
        return []
    rows = rows.head(JUDGED_ROWS).sort("time")
    keys = [*table.columns.ids, *([phase.key] if phase else [])]
    owner = rows[keys].hash_rows() if keys else pl.zeros(len(rows), pl.UInt64, eager=True)
    rows = rows.select("time", *(column.key for column in columns), owner=owner)

    def of_first(rows: pl.DataFrame, meters: int) -> pl.DataFrame:
        owners = rows["owner"].head(JUDGED_ROWS // 10).unique(maintain_order=True).head(meters)
        return rows.filter(rows["owner"].is_in(owners.implode()))

    rows = of_first(rows, 4 * JUDGED_METERS).unique(maintain_order=True)
    rows = rows.filter(pl.struct("owner", "time").is_unique())  # Or two meters would alternate.
    rows = of_first(rows, JUDGED_METERS).sort("owner", maintain_order=True)
    ends = np.flatnonzero(np.diff(rows["owner"].to_numpy())) + 1
    cells = (rows[column.key].to_numpy() for column in columns)
    known = (np.where(np.isin(each, table.options.sentinels), np.nan, each) for each in cells)
    return [values for each in known for values in np.split(each, ends)]


def _of_all_phases(energies: list[Column]) -> Column:
    """As a register: the total's column, or else the sum of the phases."""
    total = next((column for column in energies if not column.meaning.phase), None)
    total = total or replace(energies[0], parts=tuple(energies))
    return total.renamed(AS_REGISTER[str(total.name)])


def _names_instants(table: Table, values: Sequence[Column]) -> bool:
    """Whether midnight is meant: in a plain table, or where a time column spells it out."""
    when = table.columns.when
    assert when
    if all(column.plain for column in values) or when.after or when.main.name == "month":
        return True
    # Excel and databases add 00:00 to any date, so only text under a time header counts.
    spelt = table.sheet.origin == "text" and table.columns.cells(when.main).str.contains(":").any()
    return when.main.name == "time" and spelt
