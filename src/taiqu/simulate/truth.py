"""An area as it really was, before any meter misreads it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from taiqu.core.arrays import Floats, Mask
from taiqu.simulate.demand import sunshine, use_kw
from taiqu.simulate.feeder import PHASE_SHARES, POWER_FACTOR, load_flow
from taiqu.simulate.noise import smooth_noise
from taiqu.simulate.scenario import Scenario
from taiqu.simulate.site import HOME, Site

HEAD = 0  # Rows are the head meter, the customers, and then the generation meters.


@dataclass(frozen=True)
class Planted:
    """A fault or an incident, from interval `start` up to `end`."""

    code: str
    row: int | None
    start: int
    end: int
    kwh_per_day: float = np.nan  # What a fault adds to the loss.


@dataclass(frozen=True, eq=False)
class Truth:
    site: Site
    kw: Floats  # [meter, time]
    volts: Floats  # [customer, time]
    head: dict[str, Floats]  # The head meter's other channels.
    technical_kw: Floats
    outage: Mask  # [time]
    planted: list[Planted]


def fault_start(scenario: Scenario, number: int) -> int:
    """The interval at which the area's fault sets in: the start of a day in mid-span."""
    share = scenario.random("since", number).uniform(0.35, 0.7)
    return int(scenario.days * share) * scenario.grid.per_day


def truth_of(scenario: Scenario, site: Site) -> Truth:
    random, grid = scenario.random("truth", site.number), scenario.grid
    net_kw, sun = use_kw(scenario, site), sunshine(scenario, site.number)
    planted, outage = [], np.zeros(len(grid), bool)
    if scenario.incidents:
        planted += _empty_homes(scenario, site, net_kw)
        if site.number % 8 == 6:
            start = int(len(grid) * scenario.random("outage", site.number).uniform(0.2, 0.8))
            outage[start : start + round(5 / grid.step_hours)] = True
            planted.append(Planted("outage", None, start, start + int(outage.sum())))
    roofs = np.flatnonzero(site.panels_kw)
    solar_kw = np.outer(site.panels_kw[roofs], sun * ~outage)
    hidden_kw = _hidden_kw(scenario, site, random, net_kw.sum(axis=0).mean(), sun) * ~outage
    net_kw[roofs] -= solar_kw
    net_kw[:, outage] = 0

    state, cause = load_flow(scenario, site, net_kw), scenario.fault(site.number)
    technical_kw = state.loss_kw * ~outage
    if cause == "technical":
        planted.append(Planted(cause, None, 0, len(grid), 24 * technical_kw.mean()))
    elif cause and hidden_kw.any():
        start = fault_start(scenario, site.number)
        planted.append(Planted(cause, None, start, len(grid), 24 * hidden_kw[start:].mean()))
    phase_kw = (state.head_kw + np.outer(PHASE_SHARES[-1], hidden_kw)) * ~outage
    head_kw = phase_kw.sum(axis=0)
    head: dict[str, Any] = {}
    if scenario.voltages:
        tangent = np.tan(np.arccos(POWER_FACTOR)) * np.exp(
            0.12 * smooth_noise(random, (len(grid),), 8)
        )
        phase_kvar = (phase_kw + solar_kw.sum(axis=0) / 3).clip(0) * tangent
        amps = 1000 * np.hypot(phase_kw, phase_kvar) / state.head_volts
        head["kvar"] = phase_kvar.sum(axis=0)
        for quantity, values in (("volts", state.head_volts * ~outage), ("amps", amps)):
            head |= {f"{quantity}_{p}": row for p, row in zip("abc", values, strict=True)}
    kw = np.vstack([head_kw, net_kw, solar_kw])
    return Truth(site, kw, state.volts * ~outage, head, technical_kw, outage, planted)


def _empty_homes(scenario: Scenario, site: Site, kw: Floats) -> list[Planted]:
    """Switch some homes off for a week or more."""
    random, per_day = scenario.random("vacancy", site.number), scenario.grid.per_day
    homes = (site.kind == HOME) & (site.panels_kw == 0) & (random.random(len(kw)) < 0.03)
    planted = []
    for customer in np.flatnonzero(homes):
        start = int(random.integers(scenario.days)) * per_day
        end = min(start + int(random.integers(7, 30)) * per_day, kw.shape[1])
        kw[customer, start:end] = 0
        planted.append(Planted("vacancy", int(customer) + 1, start, end))
    return planted


def _hidden_kw(
    scenario: Scenario, site: Site, random: np.random.Generator, mean_kw: float, sun: Floats
) -> Floats:
    """[time]: what the transformer feeds, or is fed, past every customer's meter."""
    grid = scenario.grid
    hour = grid.slot * grid.step_hours
    match scenario.fault(site.number):
        case "unmetered_load":  # Street lights.
            share = 0.25 * ((hour < 6) | (hour >= 18))
        case "unregistered_generation":
            share = -0.9 * sun
        case "unexplained":  # Erratic, and like no one's load.
            share = 0.16 * random.exponential(1, scenario.days)[grid.day]
            share *= np.exp(0.8 * smooth_noise(random, (len(grid),), 4) - 0.32)
        case _:
            share = np.zeros(len(grid))
    return mean_kw * share * (np.arange(len(grid)) >= fault_start(scenario, site.number))
