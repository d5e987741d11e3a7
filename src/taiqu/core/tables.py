"""The plain input tables. Every layout is read into these."""

from collections.abc import Mapping
from typing import TypeAlias

import polars as pl

Tables: TypeAlias = dict[str, pl.DataFrame]
Schema: TypeAlias = Mapping[str, pl.DataType]

TEXT, NUMBER, DATE, TIME = pl.String(), pl.Float64(), pl.Date(), pl.Datetime("us")

QUANTITIES = ("kw", "kvar", "volts", "amps")
CHANNELS = (
    *(name + phase for name in QUANTITIES for phase in ("", "_a", "_b", "_c")),
    "amps_n",  # In the neutral.
)
ROLES = ("head", "customer", "generator")
EVENTS = (
    "cover_open",
    "voltage_loss",
    "current_loss",
    "reverse_flow",
    "magnetic_field",
    "power_off",
)
OUTCOMES = ("confirmed", "not_found", "other_cause")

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
        "valid_from": DATE,
        "customer": TEXT,
        "customer_name": TEXT,
        "address": TEXT,
    },
    # Whose meter it was, as a sheet of values says. These are not lines of the archive.
    "customer_links": {
        "area": TEXT,
        "meter": TEXT,
        "customer": TEXT,
        "customer_name": TEXT,
        "address": TEXT,
        "first_day": DATE,
        "last_day": DATE,
    },
    "meter_aliases": {"meter": TEXT, "alias": TEXT},  # An archive's other ids for a meter.
    "areas": {
        "area": TEXT,
        "name": TEXT,
        "capacity_kva": NUMBER,
        "customers": NUMBER,
        "office": TEXT,
        "manager": TEXT,
        "high_above": NUMBER,
        "negative_below": NUMBER,
        "theoretical_rate": NUMBER,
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
    "events": {"area": TEXT, "meter": TEXT, "time": TIME, "end": TIME, "event": TEXT},
    "answers": {"case": TEXT, "outcome": TEXT, "fixed_on": DATE, "by": TEXT, "note": TEXT},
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

# The column that places each row in time. Other tables are small, and are stored whole.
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


def agreed(column: pl.Expr) -> pl.Expr:
    """The value that a group's rows give, or null if they differ."""
    return pl.when(column.min() == column.max()).then(column.min())


def quantity_of(channel: str) -> str:
    """`volts` for `volts_a`."""
    return channel.partition("_")[0]
