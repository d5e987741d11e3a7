"""Dated rows as they are kept on disk: the values, and a line for each run of even stamps.

A meter's readings mostly follow one another at one step, so routing and sorting handle a few
lines where there are hundreds of rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from taiqu.core.arrays import DAY_US, Ints, Mask
from taiqu.core.tables import TIME
from taiqu.engine.store.files import as_frame, read_file, read_slices, write_file

TIMING = ("first", "step_us", "rows")
GROUP_ROWS, GROUP_RUNS = 32_768, 4_096  # The least that a slice must decode from a file.
MOST_GROUPS = 100  # With more, a file's footer takes longer to read than a group does.
SHORT_RUN_ROWS = 16
_LAST = pl.col("first") + (pl.col("step_us") * (pl.col("rows") - 1)).cast(pl.Duration("us"))
EARLIEST, LATEST = pl.min_horizontal("first", _LAST), pl.max_horizontal("first", _LAST)  # Of a run.
Slice = tuple[Path, int, int, int, int]  # A file; its first row and rows; its first run and runs.


@dataclass(frozen=True)
class Packed:
    runs: pl.DataFrame  # `TIMING`, then the columns that say whose rows they are. Within a month.
    values: pl.DataFrame  # A row for each of the runs' rows, in their order.

    @staticmethod
    def of(values: pl.DataFrame, stamps: pl.Series, owner: pl.Series) -> "Packed":
        """`owner` is a whole number for each row. The runs have it under the same name."""
        micros = stamps.cast(TIME).to_numpy().view(np.int64)
        waits = np.zeros(len(micros) + 1, np.int64)  # Before each row.
        np.subtract(micros[1:], micros[:-1], out=waits[1:-1])
        uneven = changes(waits)
        # After a lone odd wait, as a gap leaves, the next wait sets the run's step.
        opens = changes(owner.to_numpy()) | (uneven[:-1] & uneven[1:])
        opens[_new_months(micros)] = True
        opens[1:] |= uneven[1:-1] & ~opens[:-1]
        starts = np.flatnonzero(opens)
        rows = np.diff(starts, append=len(micros))
        timing = (pl.Series(micros[starts]).cast(TIME), waits[starts + 1] * (rows > 1), rows)
        runs = pl.DataFrame(dict(zip(TIMING, timing, strict=True)))
        return Packed(runs.hstack([owner.gather(starts)]), values)

    @staticmethod
    def joined(parts: Sequence["Packed"]) -> "Packed":
        values = pl.concat([part.values for part in parts], how="diagonal")
        return Packed(pl.concat([part.runs for part in parts]).rechunk(), values.rechunk())

    @staticmethod
    def read(*paths: Path) -> "Packed":
        runs = as_frame([read_file(_runs_file(path)) for path in paths])
        return Packed(runs.rechunk(), as_frame(list(map(read_file, paths))).rechunk())

    @staticmethod
    def read_slices(slices: Sequence[Slice]) -> "Packed":
        runs = read_slices([(_runs_file(path), run, count) for path, _, _, run, count in slices])
        values = read_slices([(path, row, rows) for path, row, rows, _, _ in slices])
        return Packed(as_frame(runs), as_frame(values))

    def write(self, path: Path, compressed: bool = True) -> None:
        """Not `compressed`, it is quicker to write and to read whole."""
        write_file(self.values, path, GROUP_ROWS, compressed)
        group_runs = max(GROUP_RUNS, len(self.runs) // MOST_GROUPS) if compressed else GROUP_ROWS
        write_file(self.runs, _runs_file(path), group_runs, compressed=True)

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def lengths(self) -> Ints:
        return self.runs["rows"].to_numpy()

    @cached_property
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

    def with_owners(self, name: str, owners: pl.DataFrame) -> "Packed":
        """With each run's line of `owners` in place of the column that has its number."""
        return Packed(self.runs.drop(name).hstack(owners[self.runs[name]]), self.values)

    def picked(self, lines: Ints) -> "Packed":
        """These runs, in this order."""
        lengths = self.lengths[lines]
        picks = (self.starts[lines] - lengths.cumsum() + lengths).astype(np.uint32).repeat(lengths)
        picks += np.arange(len(picks), dtype=np.uint32)  # As `ranges`, in half the memory.
        return Packed(self.runs[lines], self.values[picks])

    def compacted(self) -> "Packed":
        """With runs that continue one another as one. A file in order of time has short ones."""
        if len(self) > SHORT_RUN_ROWS * len(self.runs):
            return self
        owners = self.runs.drop(TIMING)
        opens = changes(owners.hash_rows().to_numpy())
        if opens.all():
            return self
        line = pl.Series("line", np.cumsum(opens, dtype=np.int32).repeat(self.lengths) - 1)
        return Packed.of(self.values, self.stamps(), line).with_owners("line", owners.filter(opens))


def remove_packed(path: Path) -> None:
    path.unlink()
    _runs_file(path).unlink()


def _runs_file(path: Path) -> Path:
    return path.with_suffix(".runs.parquet")


def changes(numbers: Ints) -> Mask:
    """Where a number differs from the one before it. The first does."""
    changed = np.ones(len(numbers), bool)
    np.not_equal(numbers[1:], numbers[:-1], out=changed[1:])
    return changed


def _new_months(micros: Ints) -> Ints:
    """The rows that are in another month than the row before."""
    ends = np.array([micros.min(), micros.max()], "datetime64[us]").astype("datetime64[M]")
    if ends[0] == ends[1]:
        return np.empty(0, np.int64)
    new_days = np.flatnonzero(changes(micros // DAY_US))
    months = micros[new_days].view("datetime64[us]").astype("datetime64[M]")
    return new_days[changes(months.view(np.int64))]
