"""The demo fleet, written as a utility's exports."""

from pathlib import Path

from taiqu.simulate.fleet import write_plain
from taiqu.simulate.scenario import Scenario


def write_demo(folder: Path, seed: int, areas: int | None = None) -> None:
    write_plain(folder, Scenario(areas or 16, seed=seed, size_spread=0.3))
