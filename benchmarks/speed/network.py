"""The voltage model of one area: resistances, technical loss and every meter's error.

The size is the number of meters, over 60 days of quarter hours with 2% gaps.
"""

import time
from pathlib import Path

import numpy as np

VERB = "loss"
OPTIONS: dict[str, object] = {}
SIZES = {"small": 30, "medium": 100, "large": 400}
TABLES = ("readings", "meters", "registers")
REPEATS = 10


def write_inputs(folder: Path, size: int) -> None:
    from taiqu.simulate import Scenario, simulate

    tables = simulate(Scenario(areas=2, meters=size, days=60, months=2, faults=()), [1]).tables
    for name in TABLES:
        tables[name].write_parquet(folder / f"{name}.parquet")


def _area(folder: Path):
    import polars as pl

    from taiqu.quality import area_from_frames

    return area_from_frames(*(pl.read_parquet(folder / f"{name}.parquet") for name in TABLES))


def audit_seconds(folder: Path) -> float:
    """The fastest of several, on one thread. Daily energies and phases serve other steps too."""
    from dataclasses import replace

    from threadpoolctl import threadpool_limits

    from taiqu.jobs.loss.balance.energy import meter_days
    from taiqu.jobs.loss.network.audit import audit
    from taiqu.jobs.loss.network.phases import wiring

    area, seconds = _area(folder), []
    with threadpool_limits(1):
        for _ in range(REPEATS):
            copy = replace(area)  # Results are cached for each area.
            meter_days(copy), wiring(copy)
            start = time.perf_counter()
            assert audit(copy).basis == "voltage"
            seconds.append(time.perf_counter() - start)
    return min(seconds)


def ridge_seconds(folder: Path) -> float:
    """The trade's method: a ridge regression of the loss on the meters, with no line loss."""
    from sklearn.linear_model import RidgeCV

    area = _area(folder)
    (curves,) = area.power()
    kw, role = np.nan_to_num(curves.values), area.meters.role[curves.rows]
    start = time.perf_counter()
    customers = kw[role == "customer"]
    RidgeCV().fit(customers.T, kw[role == "head"].sum(axis=0) - customers.sum(axis=0))
    return time.perf_counter() - start


OURS = audit_seconds
PEERS = {"scikit-learn's RidgeCV": ridge_seconds}
