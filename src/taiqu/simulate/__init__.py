"""A seeded, simulated fleet."""

from pathlib import Path


def write_demo(folder: Path, seed: int, areas: int | None = None) -> None:
    """Write the demo fleet into `folder`, as a utility's exports."""
    raise NotImplementedError
