"""`taiqu run` on areas of 100 meters × 30 days at 15 minutes, with 5% gaps, a file per day."""

import tempfile
import time
from pathlib import Path

import polars as pl

VERB = "run"
OPTIONS = {"country": "CN"}
SIZES = {"small": 10, "medium": 100, "large": 1000}


def write_inputs(folder: Path, size: int, days: int = 30, meters: int = 100) -> None:
    from taiqu.simulate import Scenario, stream, weather

    scenario = Scenario(areas=size, meters=meters - 1, days=days, gap_share=0.05, voltages=False)
    with tempfile.TemporaryDirectory() as scratch:
        for number, part in enumerate(stream(scenario)):
            by_day = part.tables.pop("readings").group_by(pl.col("time").dt.date().alias("day"))
            tables = {f"readings-{day}": rows for (day,), rows in by_day} | part.tables
            for name, rows in tables.items():
                Path(scratch, name).mkdir(exist_ok=True)
                rows.write_parquet(Path(scratch, name, f"{number:05}.parquet"), compression="lz4")
        for parts in Path(scratch).iterdir():
            pl.scan_parquet(parts).sink_parquet(folder / f"{parts.name}.parquet")
    weather(scenario).write_parquet(folder / "weather.parquet")


def rewrite(folder: Path) -> float:
    """The floor: streaming polars reads each file and writes it again."""
    with tempfile.TemporaryDirectory() as out:
        started = time.perf_counter()
        for file in folder.glob("*.parquet"):
            pl.scan_parquet(file).sink_parquet(Path(out, file.name))
        return time.perf_counter() - started


PEERS = {"polars, read and write": rewrite}
