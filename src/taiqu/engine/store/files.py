"""The store's Parquet files. Numbers of few decimals are kept as integers, which compress well."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from taiqu.core.arrays import Ints
from taiqu.core.tables import NUMBER

MOST_DECIMALS = 4  # Meters give no more.
BLOCK_VALUES = 16_384  # So many stay in the processor's cache.
SCALE = b"scale"  # In a field's metadata: what its integers are divided by.


def write_file(frame: pl.DataFrame, path: Path, group_rows: int, compressed: bool) -> None:
    fields, columns = [], []
    for column in frame:
        stored, scale = _as_integers(column) if column.dtype == pl.Float64 else (column, None)
        columns.append(values := stored.to_arrow())
        metadata = {SCALE: str(scale)} if scale else None
        fields.append(pa.field(column.name, values.type, column.has_nulls(), metadata))
    numbers = [column.name for column in frame if column.dtype.is_float()]
    with pa.OSFile(str(path), "wb") as file:
        pq.write_table(
            pa.Table.from_arrays(columns, schema=pa.schema(fields)),
            file,
            row_group_size=group_rows,
            compression="lz4" if compressed else "none",
            use_dictionary=False,
            use_byte_stream_split=numbers if compressed else False,
            write_statistics=False,
            write_batch_size=group_rows,
            max_rows_per_page=group_rows,
        )


def read_file(path: Path) -> pa.Table:
    """Its rows, still as they are stored."""
    with pa.OSFile(str(path)) as source:
        return pq.ParquetFile(source, pre_buffer=False).read(use_threads=False)


def read_slices(slices: Sequence[tuple[Path, int, int]]) -> list[pa.Table]:
    """For each file, first row and count, those rows. No row group is decoded twice."""
    by_file: dict[Path, list[tuple[int, int]]] = defaultdict(list)
    for path, start, count in slices:
        by_file[path].append((start, count))
    tables = {path: iter(_slices_of(path, places)) for path, places in by_file.items()}
    return [next(tables[path]) for path, _, _ in slices]


def _slices_of(path: Path, places: Sequence[tuple[int, int]]) -> list[pa.Table]:
    with pa.OSFile(str(path)) as source:
        file = pq.ParquetFile(source, pre_buffer=False)
        size = file.metadata.row_group(0).num_rows
        spans = (range(start // size, -(-(start + count) // size)) for start, count in places)
        groups = sorted({group for span in spans for group in span})
        rows = file.read_row_groups(groups, use_threads=False)
    firsts = {group: place * size for place, group in enumerate(groups)}
    return [rows.slice(firsts[start // size] + start % size, count) for start, count in places]


def as_frame(tables: Sequence[pa.Table]) -> pl.DataFrame:
    """What was read, end to end, with its numbers as they were written."""
    fields = [field for table in tables for field in table.schema]
    scaled = {field.name for field in fields if SCALE in (field.metadata or ())}
    others = [table.drop_columns(scaled.intersection(table.column_names)) for table in tables]
    columns = {name: _numbers(tables, name) for name in scaled}
    if any(table.num_columns for table in others):
        columns |= pl.DataFrame(pa.concat_tables(others, promote_options="default")).to_dict()
    return pl.DataFrame([columns[name] for name in dict.fromkeys(f.name for f in fields)])


def _numbers(tables: Sequence[pa.Table], name: str) -> pl.Series:
    """Tables that lack the column give empty chunks, which take no memory until they are used."""
    chunks = []
    for given, group in groupby(tables, lambda table: name in table.column_names):
        height = sum(map(len, alike := list(group)))
        chunks.append(_scaled(alike, name) if given else pl.Series(name, [], NUMBER).clear(height))
    return pl.concat(chunks, rechunk=False)


def _scaled(tables: Sequence[pa.Table], name: str) -> pl.Series:
    values, end, has_nulls = np.empty(sum(map(len, tables))), 0, False
    for table in tables:
        scale = float((table.field(name).metadata or {}).get(SCALE, 1))
        stored = pl.DataFrame(table.select([name])).to_series()  # Other ways import more.
        np.divide(stored.to_numpy(), scale, out=values[end : (end := end + len(table))])
        has_nulls |= stored.has_nulls()
    return pl.Series(name, values, nan_to_null=has_nulls)


def _as_integers(column: pl.Series) -> tuple[pl.Series, int | None]:
    """With the least power of ten from which every value comes back exactly, if there is one."""
    values = column.fill_null(0).to_numpy()
    largest = float(np.maximum(values.max(initial=0), -values.min(initial=0)))

    def fits(start: int, scale: int, integers: Ints) -> bool:
        block = slice(start, start + BLOCK_VALUES)
        integers[block] = np.rint(values[block] * scale)
        return np.array_equal(integers[block] / scale, values[block])

    for scale in (10**n for n in range(MOST_DECIMALS + 1) if largest * 10**n < 2**53):
        integers: Ints = np.empty(
            len(values), np.int32 if largest * scale < 2**31 - 1 else np.int64
        )
        if all(fits(start, scale, integers) for start in range(0, len(values), BLOCK_VALUES)):
            stored = pl.Series(column.name, integers)
            return (stored.set(column.is_null(), None) if column.has_nulls() else stored), scale
    return column, None
