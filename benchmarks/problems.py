"""Score `taiqu check` against what was planted in simulated fleets.

python benchmarks/problems.py
"""

from datetime import timedelta

import polars as pl

import taiqu
from taiqu.simulate import Scenario, simulate

SCENARIO = Scenario(areas=96, meters=40, days=45, seed=101, step_minutes=60, months=1)
CODES = {
    "meter_stopped": "dead_meter",
    "missing_reads": "silent_meter",
    "clock_offset": "clock_offset",
}
KEYS = ["code", "area", "meter"]


def main() -> None:
    fleet = simulate(SCENARIO)
    found = taiqu.check(*fleet.tables.values())["problems"].remove(code="gaps")
    brief = (pl.col("code") == "vacancy") & (pl.col("end") - pl.col("start") < timedelta(7))
    faults = fleet.truth["faults"].with_columns(
        code=pl.col("cause").replace_strict(CODES, default=None)
    )
    planted = pl.concat(
        [fleet.truth["incidents"].remove(brief)[KEYS], faults.drop_nulls("code")[KEYS]]
    )
    both = planted.with_columns(planted=True).join(
        found.select(*KEYS, flagged=True), on=KEYS, how="full", nulls_equal=True, coalesce=True
    )
    scores = both.group_by("code").agg(
        pl.count("planted"),
        found=(pl.col("planted") & pl.col("flagged")).sum(),
        others=pl.col("planted").is_null().sum(),
    )
    print("| Code | Planted | Found | Others flagged |\n|---|---:|---:|---:|")
    for row in scores.sort("code").rows():
        print("|", " | ".join(map(str, row)), "|")


if __name__ == "__main__":
    main()
