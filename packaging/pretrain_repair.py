"""Remakes the weights from which `repair`'s network starts, from simulated areas alone.

Run it after any change to the network's inputs or sizes: `python packaging/pretrain_repair.py`.
"""

from collections.abc import Iterator
from datetime import date
from pathlib import Path

import numpy as np

from taiqu.core.calendar import Calendar
from taiqu.core.settings import Settings
from taiqu.core.weather import Weather
from taiqu.jobs.repair import auto
from taiqu.jobs.repair.auto.network import CorrectionNetwork
from taiqu.jobs.repair.auto.training import training_set
from taiqu.jobs.repair.gaps import training_panels
from taiqu.jobs.repair.panel import Panel
from taiqu.quality import area_from_frames
from taiqu.simulate import Scenario, simulate
from taiqu.simulate.appliances import homes_kw, supply_volts

AREAS = 200
STEPS = 6000
STEPS_MINUTES = (15, 30, 15, 60, 15, 30, 5)


def fleet_panels(scenario: Scenario) -> list[Panel]:
    """An area as the demo has them: with shops, solar, a head meter and weather."""
    tables = simulate(scenario).tables
    area = area_from_frames(tables["readings"], tables["meters"], weather=tables["weather"])
    return training_panels([area], Settings())


def appliance_panel(scenario: Scenario, random: np.random.Generator) -> Panel:
    grid, days, homes = scenario.grid, Calendar().days(scenario.span), scenario.meters
    channels = {"kw": homes_kw(random, grid, days.working, homes)}
    if scenario.voltages:
        channels["volts"] = supply_volts(random, grid, channels["kw"])
    values, meter = np.concatenate([*channels.values()]), np.tile(np.arange(homes), len(channels))
    wanted, head = np.zeros(values.shape, bool), np.zeros(len(meter), bool)
    channel = np.repeat([*channels], homes)
    return Panel(values, wanted, meter, channel, head, grid, days, Weather(), scenario.seed)


def panels() -> Iterator[Panel]:
    random = np.random.default_rng(0)
    for number in range(AREAS):
        step, voltages = STEPS_MINUTES[number % len(STEPS_MINUTES)], number % 3 == 0
        sizes = (1, 3, 6, 20) if voltages or step < 15 else (8, 30, 60, 90)
        scenario = Scenario(
            areas=1,
            meters=int(random.choice(sizes)),
            days=int(random.choice([7, 14, 21, 30, 42])),
            seed=1000 + number,
            last_day=date(2025, 1 + number % 12, 28),
            step_minutes=step,
            months=1,
            voltages=voltages,
        )
        if number % 8 == 0 and scenario.meters > 3:
            made = fleet_panels(scenario)
        else:
            made = [appliance_panel(scenario, random)]
        for panel in made:
            scattered = random.choice([0, 0, 0.05, 0.1, 0.3])
            yield panel.masked(random.random(panel.values.shape) < scattered)


def main() -> None:
    examples, random = training_set([*panels()], 0, 10**7, AREAS), np.random.default_rng(0)
    assert examples is not None
    network = CorrectionNetwork.untrained(
        len(examples.candidates), len(examples.covariates), random
    )
    network.train(examples, random, STEPS)
    Path(auto.__file__).with_name(auto.FILE).write_bytes(network.to_bytes())


if __name__ == "__main__":
    main()
