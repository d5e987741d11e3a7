"""What goes with each area's load and voltage: grey relational grade, Pearson, entropy weight."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np
import polars as pl

from taiqu.core.area import Area
from taiqu.core.arrays import Floats, ratio
from taiqu.core.grid import Grid, restep
from taiqu.core.messages import Message
from taiqu.core.step import Batch, Context, Model, Outcome, Scope, Step
from taiqu.core.tables import NUMBER, TEXT, Tables, quantity_of
from taiqu.jobs.load import area_load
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
}


def area_series(area: Area) -> dict[str, Floats]:
    """The area's load, its head meter's channels, weather and day type, at their coarsest step.

    Where the head meter gives no voltage, the mean of the customers' stands in.
    """
    found: dict[str, list[tuple[Grid, Floats]]] = defaultdict(list)
    if load := area_load(area):
        found["kw"].append(load[:2])
    for role in ("head", "customer"):
        if role == "customer" and any(quantity_of(name) == "volts" for name in found):
            break
        for curves in area.curves:
            wanted = curves.channel != "kw" if role == "head" else "volts" in curves.channel
            if wanted and (own := area.meters.role[curves.rows] == role).any():
                found[curves.channel].append((curves.grid, curves.values[own]))
    if not found:
        return {}
    steps = [source.step_minutes for parts in found.values() for source, _ in parts]
    grid, series = area.grid(int(np.lcm.reduce(steps))), {}
    for name, parts in found.items():
        values = np.vstack([restep(values, source, grid) for source, values in parts])
        series[name] = ratio(np.nansum(values, axis=0), np.isfinite(values).sum(axis=0))
    series |= {name: area.weather.on(name, grid) for name in area.weather.columns.keys() - series}
    return series | {"working_day": area.days.working[grid.day].astype(float)}


def relations(series: Mapping[str, Floats], resolution: float) -> Iterator[tuple[object, ...]]:
    """Rows from `target` on. A driver that never changes, or is the target's own kind, has none."""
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
        for rank, row in enumerate(np.argsort(-grades, kind="stable"), 1):
            yield target, str(names[row]), rank, grades[row], r[row], weights[row], int(points[row])


def _run(batch: Batch, model: Model, context: Context) -> Tables:
    resolution = context.settings.forecast.grey_resolution
    rows = [(a.id, *row) for a in batch.areas for row in relations(area_series(a), resolution)]
    return {"relations": pl.DataFrame(rows, RELATIONS, orient="row")}


def _finish(tables: Mapping[str, pl.LazyFrame], context: Context) -> Outcome:
    def commonest_best(score: pl.Expr) -> pl.Expr:
        best = score == score.max().over("area", "target")
        return pl.when(best).then("driver")

    if "relations" not in tables:
        return Outcome()
    leaders = (
        tables["relations"]
        .with_columns(
            grey=commonest_best(pl.col("grey_grade")),
            linear=commonest_best(pl.col("pearson").abs()),
        )
        .group_by(kind=pl.col("target").str.split("_").list.first())
        .agg(pl.col("grey", "linear").drop_nulls().mode().min(), count=pl.n_unique("area"))
        .sort("kind")
        .collect()
    )
    notes = [Message(f"relate.{row.pop('kind')}", **row) for row in leaders.iter_rows(named=True)]
    return Outcome(notes=notes or [Message("relate.nothing")])


def _lacks(context: Context) -> Message | None:
    has_target = {"kw", "volts"} & set(map(quantity_of, context.channels))
    return None if has_target else Message("relate.lacks_curves")


STEPS = (
    Step(
        "relate",
        Scope.RECENT,
        _run,
        ("relations",),
        settings=("forecast.grey_resolution",),
        lacks=_lacks,
        finish=_finish,
    ),
)
