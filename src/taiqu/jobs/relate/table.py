"""The `relations` table."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import polars as pl

from taiqu.core.area import Area
from taiqu.core.arrays import Floats, ratio
from taiqu.core.grid import Grid, restep
from taiqu.core.tables import NUMBER, QUANTITIES, TEXT, quantity_of
from taiqu.jobs.known_load import uncopied_load
from taiqu.stats.association import entropy_weights, grey_grades, pearson

RELATIONS = {
    "area": TEXT,
    "target": TEXT,
    "driver": TEXT,
    "rank": pl.Int64(),
    "grey_grade": NUMBER,
    "pearson": NUMBER,
    "entropy_weight": NUMBER,
    "points": pl.Int64(),
    "own_channel": pl.Boolean(),
}


def area_series(area: Area) -> dict[str, Floats]:
    """The area's load, its head meter's channels, weather and day type, at their coarsest step.

    Where the head meter gives no voltage, the mean of the customers' stands in.
    """
    channels: dict[str, list[tuple[Grid, Floats]]] = defaultdict(list)
    if load := uncopied_load(area):
        channels["kw"].append(load)
    for role in ("head", "customer"):
        if role == "customer" and any(quantity_of(name) == "volts" for name in channels):
            break
        for curves in area.curves:
            wanted = curves.channel != "kw" if role == "head" else "volts" in curves.channel
            if wanted and (rows := area.meters.role[curves.rows] == role).any():
                channels[curves.channel].append((curves.grid, curves.values[rows]))
    if not channels:
        return {}
    steps = [source.step_minutes for parts in channels.values() for source, _ in parts]
    grid, series = area.grid(int(np.lcm.reduce(steps))), {}
    for name, parts in channels.items():
        values = np.vstack([restep(values, source, grid) for source, values in parts])
        series[name] = ratio(np.nansum(values, axis=0), np.isfinite(values).sum(axis=0))
    series |= {name: area.weather.on(name, grid) for name in area.weather.columns.keys() - series}
    return series | {"working_day": area.days.working[grid.day].astype(float)}


def _rows(series: Mapping[str, Floats], resolution: float) -> Iterator[tuple[object, ...]]:
    """Rows from `target` on, the strongest driver first and the load's own channels last.

    A driver that never changes, or is the target's own quantity, has no row.
    """
    for target in sorted(series.keys() & {"kw", "volts", "volts_a", "volts_b", "volts_c"}):
        known = ~np.isnan(series[target])
        names = np.array(
            [name for name in sorted(series) if quantity_of(name) != quantity_of(target)]
        )
        reference, drivers = series[target][known], np.array([series[n][known] for n in names])
        r = pearson(reference, drivers)
        names, drivers, r = (column[~np.isnan(r)] for column in (names, drivers, r))
        grades, weights = grey_grades(reference, drivers, resolution), entropy_weights(drivers)
        points = np.isfinite(drivers).sum(axis=1)
        # Current, reactive power and voltage follow the load; they do not drive it. For voltage,
        # the load is a driver, and current says the same again.
        electrical = [quantity_of(name) for name in names]
        own_channel = np.isin(electrical, QUANTITIES if target == "kw" else ["amps"])
        for rank, row in enumerate(np.lexsort((-np.abs(r), own_channel)), 1):
            figures = grades[row], r[row], weights[row], int(points[row])
            yield target, str(names[row]), rank, *figures, bool(own_channel[row])


def relations_table(areas: Iterable[Area], resolution: float) -> pl.DataFrame:
    rows = [(area.id, *row) for area in areas for row in _rows(area_series(area), resolution)]
    return pl.DataFrame(rows, RELATIONS, orient="row")
