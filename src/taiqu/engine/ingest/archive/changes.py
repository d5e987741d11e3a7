"""Dated rows as lines of the archive, and the table that lists every change."""

import polars as pl

from taiqu.core.tables import DATE, NUMBER, TEXT, conform
from taiqu.engine.hashed import among, split
from taiqu.engine.ingest.archive.history import BASIS, DAWN, LISTED, earlier, with_earlier
from taiqu.engine.ingest.archive.sheets import (
    AREA,
    LASTING,
    LINE,
    METER,
    MULTIPLIER,
    RATIOS,
    STATE,
    VALID_FROM,
)

CHANGES = {
    "meter": TEXT,
    "customer": TEXT,
    "change": TEXT,
    "area_before": TEXT,
    "area": TEXT,
    "multiplier_before": NUMBER,
    "multiplier": NUMBER,
    "successor": TEXT,
    "seen_on": DATE,
    "valid_from": DATE,
    "kind": TEXT,
    "basis": TEXT,
}
INSTALLED = pl.col("installed")
CHANGE = (
    pl.when(~earlier("listed"))
    .then(pl.lit("added"))
    .when(~LISTED)
    .then(pl.lit("removed"))
    .when(earlier("area") != AREA)
    .then(pl.lit("moved"))
    .otherwise(pl.lit("multiplier"))
    .alias("change")
)


def with_dated_rows(
    lines: pl.DataFrame, changes: pl.DataFrame
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The lines with one more from each dated row that changes something, and those changes.

    A meter's only undated line tells of the time before its dated rows, unless it just repeats
    the last of them. Then nothing does: the first row is taken to hold before its date too, and
    that date is the line's `assumed_until`.
    """
    if changes.is_empty():
        return lines.with_columns(assumed_until=pl.lit(None, DATE)), pl.DataFrame()
    own, others = split(lines, among(lines["meter"], changes["meter"]))
    rows = changes.join(own, on="meter", how="semi").sort("meter", "valid_from")
    final = rows.group_by("meter").agg(pl.col(STATE).drop_nulls().last().name.suffix("_last"))
    first = rows.unique("meter", keep="first").drop("removed", "conflict")
    repeats = (
        own.filter(METER.is_unique())
        .join(final, on="meter")
        .filter((pl.col(name) == pl.col(f"{name}_last")).fill_null(True) for name in STATE)
    )
    only_dated = own.filter(METER.is_unique(), VALID_FROM.is_not_null())
    first = first.filter(METER.is_in(pl.concat([repeats["meter"], only_dated["meter"]]).implode()))
    own = own.with_columns(assumed_until=pl.lit(None, DATE)).update(
        first.rename({"valid_from": "assumed_until"}), on="meter"
    )

    both = pl.concat(
        [own.with_columns(row=False), rows.with_columns(installed=VALID_FROM, row=True)],
        how="diagonal",
    )
    # A row that is older than the line's own start still comes after that line.
    first_start = INSTALLED.fill_null(DAWN).filter(~pl.col("row")).min().over("meter")
    both = both.with_columns(start=pl.max_horizontal(INSTALLED, first_start))
    both = both.sort("meter", "start", "row", "installed")
    # A new multiplier does not take over the old one's ct and pt.
    ratios = pl.when(MULTIPLIER.is_not_null() | ~pl.col("row") | pl.col("conflict"))
    both = both.with_columns(
        pl.col("area", *LASTING, "removed").forward_fill().over("meter").name.suffix("_kept"),
        ratios=ratios.then(pl.struct(RATIOS)).forward_fill().over("meter"),
    )
    kept = (pl.col(f"{name}_kept").alias(name) for name in ("area", *LASTING))
    ended = pl.when(pl.col("removed_kept") > pl.col("start")).then("removed_kept")
    both = both.with_columns(*kept, pl.col("ratios").struct.unnest(), removed=ended)
    both = both.with_columns(pl.col(STATE).shift().over("meter").name.suffix("_before"))
    differs = pl.any_horizontal(pl.col(name).ne_missing(earlier(name)) for name in STATE)
    both = both.filter(~pl.col("row") | differs | pl.col("removed").ne_missing(ended.shift()))
    listed = both.filter("row", differs).with_columns(
        listed=True, listed_before=True, basis=pl.lit("dated_row")
    )
    both = both.with_columns(installed=pl.when(pl.col("start") > DAWN).then("start"))
    both = both.unique(["meter", "start"], keep="last", maintain_order=True)
    lines = pl.concat([others, both.select(*LINE, "assumed_until")], how="diagonal")
    return lines, listed.with_columns(CHANGE)


def changes_table(history: pl.DataFrame, *others: pl.DataFrame) -> pl.DataFrame:
    """Every change that the history has seen, with the `others` that tonight's inputs state.

    A meter that went as another came to its customer is one row: it was `replaced`.
    """
    if history.is_empty() and not any(map(len, others)):
        return pl.DataFrame(schema=CHANGES)
    seen = with_earlier(history).with_columns(
        CHANGE, customer=pl.coalesce("customer", earlier("customer"))
    )
    link = ["customer", "valid_from"]
    went, came = (seen.filter(change=change).drop_nulls(link) for change in ("removed", "added"))
    went, came = (part.filter(pl.struct(link).is_unique()) for part in (went, came))
    pairs = went.drop(STATE).join(came.select(*link, *STATE, successor="meter"), on=link)
    seen = seen.join(pairs, on=["meter", "number"], how="anti").join(
        pairs.select("valid_from", meter="successor"), on=["meter", "valid_from"], how="anti"
    )
    parts = (seen, pairs.with_columns(change=pl.lit("replaced")), *others)
    rows = pl.concat(conform(part, CHANGES).select(*CHANGES) for part in parts)
    kind = pl.when(VALID_FROM.is_null()).then(pl.lit("correction")).otherwise(pl.lit("change"))
    rows = rows.filter(BASIS.is_not_null()).with_columns(kind=kind)
    return rows.sort(
        "seen_on", "valid_from", "meter", "change", descending=[True, True, False, False]
    )
