"""The `classified` and `swaps` tables, office by office."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from taiqu.core.area import Area
from taiqu.core.arrays import Floats
from taiqu.core.calendar import Days, Span
from taiqu.core.fill import linear
from taiqu.core.settings import Settings
from taiqu.core.tables import DATE, NUMBER, TEXT
from taiqu.jobs.classify.stream import Ensemble, classify
from taiqu.jobs.known_load import uncopied_load
from taiqu.stats.hours import hourly

DAYS = {"area": TEXT, "meter": TEXT, "date": DATE, "kw": pl.Array(pl.Float32, 24)}
CLASSIFIED = {
    "area": TEXT,
    "meter": TEXT,
    "date": DATE,
    "predicted_area": TEXT,
    "probability": NUMBER,
    "own_probability": NUMBER,
    "office": TEXT,
    "suspect": pl.Boolean(),
    "distance": NUMBER,
}
FEWEST_HOURS = 20
MOST_AREAS = 2000  # Compared at once. Time and memory grow with the square.
MOST_DISTANCE = 4  # An unlabelled curve that is further from every area is filed under none.


def day_curves(areas: Sequence[Area], strays: Sequence[Area], span: Span) -> pl.DataFrame:
    """Hourly kW of each area, and of each meter of no known area, on the days of `span`."""
    parts = [pl.DataFrame(schema=DAYS)]
    sources = [(area, None, load) for area in areas if (load := uncopied_load(area))] + [
        (stray, str(stray.meters.ids[0]), (curves.grid, curves.values[0]))
        for stray in strays
        for curves in stray.power()
    ]
    for area, meter, (grid, kw) in sources:
        period = area.days.index(span)
        hours = hourly(grid.to_days(kw)[period])
        if (kept := np.isfinite(hours).sum(axis=1) >= FEWEST_HOURS).any():
            columns = (area.id, meter, area.days.dates[period][kept], linear(hours[kept]))
            parts.append(pl.DataFrame(dict(zip(DAYS, columns, strict=True)), DAYS))
    return pl.concat(parts)


def _table(rows: pl.DataFrame, key: str, span: Span) -> tuple[pl.Series, Floats]:
    """The ids in order, and their kW as [day, id, hour]."""
    ids = rows[key].unique().sort()
    kw = np.full((len(span), len(ids), 24), np.nan)
    days = (rows["date"].to_numpy() - span.dates[0]).astype(int)
    kw[days, ids.search_sorted(rows[key]).to_numpy()] = rows["kw"].to_numpy()
    return ids, kw


def _groups(curves: pl.LazyFrame, areas: pl.LazyFrame) -> Iterator[tuple[str | None, pl.DataFrame]]:
    """Each office's curves; in parts of neighbouring ids, if it is too large."""
    listed = areas.join(curves.select("area").unique(), on="area").sort("office", "area").collect()
    first_row = pl.int_range(pl.len()) - pl.int_range(pl.len()).over("office")
    for _, bundle in listed.group_by(first_row // MOST_AREAS, maintain_order=True):
        rows = curves.join(bundle.lazy(), on="area").collect()  # One scan for small offices.
        for (office,), members in bundle.group_by("office", maintain_order=True):
            for ids in np.array_split(members["area"].to_numpy(), -(-len(members) // MOST_AREAS)):
                yield office, rows.filter(pl.col("area").is_in(ids.tolist()))


def _classified(
    office: str | None, rows: pl.DataFrame, strays: pl.DataFrame, days: Days, settings: Settings
) -> pl.DataFrame:
    span = days.span
    areas, kw = _table(rows, "area", span)
    least_kw = np.nanmin(np.abs(kw).mean(axis=2))
    # Most unlabelled meters are single homes, far too small to be an area.
    meters, stray_kw = _table(strays.filter(pl.col("size_kw") >= least_kw / 2), "meter", span)
    ensemble = Ensemble(len(areas), settings.forecast.classify_members, settings.seed)
    verdicts = classify(
        np.concatenate([kw, stray_kw], axis=1),
        len(areas),
        days.working,
        settings.forecast.classify_block_days,
        ensemble,
    )
    judged = day, curve = np.nonzero(verdicts.area >= 0)
    columns = (
        areas.extend_constant(None, len(meters)).gather(curve),
        pl.concat([meters.clear(len(areas)), meters]).gather(curve),
        span.dates[day],
        areas.gather(verdicts.area[judged]),
        verdicts.probability[judged],
        verdicts.own_probability[judged],
        pl.repeat(office, len(day), dtype=TEXT, eager=True),
        verdicts.suspect[judged],
        verdicts.distance[judged],
    )
    return pl.DataFrame(dict(zip(CLASSIFIED, columns, strict=True)), CLASSIFIED)


def classified_tables(
    curves: pl.LazyFrame, areas: pl.LazyFrame, days: Days, settings: Settings
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """`classified` and `swaps`, from `day_curves` and the areas' `area` and `office`."""
    curves = curves.filter(pl.col("date").is_between(days.span.first, days.span.last))
    size_kw = pl.col("kw").arr.eval(pl.element().abs()).arr.mean()
    strays = curves.filter(pl.col("meter").is_not_null()).with_columns(size_kw=size_kw).collect()
    parts = [
        _classified(office, rows, strays, days, settings) for office, rows in _groups(curves, areas)
    ]
    table, unlabelled = (
        pl.concat([pl.DataFrame(schema=CLASSIFIED), *parts]),
        pl.col("area").is_null(),
    )
    filed = table.filter(unlabelled, pl.col("distance") <= MOST_DISTANCE)
    filed = filed.sort("distance", "predicted_area").unique(["meter", "date"], keep="first")
    table = pl.concat([table.remove(unlabelled), filed]).sort(
        "area", "meter", "date", nulls_last=True
    )

    verdict = pl.struct("area", "predicted_area", "suspect").rle_id()
    lasting = pl.col("suspect") & (pl.len().over("run") >= settings.forecast.swap_days)
    table = table.with_columns(run=verdict).with_columns(misfiled=lasting)
    swaps = (
        table.filter("misfiled")
        .group_by("area", "predicted_area", "office")
        .agg(first=pl.min("date"), last=pl.max("date"), days=pl.len().cast(pl.Int64))
        .sort("area", "first")
    )
    return table.drop("suspect", "run", "distance"), swaps
