"""Each meter's daily energy as its curves show it, and as its registers do."""

from datetime import timedelta

import polars as pl

from taiqu.core.grid import local_clock
from taiqu.core.settings import Settings
from taiqu.core.tables import NUMBER, conform
from taiqu.readers.numbers import is_sentinel, unless_sentinel
from taiqu.readers.piece import EXPORT_KW, SECONDARY, SIDE_UNKNOWN

FILE = "file"
FEWEST_HOURS = 21  # From a day's first value to its last, to compare the day with the registers.
FEWEST_SHARE = 0.9  # Of the values of the meter's fullest day.
KW_PER_AMP = 0.21  # At 220 V; near enough to tell a current from one that is ten times larger.
TIME, SERIES = pl.col("time"), pl.col("series")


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
    ratios = rows.select("series", day=day if lines["since"].count() else pl.lit(None, pl.Date))
    ratios = ratios.join(lines, on="series", how="left", maintain_order="left")
    ratios = ratios.remove((pl.col("day") < pl.col("since")) | (pl.col("day") >= pl.col("until")))
    return ratios.select("kw", "amps", "volts")


def curve_days(
    readings: pl.DataFrame, meters: pl.DataFrame, settings: Settings, timezone: str | None
) -> pl.DataFrame:
    """The `kwh` of each `series` and `day` as read, and the `multiplier` that it may lack.

    A day has one row for the `quantity` `kw`, and one with a rough energy from `amps`. Rows from
    different files, or with different marks for their side, stay apart.
    """
    readings = netted(readings, settings)
    keys = ["series", *(key for key in (FILE, SIDE_UNKNOWN, SECONDARY) if key in readings.columns)]
    parts = []
    for quantity, kw_each in (("kw", 1.0), ("amps", KW_PER_AMP)):
        names = [quantity + phase for phase in ("", "_a", "_b", "_c")]
        given = [name for name in names if name in readings.columns]
        rows = readings.select(*keys, "time", *(_valid(name, settings) for name in given))
        rows = rows.filter(pl.any_horizontal(False, pl.col(given).is_not_null()))
        days = rows.group_by(*keys, day=local_clock(TIME, timezone).dt.date()).agg(
            pl.col(given).mean(),
            reverses=pl.any_horizontal(False, pl.col(given).min() < 0),
            rows=pl.len(),
            spread=TIME.max() - TIME.min(),
        )
        days = conform(days, dict.fromkeys(names, NUMBER)).filter(
            pl.col("spread") >= timedelta(hours=FEWEST_HOURS),
            pl.col("rows") >= (FEWEST_SHARE * pl.col("rows").quantile(0.8).over(keys)).clip(12),
        )
        kwh = 24 * kw_each * pl.coalesce(quantity, pl.sum_horizontal(names[1:]))
        multiplier = ratios_on(pl.col("day"), days, meters)[quantity]
        parts.append(
            days.select(
                *keys, "day", "reverses", quantity=pl.lit(quantity), kwh=kwh, multiplier=multiplier
            )
        )
    return pl.concat(parts).filter(pl.col("kwh") != 0)


def register_days(
    registers: pl.DataFrame, settings: Settings, timezone: str | None
) -> pl.DataFrame:
    """By `series` and `day`, from its midnight to the next and before the multiplier: the `rise`
    of import less export, and the `gross_rise` of both together."""
    clock = local_clock(TIME, timezone)
    midnight = clock.dt.round("1d")
    near = registers.filter((clock - midnight).abs() <= timedelta(hours=1))
    near = near.filter(pl.col("import_kwh").is_not_null() | pl.col("export_kwh").is_not_null())
    days = near.group_by("series", day=midnight.dt.date()).agg(
        _valid(name, settings).median() for name in ("import_kwh", "export_kwh")
    )
    follows = (SERIES.shift(-1) == SERIES) & (pl.col("day").diff().shift(-1) == timedelta(1))
    imported, exported = (pl.col(name).diff().shift(-1) for name in ("import_kwh", "export_kwh"))
    days = days.sort("series", "day").with_columns(
        rise=pl.when(follows).then(imported - exported.fill_null(0)),
        gross_rise=imported + exported.fill_null(0),
    )
    return days.filter(pl.col("rise") != 0, pl.col("gross_rise") > 0).select(
        "series", "day", "rise", "gross_rise"
    )


def netted(readings: pl.DataFrame, settings: Settings) -> pl.DataFrame:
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


def sample_rows(rows: pl.DataFrame, meters: pl.DataFrame, count: int = 4) -> list[list[str]]:
    """Some rows to show with a question, the headers first, with `meter` in place of `series`."""
    ids = meters.select("series", "meter").unique("series")
    shown = rows.join(ids, on="series").select("meter", pl.exclude("meter", "series"))
    shown = shown.sort(pl.all()).head(count).with_columns(pl.col(pl.Float64).round_sig_figs(9))
    cells = shown.with_columns(pl.col(pl.Datetime).dt.strftime("%Y-%m-%d %H:%M")).cast(pl.String)
    return [shown.columns, *map(list, cells.fill_null("").rows())]


def _valid(name: str, settings: Settings) -> pl.Expr:
    return pl.when(~is_sentinel(pl.col(name), settings.sentinels)).then(name)
