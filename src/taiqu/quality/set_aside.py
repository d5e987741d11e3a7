"""Name the file in the reason why a day is uncomputable, where rows of it were set aside."""

from collections.abc import Iterable

import polars as pl

from taiqu.core.messages import Message
from taiqu.core.tables import TEXT

LOST_DATA = ("unreadable", "unusable_file", "estimated_values", "stray_time", "impossible_total")


def files_by_area(
    problems: pl.DataFrame, meters: pl.DataFrame, areas: pl.DataFrame
) -> pl.DataFrame:
    """Each `area`, a `file` of which rows were set aside, and whether they were `its_own`.

    Rows whose id cannot be read, and whole files, may have been any area's.
    """
    lost = problems.filter(pl.col("code").is_in(LOST_DATA)).drop_nulls("file")
    homes = meters.select("meter", home="area")
    homes = homes.filter(pl.col("meter").is_in(lost["meter"].implode())).unique()
    named = lost.join(homes, on="meter", how="left").with_columns(pl.coalesce("area", "home"))
    known = named.drop_nulls("area").group_by("area").agg(pl.min("file"))
    anyones = lost.filter(pl.col("area").is_null(), pl.col("meter").is_null())["file"].min()
    files = areas.select("area").join(known, on="area", how="left")
    file = pl.col("file")
    return files.with_columns(
        file.fill_null(pl.lit(anyones, TEXT)), its_own=file.is_not_null()
    ).drop_nulls("file")


def with_file_named(rows: pl.DataFrame, files: pl.DataFrame, codes: Iterable[str]) -> pl.DataFrame:
    """`rows` with the file added to each `reason_record` that has one of these message `codes`."""
    code = pl.col("reason_record").str.json_path_match("$['$']")
    keys = ["reason_record", "file", "its_own"]
    joined = rows.join(files, on="area", how="left", maintain_order="left")
    reasons = joined.select(keys).drop_nulls().unique().filter(code.is_in(list(codes)))
    records = [
        Message(
            "problem.rows_set_aside" if its_own else "problem.rows_maybe_set_aside",
            reason=Message.from_record(reason),
            file=file,
        ).record()
        for reason, file, its_own in reasons.iter_rows()
    ]
    reasons = reasons.with_columns(named=pl.Series(records, dtype=TEXT))
    joined = joined.join(reasons, on=keys, how="left", maintain_order="left")
    return joined.with_columns(reason_record=pl.coalesce("named", "reason_record")).select(
        rows.columns
    )
