"""A large table is a folder of parts. A part's name says which days and slots it can hold."""

import os
import shutil
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import polars as pl

from taiqu.core.calendar import Span
from taiqu.core.messages import Language
from taiqu.engine.cache import scan
from taiqu.engine.results.outward import RECORD, worded
from taiqu.engine.slots import slot_of

MERGED_ROWS = 1_000_000
SMALL_ROWS = 5_000  # Opening such a file takes longer than reading it.
MOST_MERGED_ROWS = 50_000_000  # A larger table takes too long to write again each night.
DAYS = r"-days-(?<first_day>\d{8})-(?<last_day>\d{8})-"
NAME = r"-slots-(?<first>\d+)-(?<last>\d+)-seed-(?<seed>\d+)\.parquet$"


class Part(NamedTuple):
    """One batch's rows of a table, for one period."""

    path: str
    schema: str  # A hash, so that a night need not open the files of the whole history.
    rows: int
    slots: range
    days: Span


def joined(parts: Sequence[Part]) -> pl.LazyFrame:
    """One scan for each run of files with the same columns: a city has thousands."""
    runs = groupby(parts, lambda part: part.schema)
    scans = (scan(*(part.path for part in run)) for _, run in runs)
    return pl.concat(scans, how="diagonal_relaxed")


def write_parts(
    parts: Sequence[Part], schema: pl.Schema, folder: Path, lang: Language, seed: int
) -> None:
    """Links to the batches' own files, so that a night does not write the older months again.

    Small files are merged instead, and messages are worded.
    """
    folder.mkdir()
    examples = {part.schema: part.path for part in parts}
    has_messages = any(name.endswith(RECORD) for name in schema)
    linkable = {key for key, path in examples.items() if scan(path).collect_schema() == schema}
    for number, group in enumerate(_groups(parts)):
        first, last = min(p.slots[0] for p in group), max(p.slots[-1] for p in group)
        start, end = min(p.days.first for p in group), max(p.days.last for p in group)
        days = f"{start:%Y%m%d}-{end:%Y%m%d}"
        target = folder / f"part-{number:07}-days-{days}-slots-{first}-{last}-seed-{seed}.parquet"
        if len(group) > 1 or has_messages or group[0].schema not in linkable:
            rows = pl.concat([pl.LazyFrame(schema=schema), joined(group)], how="diagonal_relaxed")
            worded(rows.collect(), lang).write_parquet(target, compression_level=1)
            continue
        try:
            target.hardlink_to(group[0].path)
        except OSError:  # Memory sticks and some shares have no links.
            shutil.copyfile(group[0].path, target)


def _groups(parts: Sequence[Part]) -> Iterator[list[Part]]:
    if sum(part.rows for part in parts) > min(SMALL_ROWS * len(parts), MOST_MERGED_ROWS):
        yield from ([part] for part in parts)
        return
    group: list[Part] = []
    rows = 0
    for part in parts:
        if rows >= MERGED_ROWS:
            yield group
            group, rows = [], 0
        group.append(part)
        rows += part.rows
    yield group


def scan_table(
    path: Path, areas: Collection[str] | None = None, days: Span | None = None
) -> pl.LazyFrame:
    """A file, or a folder of parts. With `areas`, only their rows, from only their parts.

    With `days`, the parts that were made for other days are left out, but no row is filtered.
    """
    rows = scan(*table_files(path, areas, days))
    return rows if areas is None else rows.filter(pl.col("area").is_in(list(areas)))


def table_files(path: Path, areas: Collection[str] | None, days: Span | None) -> list[str]:
    """The files that can hold rows of these areas and days; at least one, for its columns."""
    if not path.is_dir():
        return [str(path)]
    parts = every = _listed(path, (stat := path.stat()).st_ino, stat.st_mtime_ns)
    if areas is not None and (seed := parts["seed"][0]) is not None:
        slots = pl.Series(sorted(slot_of(area, seed) for area in areas), dtype=pl.Int64)
        parts = parts.filter(
            slots.search_sorted(parts["first"]) < slots.search_sorted(parts["last"] + 1)
        )
    if days is not None:
        since, until = (int(f"{day:%Y%m%d}") for day in (days.first, days.last))
        parts = parts.remove((pl.col("last_day") < since) | (pl.col("first_day") > until))
    return (parts if len(parts) else every.head(1))["path"].to_list()


@lru_cache(maxsize=32)
def _listed(folder: Path, *version: int) -> pl.DataFrame:
    """Each part's `path`, and what its name says. Those of earlier releases say less."""
    paths = pl.Series("path", sorted(entry.path for entry in os.scandir(folder)))
    slots, days = (paths.str.extract_groups(each).struct.unnest() for each in (NAME, DAYS))
    return slots.hstack(days).cast(pl.Int64).with_columns(paths)
