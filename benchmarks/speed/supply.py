"""`taiqu supply` on 48 monthly totals an area, with weather. It also writes every day's split."""

import time
from pathlib import Path

import polars as pl

VERB = "supply"
OPTIONS = {"country": "CN"}
SIZES = {"small": 10, "medium": 1000, "large": 10_000}
PEER_SAMPLE = 200


def write_inputs(folder: Path, size: int) -> None:
    from taiqu.simulate import Scenario, monthly_totals, weather

    scenario = Scenario(areas=size)
    monthly_totals(scenario).write_parquet(folder / "monthly.parquet")
    weather(scenario).write_parquet(folder / "weather.parquet")


def auto_ets(folder: Path) -> float:
    """On one core, timed on a sample and scaled to the fleet."""
    from statsforecast.models import AutoETS

    monthly = pl.read_parquet(folder / "monthly.parquet").sort("area", "month")
    series = [rows["supply_kwh"].to_numpy() for rows in monthly.partition_by("area")]
    model, sample = AutoETS(season_length=12), series[:PEER_SAMPLE]
    model.forecast(sample[0], 1)  # Any one-off compiling is left out.
    started = time.perf_counter()
    for values in sample:
        model.forecast(values, 1, level=[80])
    return (time.perf_counter() - started) * len(series) / len(sample)


PEERS = {"statsforecast AutoETS": auto_ets}
