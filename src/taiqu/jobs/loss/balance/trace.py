"""The table `meter_days`: the readings behind every figure of the balance."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from taiqu.core.area import Area
from taiqu.core.arrays import DAY_US, Floats
from taiqu.core.calendar import Span
from taiqu.core.grid import midnights
from taiqu.core.tables import DATE, NUMBER, TEXT
from taiqu.jobs.loss.balance.energy import MISSING, SOURCES, MeterDays
from taiqu.jobs.loss.frames import Columns, stacked

NEAR_MIDNIGHT = DAY_US // 4
FIGURES = (
    *("import_kwh", "export_kwh", "estimated_kwh", "multiplier"),
    *("import_start", "import_end", "export_start", "export_end"),
)
SCHEMA = {"row": pl.UInt32(), "date": DATE, "source": pl.UInt8()} | dict.fromkeys(FIGURES, NUMBER)


def trace(areas: Sequence[Area], energies: Sequence[MeterDays], period: Span) -> pl.DataFrame:
    firsts = np.cumsum([0, *(len(area.meters) for area in areas)])
    parts = [
        (area.id, _columns(area, energy, area.days.index(period), first))
        for area, energy, first in zip(areas, energies, firsts, strict=False)
    ]
    table = stacked(parts, SCHEMA)
    ids, roles = (
        pl.Series(
            [text for area in areas for text in getattr(area.meters, name).tolist()], dtype=TEXT
        )
        for name in ("ids", "role")
    )
    return table.select(
        "area",
        ids.gather(table["row"]).alias("meter"),
        "date",
        roles.gather(table["row"]).alias("role"),
        *FIGURES[:3],
        pl.Series("source", SOURCES).gather(table["source"]),
        *FIGURES[3:],
    )


def _columns(area: Area, energy: MeterDays, period: slice, first_row: int) -> Columns:
    source, registers = energy.source, area.registers
    imports, exports = (_face(area, r) for r in (registers.import_kwh, registers.export_kwh))
    columns = {
        "source": source,
        "import_kwh": np.where(energy.imported.source == MISSING, np.nan, energy.imported.kwh),
        "export_kwh": np.where(energy.exported.source == MISSING, np.nan, energy.exported.kwh),
        "estimated_kwh": energy.estimated_kwh,
        "multiplier": area.meters.multiplier,
        "import_start": imports[:, :-1],
        "import_end": imports[:, 1:],
        "export_start": exports[:, :-1],
        "export_end": exports[:, 1:],
    }
    listed, dates = area.meters.listed[:, period], area.days.dates[period].astype(np.int32)
    rows = np.arange(first_row, first_row + len(listed), dtype=np.uint32)
    flat = {"row": np.repeat(rows, len(dates)), "date": np.tile(dates, len(rows))}
    flat |= {name: values[:, period].ravel() for name, values in columns.items()}
    return flat if listed.all() else {name: a[listed.ravel()] for name, a in flat.items()}


def _face(area: Area, register: Floats) -> Floats:
    """[meter, day + 1]: what the register showed nearest to each midnight, as it came."""
    edges = midnights(area.days.span, area.timezone).view(np.int64)
    shown = np.full((len(area.meters), len(edges)), np.nan)
    read = np.flatnonzero(~np.isnan(register))
    micros = area.registers.times.view(np.int64)[read]
    day = np.rint((micros - edges[0]) / DAY_US).astype(np.int64).clip(0, len(edges) - 1)
    apart = np.abs(micros - edges[day])
    if apart.any():  # The nearest is written last.
        order = np.argsort(-apart, kind="stable")[np.count_nonzero(apart > NEAR_MIDNIGHT) :]
        read, day = read[order], day[order]
    shown[area.registers.rows[read], day] = register[read]
    return shown
