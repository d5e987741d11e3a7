"""The `repaired` table. It has a row per reading, so it is built from whole arrays only."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from taiqu.core.area import Area
from taiqu.core.arrays import MINUTE, Floats, Ints
from taiqu.core.calendar import Span
from taiqu.core.ids import Ids, MeterBlock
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


class _Channel(NamedTuple):
    """One channel of a block of rows."""

    value: Floats
    source: Ints
    sparse: list[tuple[str, Ints, Floats | Ints]]  # A suffix, some rows, and their values or bases.


class _Rows(NamedTuple):
    meters: MeterBlock
    micros: Ints
    channels: dict[str, _Channel]


def repaired_tables(
    areas: Sequence[Area], method: RepairMethod, periods: Sequence[Span], channels: Sequence[str]
) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
    """For each of some consecutive periods: the table, and each area's counts of values by source
    and by basis."""
    ids, labels = Ids(areas), _labels(method.label)
    per_channel = {"": NUMBER, "_source": SOURCE, **_sparse_columns(labels)}
    schema = {**ids.schema, "time": TIME} | {
        channel + suffix: kind for channel in channels for suffix, kind in per_channel.items()
    }
    whole, cuts = Span(periods[0].first, periods[-1].last), [period.first for period in periods]
    cuts.append(whole.widened(0, 1).last)
    estimates = [repair_area(area, method, whole, cuts) for area in areas]
    for period in periods:
        blocks: list[_Rows] = []
        counts = []
        for place, area in enumerate(areas):
            tally: Counter[str] = Counter()
            blocks += _blocks(area, place, estimates[place], period, tally)
            counts.append((area.id, *(tally[name] for name in (*SOURCES, *BASES))))
        table = _joined(blocks, ids, labels, channels) if blocks else pl.DataFrame(schema=schema)
        yield table, pl.DataFrame(counts, COUNTS, orient="row")


def _joined(
    blocks: Sequence[_Rows], ids: Ids, labels: pl.Series, channels: Sequence[str]
) -> pl.DataFrame:
    time = pl.Series(np.concatenate([block.micros for block in blocks])).cast(TIME)
    columns = ids.columns([block.meters for block in blocks]) | {"time": time}
    starts = np.cumsum([0, *(len(block.micros) for block in blocks)])
    for channel in channels:
        parts = [block.channels.get(channel) or _not_due(len(block.micros)) for block in blocks]
        source = pl.Series(np.concatenate([part.source for part in parts]))
        columns[channel] = pl.Series(np.concatenate([p.value for p in parts]), nan_to_null=True)
        columns[f"{channel}_source"] = source.cat.to(SOURCE, strict=False)
        for suffix, kind in _sparse_columns(labels).items():
            column = columns[channel + suffix] = pl.Series(dtype=kind).clear(len(time))
            if entries := [
                (start + places, values)
                for start, part in zip(starts, parts, strict=False)
                for name, places, values in part.sparse
                if name == suffix
            ]:
                places, values = map(np.concatenate, zip(*entries, strict=True))
                column.scatter(places, labels[values] if suffix == "_method" else values)
    return pl.DataFrame(columns)


def _not_due(height: int) -> _Channel:
    return _Channel(np.full(height, np.nan), np.full(height, NOT_DUE, np.uint8), [])


def _blocks(
    area: Area, place: int, estimates: Sequence[GapEstimates], period: Span, tally: Counter[str]
) -> Iterator[_Rows]:
    """Rows for the meters of each step. A meter has a row wherever any channel of it is due."""
    steps = np.zeros(len(area.meters), int)
    for curves in area.curves:
        steps[curves.rows] = np.gcd(steps[curves.rows], curves.grid.step_minutes)
    for step in sorted(set(steps.tolist()) - {0}):
        grid, meters = area.grid(step), np.flatnonzero(steps == step)
        days = grid.index(area.days.index(period))
        ends = [area.first_time - step * MINUTE, area.last_time + step * MINUTE // 2]
        start, stop = (
            np.searchsorted(grid.times, ends, "right").clip(days.start, days.stop).tolist()
        )
        if start >= stop:
            continue
        channels = {}
        for channel in dict.fromkeys(curves.channel for curves in area.curves):
            of_channel = [one for one in estimates if one.curves.channel == channel]
            channels[channel] = _channel(of_channel, steps, step, range(start, stop), tally)
        block = MeterBlock(place, meters, np.full(len(meters), stop - start))
        yield _Rows(block, np.tile(grid.times[start:stop].view(np.int64), len(meters)), channels)


def _channel(
    estimates: Sequence[GapEstimates], steps: Ints, step: int, times: range, tally: Counter[str]
) -> _Channel:
    """For the meters whose `steps` are this one, at these places of its grid."""
    lines = np.cumsum(steps == step) - 1
    channel = _not_due((lines[-1] + 1) * len(times))
    value, source = (each.reshape(-1, len(times)) for each in channel[:2])
    for part in estimates:
        curves, stride = part.curves, part.curves.grid.step_minutes // step
        here, line = steps[curves.rows] == step, lines[curves.rows]
        if not here.any():
            continue
        first, end = -(-times.start // stride), -(-times.stop // stride)
        block = np.s_[line[here], first * stride - times.start :: stride]
        value[block] = readings = curves.values[here, first:end]
        absent = np.where(curves.spot[here, None], NOT_DUE, MISSING).astype(np.uint8)
        source[block] = np.isnan(readings) * absent

        # A cell's place in the columns is its row's origin plus its time × stride.
        origin = line * len(times) - times.start
        shown = np.flatnonzero((first <= part.time) & (part.time < end))
        shown = shown[here[part.row[shown]]]
        places, basis = origin[part.row[shown]] + part.time[shown] * stride, part.basis[shown]
        value.put(places, part.value[shown])
        source.put(places, ESTIMATED)
        channel.sparse.append(("_method", places, basis))
        channel.sparse.append(("_p10", places, part.p10[shown]))
        channel.sparse.append(("_p90", places, part.p90[shown]))
        tally.update({name: np.count_nonzero(basis & bit) for name, bit in BASES.items()})
        if curves.rejected is not None:
            raw = curves.rejected[here, first:end]
            row, time = np.nonzero(~np.isnan(raw))
            places = origin[here][row] + (first + time) * stride
            channel.sparse.append(("_raw", places, raw[row, time]))
    tally.update({name: np.count_nonzero(source == n) for n, name in enumerate(SOURCES)})
    return channel
