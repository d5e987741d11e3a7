"""Whether curves are on the primary side, or on the secondary side and still need the multiplier.

Registers come before the multiplier, so a day's curve equals their rise or that many times it.
A meter's own registers come first, then those of its file's other meters, then the fleet's side.

Rows whose side can be in doubt have `SIDE_UNKNOWN` true. Their column `SECONDARY` is the side that
is presumed so far, and is null if none is.
"""

from collections.abc import Mapping

import polars as pl

from taiqu.core.grid import local_clock
from taiqu.core.messages import Message
from taiqu.core.questions import Choice, Question, QuestionError
from taiqu.core.settings import Settings
from taiqu.core.tables import CHANNELS, quantity_of
from taiqu.quality.conventions.daily import (
    FILE,
    SERIES,
    TIME,
    curve_days,
    ratios_on,
    register_days,
    sample_rows,
)
from taiqu.readers.numbers import unless_sentinel
from taiqu.readers.piece import EXPORT_KW, SECONDARY, SIDE_UNKNOWN

AGREEMENT = 0.8  # The share of meters that must show one side.
# The smallest multiplier that each quantity can show, and how far a day may miss, as a logarithm.
LEAST_MULTIPLIER, MOST_ERROR, CLOSE_ERROR = {"kw": 1.65, "amps": 10.0}, 0.6, 0.15
FEWEST_CUSTOMERS = 3
PRESUMED, SHOWN, MULTIPLIER = pl.col(SECONDARY), pl.col("shown"), pl.col("multiplier")
SIDES = {False: "primary", True: "secondary"}


def presumed(rows: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """With both marks, and the fleet's side where a row presumes none of its own."""
    unknown, secondary = (
        pl.col(mark) if mark in rows.columns else pl.lit(None, pl.Boolean)
        for mark in (SIDE_UNKNOWN, SECONDARY)
    )
    in_doubt = unknown.fill_null(False) | secondary.is_not_null()
    fleet = pl.lit(settings.side and settings.side == "secondary", pl.Boolean)
    return rows.with_columns(
        in_doubt.alias(SIDE_UNKNOWN),
        pl.when(in_doubt).then(secondary.fill_null(fleet)).alias(SECONDARY),
    )


def with_file_sides(rows: pl.DataFrame, file_sides: Mapping[str, bool]) -> pl.DataFrame:
    if not file_sides:
        return rows
    side = pl.col(FILE).replace_strict(file_sides, default=PRESUMED, return_dtype=pl.Boolean)
    return rows.with_columns(pl.when(SIDE_UNKNOWN).then(side).alias(SECONDARY))


def sides_shown(
    curves: pl.DataFrame, rises: pl.DataFrame, meters: pl.DataFrame, settings: Settings
) -> tuple[str | None, dict[str, bool]]:
    """The side that most meters show, and each file that shows another than is presumed for it."""
    days = _compared(curves.filter(SIDE_UNKNOWN), rises).drop_nulls("shown")
    fleet = days.filter(PRESUMED.is_null()).group_by("series", "quantity").agg(SHOWN.mean().round())
    secondary = fleet.select(_agreed(SHOWN)).item()
    if len(days) and settings.side is None:
        unjudged = curves.filter(SIDE_UNKNOWN).join(days, on=FILE, how="anti")
        by_customers = _compared(unjudged, _customers_rises(rises, meters))
        days = pl.concat([days, by_customers.filter(pl.col("error") < CLOSE_ERROR)])
    each = days.group_by(FILE, "series", "quantity").agg(SHOWN.mean().round(), PRESUMED.first())
    files = each.group_by(FILE).agg(
        _agreed(SHOWN), PRESUMED.first().fill_null(pl.lit(secondary, pl.Boolean))
    )
    other = files.drop_nulls("shown").filter(SHOWN.ne_missing(PRESUMED))
    return SIDES.get(secondary), dict(other.select(FILE, "shown").iter_rows())


def overruled(curves: pl.DataFrame, rises: pl.DataFrame) -> pl.DataFrame:
    """The days of curves in doubt, each with the side that its meter's registers have `shown`.

    That is null unless it differs from the presumed side. A day that shows no side goes with the
    days around it, if they agree.
    """
    keys = ["series", "quantity"]
    days = _compared(curves.filter(SIDE_UNKNOWN), rises).sort(*keys, "day", SECONDARY, "kwh")
    other = pl.when(SHOWN.is_not_null()).then(SHOWN.ne_missing(PRESUMED))
    # One day alone may fit by chance, unless it fits closely.
    repeated = SHOWN.forward_fill().shift().eq_missing(SHOWN) | SHOWN.backward_fill().shift(
        -1
    ).eq_missing(SHOWN)
    believed = repeated.over(keys) | (pl.col("error") < CLOSE_ERROR) | ~other | PRESUMED.is_null()
    days = days.with_columns(pl.when(believed).then(SHOWN), other=pl.when(believed).then(other))

    def around(column: pl.Expr) -> pl.Expr:
        before, after = column.forward_fill().over(keys), column.backward_fill().over(keys)
        return pl.when((before == after).fill_null(True)).then(pl.coalesce(before, after))

    side = pl.when(PRESUMED.is_null()).then(around(SHOWN))
    return days.with_columns(shown=side.when(around(pl.col("other"))).then(~PRESUMED))


def primary_days(curves: pl.DataFrame, rises: pl.DataFrame) -> pl.DataFrame:
    """By `file`, `series` and `day`: `curve_kwh` and `register_kwh` on the primary side.

    Days with reverse flow are left out, since only one of the two may count it.
    """
    power = curves.filter(quantity="kw", reverses=False)
    rises = rises.filter(pl.col("rise") > 0.95 * pl.col("gross_rise"))
    settled = power.remove(SIDE_UNKNOWN).join(rises, on=["series", "day"]).with_columns(shown=False)
    days = pl.concat([settled, overruled(power, rises)], how="diagonal")
    secondary = pl.coalesce(SHOWN, PRESUMED, pl.when(MULTIPLIER.eq(1)).then(False))
    factor = pl.when(secondary).then(MULTIPLIER).when(~secondary).then(1.0)
    return days.select(
        FILE,
        "series",
        "day",
        "multiplier",
        curve_kwh=pl.col("kwh") * factor,
        register_kwh=pl.col("rise") * MULTIPLIER,
    ).drop_nulls()


def on_primary_side(
    readings: pl.DataFrame,
    registers: pl.DataFrame,
    meters: pl.DataFrame,
    settings: Settings,
    timezone: str | None,
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The readings without their marks, and each `series` and `day` that was overruled."""
    marks = {SIDE_UNKNOWN, SECONDARY} & set(readings.columns)
    has_ratio = SERIES.is_in(series_with_ratio(meters))
    chosen = readings.select(has_ratio).to_series() if marks else pl.Series([False])
    if not chosen.any():
        return readings.drop(marks), pl.DataFrame(schema={"series": pl.UInt64, "day": pl.Date})
    rows = presumed(readings.filter(chosen), settings)
    rises = register_days(registers.filter(has_ratio), settings, timezone)
    days = overruled(curve_days(rows, meters, settings, timezone), rises)
    if asked := question(rows, days, meters, timezone):  # The sample had no such meter.
        raise QuestionError(asked)
    factors = _factors(rows, days, meters, timezone).fill_nan(1.0)
    rows = rows.with_columns(
        unless_sentinel(pl.col(name), pl.col(name) * factors[name], settings.sentinels)
        for name in factors.columns
    )
    others = readings.filter(~chosen).drop(marks)
    other_side = days.filter(SHOWN.ne(PRESUMED)).select("series", "day").unique()
    return pl.concat([others, rows.select(others.columns)]), other_side


def question(
    readings: pl.DataFrame, days: pl.DataFrame, meters: pl.DataFrame, timezone: str | None
) -> Question | None:
    """Asked if a value has a multiplier other than 1 and no side. `days` are `overruled`."""
    rows = readings.filter(
        SIDE_UNKNOWN, PRESUMED.is_null(), SERIES.is_in(series_with_ratio(meters))
    )
    if rows.is_empty():
        return None
    for factor in _factors(rows, days, meters, timezone):
        if len(open_rows := rows.filter(factor.is_nan() & rows[factor.name].is_not_null())):
            ratios = meters.group_by("series").agg(pl.max("multiplier"))
            shown = open_rows.select("series", "time", factor.name).join(ratios, on="series")
            return Question(
                Message("problem.ask_side"),
                [
                    Choice(Message(f"problem.choice_{side}"), {"side": side})
                    for side in SIDES.values()
                ],
                file=open_rows[FILE].sort()[0] or None if FILE in open_rows.columns else None,
                sample_rows=sample_rows(shown, meters),
            )
    return None


def notes(readings: pl.DataFrame, meters: pl.DataFrame) -> list[Message]:
    multiplied = readings.select((PRESUMED & SERIES.is_in(series_with_ratio(meters))).any()).item()
    return [Message("problem.curves_multiplied")] * multiplied


def series_with_ratio(meters: pl.DataFrame) -> pl.Series:
    """Those with a ratio other than 1, or an unknown one."""
    return meters.filter(MULTIPLIER.ne_missing(1) | pl.col("pt").ne(1))["series"].implode()


def _factors(
    rows: pl.DataFrame, days: pl.DataFrame, meters: pl.DataFrame, timezone: str | None
) -> pl.DataFrame:
    """By channel, what takes each row to the primary side. Null where that is an unknown ratio,
    and NaN where it hangs on an unknown side."""
    day = local_clock(TIME, timezone).dt.date()
    ratios, sides = (
        ratios_on(day, rows, meters),
        rows.select("series", SIDE_UNKNOWN, SECONDARY, day=day),
    )
    for quantity in LEAST_MULTIPLIER:
        shown = (
            days.filter(quantity=quantity)
            .group_by("series", SECONDARY, "day")
            .agg(SHOWN.max().alias(quantity))
        )
        sides = _with_nearest_day(sides, shown, quantity)
    factors = {}
    for name in (name for name in (*CHANNELS, EXPORT_KW) if name in rows.columns):
        quantity = quantity_of(name).replace("kvar", "kw")
        shown_by = ("kw", "amps") if quantity == "kw" else ("amps", "kw")
        secondary, ratio = pl.coalesce(*shown_by, SECONDARY), pl.lit(ratios[quantity])
        undecided = pl.col(SIDE_UNKNOWN) & secondary.is_null() & (ratio != 1)
        factors[name] = (
            pl.when(secondary).then(ratio).when(undecided).then(float("nan")).otherwise(1.0)
        )
    return sides.select(**factors)


def _with_nearest_day(rows: pl.DataFrame, shown: pl.DataFrame, name: str) -> pl.DataFrame:
    """Rows with the column `name` of their meter's nearest day in `shown`. A day with gaps is not
    in it."""
    if not shown[name].count():
        return rows.with_columns(pl.lit(None, pl.Boolean).alias(name))
    keys = ["series", "presumed"]
    key = PRESUMED.cast(pl.Int8).fill_null(-1).alias("presumed")  # An as-of join skips null keys.
    rows, shown = rows.with_columns(key), shown.select("series", key, "day", name).sort("day")
    days = rows.select(*keys, "day").unique().sort("day")
    days = days.join_asof(shown, on="day", by=keys, strategy="nearest", check_sortedness=False)
    return rows.join(days, on=[*keys, "day"], how="left", maintain_order="left").drop("presumed")


def _compared(curves: pl.DataFrame, rises: pl.DataFrame) -> pl.DataFrame:
    """Curves' days with their registers' rise, the side `shown` (true for the secondary, null for
    neither), and the `error` of that side."""
    days = curves.join(rises, on=["series", "day"], how="left")
    rise = pl.when(quantity="kw").then("rise").otherwise("gross_rise")
    ratio = (pl.col("kwh") / rise).abs()
    as_secondary, as_primary = ratio.log().abs(), (ratio / MULTIPLIER).log().abs()
    error = pl.min_horizontal(as_secondary, as_primary)
    least = pl.col("quantity").replace_strict(LEAST_MULTIPLIER, return_dtype=pl.Float64)
    fits = (MULTIPLIER.log().abs() >= least.log()) & (
        error < (MULTIPLIER.log().abs() / 3).clip(0, MOST_ERROR)
    )
    return days.with_columns(
        shown=pl.when(fits).then(as_secondary < as_primary), error=pl.when(fits).then(error)
    )


def _customers_rises(rises: pl.DataFrame, meters: pl.DataFrame) -> pl.DataFrame:
    """As `register_days`, for each head meter: the rise that its customers' registers imply."""
    lines = meters.sort("installed").unique("series", keep="last")
    customers = rises.join(lines.filter(role="customer"), on="series").group_by("area", "day")
    sums = customers.agg((pl.col("rise", "gross_rise") * MULTIPLIER).sum(), customers=pl.len())
    heads = sums.filter(pl.col("customers") >= FEWEST_CUSTOMERS).join(
        lines.filter(role="head"), on="area"
    )
    return heads.select("series", "day", pl.col("rise", "gross_rise") / MULTIPLIER)


def _agreed(secondary: pl.Expr) -> pl.Expr:
    share = secondary.mean()
    return pl.when((share - 0.5).abs() >= AGREEMENT - 0.5 - 1e-9).then(share > 0.5)
