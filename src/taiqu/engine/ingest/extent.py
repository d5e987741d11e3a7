"""Which days the fleet's data covers, from the store's index alone."""

from datetime import date, timedelta

import polars as pl

from taiqu.core.calendar import Span
from taiqu.core.grid import local_clock
from taiqu.core.messages import InputError, Message
from taiqu.core.settings import Settings

# A lone day this far from all other rows of its table is taken for a mistyped date.
STRAY_AFTER_DAYS = {"readings": 60, "registers": 400, "daily": 400, "monthly": 2000}
STRAY_SHARE = 0.2
LONGEST_SPAN_YEARS = 50


def split_strays(index: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The index lines to use, and as problems the dates that lie far from all others."""
    first, last, rows = pl.col("first"), pl.col("last"), pl.col("rows")
    months = index.group_by("table", "month").agg(first.min(), last.max(), rows.sum())
    limit = pl.col("table").replace_strict(STRAY_AFTER_DAYS, default=None, return_dtype=pl.Int64)
    apart = ((first - last.shift()).dt.total_days() > limit).fill_null(False)
    months = months.sort("table", "month").with_columns(cluster=apart.cum_sum().over("table"))
    months = months.with_columns(
        size=rows.sum().over("table", "cluster"),
        lone=(last.max() - first.min() <= timedelta(1)).over("table", "cluster"),
    )
    strays = months.filter(
        pl.col("lone"), pl.col("size") <= STRAY_SHARE * pl.max("size").over("table")
    )
    keys = ["table", "month"]
    kept = index.join(strays, on=keys, how="anti", maintain_order="left")
    left_out = index.join(strays, on=keys, how="semi").group_by("file", "month")
    problems = left_out.agg(start=first.min(), end=last.max(), count=rows.sum()).drop("month")
    records = [
        Message("fleet.stray_time", count=count, date=start.date()).record()
        for start, count in problems.select("start", "count").iter_rows()
    ]
    messages = pl.Series("message_record", records, pl.String)
    return kept.drop("file"), problems.with_columns(messages, code=pl.lit("stray_time"))


def table_spans(index: pl.DataFrame, settings: Settings, timezone: str | None) -> dict[str, Span]:
    """The days on which each dated table has values, up to `--as-of`."""
    spans = {}
    for (table,), lines in index.remove(table="weather").group_by("table"):
        first, last = pl.col("first"), pl.col("last_value")
        if table in ("readings", "registers"):
            first, last = local_clock(first, timezone), local_clock(last, timezone)
        if table == "registers":  # A reading near midnight ends one day and starts the next.
            late = pl.col("day_unknown") & (settings.register_day == "closes")
            shift = pl.duration(days=late.cast(pl.Int8))
            first, last = first + shift + timedelta(0.5), last + shift - timedelta(0.5)
        if table == "monthly":
            last = last.dt.month_end()
        start, end = lines.select(a=first.min().dt.date(), b=last.max().dt.date()).row(0)
        if end is not None and (span := Span(start, min(end, settings.as_of or end))):
            if len(span) > LONGEST_SPAN_YEARS * 366:
                raise InputError(
                    Message(
                        "fleet.span_too_long",
                        table=table,
                        first=start,
                        last=end,
                        limit=LONGEST_SPAN_YEARS,
                    )
                )
            spans[table] = span
    return spans


def fleet_span(spans: dict[str, Span]) -> Span | None:
    """The days with meter data or, without any, with totals."""
    for tables in (("readings", "registers"), ("daily", "monthly")):
        if found := [spans[table] for table in tables if table in spans]:
            return Span(min(span.first for span in found), max(span.last for span in found))
    return None


def last_whole_month(spans: dict[str, Span]) -> date:
    after = max(span.last for span in spans.values()) + timedelta(1)
    return (after.replace(day=1) - timedelta(1)).replace(day=1)
