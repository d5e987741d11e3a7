"""The `problems` table: a row per code and meter, however many periods and gaps it spans."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from taiqu.core.area import Problem
from taiqu.core.messages import Message
from taiqu.core.tables import PROBLEMS, TEXT, TIME, conform

# Problems of collection. On many meters at once they have one cause, and get one row.
COMMON = (
    "conflicting_registers",
    "conflicting_rows",
    "copied_day",
    "extra_readings",
    "gaps",
    "off_grid",
    "other_side",
    "register_off_midnight",
    "reverse_energy",
    "sentinel",
    "silent_meter",
    "step_change",
    "zero_voltage",
)
AREA_PROBLEMS = {
    "code": TEXT,
    "area": TEXT,
    "meter": TEXT,
    "start": TIME,
    "end": TIME,
    "count": pl.Int64(),
    "meters": pl.Int64(),  # Above 1 in a row that stands for many.
    "worst": TEXT,  # The meter, count and message of the largest problem behind the row.
    "worst_count": pl.Int64(),
    "example": TEXT,
}


def area_problems(problems: Iterable[tuple[str, Problem]], named_meters: int) -> pl.DataFrame:
    """From (area, problem) pairs."""
    pairs = list(problems)
    columns = {
        "code": [p.code for _, p in pairs],
        "area": [area for area, _ in pairs],
        "meter": [p.meter for _, p in pairs],
        "start": np.array([p.start for _, p in pairs], "datetime64[us]"),
        "end": np.array([p.end for _, p in pairs], "datetime64[us]"),
        "count": [p.count for _, p in pairs],
    }
    table = pl.DataFrame(columns, {name: AREA_PROBLEMS[name] for name in columns}).with_columns(
        meters=pl.lit(1, pl.Int64), worst="meter", worst_count="count", example=pl.row_index()
    )
    table = condensed(table.lazy(), named_meters).collect()
    chosen = (pairs[position][1] for position in table["example"])
    records = [Message(f"problem.{each.code}", **each.values).record() for each in chosen]
    return table.with_columns(example=pl.Series(records, dtype=TEXT)).select(*AREA_PROBLEMS)


def condensed(rows: pl.LazyFrame, named_meters: int) -> pl.LazyFrame:
    """Merge each meter's problems of one code, then fold those that are common in an area."""
    order = ("worst_count", "start", "worst", "example")
    rows = rows.sort(order, descending=[True, False, False, False])
    merge = (pl.min("start"), pl.max("end"), pl.sum("count"), pl.first("worst", "example"))
    named = rows.group_by("code", "area", "meter", maintain_order=True).agg(
        *merge, pl.max("meters"), pl.first("worst_count")
    )
    meters = pl.max_horizontal(pl.max("meters"), pl.col("meter").count()).over("code", "area")
    fold = pl.col("code").is_in(COMMON) & (meters > named_meters)
    named = named.with_columns(
        meters=pl.when(fold).then(meters).otherwise(1).cast(pl.Int64),
        meter=pl.when(~fold).then("meter"),
    )
    return named.group_by("code", "area", "meter", maintain_order=True).agg(
        *merge, pl.max("meters"), pl.first("worst_count")
    )


def problems_table(rows: pl.DataFrame, others: Iterable[pl.DataFrame]) -> pl.DataFrame:
    lines = rows.select("example", "count", "meters", "worst", "worst_count").iter_rows()
    worded = rows.with_columns(
        message_record=pl.Series([_record(*line) for line in lines], dtype=TEXT)
    )
    both = (conform(table, PROBLEMS).select(*PROBLEMS) for table in (*others, worded))
    return pl.concat(both).sort("area", "code", "meter", "start", "file", "message_record")


def _record(example: str, count: int, meters: int, worst: str, worst_count: int) -> str:
    problem = Message.from_record(example)
    detail = Message(problem.code, **problem.values, count=worst_count if meters > 1 else count)
    if meters == 1:
        return detail.record()
    return Message("problem.many_meters", meters=meters, meter=worst, detail=detail).record()
