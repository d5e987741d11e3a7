"""A simulated area as rows of the plain tables, and of the tables of truth."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from taiqu.core.arrays import MINUTE, Floats, Ints, Mask, Times
from taiqu.core.grid import midnights
from taiqu.core.tables import DATE, NUMBER, TEXT, TIME, Tables
from taiqu.simulate.metering import GAINS, Metered
from taiqu.simulate.scenario import FAULTS, Scenario, area_id
from taiqu.simulate.site import Site
from taiqu.simulate.truth import HEAD

PHASES = np.array(["A", "B", "C", "ABC"])
FAULT_COLUMNS = {"area": TEXT, "cause": TEXT, "meter": TEXT, "since": DATE, "kwh_per_day": NUMBER}
EVENTS = {"meter_under": "cover_open", "meter_reversed": "reverse_flow", "outage": "power_off"}
INCIDENT_COLUMNS = {"area": TEXT, "code": TEXT, "meter": TEXT, "start": TIME, "end": TIME}


def meter_ids(metered: Metered) -> pl.Series:
    area = area_id(metered.truth.site.number)
    return pl.Series([f"{area}{row:04}" for row in range(len(metered.kw))])


def roles(metered: Metered) -> np.ndarray:
    customers = len(metered.truth.site.kind)
    counts = (1, customers, len(metered.kw) - 1 - customers)
    return np.repeat(["head", "customer", "generator"], counts)


def long_rows(ids: pl.Series, times: Times, keep: Mask, **values: Floats) -> pl.DataFrame:
    """A row for each kept cell of [meter, time] arrays."""
    keys = {
        "meter": ids.gather(np.repeat(np.arange(len(ids), dtype=np.uint32), keep.sum(axis=1))),
        "time": np.broadcast_to(times, keep.shape)[keep],
    }
    return pl.DataFrame(keys | {name: array[keep] for name, array in values.items()})


def _curves(
    scenario: Scenario,
    metered: Metered,
    keep: Mask,
    kw: Floats,
    volts: Floats | None,
    head: Mapping[str, Floats],
) -> pl.DataFrame:
    ids, end = meter_ids(metered), 1 + len(metered.truth.site.kind)
    groups = [(slice(0, 1), {name: values[None] for name, values in head.items()})]
    if scenario.curves:
        groups += [(slice(1, end), {} if volts is None else {"volts": volts})]
        groups += [(slice(end, None), {})]
    return pl.concat(
        (
            long_rows(ids[rows], scenario.grid.times, keep[rows], kw=kw[rows], **others)
            for rows, others in groups
        ),
        how="diagonal",
    )


def plain_rows(scenario: Scenario, metered: Metered, area: str, chosen: Mask) -> Tables:
    """The chosen meters, as listed in `area`."""
    ids, site, role = meter_ids(metered), metered.truth.site, roles(metered)
    phase = np.full(len(ids), PHASES[-1])
    phase[role == "customer"] = PHASES[site.phase]
    read = chosen[:, None] & ~np.isnan(metered.registers[0])
    import_kwh, export_kwh = metered.registers
    keep = chosen[:, None] & ~metered.unread
    archive: dict[str, object] = {"role": role, "multiplier": metered.multiplier, "phase": phase}
    if scenario.customers:
        archive |= _customers(site, role)
    return {
        "readings": _curves(scenario, metered, keep, metered.kw, metered.volts, metered.head),
        "registers": long_rows(
            ids, midnights(scenario.span, None), read, import_kwh=import_kwh, export_kwh=export_kwh
        ),
        "meters": pl.DataFrame({"meter": ids, "area": area} | archive).filter(chosen),
    }


def _customers(site: Site, role: np.ndarray) -> dict[str, list[str | None]]:
    """Plainly made-up labels. A generation meter belongs to the customer whose roof it is on."""
    rows = np.arange(len(role))
    rows[role == "generator"] = 1 + np.flatnonzero(site.panels_kw)
    labels = {
        "customer": "9{:05}{:04}",
        "customer_name": "模拟用户{:02}-{:03}",
        "address": "模拟地址{:02}-{:03}",
    }
    return {
        name: [None if row == HEAD else label.format(site.number + 1, row) for row in rows]
        for name, label in labels.items()
    }


def event_rows(scenario: Scenario, metered: Metered) -> pl.DataFrame:
    """A cover opened as a meter is tampered with, flow that turns round, and outages."""
    ids, grid, rows = meter_ids(metered), scenario.grid, []
    for each in (each for each in metered.planted if each.code in EVENTS):
        time = grid.times[each.start]
        minutes = (each.end - each.start) * grid.step_minutes if each.code == "outage" else 20
        meter = ids[HEAD if each.row is None else each.row]
        rows.append((meter, time.item(), (time + minutes * MINUTE).item(), EVENTS[each.code]))
    schema = {"meter": TEXT, "time": TIME, "end": TIME, "event": TEXT}
    return pl.DataFrame(rows, schema, orient="row")


def true_readings(scenario: Scenario, metered: Metered) -> pl.DataFrame:
    truth, keep = metered.truth, np.ones(metered.kw.shape, bool)
    volts = truth.volts if scenario.voltages else None
    return _curves(scenario, metered, keep, truth.kw, volts, truth.head)


def balance_kwh(metered: Metered, chosen: Mask) -> Floats:
    """[2, day]: what the chosen meters add to supply and to sales."""
    rows: Ints = np.flatnonzero(chosen & (roles(metered) == "customer"))
    customers = metered.daily_kwh[::-1, rows].sum(axis=1)
    return customers + metered.daily_kwh[:, HEAD] * chosen[HEAD]


def planted_rows(scenario: Scenario, metered: Metered) -> Tables:
    ids, number, grid = meter_ids(metered), metered.truth.site.number, scenario.grid
    faults, incidents = [], []
    for each in metered.planted:
        meter = None if each.row is None else ids[each.row]
        start = grid.times[each.start].item()
        if each.code not in (*FAULTS, *GAINS):
            end = (grid.times[each.end - 1] + grid.step_minutes * MINUTE).item()
            incidents.append((area_id(number), each.code, meter, start, end))
            continue
        faults.append((area_id(number), each.code, meter, start.date(), each.kwh_per_day))
        if each.code == "wrong_area":
            faults.append((area_id(number + 1), each.code, meter, start.date(), -each.kwh_per_day))
    return {
        "faults": pl.DataFrame(faults, FAULT_COLUMNS, orient="row"),
        "incidents": pl.DataFrame(incidents, INCIDENT_COLUMNS, orient="row"),
    }
