"""The table `meter_days`: the readings behind every figure of the balance."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from taiqu.core.area import Area
from taiqu.core.arrays import DAY_US, Floats
from taiqu.core.calendar import Span
from taiqu.core.grid import midnights
from taiqu.core.stacking import Columns, stacked
from taiqu.core.tables import DATE, NUMBER, TEXT
from taiqu.jobs.loss.balance.energy import KWH_DIGITS, MISSING, SOURCES, MeterDays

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
    table = stacked(parts, SCHEMA, enum=True)
    ids, roles = (
        pl.Series(
            [text for area in areas for text in getattr(area.meters, name).tolist()], dtype=TEXT
        )
        for name in ("ids", "role")
    )
    ids = ids.cast(pl.Enum(ids.unique().sort()))  # Stored as text, and sooner.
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
    imports, exports = _faces(area, period)
    flows = (energy.imported, energy.exported)
    # Differences of registers carry float noise, which would not compress.
    kwh = np.round(
        [*(flow.kwh[:, period] for flow in flows), energy.estimated_kwh[:, period]], KWH_DIGITS
    )
    for direction, flow in enumerate(flows):
        kwh[direction, flow.source[:, period] == MISSING] = np.nan
    listed, dates = area.meters.listed[:, period], area.days.dates[period].astype(np.int32)
    rows = np.arange(first_row, first_row + len(listed), dtype=np.uint32)
    columns = (
        *(rows.repeat(len(dates)), np.tile(dates, len(rows)), energy.source[:, period]),
        *(*kwh, area.meters.multiplier[:, period]),
        *(imports[:, :-1], imports[:, 1:], exports[:, :-1], exports[:, 1:]),
    )
    flat = {name: values.ravel() for name, values in zip(SCHEMA, columns, strict=True)}
    return flat if listed.all() else {name: a[listed.ravel()] for name, a in flat.items()}


def _faces(area: Area, period: slice) -> Floats:
    """[direction, meter, day + 1]: the reading nearest to each midnight, as it came."""
    edges = midnights(area.days.span, area.timezone).view(np.int64)[period.start : period.stop + 1]
    registers, shown = area.registers, np.full((2, len(area.meters) * len(edges)), np.nan)
    micros = registers.times.view(np.int64)
    near = np.flatnonzero(
        (micros >= edges[0] - NEAR_MIDNIGHT) & (micros <= edges[-1] + NEAR_MIDNIGHT)
    )
    day = ((micros[near] - edges[0] + DAY_US // 2) // DAY_US).clip(0, len(edges) - 1)
    apart = np.abs(micros[near] - edges[day])
    if apart.any():  # The nearest is written last.
        order = np.argsort(-apart, kind="stable")[np.count_nonzero(apart > NEAR_MIDNIGHT) :]
        near, day = near[order], day[order]
    cells = registers.rows[near] * len(edges) + day
    for face, kwh in zip(
        shown, (registers.import_kwh[near], registers.export_kwh[near]), strict=True
    ):
        read = ~np.isnan(kwh)
        face[cells[read]] = kwh[read]
    return shown.reshape(2, len(area.meters), len(edges))
