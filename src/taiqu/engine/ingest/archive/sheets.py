"""The meters and areas tables of tonight's inputs, merged."""

from collections.abc import Sequence
from functools import reduce
from operator import mul

import polars as pl

from taiqu.core.messages import Message
from taiqu.core.tables import NUMBER, SCHEMAS, TEXT, agreed, conform
from taiqu.engine.hashed import among, repeated, split
from taiqu.engine.ingest.routing import PAIR
from taiqu.readers.piece import FEED_IN

AREA, METER, MULTIPLIER = pl.col("area"), pl.col("meter"), pl.col("multiplier")
VALID_FROM = pl.col("valid_from")
DETAILS = ("customer_name", "address")  # Never part of a line.
LINE = {name: kind for name, kind in SCHEMAS["meters"].items() if name not in DETAILS} | {
    FEED_IN: pl.Boolean(),
    "conflict": pl.Boolean(),
}
RATIOS = ("multiplier", "ct", "pt")
LASTING = ("role", "phase", "customer", FEED_IN)  # The same on all of a meter's lines.
STATE = ("area", "multiplier")  # What can change from some day on.
AREA_FACTS = {**SCHEMAS["areas"], "multiplier": NUMBER}  # The last is its head meter's.


def sheet_rows(sheets: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """The distinct rows of all meters tables, and whether each one's sheet has `dates`."""
    frames = map(_plain, sheets or [pl.DataFrame(schema=SCHEMAS["meters"])])
    rows = pl.concat(frames).drop_nulls("meter")
    again, once = split(rows, repeated(rows["meter"]))
    return pl.concat([once, again.unique()]) if len(again) else once


def _plain(sheet: pl.DataFrame) -> pl.DataFrame:
    ratios = [pl.col(name) for name in ("ct", "pt") if name in sheet.columns]
    multiplier = pl.coalesce(MULTIPLIER, reduce(mul, ratios)) if ratios else MULTIPLIER
    return (
        conform(sheet, LINE)
        .select(*LINE)
        .with_columns(
            pl.when(pl.col("role").is_not_null()).then(pl.col(FEED_IN).fill_null(False)),
            multiplier=pl.when(multiplier > 0).then(multiplier),
            conflict=False,
            dates="installed" in sheet.columns,
        )
    )


def split_changes(rows: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The rows that list the meters, and the dated rows that change them, one a meter and day.

    A meter with only dated rows is listed by the first of them.
    """
    if not rows["valid_from"].count():
        return rows, pl.DataFrame(schema=LINE)
    dated = rows.drop_nulls("valid_from")
    first = dated.filter(VALID_FROM.min().over("meter") == VALID_FROM)
    undated = rows.filter(VALID_FROM.is_null())
    listing = pl.concat([undated, first.filter(~among(first["meter"], undated["meter"]))])
    differ = pl.any_horizontal(pl.col(STATE).drop_nulls().n_unique() > 1)
    changes = dated.group_by("meter", "valid_from").agg(
        agreed(pl.col("area", *RATIOS)), pl.max("removed"), conflict=differ
    )
    return listing, changes.sort("meter", "valid_from")


def merged_lines(rows: pl.DataFrame) -> pl.DataFrame:
    """A line per meter, area and installation date."""
    lines, single = split(rows, repeated(rows["meter"]))
    if lines.is_empty():
        return single.select(*LINE)
    # A line that gives no area or date adds its columns to the lines that do.
    lines = lines.with_columns(AREA.fill_null(agreed(AREA).over("meter")))
    lines = lines.with_columns(pl.col(FEED_IN).min().over("meter"))  # Sales outrank feed-in.
    values, lasting = pl.col(*RATIOS, *LASTING), pl.col(LASTING)
    undated = pl.col("installed").is_null() & pl.col("removed").is_null()
    lines = lines.with_columns(values.fill_null(agreed(pl.when(undated).then(values)).over(PAIR)))
    lines = lines.with_columns(lasting.fill_null(agreed(lasting).over(PAIR)))
    # With a ratio that no dated line has, it tells of the time before them. If its sheet has no
    # dates at all, it contradicts them.
    ratios = lines.remove(undated).group_by(PAIR).agg(dated="multiplier")
    lines = lines.join(ratios, on=PAIR, how="left")
    other = (~pl.col("dated").list.contains(MULTIPLIER) & MULTIPLIER.is_not_null()).fill_null(False)
    lines = lines.with_columns(conflict=(other & ~pl.col("dates")).any().over(PAIR))
    lines = lines.filter(~undated | pl.col("dated").is_null() | (other & pl.col("dates")))
    differ = pl.any_horizontal(pl.col("role", "multiplier").drop_nulls().n_unique() > 1)
    lines = lines.group_by(*PAIR, "installed").agg(
        agreed(values), pl.max("removed", "valid_from"), conflict=differ | pl.col("conflict").any()
    )
    lines = lines.with_columns(multiplier=pl.when(~pl.col("conflict")).then(MULTIPLIER))
    return pl.concat([single.select(*LINE), lines.select(*LINE)])


def area_facts(sheets: Sequence[pl.DataFrame]) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A row per area from the files' areas tables, and a problem for each fact in dispute.

    Of two values, the one in the file whose name comes last is taken: exports are named by date.
    """
    schema = AREA_FACTS | {"file": TEXT}
    frames = [conform(sheet, schema).select(*schema) for sheet in [pl.DataFrame(), *sheets]]
    rows = pl.concat(frames).drop_nulls("area").sort("file", *AREA_FACTS)
    names = [name for name in AREA_FACTS if name != "area"]
    facts = rows.group_by("area").agg(
        pl.col(names).drop_nulls().last(),
        head_agreed=MULTIPLIER.drop_nulls().n_unique() <= 1,
    )
    facts = facts.with_columns(multiplier=pl.when("head_agreed").then(MULTIPLIER))
    problems = []
    rows = rows.filter(repeated(rows["area"]))
    # The count of customers changes by the day.
    for name in (name for name in names if name != "customers" and rows[name].count()):
        given = rows.drop_nulls(name)
        disputed = given.filter(pl.col(name).n_unique().over("area") > 1).group_by("area")
        values = disputed.agg(pl.col(name).unique().sort(), pl.last("file"), used=pl.last(name))
        code = "archive.conflicting_head" if name == "multiplier" else "archive.conflicting_area"
        for area, found, file, used in values.iter_rows():
            listed = ", ".join(map(_shown, found))
            heading = Message(f"archive.fact_{name}")
            message = Message(code, fact=heading, values=listed, used=_shown(used))
            problems.append(("conflicting_area", area, file, message.record()))
    columns = dict.fromkeys(("code", "area", "file", "message_record"), TEXT)
    return facts, pl.DataFrame(problems, columns, orient="row")


def _shown(value: float | str) -> str:
    return value if isinstance(value, str) else f"{value:g}"
