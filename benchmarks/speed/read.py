"""Reading a GB18030 export with 96 points a row. A size is the file's megabytes."""

import itertools
import time
from pathlib import Path

import numpy as np
import polars as pl

VERB = "check"
OPTIONS = {"side": "primary"}
SIZES = {"small": 10, "medium": 100, "large": 1000}
FILE = "功率曲线.csv"
METERS_PER_AREA, DAYS = 100, 30
KEYS = ["台区编号", "电表资产号", "用户名称", "数据日期"]
POINTS = [f"P{n}" for n in range(1, 97)]


def write_inputs(folder: Path, size: int) -> None:
    """Simulated: a daily shape with noise, and 2% of the cells empty. All areas have the same."""
    rng = np.random.default_rng(0)
    meters = np.repeat(np.arange(METERS_PER_AREA), DAYS)
    kw = rng.gamma(2, 0.3, (len(meters), 96)) * (1 + 0.5 * np.sin(np.linspace(0, 2 * np.pi, 96)))
    kw[rng.random(kw.shape) < 0.02] = np.nan
    keys = (
        "AREA",
        [f"033AREA{meter:09}" for meter in meters],
        [f"东村{meter}号用户" for meter in meters],
        np.tile(np.datetime64("2025-03-01") + np.arange(DAYS), METERS_PER_AREA),
    )
    rows = pl.DataFrame(dict(zip(KEYS, keys, strict=True)))
    rows = rows.hstack(pl.DataFrame(kw, POINTS, orient="row").fill_nan(None))
    header, _, body = rows.write_csv(float_precision=4).encode("gb18030").partition(b"\n")
    with (folder / FILE).open("wb") as file:
        file.write(header + b"\n")
        for area in itertools.count():
            file.write(body.replace(b"AREA", b"%010d" % area))
            if file.tell() >= size * 10**6:
                break


def reading_alone(folder: Path) -> float:
    """To rows of meter, time and kW, which is at least what the peer gives."""
    from taiqu.core.settings import ReadingOptions
    from taiqu.readers import read_file

    start = time.perf_counter()
    parts = read_file(folder / FILE, ReadingOptions())
    rows = sum(len(piece.frame) for part in parts for piece in part.pieces)
    assert rows >= METERS_PER_AREA * DAYS * 96
    return time.perf_counter() - start


def pandas_melt(folder: Path) -> float:
    """In chunks, since the whole file melted would not fit in memory. Stamps stay unparsed."""
    import pandas as pd

    start = time.perf_counter()
    keys = [key for key in KEYS if key != "用户名称"]
    texts = dict.fromkeys(keys, str)
    with pd.read_csv(
        folder / FILE, encoding="gb18030", dtype=texts, usecols=keys + POINTS, chunksize=25_000
    ) as chunks:
        for chunk in chunks:
            chunk.melt(keys, POINTS, "point", "kw")
    return time.perf_counter() - start


OURS = reading_alone
PEERS = {"pandas read_csv + melt": pandas_melt}
