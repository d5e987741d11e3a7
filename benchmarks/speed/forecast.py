"""Day-ahead forecasts for head meters with 90 days at 15 minutes, and their temperature."""

import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

VERB = "forecast"
OPTIONS = {"country": "CN"}
SIZES = {"small": 10, "medium": 100, "large": 1000}
PER_DAY = 96
CHRONOS_AREAS = 8
CHRONOS_POINTS = 4096


def write_inputs(folder: Path, size: int) -> None:
    from taiqu.simulate import Scenario, head_load, weather

    scenario = Scenario(areas=size, meters=60, days=90, months=3)
    head_load(scenario).write_parquet(folder / "readings.parquet")
    weather(scenario).select("time", "temp_c").write_parquet(folder / "weather.parquet")


def _read(folder: Path) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The load, and the temperature on its steps and on those of the day after."""
    load = pl.read_parquet(folder / "readings.parquet")
    first, last = load["time"].min(), load.select(pl.max("time") + pl.duration(days=1)).item()
    times = pl.datetime_range(first, last, "15m", eager=True).alias("time").to_frame()
    weather = times.join(pl.read_parquet(folder / "weather.parquet"), on="time", how="left")
    return load, weather.sort("time").with_columns(pl.col("temp_c").interpolate().forward_fill())


def mlforecast_lightgbm(folder: Path) -> float:
    """As on the scorecard, and with no band."""
    from lightgbm import LGBMRegressor
    from mlforecast import MLForecast
    from mlforecast.lag_transforms import RollingMean, SeasonalRollingMean
    from mlforecast.target_transforms import LocalStandardScaler

    started = time.perf_counter()
    load, weather = _read(folder)
    future = load.select(pl.col("area").unique()).join(weather.tail(PER_DAY), how="cross")
    model = MLForecast(
        LGBMRegressor(n_estimators=200, learning_rate=0.05, num_leaves=63, verbose=-1),
        freq="15m",
        lags=[1, 2, 3, PER_DAY, 2 * PER_DAY, 7 * PER_DAY],
        lag_transforms={PER_DAY: [RollingMean(PER_DAY), SeasonalRollingMean(PER_DAY, 7)]},
        date_features=["hour", "minute", "weekday"],
        target_transforms=[LocalStandardScaler()],
    )
    model.fit(load.join(weather, on="time"), "area", "time", "kw", static_features=[])
    with tempfile.TemporaryDirectory() as out:
        model.predict(PER_DAY, X_df=future).write_parquet(Path(out, "forecast.parquet"))
    return time.perf_counter() - started


def chronos_2(folder: Path) -> float:
    """As on the scorecard: timed on a few areas and scaled, without the model's loading."""
    from chronos import Chronos2Pipeline

    pipeline, (load, weather) = Chronos2Pipeline.from_pretrained("amazon/chronos-2"), _read(folder)
    kw = load.sort("area", "time")["kw"].to_numpy().reshape(load["area"].n_unique(), -1)
    temp_c = weather["temp_c"].to_numpy().astype(np.float32)
    tasks = [
        {
            "target": own[-CHRONOS_POINTS:].astype(np.float32),
            "past_covariates": {"temp_c": temp_c[-CHRONOS_POINTS - PER_DAY : -PER_DAY]},
            "future_covariates": {"temp_c": temp_c[-PER_DAY:]},
        }
        for own in kw[:CHRONOS_AREAS]
    ]
    started = time.perf_counter()
    pipeline.predict_quantiles(tasks, PER_DAY, [0.1, 0.5, 0.9])
    return (time.perf_counter() - started) * len(kw) / len(tasks)


PEERS = {"mlforecast with LightGBM": mlforecast_lightgbm, "Chronos-2": chronos_2}
