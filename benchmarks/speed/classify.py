"""`taiqu classify` on head meters with 90 days at 15 minutes, in offices of 400 areas."""

from pathlib import Path

import polars as pl

VERB = "classify"
OPTIONS = {"country": "CN"}
SIZES = {"small": 10, "medium": 1000, "large": 10_000}
PEERS = {}
AREAS_PER_OFFICE = 400


def write_inputs(folder: Path, size: int, days: int = 90) -> None:
    from taiqu.simulate import Scenario, head_load

    load = head_load(Scenario(areas=size, meters=60, days=days, months=3))
    load.write_parquet(folder / "readings.parquet")
    office = pl.format("office {}", pl.int_range(pl.len()) // AREAS_PER_OFFICE)
    areas = load.select(pl.col("area").unique().sort()).with_columns(office=office)
    areas.write_parquet(folder / "areas.parquet")
