"""A step's tables as users get them: zoned times, worded messages, and null for no value."""

from base64 import b64encode
from pathlib import Path

import polars as pl
import polars.selectors as cs
import pyarrow as pa
import pyarrow.parquet as pq

from taiqu.core.area import NO_AREA
from taiqu.core.messages import Language, Message
from taiqu.core.tables import TEXT, TIME

RECORD = "_record"
GROUP_ROWS = 250_000  # With fewer, an area is read sooner, but the dictionaries take more space.
SAMPLE_ROWS, MOST_DISTINCT_SHARE = 10_000, 0.8
FILTERED_BY = ("area", "time", "date", "month")  # Only these are worth their statistics.
IDS_AS_TEXT = cs.by_name("area", "meter", require_all=False).cast(TEXT)


def outward(table: pl.DataFrame, timezone: str | None) -> pl.DataFrame:
    """With zoned times, and null for no value."""
    floats = table.select(cs.float())
    table = table.with_columns(each.fill_nan(None) for each in floats if each.is_nan().any())
    if timezone:
        zoned = cs.datetime().dt.replace_time_zone("UTC").dt.convert_time_zone(timezone)
        table = table.with_columns(zoned)
    if table.schema.get("area") == TEXT and (table["area"] == NO_AREA).any():
        table = table.with_columns(pl.when(pl.col("area") != NO_AREA).then("area"))
    return table


def worded(table: pl.DataFrame, lang: Language) -> pl.DataFrame:
    """With a column NAME in this language for each column NAME_record."""
    for name in table.select(cs.ends_with(RECORD)).columns:
        records = table[name].cast(pl.String)
        distinct = records.unique().drop_nulls()
        texts = [Message.from_record(record).text(lang) for record in distinct]
        words = records.replace(distinct, texts) if texts else records
        plain = name.removesuffix(RECORD)
        order = [plain if column == name else column for column in table.columns if column != plain]
        table = table.with_columns(words.alias(plain)).select(*order, name)
    return table


def write_table(table: pl.DataFrame, path: Path) -> pl.Schema:
    """Gives the schema that it is read with.

    Parquet keeps an Enum as text, so under the schema of a text column it is read as one. Unlike
    polars, pyarrow keeps readings in a dictionary, which saves a quarter of the space and time.
    """
    rows, empty = table.to_arrow(), table.clear().with_columns(IDS_AS_TEXT)
    options = {
        "compression": "zstd",
        "compression_level": 1,
        "use_dictionary": [column.name for column in table if _repeats(column)],
        "write_statistics": [name for name in FILTERED_BY if name in table.columns],
        "write_batch_size": 65_536,
        "max_rows_per_page": GROUP_ROWS,
        "store_schema": False,
    }
    with pa.OSFile(str(path), "wb") as file, pq.ParquetWriter(file, rows.schema, **options) as out:
        out.write_table(rows, GROUP_ROWS)
        out.add_key_value_metadata({"ARROW:schema": b64encode(empty.to_arrow().schema.serialize())})
    return empty.schema


def _repeats(column: pl.Series) -> bool:
    """Whether a dictionary would pay. It does not for stamps, or for cumulative registers."""
    if column.dtype != pl.Float64:
        return column.dtype != pl.Datetime
    first = column.head(SAMPLE_ROWS)
    return first.n_unique() < MOST_DISTINCT_SHARE * len(first)


def inward(table: pl.LazyFrame) -> pl.LazyFrame:
    """Back to the times that steps work with: UTC, with no zone."""
    return table.with_columns(cs.datetime(time_zone="*").cast(TIME))
