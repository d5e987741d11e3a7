"""What the layout of the same readings costs `taiqu check`: tiny files, order of time, stray dates.

    python benchmarks/layouts.py [--areas 50]

The data is simulated. Each figure is of a fresh process and a fresh results folder.
"""

import argparse
import os
import shutil
import sys
import tempfile
from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl
from timing import measured

from taiqu.simulate import Scenario, stream

TINY_FILES = 2000


def checked(inputs: Path) -> tuple[float, float, int]:
    """Seconds, CPU seconds, and the bytes of results and cache. The inputs are then removed."""
    out, before = inputs.with_name("out"), os.times()
    seconds, _, _ = measured([sys.executable, "-m", "taiqu", "check", inputs, "--out", out])
    cpu_s, size = sum(os.times()[2:4]) - sum(before[2:4]), bytes_in(out)
    shutil.rmtree(out)
    shutil.rmtree(inputs)
    return seconds, cpu_s, size


def bytes_in(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def tiny_files(folder: Path) -> None:
    """A file of about 1 kB for each meter: one day, by the hour."""
    folder.mkdir()
    for number, kw in enumerate(np.random.default_rng(0).gamma(2, 0.3, (TINY_FILES, 24))):
        ids = f"area{number // 50},meter{number}"
        lines = (f"{ids},2025-01-06 {hour:02}:00,{value:.3f}\n" for hour, value in enumerate(kw))
        (folder / f"{number:04}.csv").write_text("area,meter,time,kw\n" + "".join(lines))
    size = bytes_in(folder)
    seconds, cpu_s, written = checked(folder)
    print(
        f"| {TINY_FILES:,} files, {size / 1e6:.1f} MB | {seconds:.1f} | {cpu_s:.1f} "
        f"| {1000 * cpu_s / TINY_FILES:.1f} CPU ms a file; {written / size:.1f} times the bytes |"
    )


def one_file(folder: Path, areas: int) -> None:
    scenario = Scenario(areas=areas, meters=99, days=30, gap_share=0.05, voltages=False)
    parts = [part.tables for part in stream(scenario)]
    rows, meters = (pl.concat(part[name] for part in parts) for name in ("readings", "meters"))
    strays = rows.head(3).with_columns(time=pl.Series([datetime(2000, 1, d) for d in (1, 2, 3)]))
    layouts = {
        "in order of meter": rows,
        "in order of time": rows.sort("time", maintain_order=True),
        "with three rows dated 2000-01": pl.concat([strays, rows]),
    }
    for suffix in ("parquet", "csv"):
        times = []
        for name, table in layouts.items():
            folder.mkdir()
            meters.write_parquet(folder / "meters.parquet")
            getattr(table, f"write_{suffix}")(folder / f"readings.{suffix}")
            seconds, cpu_s, _ = checked(folder)
            times.append(seconds)
            print(
                f"| {len(rows) / 1e6:.0f} million rows of {suffix}, {name} | {seconds:.1f} "
                f"| {cpu_s:.1f} | {seconds / times[0]:.2f} times the first |"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--areas", type=int, default=50, help="in the large file")
    areas = parser.parse_args().areas
    print("| Input | Seconds | CPU seconds | |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        tiny_files(Path(scratch, "in"))
        one_file(Path(scratch, "in"), areas)


if __name__ == "__main__":
    main()
