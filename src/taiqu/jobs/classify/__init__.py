"""Which area each day's load curve looks like: finds swapped terminals, and files unknown ones."""

from collections.abc import Iterator, Mapping

import numpy as np
import polars as pl

from taiqu.core.arrays import Floats
from taiqu.core.calendar import Span
from taiqu.core.fill import linear
from taiqu.core.messages import Message
from taiqu.core.step import Batch, Context, Model, Outcome, Scope, Step
from taiqu.core.tables import DATE, NUMBER, TEXT, Tables
from taiqu.jobs.classify.stream import Ensemble, classify
from taiqu.jobs.forecast.auto.hours import hourly
from taiqu.jobs.forecast.history import known_span
from taiqu.jobs.forecast.step import lacks_power
from taiqu.jobs.load import area_load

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


def _day_curves(batch: Batch, model: Model, context: Context) -> Tables:
    parts = [pl.DataFrame(schema=DAYS)]
    sources = [(area, None, load[:2]) for area in batch.areas if (load := area_load(area))] + [
        (stray, str(stray.meters.ids[0]), (curves.grid, curves.values[0]))
        for stray in batch.strays
        for curves in stray.power()
    ]
    for area, meter, (grid, kw) in sources:
        period = area.days.index(batch.period)
        hours = hourly(grid.to_days(kw)[period])
        if (kept := np.isfinite(hours).sum(axis=1) >= FEWEST_HOURS).any():
            columns = (area.id, meter, area.days.dates[period][kept], linear(hours[kept]))
            parts.append(pl.DataFrame(dict(zip(DAYS, columns, strict=True)), DAYS))
    return {"day_curves": pl.concat(parts)}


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
        for (office,), own in bundle.group_by("office", maintain_order=True):
            for ids in np.array_split(own["area"].to_numpy(), -(-len(own) // MOST_AREAS)):
                yield office, rows.filter(pl.col("area").is_in(ids.tolist()))


def _classified(
    office: str | None, rows: pl.DataFrame, strays: pl.DataFrame, context: Context
) -> pl.DataFrame:
    span, settings = known_span(context), context.settings
    areas, kw = _table(rows, "area", span)
    least_kw = np.nanmin(np.abs(kw).mean(axis=2))
    # Most unlabelled meters are single homes, far too small to be an area.
    meters, stray_kw = _table(strays.filter(pl.col("size_kw") >= least_kw / 2), "meter", span)
    ensemble = Ensemble(len(areas), settings.forecast.classify_members, settings.seed)
    found = classify(
        np.concatenate([kw, stray_kw], axis=1),
        len(areas),
        context.calendar.days(span).working,
        settings.forecast.classify_block_days,
        ensemble,
    )
    judged = day, curve = np.nonzero(found.area >= 0)
    columns = (
        areas.extend_constant(None, len(meters)).gather(curve),
        pl.concat([meters.clear(len(areas)), meters]).gather(curve),
        span.dates[day],
        areas.gather(found.area[judged]),
        found.probability[judged],
        found.own_probability[judged],
        pl.repeat(office, len(day), dtype=TEXT, eager=True),
        found.suspect[judged],
        found.distance[judged],
    )
    return pl.DataFrame(dict(zip(CLASSIFIED, columns, strict=True)), CLASSIFIED)


def _finish(tables: Mapping[str, pl.LazyFrame], context: Context) -> Outcome:
    span, limits = known_span(context), context.settings.forecast
    curves = tables.get("day_curves", pl.LazyFrame(schema=DAYS))
    curves = curves.filter(pl.col("date").is_between(span.first, span.last))
    size_kw = pl.col("kw").arr.eval(pl.element().abs()).arr.mean()
    strays = curves.filter(pl.col("meter").is_not_null()).with_columns(size_kw=size_kw).collect()
    parts = [
        _classified(office, rows, strays, context)
        for office, rows in _groups(curves, tables["areas"].select("area", "office"))
    ]
    found, unlabelled = (
        pl.concat([pl.DataFrame(schema=CLASSIFIED), *parts]),
        pl.col("area").is_null(),
    )
    filed = found.filter(unlabelled, pl.col("distance") <= MOST_DISTANCE)
    filed = filed.sort("distance", "predicted_area").unique(["meter", "date"], keep="first")
    found = pl.concat([found.remove(unlabelled), filed]).sort(
        "area", "meter", "date", nulls_last=True
    )

    verdict = pl.struct("area", "predicted_area", "suspect").rle_id()
    lasting = pl.col("suspect") & (pl.len().over("run") >= limits.swap_days)
    found = found.with_columns(run=verdict).with_columns(misfiled=lasting)
    swaps = (
        found.filter("misfiled")
        .group_by("area", "predicted_area", "office")
        .agg(first=pl.min("date"), last=pl.max("date"), days=pl.len().cast(pl.Int64))
        .sort("area", "first")
    )
    labelled = found.remove(unlabelled)
    if labelled.is_empty():
        notes = [Message("classify.too_short", days=limits.classify_block_days)]
    else:
        share = (labelled["area"] == labelled["predicted_area"]).mean()
        count = swaps["area"].n_unique()
        notes = [Message("classify.done", curves=len(labelled), share=share, count=count)]
    if len(filed):
        notes.append(Message("classify.filed", count=filed["meter"].n_unique()))
    return Outcome({"classified": found.drop("suspect", "run", "distance"), "swaps": swaps}, notes)


STEPS = (
    Step(
        "classify",
        Scope.MONTHS,
        _day_curves,
        publishes=("classified", "swaps"),
        settings=(),
        lacks=lacks_power,
        finish=_finish,
    ),
)
