"""A row per meter and day, and a column per time of day: the `E_MP_*` curves and their kin."""

import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import time

import numpy as np
import polars as pl

from taiqu.core.arrays import MINUTE_US, Floats, Ints
from taiqu.core.tables import TIME
from taiqu.readers.headers.column import Column, unit_option
from taiqu.readers.headers.glossary import (
    ENERGIES,
    REGISTERS,
    Meaning,
    folded,
    quantity_in,
    with_unit,
)
from taiqu.readers.headers.slots import Slots
from taiqu.readers.layouts import registers, unknown
from taiqu.readers.layouts import values as shared
from taiqu.readers.layouts.estimates import Estimates
from taiqu.readers.layouts.kinds import Kinds
from taiqu.readers.layouts.strides import spread, strides_of
from taiqu.readers.piece import Piece
from taiqu.readers.questions import unit_choices, unrelated
from taiqu.readers.table.rows import Table
from taiqu.readers.table.timeline import check_clock_changes
from taiqu.readers.table.zones import Localiser

LETTERS = {"p": "kw", "q": "kvar", "u": "volts", "i": "amps", "e": "kwh", "r": "import_kwh"}
WORDS = {
    "kw": "kw",
    "kwh": "kwh",
    "电压": "volts",
    "电流": "amps",
    "电量": "kwh",
    "示值": "import_kwh",
}


def has_dates(table: Table) -> bool:
    """Numbered columns beside stamps that run through the day are meters, not times."""
    stamps = next(table.stamps(), None)
    if stamps is None:
        raise table.refusal("no_rows")
    clocks = stamps["time"].dt.time().drop_nulls()
    return clocks.n_unique() <= 1 or 2 * (clocks == time()).sum() > len(clocks)


def read(table: Table, slots: Slots) -> Iterator[Piece]:
    kinds = Kinds(table, in_day_rows=True)
    meaning = _meaning(table, slots, kinds)
    values = [table.columns.all[index].meant(meaning) for index in slots.columns]
    table.note("day_rows", count=len(values))
    unknown.check_ids(table, values)
    unknown.check_multiplier(table, values)
    ends = _ends(table, slots, values)
    points, estimates = table.columns.get("points"), Estimates(table, values)
    labels = [*kinds.labels, *estimates.labels, *filter(None, [points])]
    filled, cumulative = [], _are_cumulative(table, values, kinds)
    for rows in estimates.blanked(table.rows(values, labels)):
        rows = shared.owned(table, rows).with_columns(pl.col("time").dt.date())
        curves: list[tuple[str, pl.DataFrame, Floats]] = []
        for part, (kind, *_) in kinds.split(rows, values):
            days = _matrix(part.select(column.key for column in values))
            if cumulative is not None:
                names = registers.AS_REGISTER if cumulative else registers.AS_ENERGY
                kind = replace(kind, name=names.get(str(kind.name), kind.name))
            if kind.name in REGISTERS:
                days = spread(table, part, days, slots.per_day, points)[0]
                first = int(ends) if slots.first is None else slots.first
                stacked = _stacked(table, slots, [(str(kind.name), part, days)], first)
                yield Piece("registers", stacked.drop_nulls(str(kind.name)))
            else:
                channel = shared.channel_of(kind)
                curves.append((channel, part, _intervals(table, slots, part, days, kind, ends)))
        if curves:
            stacked = _stacked(table, slots, curves, -_lead(slots, ends))
            if not (table.options.timezone or table.columns.chinese):
                filled.append(stacked.drop_nulls(curves[0][0]).group_by("time").len())
            yield shared.readings(table, stacked)
    if filled:
        counts = pl.concat(filled).group_by("time").sum().sort("time")
        check_clock_changes(table, counts, slots.step_minutes)
    yield from estimates.pieces()


def _matrix(cells: pl.DataFrame) -> Floats:
    """[row, slot], with each row's values side by side in memory."""
    columns, days = cells.to_numpy(), np.empty(cells.shape)
    for start in range(0, len(days), 256):  # Blocks that fit the cache turn three times as fast.
        days[start : start + 256] = columns[start : start + 256]
    return days


def _meaning(table: Table, slots: Slots, kinds: Kinds) -> Meaning:
    """What the columns hold. `--unit` counts only where the sheet itself does not say."""
    first, phase = table.columns.all[slots.columns[0]], table.columns.get("phase")
    if first.by_option:
        return first.meaning
    labels = (" ".join(table.columns.cells(c).unique()) for c in table.columns.named("data_type"))
    about = folded(" ".join([table.sheet.titles, table.sheet.name, *labels]))
    of_others = kinds.words or slots.prefix in LETTERS or slots.unit
    if slots.prefix == "c" or (re.search("功率因数|power.?factor", about) and not of_others):
        raise unrelated("power_factor", table.sheet.place)
    # In Britain, P1 to P48 are periods and not power.
    letters = LETTERS if table.columns.chinese else {}
    name = (letters | WORDS).get(slots.prefix)
    if slots.unit:
        return Meaning(name if name in REGISTERS else slots.unit.kind, slots.unit)
    stated = table.columns.stated()
    if name and stated and stated.unit and name not in REGISTERS:
        return (
            with_unit(Meaning(name), stated.unit)
            if stated.name == name or {stated.name, name} == {"kw", "kwh"}
            else Meaning(name)
        )
    if name:
        return Meaning(name)
    if kinds.words:
        return Meaning(None)
    if meaning := (phase and quantity_in(phase.header)) or stated or unit_option(table.options):
        return meaning
    if re.search("示值|示数|表码", table.sheet.titles):
        return Meaning("export_kwh" if "反向" in table.sheet.titles else "import_kwh")
    raise table.question(
        "ask_unit", unit_choices(), *table.columns.all[first.index : first.index + 3]
    )


def _are_cumulative(table: Table, values: list[Column], kinds: Kinds) -> bool | None:
    """Whether the energies are registers, if the first rows show it and nothing says otherwise."""
    is_energy = kinds.words or values[0].name in (*ENERGIES, *REGISTERS)
    if not is_energy or values[0].by_option or table.columns.coded:
        return None
    if (rows := next(table.rows(values, kinds.labels), None)) is None:
        return None
    series, names = [], set()
    for part, (kind, *_) in kinds.split(shared.owned(table, rows.head(2000)).sort("time"), values):
        if kind.name in ("kwh", "import_kwh"):
            meters = part.partition_by(shared.owners(table))
            series += [m.select(c.key for c in values).to_numpy().ravel() for m in meters]
            names.add(kind.name)
    if len(names) != 1:  # A sheet with both kinds has told them apart.
        return None
    if (cumulative := registers.climbs(series)) == (names == {"kwh"}):
        table.note("cumulative" if cumulative else "not_cumulative", columns=shared.listed(values))
    return cumulative


def _ends(table: Table, slots: Slots, values: list[Column]) -> bool:
    """Headers that run from 00:15 to 24:00 can only be ends."""
    if len(values) > slots.per_day and table.options.stamps is None:
        opening, closing = (table.columns.cells(values[n]) for n in (0, -1))
        return not len(opening) and len(closing) > 0
    return slots.first == 1 or table.options.stamps == "end"


def _lead(slots: Slots, ends: bool) -> int:
    """How many slots of the day before a row reaches into: an hour, if 00:00 is an end."""
    early = ends and slots.first == 0 and len(slots.columns) == slots.per_day
    return max(1, 60 // slots.step_minutes) if early else 0


def _intervals(
    table: Table, slots: Slots, rows: pl.DataFrame, days: Floats, kind: Meaning, ends: bool
) -> Floats:
    """[row, slot] with each value at the start of its interval, and energy as mean power."""
    table.note("stamps_end" if ends else "stamps_start")
    if days.shape[1] > slots.per_day:  # Both midnights are given, and one belongs to another day.
        table.note("first_column_left" if ends else "last_column_left")
        days = days[:, 1:] if ends else days[:, :-1]
    days, strides = spread(table, rows, days, slots.per_day, table.columns.get("points"))
    strides = strides_of(days, strides, rows.select(shared.owners(table)), slots.step_minutes)
    if lead := _lead(slots, ends):
        days = np.pad(days, ((0, 0), (lead - 1, 1)), constant_values=np.nan)
    for stride in np.unique(strides[strides > 1]):
        strided = np.flatnonzero(strides == stride)
        coarse = np.fmax.reduce(days[strided].reshape(len(strided), -1, stride), axis=2)
        days[strided] = np.nan
        days[strided, ::stride] = coarse
    if kind.name in ENERGIES:
        table.note("energy")
        per_hour = 60 / (slots.step_minutes * strides[:, None])
        days = np.where(np.isin(days, table.options.sentinels), days, days * per_hour)
    return days


def _stacked(
    table: Table, slots: Slots, parts: list[tuple[str, pl.DataFrame, Floats]], first: int
) -> pl.DataFrame:
    """A row per meter and time. The rows of a meter's day, one for each channel, become one."""
    owners, width = shared.owners(table), parts[0][2].shape[1]
    keys, places = _merged([(name, rows.select(*owners, "time")) for name, rows, _ in parts])
    channels = {}
    for (name, _, days), key_rows in zip(parts, places, strict=True):
        if name not in channels:
            channels[name] = days if len(parts) == 1 else np.full((len(keys), width), np.nan)
        if len(parts) > 1:
            channels[name][key_rows] = days
    micros = keys["time"].cast(TIME).to_physical().to_numpy()[:, None]
    times = micros + np.arange(first, first + width) * slots.step_minutes * MINUTE_US
    repeated = pl.Series(np.repeat(np.arange(len(keys), dtype=np.uint32), width))
    stacked = keys.select(pl.col(owners).cast(pl.Categorical))[repeated].with_columns(
        pl.Series("time", times.ravel()).cast(TIME),
        *(pl.Series(name, days.ravel(), nan_to_null=True) for name, days in channels.items()),
    )
    if zone := table.options.timezone:
        localiser = Localiser(zone, table.sheet.place)
        return localiser.placed(stacked.with_columns(row=repeated), ["row"], list(channels)).drop(
            "row"
        )
    return stacked


def _merged(parts: list[tuple[str, pl.DataFrame]]) -> tuple[pl.DataFrame, list[Ints]]:
    """The distinct keys, and each part's places among them. A repeated row stays a row of its
    own, so that gridding can compare the two."""
    if len(parts) == 1:
        return parts[0][1], [np.arange(len(parts[0][1]))]
    names = parts[0][1].columns
    rows = pl.concat(keys.with_columns(channel=pl.lit(name)) for name, keys in parts)
    rows = rows.with_columns(again=pl.int_range(pl.len()).over(*names, "channel")).drop("channel")
    keys = rows.unique().sort(pl.all()).with_row_index("place")
    placed = rows.join(keys, on=rows.columns, how="left", nulls_equal=True, maintain_order="left")
    ends = np.cumsum([len(keys) for _, keys in parts])
    return keys.select(names), np.split(placed["place"].to_numpy(), ends[:-1])
