from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from support import START, long_table

AREAS, CUSTOMERS = 6, 4


def small_fleet(days):
    """Hourly curves with gaps, registers at midnight, and a head meter that adds 3% loss."""
    rng = np.random.default_rng(1)
    tables = {"readings": [], "registers": [], "meters": []}
    for area in (f"area{number}" for number in range(AREAS)):
        shape = 1.5 + np.sin(np.arange(24 * days) * np.pi / 12 + rng.random((CUSTOMERS, 1)))
        kw = (shape * rng.gamma(9, 1 / 9, shape.shape)).round(3)
        kw = np.vstack([kw.sum(axis=0) * 1.03, kw])
        total = np.pad(kw.cumsum(axis=1), ((0, 0), (1, 0)))[:, ::24].round(2) + 100
        kw[1:][rng.random(shape.shape) < 0.03] = np.nan
        ids = [f"{area}-{number}" for number in range(len(kw))]
        tables["readings"].append(long_table(ids, 60, kw=kw))
        tables["registers"].append(long_table(ids, 1440, import_kwh=total))
        roles = ["head"] + ["customer"] * CUSTOMERS
        tables["meters"].append(pl.DataFrame({"meter": ids, "area": area, "role": roles}))
    return {name: pl.concat(frames) for name, frames in tables.items()}


@pytest.fixture
def export(tmp_path):
    """Writes the days `first` to `end` of a fleet as one more file per table, in one folder."""
    folder = tmp_path / "in"
    folder.mkdir()

    def write(first=0, end=21, days=None):
        tables, time = small_fleet(days or end), pl.col("time")
        since, until = START + timedelta(first), START + timedelta(end)
        readings = tables["readings"].filter(time >= since, time < until)
        registers = tables["registers"].filter(time >= since, time <= until)
        readings.write_parquet(folder / f"readings-{first}.parquet")
        registers.write_parquet(folder / f"registers-{first}.parquet")
        tables["meters"].write_parquet(folder / "meters.parquet")
        return folder

    return write
