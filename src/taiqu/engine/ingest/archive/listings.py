"""The archive's tables from all inputs, without the rows that daily exports repeat."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from taiqu.engine.cache import building, digest, scan, sweep
from taiqu.engine.hashed import own_copy
from taiqu.engine.ingest.intake import Intake, in_months

TABLES = ("meters", "areas", "customer_links", "meter_aliases")
LEAST_ROWS = 1_000_000  # So many may wait for their repeats to be dropped.


def listings(intakes: Sequence[Intake], folder: Path) -> dict[str, list[pl.DataFrame]]:
    """Each table as a frame for each set of columns. `folder` keeps what each month has given."""
    groups = in_months([intake for intake in intakes if intake.numbers(*TABLES)])
    months = {folder / digest(*(i.folder.name for i in g)): g for g in groups if len(g) > 1}
    sweep(folder, {month.name for month in months})
    for month in (month for month in months if not month.exists()):
        with building(month) as scratch:
            for table in TABLES:
                for number, rows in enumerate(_distinct(_frames(months[month], table))):
                    rows.write_parquet(scratch / f"{table}-{number}.parquet", compression="lz4")

    def frames(table: str) -> Iterator[pl.DataFrame]:
        yield from _frames((group[0] for group in groups if len(group) == 1), table)
        for month in months:
            yield from (scan(path).collect() for path in sorted(month.glob(f"{table}-*")))

    return {table: _distinct(frames(table)) for table in TABLES}


def _frames(intakes: Iterable[Intake], table: str) -> Iterator[pl.DataFrame]:
    return (frame for intake in intakes for frame in intake.frames(table))


def _distinct(frames: Iterable[pl.DataFrame]) -> list[pl.DataFrame]:
    alike: dict[tuple[Any, ...], list[pl.DataFrame]] = defaultdict(list)
    for frame in frames:
        held = alike[tuple(frame.schema.items())]
        held.append(frame)
        if sum(map(len, held[1:])) > max(len(held[0]), LEAST_ROWS):
            held[:] = [_merged(held)]
    return list(map(_merged, alike.values()))


def _merged(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Of equal rows, the one whose `file` comes last by name. A link spans the days of all."""
    rows = pl.concat(frames)
    if rows["file"].n_unique() == 1:
        return rows
    row = rows.drop("file", "first_day", "last_day", strict=False).hash_rows().alias("#row")
    rows = rows.with_columns(row).sort("file", maintain_order=True)
    if "first_day" in rows.columns:
        days = pl.min("first_day"), pl.max("last_day")
        rows = rows.with_columns(day.over(row.name) for day in days)
    return own_copy(rows.filter(pl.col(row.name).is_last_distinct()).drop(row.name))
