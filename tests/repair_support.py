"""Small areas for the tests of repair, as [meter, time] arrays."""

import numpy as np
import polars as pl
from support import long_table

import taiqu


def homes(meters=6, days=14, per_day=24, seed=0):
    """kW of homes with an evening peak, a level that all share, and noise."""
    rng = np.random.default_rng(seed)
    hour = np.arange(days * per_day) % per_day * 24 / per_day
    shape = 0.3 + np.exp(-(((hour - rng.uniform(17, 21, (meters, 1))) / 2) ** 2))
    level = rng.uniform(0.7, 1.3, days).repeat(per_day)
    return (shape * level * rng.gamma(6, 1 / 6, shape.shape)).round(3)


def names(count):
    return [f"m{number:02}" for number in range(count)]


def registers(kw, per_day=24, ids=None, export=False):
    def totals(flow):
        daily = flow.reshape(len(kw), -1, per_day).mean(axis=2) * 24
        return 100 + np.pad(daily.cumsum(axis=1), ((0, 0), (1, 0)))

    more = {"export_kwh": totals((-kw).clip(0))} if export else {}
    return long_table(ids or names(len(kw)), 1440, import_kwh=totals(kw.clip(0)), **more)


def archive(count, head=False, **columns):
    """With `head`, the last meter is the head meter."""
    roles = ["customer"] * (count - head) + ["head"] * head
    return pl.DataFrame({"meter": names(count), "area": "a", "role": roles, **columns})


def with_head(kw, seed=0):
    total = kw.sum(axis=0)
    noise = np.random.default_rng(seed).normal(1, 0.002, len(total))
    return np.vstack([kw, (total + 0.02 + 0.004 * total**2) * noise])


def holed(values, *gaps):
    values = values.copy()
    for gap in gaps:
        values[gap] = np.nan
    return values


def repaired(*tables, **options):
    results = taiqu.repair(*tables, workers=1, **options)
    assert not results.failed, results.manifest["failures"]
    return results.read("repaired")


def wide(table, column="kw"):
    """A result column as [meter, time]."""
    values = table.sort("meter", "time")[column]
    values = values if values.dtype.is_float() else values.cast(pl.String).fill_null("")
    return values.to_numpy().reshape(table["meter"].n_unique(), -1)


def readings(per_day=24, **channels):
    count = len(next(iter(channels.values())))
    return long_table(names(count), 1440 // per_day, **channels)


def rmse(left, right):
    return np.sqrt(np.mean((left - right) ** 2))
