"""A large table is a folder of parts. A part's name says which slots, and so areas, it can hold."""

import os
import re
import shutil
from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import polars as pl

from taiqu.core.messages import Language
from taiqu.engine.cache import scan
from taiqu.engine.results.outward import RECORD, worded
from taiqu.engine.slots import slot_of

MERGED_ROWS = 1_000_000
SMALL_ROWS = 20_000  # Opening such a file takes longer than reading it.
MOST_MERGED_ROWS = 50_000_000  # A larger table takes too long to write again each night.
NAME = re.compile(r"part-\d+-slots-(\d+)-(\d+)-seed-(\d+)\.parquet")


class Part(NamedTuple):
    """One batch's rows of a table, for one period."""

    path: Path
    schema: str  # A hash, so that a night need not open the files of the whole history.
    rows: int
    slots: range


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
        target = folder / f"part-{number:06}-slots-{first}-{last}-seed-{seed}.parquet"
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
    group, rows = [], 0
    for part in parts:
        if rows >= MERGED_ROWS:
            yield group
            group, rows = [], 0
        group.append(part)
        rows += part.rows
    yield group


def scan_table(path: Path, areas: Collection[str] | None = None) -> pl.LazyFrame:
    """A file, or a folder of parts. With `areas`, only their rows, from only their parts."""
    if not path.is_dir():
        rows = scan(path)
    else:
        names = sorted(os.listdir(path))  # noqa: PTH208  Thousands of Paths are slow to make.
        # If no part can hold the areas, the first still gives the columns.
        opened = names if areas is None else _holding(names, areas) or names[:1]
        rows = scan(*(path / name for name in opened))
    return rows if areas is None else rows.filter(pl.col("area").is_in(list(areas)))


def _holding(names: Sequence[str], areas: Collection[str]) -> list[str]:
    @cache
    def slots(seed: str) -> list[int]:
        return sorted(slot_of(area, int(seed)) for area in areas)

    def can_hold(name: str) -> bool:
        if not (match := NAME.fullmatch(name)):  # Parts of format version 1 do not say.
            return True
        first, last, seed = match.groups()
        return bisect_left(slots(seed), int(first)) < bisect_left(slots(seed), int(last) + 1)

    return list(filter(can_hold, names))
