"""`taiqu check` on areas of 100 meters × 30 days at 15 minutes, with 5% gaps."""

import tempfile
import time
from pathlib import Path

VERB = "check"
OPTIONS = {"country": "CN"}
SIZES = {"small": 10, "medium": 100, "large": 1000}
PEER_FILES = 3  # The peer is timed on so many files of readings, and scaled.


def write_inputs(folder: Path, size: int) -> None:
    from taiqu.simulate import Scenario, write_plain

    write_plain(
        folder, Scenario(size, meters=99, days=30, months=0, gap_share=0.05, voltages=False)
    )


def with_pandas(folder: Path) -> float:
    """A vectorised script for a part of the job: duplicates, sentinels, read success, gaps, flat
    runs, spikes and backward registers. It writes the same three tables."""
    import pandas as pd
    import pyarrow.parquet as pq

    files = sorted(folder.glob("readings-*.parquet"))
    rows = [pq.ParquetFile(file).metadata.num_rows for file in files]
    with tempfile.TemporaryDirectory() as out:
        started = time.perf_counter()
        area = pd.read_parquet(folder / "meters.parquet").set_index("meter")["area"]
        for file in files[:PEER_FILES]:
            long = pd.read_parquet(file).drop_duplicates(["meter", "time"])
            long.assign(area=long["meter"].map(area)).to_parquet(Path(out, file.name))
            kw = long.pivot(index="time", columns="meter", values="kw").asfreq("15min")
            sentinel = kw == -9999
            kw = kw.mask(sentinel)
            daily = kw.notna().resample("D").mean()
            daily.T.groupby(area).mean().T.to_parquet(Path(out, "read_success.parquet"))
            dials = pd.read_parquet(file.with_name(file.name.replace("readings", "registers")))
            dials = dials.pivot(index="time", columns="meter", values="import_kwh")
            flags = {
                "sentinel": sentinel,
                "gaps": kw.isna(),
                "flat": (kw.diff() == 0).rolling(24).sum() == 24,
                "spike": kw > 4 * kw.resample("D").max().quantile(0.9),
                "backward": dials.ffill().diff() < 0,
            }
            counts = pd.DataFrame({code: flagged.sum() for code, flagged in flags.items()})
            counts.to_parquet(Path(out, "problems.parquet"))
        return (time.perf_counter() - started) * sum(rows) / sum(rows[:PEER_FILES])


PEERS = {"pandas, fewer checks": with_pandas}
