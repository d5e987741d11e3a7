"""`taiqu repair` on areas of 96 meters × 40 days at 15 minutes, with 5% gaps."""

import time
from pathlib import Path

import numpy as np
import polars as pl

VERB = "repair"
OPTIONS = {"country": "CN"}
SIZES = {"small": 2, "medium": 20, "large": 200}
PEER_AREAS = 3


def write_inputs(folder: Path, size: int) -> None:
    from taiqu.simulate import Scenario, write_plain

    write_plain(folder, Scenario(areas=size, meters=95, days=40, gap_share=0.05, voltages=False))


def knn_imputer(folder: Path) -> float:
    """The imputer alone, with no reading or writing. Timed on a few areas and scaled to all."""
    from sklearn.impute import KNNImputer

    meters = pl.read_parquet(folder / "meters.parquet")
    areas, seconds = meters["area"].unique().sort(), []
    for area in areas[:PEER_AREAS]:
        own = pl.col("meter").is_in(meters.filter(area=area)["meter"].to_list())
        readings = pl.scan_parquet(folder / "readings-*.parquet").filter(own).collect()
        kw = readings.pivot("meter", index="time", values="kw").drop("time").to_numpy()
        scaled = (kw - np.nanmean(kw, axis=0)) / (np.nanstd(kw, axis=0) + 1e-6)
        started = time.perf_counter()
        KNNImputer(n_neighbors=10).fit_transform(scaled)
        seconds.append(time.perf_counter() - started)
    return float(np.mean(seconds)) * len(areas)


PEERS = {"scikit-learn KNNImputer": knn_imputer}
