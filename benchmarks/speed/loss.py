"""The balance and the worklist, from daily registers: 60 days of 100 meters, by default."""

import time
from pathlib import Path

import polars as pl

VERB = "loss"
OPTIONS: dict[str, object] = {}
SIZES = {"small": 20, "medium": 500, "large": 10_000}
FAULTY_EVERY = 8  # One area in so many has a fault; a city's share of abnormal areas is about that.


def write_inputs(folder: Path, size: int, days: int = 60, meters: int = 100) -> None:
    from taiqu.simulate import FAULTS, Scenario, stream

    faults = [f for cause in FAULTS if cause for f in (cause, *[None] * (FAULTY_EVERY - 1))]
    scenario = Scenario(
        areas=size,
        meters=meters,
        days=days,
        step_minutes=60,
        months=days // 28 + 1,
        curves=False,
        voltages=False,
        faults=tuple(faults),
    )
    wanted = ("registers", "meters", "areas")
    parts = [{name: part.tables[name] for name in wanted} for part in stream(scenario)]
    folder.mkdir(parents=True, exist_ok=True)
    for name in wanted:
        table = pl.concat((part[name] for part in parts), how="diagonal")
        table.write_parquet(folder / f"{name}.parquet")


def polars_sums(folder: Path) -> float:
    """Only read the registers, difference each meter's, and sum them by area and day."""
    start = time.perf_counter()
    meters = pl.scan_parquet(folder / "meters.parquet").select("meter", "area")
    (
        pl.scan_parquet(folder / "registers.parquet")
        .with_columns(pl.col("import_kwh", "export_kwh").diff().over("meter"))
        .join(meters, on="meter")
        .group_by("area", "time")
        .agg(pl.sum("import_kwh", "export_kwh"))
        .collect()
    )
    return time.perf_counter() - start


PEERS = {"polars, sums only": polars_sums}
