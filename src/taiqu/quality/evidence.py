"""What curves and registers say about each other, for `conventions` to decide by."""

from datetime import timedelta
from typing import Any

import numpy as np
import polars as pl

from taiqu.core.area import NO_AREA
from taiqu.core.grid import local_clock
from taiqu.core.settings import Settings
from taiqu.core.tables import CHANNELS, NUMBER, Tables, conform, quantity_of
from taiqu.readers.numbers import is_sentinel
from taiqu.readers.piece import SIDE_UNKNOWN

FEWEST_HOURS = 22  # Of a day's curve, to compare it with the registers.
KW_PER_AMP = 0.21  # Near enough to tell a current from one that is several times larger.
AGREEMENT = 0.8  # The share of meters that must show one side.
HEAD_RATIOS = (0.9, 1.25)  # A head meter over its customers' sum: their loss lies between.
HEAD_SCATTER = 0.04  # Of that ratio over time. A mere large customer scatters far more.
TIME, SERIES, KWH = pl.col("time"), pl.col("series"), pl.col("kwh")


def ratios_on(day: pl.Expr, rows: pl.DataFrame, meters: pl.DataFrame) -> pl.DataFrame:
    """For each row, what its meter's `kw`, `amps` and `volts` are multiplied by on its day."""
    pt = pl.col("pt").fill_null(1.0)
    amps = pl.when(pl.col("multiplier").is_not_null()).then(
        pl.coalesce("ct", pl.col("multiplier") / pt)
    )
    lines = meters.sort("series", "installed").select(
        "series", "installed", kw="multiplier", amps=amps, volts=pt
    )
    lines = lines.with_columns(since=pl.when(SERIES.shift() == SERIES).then("installed"))
    lines = lines.with_columns(until=pl.col("since").shift(-1)).drop("installed")
    found = rows.select(
        "series", day.alias("day") if lines["since"].count() else pl.lit(None, pl.Date).alias("day")
    )
    found = found.join(lines, on="series", how="left", maintain_order="left")
    found = found.remove((pl.col("day") < pl.col("since")) | (pl.col("day") >= pl.col("until")))
    return found.select("kw", "amps", "volts")


def curve_days(
    readings: pl.DataFrame, meters: pl.DataFrame, settings: Settings, timezone: str | None
) -> pl.DataFrame:
    """By `series` and `day`: the curve's `kwh` as read, the `multiplier`, whether the side is
    `unknown`, and whether the energy is `rough`, from currents alone."""
    hours, values = _hourly(readings, settings), pl.col("kw", "amps")
    days = hours.group_by("series", day=local_clock(TIME, timezone).dt.date()).agg(
        pl.when(values.count() >= FEWEST_HOURS).then(values.mean() * 24),
        pl.any("unknown"),
    )
    days = days.with_columns(
        kwh=pl.coalesce("kw", KW_PER_AMP * pl.col("amps")),
        rough=pl.col("kw").is_null(),
        multiplier=ratios_on(pl.col("day"), days, meters)["kw"],
    )
    return days.filter(KWH > 0).drop("kw", "amps")


def register_days(
    registers: pl.DataFrame, settings: Settings, timezone: str | None
) -> pl.DataFrame:
    """By `series` and `day`: the net rise of the registers, from its midnight to the next."""
    clock = local_clock(TIME, timezone)
    midnight = clock.dt.round("1d")
    near = registers.filter((clock - midnight).abs() <= timedelta(hours=1))
    days = near.group_by("series", day=midnight.dt.date()).agg(
        _valid(name, settings).median() for name in ("import_kwh", "export_kwh")
    )
    net = pl.col("import_kwh") - pl.col("export_kwh").fill_null(0)
    follows = (SERIES.shift(-1) == SERIES) & (pl.col("day").diff().shift(-1) == timedelta(1))
    days = days.sort("series", "day").with_columns(rise=pl.when(follows).then(net.shift(-1) - net))
    return days.filter(pl.col("rise") > 0).select("series", "day", "rise")


def day_shown(curves: pl.DataFrame, rises: pl.DataFrame) -> str | None:
    """Whether a day's curve matches the rise after the register of its date, or the one before."""
    closing = rises.with_columns(pl.col("day") + timedelta(1))
    days = curves.remove("rough").join(rises, on=["series", "day"], how="left")
    days = days.join(closing, on=["series", "day"], how="left", suffix="_closing")

    def miss(rise: str) -> pl.Expr:  # On whichever side fits better.
        ratio = KWH / pl.col(rise)
        return pl.min_horizontal(ratio.log().abs(), (ratio / pl.col("multiplier")).log().abs())

    misses = days.select(opens=miss("rise"), closes=miss("rise_closing"))
    both = misses.drop_nulls()
    for name, other in (("opens", "closes"), ("closes", "opens")):
        lead = (both[other] - both[name]).to_numpy()
        wins, losses = (lead > 0.005).sum(), (lead < -0.005).sum()
        if wins - losses > 3 * np.sqrt(wins + losses) and wins >= 1.5 * losses:
            return name
        # A few days do too, if they match closely one way and not the other.
        own = misses[name].drop_nulls().to_numpy()
        close = len(own) >= 2 and np.median(own) < 0.01 and not losses
        if close and (np.median(lead) > 0.03 if len(lead) else not misses[other].count()):
            return name
    return None


def side_shown(curves: pl.DataFrame, rises: pl.DataFrame) -> str | None:
    """Registers come before the multiplier, so a curve equals their rise or that many times it."""
    days = curves.filter("unknown", pl.col("multiplier").log().abs() > 0.5)
    ratio = KWH / pl.col("rise")
    meters = (
        days.join(rises, on=["series", "day"])
        .group_by("series")
        .agg(
            secondary=ratio.log().median().abs(),
            primary=(ratio / pl.col("multiplier")).log().median().abs(),
            reach=pl.min_horizontal(pl.col("multiplier").log().abs().min() / 3, 0.6),
        )
    )
    votes = {side: int((meters[side] < meters["reach"]).sum()) for side in ("primary", "secondary")}
    side = max(votes, key=lambda side: votes[side])
    return side if votes[side] and votes[side] >= AGREEMENT * sum(votes.values()) else None


def head_shown(tables: Tables, settings: Settings, timezone: str | None) -> dict[str, Any] | None:
    """The `area` and `meter` of one that follows the sum of the `count` others in its area."""
    meters = tables["meters"].filter(pl.col("area") != NO_AREA)
    days = register_days(tables["registers"], settings, timezone)
    days = days.select(
        "series", time="day", kw=pl.col("rise") * ratios_on(pl.col("day"), days, meters)["kw"]
    )
    names = meters.select("series", "area", "meter").unique()
    for rows, fewest in ((tables["readings"], 6), (days, 3)):
        means = _means(rows, ["series"], settings).select("series", mean="kw")
        means = means.drop_nulls().join(names, on="series")
        others = pl.sum("mean").over("area") - pl.col("mean")
        fits = (pl.col("mean") / others).is_between(0.7, 1.5) & (pl.len().over("area") > 2)
        for series, area, meter in (
            means.filter(fits).sort("area", "meter").select(names.columns).rows()
        ):
            own = means.filter(area=area)
            values = rows.join(own, on="series", how="semi")
            values = values if rows is days else _hourly(values, settings)
            if _follows_sum(values.drop_nulls("kw").join(own, on="series"), series, fewest):
                return {"area": area, "meter": meter, "count": len(own) - 1}
    return None


def _follows_sum(values: pl.DataFrame, series: int, fewest: int) -> bool:
    """Judged at the times when the meters that report make up nearly all of the usual sum."""
    head = SERIES == pl.lit(series, pl.UInt64)  # noqa: SIM300
    sums = values.group_by("time").agg(
        ratio=pl.col("kw").filter(head).first() / pl.col("kw").filter(~head).sum(),
        present=pl.col("mean").abs().filter(~head).sum(),
    )
    whole = sums.filter(pl.col("present") >= 0.95 * pl.max("present"), pl.col("ratio").is_finite())
    if len(ratios := whole["ratio"].to_numpy()) < fewest:
        return False
    typical = np.median(ratios)
    steady = np.median(np.abs(ratios - typical)) < HEAD_SCATTER * min(1, len(ratios) / 12)
    return bool(HEAD_RATIOS[0] <= typical <= HEAD_RATIOS[1] and steady)


def _hourly(readings: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    return _means(readings.with_columns(TIME.dt.truncate("1h")), ["series", "time"], settings)


def _means(rows: pl.DataFrame, keys: list[str], settings: Settings) -> pl.DataFrame:
    """Mean `kw` and `amps` of each group, or else the sums of their phases' means."""
    names = [n for n in CHANNELS if quantity_of(n) in ("kw", "amps") and n in rows.columns]
    unknown = pl.col(SIDE_UNKNOWN) if SIDE_UNKNOWN in rows.columns else pl.lit(False)
    valid = rows.select(*keys, *(_valid(name, settings) for name in names), unknown=unknown)
    valid = valid.filter(pl.any_horizontal(False, pl.col(names).is_not_null()))
    means = valid.group_by(keys).agg(pl.col(names).mean(), pl.any("unknown"))
    means = conform(means, dict.fromkeys(CHANNELS, NUMBER))

    def total(name: str) -> pl.Expr:
        phases = pl.col(f"^{name}_.$")
        summed = pl.when(pl.coalesce(phases).is_not_null()).then(pl.sum_horizontal(phases))
        return pl.coalesce(name, summed)

    return means.select(*keys, "unknown", total("kw"), total("amps"))


def _valid(name: str, settings: Settings) -> pl.Expr:
    return pl.when(~is_sentinel(pl.col(name), settings.sentinels)).then(name)
