"""A step's tables as users get them: zoned times, worded messages, and null for no value."""

from pathlib import Path

import polars as pl
import polars.selectors as cs

from taiqu.core.area import NO_AREA
from taiqu.core.messages import Language, Message
from taiqu.core.tables import TEXT, TIME

RECORD = "_record"
IDS_AS_TEXT = cs.by_name("area", "meter", require_all=False).cast(TEXT)


def outward(table: pl.DataFrame, timezone: str | None) -> pl.DataFrame:
    """With zoned times, and null for no value."""
    table = table.with_columns(cs.float().fill_nan(None))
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


def write_table(table: pl.DataFrame, path: Path) -> None:
    """Parquet keeps an Enum as text. Under the schema of a text column, it is read as one."""
    table.clear().with_columns(IDS_AS_TEXT).write_parquet(path)
    table.write_parquet(path, compression_level=1, metadata=pl.read_parquet_metadata(path))


def inward(table: pl.LazyFrame) -> pl.LazyFrame:
    """Back to the times that steps work with: UTC, with no zone."""
    return table.with_columns(cs.datetime(time_zone="*").cast(TIME))
