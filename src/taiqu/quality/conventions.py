"""What one file cannot tell: the side of the multiplier, a register's day, and the head meter."""

import polars as pl

from taiqu.core.grid import local_clock
from taiqu.core.messages import InputError, Message
from taiqu.core.settings import Settings
from taiqu.core.tables import CHANNELS, Tables, quantity_of
from taiqu.quality.evidence import (
    curve_days,
    day_shown,
    head_shown,
    ratios_on,
    register_days,
    side_shown,
)
from taiqu.readers.numbers import unless_sentinel
from taiqu.readers.piece import DAY_UNKNOWN, EXPORT_KW, SIDE_UNKNOWN

TIME = pl.col("time")


def settle(
    sample: Tables, settings: Settings, timezone: str | None, roles_given: bool
) -> tuple[Settings, list[Message]]:
    """The settings with `side` and `register_day` decided where they matter, and how.

    `sample` has `readings`, `registers` and `meters` of some areas, joined by `series`.
    """
    readings, registers, meters = sample["readings"], sample["registers"], sample["meters"]
    notes = []
    open_day = settings.register_day is None and _marked(registers, DAY_UNKNOWN)
    open_side = settings.side is None and _needs_side(
        readings, _factors(readings, meters, timezone)
    )
    if open_day or open_side:
        curves = curve_days(_netted(readings, settings), meters, settings, timezone)
    if open_day:
        undated = register_days(registers.filter(DAY_UNKNOWN), settings, timezone)
        if (day := day_shown(curves, undated)) is None:
            raise InputError(Message("read.ask_register_day"))
        settings = settings.model_copy(update={"register_day": day})
        notes.append(Message(f"read.day_{day}"))
    if open_side:
        dated = register_days(_at_instants(registers, settings), settings, timezone)
        if (side := side_shown(curves, dated)) is None:
            raise InputError(Message("read.ask_side"))
        settings = settings.model_copy(update={"side": side})
        notes.append(Message(f"read.side_{side}"))
    if settings.side == "secondary" and _marked(readings, SIDE_UNKNOWN):
        notes.append(Message("read.curves_multiplied"))
    if not roles_given and (
        head := head_shown(apply(sample, settings, timezone), settings, timezone)
    ):
        raise InputError(Message("read.ask_head", **head))
    return settings, notes


def apply(tables: Tables, settings: Settings, timezone: str | None) -> Tables:
    """Readings on the primary side, and registers stamped at their instant."""
    readings = tables["readings"]
    if SIDE_UNKNOWN in readings.columns and settings.side != "primary":
        factors = _factors(readings, tables["meters"], timezone)
        if settings.side == "secondary":
            readings = readings.with_columns(
                unless_sentinel(pl.col(name), pl.col(name) * factor, settings.sentinels)
                for name, factor in factors.items()
            )
        elif _needs_side(readings, factors):  # The sample that `settle` saw had no such meter.
            raise InputError(Message("read.ask_side"))
    return tables | {
        "readings": _netted(readings, settings).drop(SIDE_UNKNOWN, strict=False),
        "registers": _at_instants(tables["registers"], settings),
    }


def _marked(rows: pl.DataFrame, mark: str) -> bool:
    return mark in rows.columns and rows[mark].any()


def _factors(
    readings: pl.DataFrame, meters: pl.DataFrame, timezone: str | None
) -> dict[str, pl.Series]:
    """By channel, what each row would need to reach the primary side. Null if unknown."""
    if not _marked(readings, SIDE_UNKNOWN):
        return {}
    ratios = ratios_on(local_clock(TIME, timezone).dt.date(), readings, meters)
    ratios = ratios.select(pl.when(readings[SIDE_UNKNOWN]).then(pl.all()).otherwise(1.0))
    names = (name for name in (*CHANNELS, EXPORT_KW) if name in readings.columns)
    return {name: ratios[quantity_of(name).replace("kvar", "kw")] for name in names}


def _needs_side(readings: pl.DataFrame, factors: dict[str, pl.Series]) -> bool:
    return any(((by != 1) & readings[name].is_not_null()).any() for name, by in factors.items())


def _at_instants(registers: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    if not _marked(registers, DAY_UNKNOWN):
        return registers.drop(DAY_UNKNOWN, strict=False)
    if settings.register_day is None:
        raise InputError(Message("read.ask_register_day"))
    if settings.register_day == "closes":
        # A local day, which is not always 24 hours.
        zoned = TIME.dt.replace_time_zone("UTC").dt.convert_time_zone(settings.timezone or "UTC")
        later = zoned.dt.offset_by("1d").dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        registers = registers.with_columns(time=pl.when(DAY_UNKNOWN).then(later).otherwise(TIME))
    return registers.drop(DAY_UNKNOWN)


def _netted(readings: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """`kw` less the export at the same time. From a meter's first export on, both are needed."""
    if EXPORT_KW not in readings.columns:
        return readings
    out, keys = pl.col(EXPORT_KW), ["series", "time"]
    rows = readings.drop(EXPORT_KW)
    if "kw" not in rows.columns:
        return rows
    agreed = pl.when(out.min() == out.max()).then(out.min())
    exports = readings.drop_nulls(EXPORT_KW).group_by(keys).agg(agreed)
    firsts = exports.group_by("series").agg(since=TIME.min())
    rows = rows.join(exports, on=keys, how="left", maintain_order="left")
    rows = rows.join(firsts, on="series", how="left", maintain_order="left")
    out = pl.when(pl.col("since") <= TIME).then(out).otherwise(0.0)
    net = unless_sentinel(out, pl.col("kw") - out, settings.sentinels)
    net = pl.when(pl.col("kw").is_not_null()).then(
        unless_sentinel(pl.col("kw"), net, settings.sentinels)
    )
    return rows.with_columns(kw=net).drop(EXPORT_KW, "since")
