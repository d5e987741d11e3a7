"""Whole fleets, as plain tables."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from taiqu.core.arrays import Floats, Times
from taiqu.core.tables import Tables
from taiqu.simulate import frames
from taiqu.simulate.climate import climate_of
from taiqu.simulate.metering import metered_area
from taiqu.simulate.scenario import Scenario, area_id
from taiqu.simulate.site import site_of
from taiqu.simulate.totals import by_month, daily_totals, head_kw

BATCH_READINGS = 2_000_000


@dataclass(frozen=True, eq=False)
class Simulation:
    tables: Tables
    """`readings`, `registers`, `meters`, `areas`, `monthly`, `weather` and any `events`."""
    truth: Tables
    """`faults` (area, cause, meter, since, kwh_per_day), `incidents` (area, code, meter, start,
    end), `daily` (area, date, supply_kwh, sales_kwh, technical_kwh: the balance with every meter
    read) and, if asked for, `readings` with no gap, fault or error."""


def simulate(
    scenario: Scenario, numbers: Iterable[int] | None = None, true_readings: bool = False
) -> Simulation:
    """The whole fleet, or some of its areas, as plain tables with their truth.

    Parameters
    ----------
    scenario
        The fleet.
    numbers
        The areas to simulate, counted from 0.
    true_readings
        Whether the truth also has every curve, with no gap or fault.

    Examples
    --------
    >>> fleet = simulate(Scenario(areas=1, meters=4, days=7, months=1))
    >>> len(fleet.tables["meters"])  # With the head meter.
    5
    """
    chosen = range(scenario.areas) if numbers is None else numbers
    parts = [_area(scenario, number, true_readings) for number in chosen]
    tables = joined([part.tables for part in parts]) | {"weather": weather(scenario)}
    return Simulation(tables, joined([part.truth for part in parts]))


def stream(scenario: Scenario) -> Iterator[Simulation]:
    """The fleet a few areas at a time, in bounded memory. Each part repeats the weather."""
    readings = len(scenario.grid) * (1 + scenario.meters * scenario.curves)
    size = max(BATCH_READINGS // readings, 1)
    for first in range(0, scenario.areas, size):
        yield simulate(scenario, range(first, min(first + size, scenario.areas)))


def write_plain(folder: Path, scenario: Scenario) -> Tables:
    """Write the plain tables as Parquet files, and return the truth."""
    folder.mkdir(parents=True, exist_ok=True)
    small, truth = [], []
    for number, part in enumerate(stream(scenario)):
        for name in ("readings", "registers"):
            path = folder / f"{name}-{number:05}.parquet"
            part.tables[name].write_parquet(path, compression="lz4", statistics=False)
        small.append(small_tables(part))
        truth.append(part.truth)
    for name, table in (joined(small) | {"weather": weather(scenario)}).items():
        if len(table):
            table.write_parquet(folder / f"{name}.parquet")
    return joined(truth)


def small_tables(part: Simulation) -> Tables:
    """The tables that are written once for the whole fleet, but for the weather."""
    return {
        n: rows for n, rows in part.tables.items() if n in ("meters", "areas", "monthly", "events")
    }


def weather(scenario: Scenario) -> pl.DataFrame:
    """Hourly, over the whole history and as a forecast for two weeks past the last day."""
    return climate_of(scenario).table


def head_load(scenario: Scenario) -> pl.DataFrame:
    """`area`, `time`, `kw`, with no gaps or faults. Like `simulate`'s, but another draw.

    Parameters
    ----------
    scenario
        The fleet.

    Examples
    --------
    >>> head_load(Scenario(areas=2, days=1)).shape  # Quarter hours.
    (192, 3)
    """
    kw = np.array([head_kw(scenario, site_of(scenario, n)) for n in range(scenario.areas)])
    ids, keep = pl.Series(map(area_id, range(scenario.areas))), np.ones(kw.shape, bool)
    return frames.long_rows(ids, scenario.grid.times, keep, kw=kw.round(3)).rename(
        {"meter": "area"}
    )


def monthly_totals(scenario: Scenario) -> pl.DataFrame:
    """The `monthly` table. It equals `simulate`'s in the months before the readings.

    Parameters
    ----------
    scenario
        The fleet.

    Examples
    --------
    >>> len(monthly_totals(Scenario(areas=2, months=12)))
    24
    """
    numbers = range(scenario.areas)
    kwh = [by_month(scenario, daily_totals(scenario, site_of(scenario, n))) for n in numbers]
    return _totals(numbers, "month", scenario.month_starts[:-1], np.array(kwh).round(1))


def _totals(numbers: Iterable[int], when: str, dates: Times, kwh: Floats) -> pl.DataFrame:
    """From [area, supply or sales, date]."""
    ids, keep = pl.Series(map(area_id, numbers)), np.ones(kwh[:, 0].shape, bool)
    rows = frames.long_rows(ids, dates, keep, supply_kwh=kwh[:, 0], sales_kwh=kwh[:, 1])
    return rows.rename({"meter": "area", "time": when})


def _area(scenario: Scenario, number: int, true_readings: bool) -> Simulation:
    metered, area = metered_area(scenario, number), area_id(number)
    listed = [(metered, ~metered.misplaced)]
    if scenario.fault(number - 1) == "wrong_area":
        neighbour = metered_area(scenario, number - 1)
        listed.append((neighbour, neighbour.misplaced))
    tables = joined([frames.plain_rows(scenario, of, area, chosen) for of, chosen in listed])
    site = metered.truth.site
    tables["areas"] = pl.DataFrame(
        {
            "area": area,
            "name": site.name,
            "capacity_kva": metered.capacity_kva,
            "customers": (tables["meters"]["role"] == "customer").sum(),
            "office": site.office,
        }
    )
    if scenario.customers:
        manager = f"模拟经理{number // 2 + 1:02}"  # Two areas of an office each.
        tables["areas"] = tables["areas"].with_columns(manager=pl.lit(manager))
    if scenario.events:
        tables["events"] = frames.event_rows(scenario, metered)
    history_kwh = daily_totals(scenario, site)
    recent_kwh = history_kwh[:, -scenario.days :]
    recent_kwh[:] = sum(frames.balance_kwh(of, chosen) for of, chosen in listed)
    monthly_kwh = by_month(scenario, history_kwh).round(1)
    tables["monthly"] = _totals([number], "month", scenario.month_starts[:-1], monthly_kwh[None])

    truth = frames.planted_rows(scenario, metered)
    technical_kwh = scenario.grid.daily_sum(metered.truth.technical_kw) * scenario.grid.step_hours
    daily = _totals([number], "date", scenario.span.dates, recent_kwh[None])
    truth["daily"] = daily.with_columns(technical_kwh=technical_kwh)
    if true_readings:
        truth["readings"] = frames.true_readings(scenario, metered)
    return Simulation(tables, truth)


def joined(parts: list[Tables]) -> Tables:
    return {name: pl.concat((part[name] for part in parts), how="diagonal") for name in parts[0]}
