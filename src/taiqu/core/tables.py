"""The plain input tables. Every layout is read into these."""

from collections.abc import Mapping
from typing import TypeAlias

import polars as pl

Tables: TypeAlias = dict[str, pl.DataFrame]
Schema: TypeAlias = Mapping[str, pl.DataType]

TEXT, NUMBER, DATE, TIME = pl.String(), pl.Float64(), pl.Date(), pl.Datetime("us")

QUANTITIES = ("kw", "kvar", "volts", "amps")
CHANNELS = tuple(name + phase for name in QUANTITIES for phase in ("", "_a", "_b", "_c"))
ROLES = ("head", "customer", "generator")

SCHEMAS: Mapping[str, Schema] = {
    "readings": {"area": TEXT, "meter": TEXT, "time": TIME},  # And any of CHANNELS.
    "registers": {
        "area": TEXT,
        "meter": TEXT,
        "time": TIME,
        "import_kwh": NUMBER,
        "export_kwh": NUMBER,
    },
    "meters": {
        "area": TEXT,
        "meter": TEXT,
        "role": TEXT,
        "multiplier": NUMBER,
        "ct": NUMBER,
        "pt": NUMBER,
        "phase": TEXT,
        "installed": DATE,
        "removed": DATE,
    },
    "areas": {
        "area": TEXT,
        "name": TEXT,
        "capacity_kva": NUMBER,
        "customers": NUMBER,
        "office": TEXT,
    },
    "daily": {"area": TEXT, "date": DATE, "supply_kwh": NUMBER, "sales_kwh": NUMBER},
    "monthly": {
        "area": TEXT,
        "month": DATE,
        "supply_kwh": NUMBER,
        "sales_kwh": NUMBER,
        "loss_rate": NUMBER,
    },
    "weather": {"area": TEXT, "time": TIME},  # And any numeric columns.
}

PROBLEMS: Schema = {
    "code": TEXT,
    "area": TEXT,
    "meter": TEXT,
    "start": TIME,
    "end": TIME,
    "count": pl.Int64(),
    "file": TEXT,
    "message_record": TEXT,
}

# The column that places each row in time.
WHEN = {
    "readings": "time",
    "registers": "time",
    "weather": "time",
    "daily": "date",
    "monthly": "month",
}


def conform(frame: pl.DataFrame, schema: Schema) -> pl.DataFrame:
    """The schema's columns in order, empty where absent, and then any others."""
    given = frame.schema
    changed = (
        pl.col(name).cast(kind) if name in given else pl.lit(None, kind).alias(name)
        for name, kind in schema.items()
        if given.get(name) != kind
    )
    if not frame.width:
        return pl.DataFrame(schema=schema)
    return frame.with_columns(changed).select(*schema, pl.exclude(*schema))


def quantity_of(channel: str) -> str:
    """`volts` for `volts_a`."""
    return channel.partition("_")[0]
