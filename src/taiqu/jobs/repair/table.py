"""The `repaired` table. It has a row per reading, so it is built from whole arrays only."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import polars as pl

from taiqu.core.area import Area
from taiqu.core.arrays import MINUTE, Ints
from taiqu.core.calendar import Span
from taiqu.core.ids import Ids
from taiqu.core.tables import NUMBER, TEXT, TIME
from taiqu.jobs.repair.estimates import Estimates, Ground, label
from taiqu.jobs.repair.methods import METHODS

SOURCES = ("measured", "estimated", "missing")
MEASURED, ESTIMATED, MISSING, NOT_DUE = range(4)
GROUNDS = {"registers": Ground.REGISTERS, "balance": Ground.BALANCE, "outage": Ground.OUTAGE}
COUNTS = {"area": TEXT} | dict.fromkeys((*SOURCES, *GROUNDS), pl.Int64())
SOURCE = pl.Enum(SOURCES)
METHOD = pl.Enum(
    [
        *(label("auto", grounds) for grounds in range(Ground.RULES)),
        *(label(name, rules) for name in METHODS if name != "auto" for rules in (0, Ground.RULES)),
        "outage",
    ]
)
PER_CHANNEL = {
    "": NUMBER,
    "_source": SOURCE,
    "_method": METHOD,
    "_raw": NUMBER,
    "_p10": NUMBER,
    "_p90": NUMBER,
}


def repaired_table(
    areas: Sequence[Area],
    repair: Callable[[Area], Sequence[Estimates]],
    period: Span,
    channels: Sequence[str],
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The table, and each area's counts of values by source and by ground."""
    ids = Ids(areas)
    schema = {**ids.schema, "time": TIME} | {
        channel + suffix: kind for channel in channels for suffix, kind in PER_CHANNEL.items()
    }
    blocks, counts = [pl.DataFrame(schema=schema)], []
    for area in areas:
        tally: Counter[str] = Counter()
        for columns in _blocks(area, repair(area), period, ids, tally):
            height = len(columns["time"])
            absent = {n: _nulls(height, kind) for n, kind in schema.items() if n not in columns}
            blocks.append(pl.DataFrame({name: (columns | absent)[name] for name in schema}))
        counts.append((area.id, *(tally[name] for name in (*SOURCES, *GROUNDS))))
    return pl.concat(blocks, rechunk=False), pl.DataFrame(counts, COUNTS, orient="row")


def _nulls(height: int, kind: pl.DataType) -> pl.Series:
    return pl.Series(dtype=kind).clear(height)


def _blocks(
    area: Area, found: Sequence[Estimates], period: Span, ids: Ids, tally: Counter[str]
) -> Iterator[dict[str, pl.Series]]:
    """Columns for the meters of each step. A meter has a row wherever any channel of it is due."""
    steps = np.zeros(len(area.meters), int)
    for curves in area.curves:
        steps[curves.rows] = np.gcd(steps[curves.rows], curves.grid.step_minutes)
    for step in np.unique(steps[steps > 0]).tolist():
        grid, meters = area.grid(step), np.flatnonzero(steps == step)
        days = grid.index(area.days.index(period))
        start = max(
            days.start, int(np.searchsorted(grid.times, area.first_time - step * MINUTE, "right"))
        )
        stop = min(
            days.stop,
            int(np.searchsorted(grid.times, area.last_time + step * MINUTE // 2, "right")),
        )
        if start >= stop:
            continue
        columns = ids.columns(area, meters, stop - start)
        columns["time"] = pl.Series(
            np.tile(grid.times[start:stop].view(np.int64), len(meters))
        ).cast(TIME)
        for channel in dict.fromkeys(curves.channel for curves in area.curves):
            own = [one for one in found if one.curves.channel == channel]
            parts = _channel(own, meters, step, range(start, stop), tally)
            columns |= {channel + suffix: column for suffix, column in parts.items()}
        yield columns


def _channel(
    found: Sequence[Estimates], meters: Ints, step: int, times: range, tally: Counter[str]
) -> dict[str, pl.Series]:
    """One channel's columns, by suffix, for these meters at these places of the step's grid."""
    shape = (len(meters), len(times))
    value, source = np.full(shape, np.nan), np.full(shape, NOT_DUE, np.uint8)
    sparse = {
        s: _nulls(value.size, kind) for s, kind in PER_CHANNEL.items() if s not in ("", "_source")
    }
    for own in found:
        curves, stride = own.curves, own.curves.grid.step_minutes // step
        here = np.isin(curves.rows, meters)
        if not here.any():
            continue
        first, end = -(-times.start // stride), -(-times.stop // stride)
        line = np.searchsorted(meters, curves.rows)
        block = np.s_[line[here], first * stride - times.start :: stride]
        value[block] = readings = curves.values[here, first:end]
        source[block] = np.isnan(readings) * np.uint8(MISSING)

        # A cell's place in the columns is its row's origin plus its time × stride.
        origin = line * len(times) - times.start
        shown = np.flatnonzero(here[own.row] & (first <= own.time) & (own.time < end))
        places = origin[own.row[shown]] + own.time[shown] * stride
        value.put(places, own.value[shown])
        source.put(places, ESTIMATED)
        kinds, kind = np.unique(own.grounds[shown], return_inverse=True)
        labels = pl.Series([label(own.method, grounds) for grounds in kinds], dtype=METHOD)
        sparse["_method"].scatter(places, labels[kind])
        sparse["_p10"].scatter(places, own.p10[shown])
        sparse["_p90"].scatter(places, own.p90[shown])
        tally.update({n: int((own.grounds[shown] & bit > 0).sum()) for n, bit in GROUNDS.items()})
        if curves.rejected is not None:
            raw = curves.rejected[here, first:end]
            row, time = np.nonzero(~np.isnan(raw))
            sparse["_raw"].scatter(origin[here][row] + (first + time) * stride, raw[row, time])
    tally.update({name: int(np.count_nonzero(source == n)) for n, name in enumerate(SOURCES)})
    words = pl.Series([*SOURCES, None], dtype=SOURCE)
    return {
        "": pl.Series(value.ravel()),
        "_source": words[source.ravel().astype(np.uint32)],
        **sparse,
    }
