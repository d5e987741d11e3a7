"""`taiqu relate` on areas of 24 meters × 59 days at 15 minutes, with voltages and weather."""

from pathlib import Path

VERB = "relate"
OPTIONS = {"country": "CN"}
SIZES = {"small": 10, "medium": 100, "large": 1000}
PEERS = {}


def write_inputs(folder: Path, size: int) -> None:
    from taiqu.simulate import Scenario, write_plain

    write_plain(folder, Scenario(areas=size))
