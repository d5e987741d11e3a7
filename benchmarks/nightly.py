"""A first run and the nights after it, on simulated data, beside a copy of the same files.

    python benchmarks/nightly.py [--areas 1000] [--days 90] [--nights 2] [--registers] [--folder F]

Areas have 100 meters at 15 minutes with 5% gaps, and a file per day. With `--registers` they have
daily registers alone. Nights take turns between the command and the API.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

import polars as pl
from speed import loss, run
from timing import call_for, command_for, measured

ID = pl.selectors.by_name("area", "meter", require_all=False)


def write_inputs(folder: Path, args: argparse.Namespace) -> None:
    """The history goes into `in`, and each night's files into a folder of their own.

    To save hours of simulation, a large fleet is the `--simulated` areas again under other ids.
    """
    simulated = min(args.simulated, args.areas)
    (source := folder / "simulated").mkdir(exist_ok=True)
    if not any(source.iterdir()):
        write = loss.write_inputs if args.registers else run.write_inputs
        write(source, simulated, args.days + args.nights, args.meters)
    tables = {path.stem: pl.scan_parquet(path) for path in sorted(source.iterdir())}
    registers = tables.pop("registers").collect().partition_by("time", as_dict=True)
    # The registers of a midnight come with the day that it closes.
    for (time,), rows in sorted(registers.items()):
        tables[f"registers-{time:%Y-%m-%d}"] = rows.lazy()
    nights = {}
    for kind in ("readings-", "registers-"):
        last = [name for name in tables if name.startswith(kind)][::-1][: args.nights]
        nights |= {name: f"night-{args.nights - place}" for place, name in enumerate(last)}
    for name, rows in tables.items():
        copies = range(args.areas // simulated if name != "weather" else 1)
        renamed = (rows.with_columns((f"{copy:03}" + ID).name.keep()) for copy in copies)
        (target := folder / nights.get(name, "in")).mkdir(exist_ok=True)
        (pl.concat(renamed) if len(copies) > 1 else rows).sink_parquet(target / f"{name}.parquet")
    shutil.rmtree(source)


def disk_bytes(folder: Path) -> int:
    """A file with several links counts once."""
    files = (path.stat() for path in folder.rglob("*") if path.is_file())
    return sum({stat.st_ino: stat.st_size for stat in files}.values())


def time_runs(folder: Path, args: argparse.Namespace) -> None:
    inputs, out, verb = folder / "in", folder / "out", "loss" if args.registers else "run"
    command = command_for(verb, run.OPTIONS, inputs, folder)
    api = call_for(verb, run.OPTIONS, inputs, out)
    floor_s = run.rewrite(inputs)
    print(f"{args.areas:,} areas × {args.days} days. A copy by polars takes {floor_s:.1f} s.")
    print("| Run | Seconds | ms an area | Over the copy | Peak GB | Disk over the input |")
    print("|---|---:|---:|---:|---:|---:|")
    for night in range(args.nights + 1):
        for file in (folder / f"night-{night}").glob("*"):
            file.rename(inputs / file.name)
        by_api = (night + args.api_first) % 2
        seconds, peak_gb, _ = measured(api if by_api else command)
        name = f"{f'Night {night}' if night else 'First'}, {'API' if by_api else 'command'}"
        disk = disk_bytes(out) / disk_bytes(inputs)
        figures = f"{seconds:.1f} | {1000 * seconds / args.areas:.1f} | {seconds / floor_s:.2f}"
        print(f"| {name} | {figures} | {peak_gb:.2f} | {disk:.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    numbers = {"areas": 1000, "simulated": 1000, "meters": 100, "days": 90, "nights": 2}
    for name, default in numbers.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--registers", action="store_true")
    parser.add_argument("--api-first", action="store_true", help="the first run through the API")
    parser.add_argument("--folder", type=Path, help="keep the files here; its `in` is used again")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (folder := (args.folder or Path(scratch)).resolve()).mkdir(exist_ok=True)
        if not (folder / "in").exists():
            write_inputs(folder, args)
        time_runs(folder, args)


if __name__ == "__main__":
    main()
