"""What a second core and a nightly run save, on simulated data. Needs Linux or Windows.

python benchmarks/scaling.py [--areas N] [--nightly-areas N]
"""

import argparse
import shutil
import tempfile
from pathlib import Path

import polars as pl
import psutil
from speed import run
from timing import command_for, measured


def seconds(folder: Path, scratch: Path, **options: object) -> float:
    return measured(command_for("run", run.OPTIONS | options, folder, scratch))[0]


def cores(scratch: Path, areas: int) -> None:
    (folder := scratch / "in").mkdir()
    run.write_inputs(folder, areas)
    this, taken = psutil.Process(), {}
    allowed = this.cpu_affinity()
    for count in (1, 2):
        this.cpu_affinity(allowed[:count])  # Inherited by the command and its workers.
        taken[count] = seconds(folder, scratch, workers=count)
        shutil.rmtree(scratch / "out")
    this.cpu_affinity(allowed)
    one_s, two_s = taken.values()
    print(f"{areas} areas: one core {one_s:.1f} s, two {two_s:.1f} s ({one_s / two_s:.2f}×)")


def nightly(scratch: Path, areas: int, days: int) -> None:
    (folder := scratch / "in").mkdir()
    run.write_inputs(folder, areas, days)
    last = max(folder.glob("readings-*")).rename(scratch / "last.parquet")
    registers = pl.read_parquet(folder / "registers.parquet")
    latest = pl.col("time") == pl.col("time").max()
    registers.remove(latest).write_parquet(folder / "registers.parquet")
    first_s = seconds(folder, scratch)
    last.rename(folder / last.name)
    registers.filter(latest).write_parquet(folder / "last-registers.parquet")
    night_s = seconds(folder, scratch)
    corrected = sorted(folder.glob("readings-*"))[-10]
    rows = pl.read_parquet(corrected)
    rows.remove(pl.col("meter") == rows["meter"][-1]).write_parquet(corrected)
    late_s = seconds(folder, scratch)
    print(
        f"{areas} areas × {days} days: first run {first_s:.1f} s, a day more {night_s:.1f} s, "
        f"one meter's day corrected {late_s:.1f} s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--areas", type=int, default=1000)
    parser.add_argument("--nightly-areas", type=int, default=40)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        cores(Path(scratch), args.areas)
    for days in (30, 120, 360):
        with tempfile.TemporaryDirectory() as scratch:
            nightly(Path(scratch), args.nightly_areas, days)


if __name__ == "__main__":
    main()
