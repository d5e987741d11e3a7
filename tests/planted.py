"""Small areas as daily kWh, in which the tests plant faults."""

from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import polars as pl
from support import START, long_table

DAYS, ONSET = 56, 30
LATE = np.arange(DAYS) >= ONSET


def day(number):
    return START.date() + timedelta(number)


@dataclass
class Shown:
    """An area's daily kWh as its meters show them: the head, and [customer, day]."""

    head: np.ndarray
    shown: np.ndarray


def sound(seed, customers=20, rate=0.03, change=None, noise=0.02):
    rng = np.random.default_rng(seed)
    weather = 1 + 0.25 * np.sin(np.arange(DAYS) / 3 + seed)
    kwh = rng.uniform(6, 14, (customers, 1)) * rng.lognormal(0, 0.25, (customers, DAYS)) * weather
    if change:
        change(kwh)
    load = kwh.sum(axis=0)
    return Shown(load + rate * load**2 / load.mean() * rng.normal(1, noise, DAYS), kwh)


def tables(areas):
    """Registers, meters and offices. A negative day goes to the export register."""
    registers, meters = [], []
    for name, area in areas.items():
        ids = [f"{name}-head", *(f"{name}-{n}" for n in range(len(area.shown)))]
        kwh = np.pad(np.vstack([area.head, area.shown]), ((0, 0), (1, 0)))
        dials = {"import_kwh": kwh.clip(0), "export_kwh": -kwh.clip(max=0)}
        dials = {column: 1000 + days.cumsum(axis=1).round(2) for column, days in dials.items()}
        registers.append(long_table(ids, 1440, **dials))
        roles = ["head"] + ["customer"] * len(area.shown)
        meters.append(pl.DataFrame({"meter": ids, "area": name, "role": roles}))
    offices = pl.DataFrame({"area": list(areas)}).with_columns(office=pl.col("area").str.head(1))
    return pl.concat(registers), pl.concat(meters), offices
