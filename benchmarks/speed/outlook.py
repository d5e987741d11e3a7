"""`taiqu outlook` on 36 months of supply and sales an area. It has no peer."""

from pathlib import Path

VERB = "outlook"
OPTIONS = {"country": "CN"}
SIZES = {"small": 10, "medium": 1000, "large": 10_000}
PEERS = {}


def write_inputs(folder: Path, size: int) -> None:
    from taiqu.simulate import Scenario, monthly_totals

    monthly_totals(Scenario(areas=size, months=36)).write_parquet(folder / "monthly.parquet")
