"""The `repaired` table. It has a row per reading, so it is built from whole arrays only."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from taiqu.core.area import Area
from taiqu.core.arrays import MINUTE, Ints
from taiqu.core.calendar import Span
from taiqu.core.ids import Ids
from taiqu.core.tables import NUMBER, TEXT, TIME
from taiqu.jobs.repair.estimates import Basis, GapEstimates, label
from taiqu.jobs.repair.gaps import repair_area
from taiqu.jobs.repair.methods import METHODS
from taiqu.jobs.repair.panel import RepairMethod

SOURCES = ("measured", "estimated", "missing")
MEASURED, ESTIMATED, MISSING, NOT_DUE = range(4)
BASES = {"registers": Basis.REGISTERS, "balance": Basis.BALANCE, "outage": Basis.OUTAGE}
COUNTS = {"area": TEXT} | dict.fromkeys((*SOURCES, *BASES), pl.Int64())
SOURCE = pl.Enum(SOURCES)
BUILT_IN_LABELS = (
    *(label("auto", basis) for basis in range(Basis.RULES)),
    *(label(name, basis) for name in METHODS.paths if name != "auto" for basis in (0, Basis.RULES)),
    "outage",
)


def _labels(method: str) -> pl.Series:
    """The `_method` column's text for each basis. All built-in methods share one Enum."""
    texts = [label(method, basis) for basis in range(Basis.OUTAGE + 1)]
    categories = BUILT_IN_LABELS if method in METHODS.paths else texts
    return pl.Series(texts).cast(pl.Enum(categories), strict=False)


def _sparse_columns(labels: pl.Series) -> dict[str, pl.DataType]:
    """By suffix, the columns that are empty for a plain reading."""
    return {"_method": labels.dtype, "_raw": NUMBER, "_p10": NUMBER, "_p90": NUMBER}


def repaired_table(
    areas: Sequence[Area], method: RepairMethod, period: Span, channels: Sequence[str]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The table, and each area's counts of values by source and by basis."""
    ids, labels = Ids(areas), _labels(method.label)
    per_channel = {"": NUMBER, "_source": SOURCE, **_sparse_columns(labels)}
    schema = {**ids.schema, "time": TIME} | {
        channel + suffix: kind for channel in channels for suffix, kind in per_channel.items()
    }
    blocks, counts = [pl.DataFrame(schema=schema)], []
    for area in areas:
        tally: Counter[str] = Counter()
        for columns in _blocks(area, repair_area(area, method, period), period, ids, labels, tally):
            height = len(columns["time"])
            absent = {n: _nulls(height, kind) for n, kind in schema.items() if n not in columns}
            blocks.append(pl.DataFrame({name: (columns | absent)[name] for name in schema}))
        counts.append((area.id, *(tally[name] for name in (*SOURCES, *BASES))))
    return pl.concat(blocks, rechunk=False), pl.DataFrame(counts, COUNTS, orient="row")


def _nulls(height: int, kind: pl.DataType) -> pl.Series:
    return pl.Series(dtype=kind).clear(height)


def _blocks(
    area: Area,
    estimates: Sequence[GapEstimates],
    period: Span,
    ids: Ids,
    labels: pl.Series,
    tally: Counter[str],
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
            of_channel = [one for one in estimates if one.curves.channel == channel]
            parts = _channel(of_channel, meters, step, range(start, stop), labels, tally)
            columns |= {channel + suffix: column for suffix, column in parts.items()}
        yield columns


def _channel(
    estimates: Sequence[GapEstimates],
    meters: Ints,
    step: int,
    times: range,
    labels: pl.Series,
    tally: Counter[str],
) -> dict[str, pl.Series]:
    """One channel's columns, by suffix, for these meters at these places of the step's grid."""
    shape = (len(meters), len(times))
    value, source = np.full(shape, np.nan), np.full(shape, NOT_DUE, np.uint8)
    sparse = {suffix: _nulls(value.size, kind) for suffix, kind in _sparse_columns(labels).items()}
    for part in estimates:
        curves, stride = part.curves, part.curves.grid.step_minutes // step
        here = np.isin(curves.rows, meters)
        if not here.any():
            continue
        first, end = -(-times.start // stride), -(-times.stop // stride)
        line = np.searchsorted(meters, curves.rows)
        block = np.s_[line[here], first * stride - times.start :: stride]
        value[block] = readings = curves.values[here, first:end]
        absent = np.where(curves.spot[here, None], NOT_DUE, MISSING).astype(np.uint8)
        source[block] = np.isnan(readings) * absent

        # A cell's place in the columns is its row's origin plus its time × stride.
        origin = line * len(times) - times.start
        shown = np.flatnonzero(here[part.row] & (first <= part.time) & (part.time < end))
        places = origin[part.row[shown]] + part.time[shown] * stride
        value.put(places, part.value[shown])
        source.put(places, ESTIMATED)
        sparse["_method"].scatter(places, labels[part.basis[shown]])
        sparse["_p10"].scatter(places, part.p10[shown])
        sparse["_p90"].scatter(places, part.p90[shown])
        tally.update({n: int((part.basis[shown] & bit > 0).sum()) for n, bit in BASES.items()})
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
