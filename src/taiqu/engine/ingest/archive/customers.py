"""Customers outlive their meters: the customer number (户号) links one meter to the next."""

from collections.abc import Sequence
from datetime import timedelta

import polars as pl
import polars.selectors as cs

from taiqu.core.tables import DATE, SCHEMAS, TEXT, Schema, agreed, conform
from taiqu.engine.hashed import among, repeated, split
from taiqu.engine.ingest.archive.sheets import AREA, DETAILS, LINE, METER
from taiqu.engine.store.index import NAME

LINKS = SCHEMAS["customer_links"]
CUSTOMER = dict.fromkeys(("meter", "customer", *DETAILS), TEXT)
ALIASES = {"meter": TEXT, "alias": TEXT}
FIRST, LAST = pl.col("first_day"), pl.col("last_day")


def stacked(sheets: Sequence[pl.DataFrame], schema: Schema) -> pl.DataFrame:
    frames = [conform(sheet, schema).select(*schema) for sheet in sheets]
    return pl.concat([pl.DataFrame(schema=schema), *frames])


def reading_spans(links: pl.DataFrame) -> pl.DataFrame:
    """Each meter that sheets of values give a customer: the last one, and the days of its rows."""
    links = links.drop_nulls(["meter", "customer"]).sort("last_day", "customer")
    return links.group_by("meter").agg(pl.last("customer"), FIRST.min(), LAST.max())


def with_predecessors(
    lines: pl.DataFrame, spans: pl.DataFrame
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The lines with one for each unlisted meter that a listed one replaced, and those changes.

    The old meter's readings carry the new one's customer number, and end where the new one's
    begin. It is taken to have had the same area, role and multiplier, up to `assumed_until`.
    """
    if spans.is_empty():
        return lines, pl.DataFrame()
    lines = lines.join(spans, on="meter", how="left", suffix="_read").with_columns(
        customer=pl.coalesce("customer", "customer_read")
    )
    old = spans.join(lines, on="meter", how="anti").select("customer", old="meter", old_last=LAST)
    starts = lines.join(old, on="customer", how="semi").sort("installed")
    starts = starts.unique("meter", keep="first").with_columns(
        start=pl.coalesce("installed", FIRST)
    )
    pairs = old.join(starts, on="customer").filter(
        pl.col("old_last") <= pl.col("start") + timedelta(1), AREA.is_not_null()
    )
    # Of a customer's meters, the one that began soonest after the old one ended.
    pairs = pairs.filter(pl.col("start") == pl.min("start").over("old"))
    pairs = pairs.filter(pl.col("old").is_unique()).sort("meter", "old_last", "old")
    newest = pl.col("old") == pl.last("old").over("meter")
    ended = pl.coalesce(pl.when(newest).then("installed"), "old_last")
    pairs = pairs.with_columns(ended=ended).with_columns(
        began=pl.col("ended").shift().over("meter"),
        successor=pl.col("old").shift(-1).over("meter").fill_null(METER),
    )
    replaced = pairs.with_columns(
        meter="old",
        installed="began",
        removed="ended",
        assumed_until="ended",
        valid_from=pl.lit(None, DATE),
    )
    begun = pairs.filter(newest).select("meter", "ended")
    lines = lines.join(begun, on="meter", how="left").with_columns(
        installed=pl.coalesce("installed", "ended")
    )
    changes = replaced.with_columns(
        change=pl.lit("replaced"), area_before=AREA, valid_from="ended", basis=pl.lit("readings")
    )
    return pl.concat(part.select(*LINE, "assumed_until") for part in (lines, replaced)), changes


def other_ids(lines: pl.DataFrame, aliases: pl.DataFrame, named: pl.Series) -> pl.DataFrame:
    """`alias` and `meter`, for each id of `named` that is no listed meter but stands for just one:
    as its customer number, or as another number that the archive gives it."""
    unlisted = named.filter(~among(named, lines["meter"])).drop_nulls().unique()
    if unlisted.is_empty() or lines.is_empty():
        return pl.DataFrame(schema=ALIASES)
    numbers = lines.select("meter", "role", alias="customer").remove(role="generator").drop("role")
    known = pl.concat([numbers, aliases.filter(among(aliases["meter"], lines["meter"]))])
    known = known.filter(pl.col("alias").is_in(unlisted.implode())).unique()
    return known.filter(pl.col("alias").is_unique())


def with_details(sheets: Sequence[pl.DataFrame]) -> list[pl.DataFrame]:
    """What `customers_table` needs of the sheets that give names or addresses."""
    given = (sheet for sheet in sheets if set(DETAILS) & set(sheet.columns))
    return [sheet.select(cs.by_name(*CUSTOMER, "file", require_all=False)) for sheet in given]


def customers_table(meters: pl.DataFrame, sheets: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Each meter's customer number, with the name and the address that `sheets` give it."""
    rows = meters.select("meter", "customer", "installed")
    again, once = split(rows, repeated(rows["meter"]))
    latest = again.sort("installed").unique("meter", keep="last")
    rows = pl.concat([once, latest]).drop("installed")
    if not sheets:
        return conform(rows, CUSTOMER)
    details = stacked(sheets, CUSTOMER | {"file": NAME}).sort("file", maintain_order=True)
    # A later file is the newer export. A replaced meter has its customer's details.
    by_meter = details.group_by("meter").agg(pl.col(DETAILS).drop_nulls().last())
    rows = rows.join(by_meter, on="meter", how="left")
    lacking = rows.filter(pl.all_horizontal(pl.col(DETAILS).is_null()))
    by_customer = details.join(lacking, on="customer", how="semi").group_by("customer")
    found = lacking.drop(DETAILS).join(by_customer.agg(agreed(pl.col(DETAILS))), on="customer")
    return rows.update(found, on="meter")
