"""The table `meter_days`: the readings behind every figure of the balance."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from taiqu.core.area import Area
from taiqu.core.arrays import HOUR, Floats
from taiqu.core.calendar import Span
from taiqu.core.grid import midnights
from taiqu.core.tables import DATE, NUMBER, TEXT
from taiqu.jobs.loss.energy import MISSING, SOURCES, MeterDays
from taiqu.jobs.loss.frames import Columns, stacked

NEAR_MIDNIGHT = 6 * HOUR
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
    listed = area.meters.listed[:, period]
    rows, days = np.nonzero(listed)
    keys = {"row": rows + first_row, "date": area.days.dates[period][days]}
    return keys | {name: values[:, period][listed] for name, values in columns.items()}


def _face(area: Area, register: Floats) -> Floats:
    """[meter, day + 1]: what the register showed nearest to each midnight, as it came."""
    edges = midnights(area.days.span, area.timezone)
    shown = np.full((len(area.meters), len(edges)), np.nan)
    read = np.flatnonzero(~np.isnan(register))
    times = area.registers.times[read]
    day = np.searchsorted(edges[:-1], times - NEAR_MIDNIGHT)
    apart = np.abs(times - edges[day])
    if apart.any():  # The nearest is written last.
        order = np.argsort(-apart, kind="stable")[np.count_nonzero(apart > NEAR_MIDNIGHT) :]
        read, day = read[order], day[order]
    shown[area.registers.rows[read], day] = register[read]
    return shown
