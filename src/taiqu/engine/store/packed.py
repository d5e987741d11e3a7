"""Dated rows as they are kept on disk: the values, and a line for each run of even stamps.

A meter's readings mostly follow one another at one step, so routing and sorting handle a few
lines where there are hundreds of rows.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from taiqu.core.arrays import DAY_US, Ints, Mask, ranges
from taiqu.core.tables import TIME
from taiqu.engine.store.files import as_frame, read_file, write_file

TIMING = ("first", "step_us", "rows")
GROUP_ROWS, GROUP_RUNS = 32_768, 4_096  # The least that a slice must decode from a file.
Slice = tuple[Path, int, int, int, int]  # A file; its first row and rows; its first run and runs.


@dataclass(frozen=True)
class Packed:
    runs: pl.DataFrame  # `TIMING`, then the columns that say whose rows they are. Within a month.
    values: pl.DataFrame  # A row for each of the runs' rows, in their order.

    @staticmethod
    def of(values: pl.DataFrame, stamps: pl.Series, owners: pl.DataFrame, owner: Ints) -> "Packed":
        """`owner` is each row's line in `owners`."""
        micros = stamps.cast(TIME).to_numpy().view(np.int64)
        waits = np.diff(micros, prepend=0, append=0)
        uneven = np.r_[True, waits[1:] != waits[:-1]]
        # After a lone odd wait, as a gap leaves, the next wait sets the run's step.
        opens = _changes(owner) | _new_month(micros) | (uneven[:-1] & uneven[1:])
        opens[1:] |= uneven[1:-1] & ~opens[:-1]
        starts = np.flatnonzero(opens)
        rows = np.diff(starts, append=len(micros))
        timing = (pl.Series(micros[starts]).cast(TIME), waits[starts + 1] * (rows > 1), rows)
        return Packed(
            pl.DataFrame(dict(zip(TIMING, timing, strict=True))).hstack(owners[owner[starts]]),
            values,
        )

    @staticmethod
    def joined(parts: Sequence["Packed"]) -> "Packed":
        values = pl.concat([part.values for part in parts], how="diagonal")
        return Packed(pl.concat([part.runs for part in parts]), values)

    @staticmethod
    def read(path: Path) -> "Packed":
        return Packed(as_frame([read_file(_runs_file(path))]), as_frame([read_file(path)]))

    @staticmethod
    def read_slices(slices: Iterable[Slice]) -> "Packed":
        runs, values = [], []
        for path, row, rows, run, count in slices:
            runs.append(read_file(_runs_file(path), run, count))
            values.append(read_file(path, row, rows))
        return Packed(as_frame(runs), as_frame(values))

    def write(self, path: Path, compressed: bool = True) -> None:
        write_file(self.values, path, GROUP_ROWS, compressed)
        write_file(self.runs, _runs_file(path), GROUP_RUNS, compressed=True)

    def __len__(self) -> int:
        return len(self.values)

    @property
    def lengths(self) -> Ints:
        return self.runs["rows"].to_numpy()

    @property
    def starts(self) -> Ints:
        """Each run's first row."""
        return np.cumsum(self.lengths) - self.lengths

    def stamps(self) -> pl.Series:
        first, step_us = (self.runs[name].to_numpy().view(np.int64) for name in TIMING[:2])
        last = first + step_us * (self.lengths - 1)
        waits = np.repeat(step_us, self.lengths)
        waits[self.starts] = first - np.r_[0, last[:-1]]
        return pl.Series(np.cumsum(waits, out=waits)).cast(TIME)

    def rows(self, owner: str, when: str) -> pl.DataFrame:
        """Plain rows again, with one of the runs' columns and the stamps under the name `when`."""
        owners = pl.Series(
            owner, self.runs[owner].to_numpy().repeat(self.lengths), self.runs[owner].dtype
        )
        return self.values.rechunk().with_columns(owners, self.stamps().alias(when))

    def in_order(self, order: pl.Expr) -> "Packed":
        """With the runs sorted. Those that tie keep their order."""
        lines = self.runs.select(pl.arg_sort_by(order, maintain_order=True)).to_series().to_numpy()
        picks = ranges(self.starts[lines], self.lengths[lines]).astype(np.uint32)
        return Packed(self.runs.rechunk()[lines], self.values.rechunk()[picks])

    def compacted(self) -> "Packed":
        """With runs that continue one another as one. A file in order of time starts with none."""
        if len(self) > 4 * len(self.runs):
            return self
        owners = self.runs.drop(TIMING)
        line = owners.select(pl.struct(pl.all()).rle_id()).to_series()
        distinct = owners.filter(line.is_first_distinct())
        return Packed.of(self.values, self.stamps(), distinct, line.to_numpy().repeat(self.lengths))


def remove_packed(path: Path) -> None:
    path.unlink()
    _runs_file(path).unlink()


def _runs_file(path: Path) -> Path:
    return path.with_suffix(".runs.parquet")


def _changes(numbers: Ints) -> Mask:
    return np.r_[True, numbers[1:] != numbers[:-1]]


def _new_month(micros: Ints) -> Mask | bool:
    first, last = micros.min() // DAY_US, micros.max() // DAY_US
    months = np.arange(first, last + 1).astype("datetime64[D]").astype("datetime64[M]")
    return months[0] != months[-1] and _changes(months.view(np.int64)[micros // DAY_US - first])
