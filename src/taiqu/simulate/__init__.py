"""A seeded, simulated fleet of any size, with the truth behind its readings."""

from taiqu.simulate.demo import write_demo
from taiqu.simulate.fleet import (
    Simulation,
    head_load,
    monthly_totals,
    simulate,
    stream,
    weather,
    write_plain,
)
from taiqu.simulate.scenario import FAULTS, Scenario, area_id

__all__ = [
    "FAULTS",
    "Scenario",
    "Simulation",
    "area_id",
    "head_load",
    "monthly_totals",
    "simulate",
    "stream",
    "weather",
    "write_demo",
    "write_plain",
]
