"""Each area's loss rates and classes. Ready totals stand in where meters give none."""

import math
from collections.abc import Mapping

import polars as pl

from taiqu.core.messages import Message
from taiqu.core.settings.loss import LossSettings
from taiqu.core.step import Batch, Context, Model, Outcome, Scope, Step
from taiqu.core.tables import NUMBER, SCHEMAS, TEXT, Tables, conform
from taiqu.jobs.loss.balance.classes import ABNORMAL, CLASSES, LIMIT_COLUMNS, LIMIT_KEYS, loss_class
from taiqu.jobs.loss.balance.energy import KWH_DIGITS
from taiqu.jobs.loss.balance.groups import by_office, latest, monthly_report
from taiqu.jobs.loss.balance.step import (
    BALANCE,
    COUNT,
    DAILY,
    ENERGIES,
    MONTHLY,
    lacks_meters,
)
from taiqu.quality.set_aside import with_file_named

SUPPLY, SALES, CLASS = pl.col("supply_kwh"), pl.col("sales_kwh"), pl.col("loss_class")
SHOWN = (
    *("supply_kwh", "sales_kwh", "estimated_sales_kwh", "loss_kwh", "loss_rate", "loss_class"),
    *("reason_record", "estimated_supply_kwh", "customers", "unread_customers", "basis"),
)
# The reasons that a row or a file which was set aside can be behind.
UNREAD = tuple(
    f"loss.{code}"
    for code in (
        "head_unread",
        "customers_unread",
        "too_estimated",
        "supply_absent",
        "sales_absent",
    )
)
FEWEST_DAYS = 10  # With fewer, their totals may share a divisor by chance.
COARSEST_STEP_KWH = 6  # A register's last digit, behind a 3000/5 current transformer.


def _run(batch: Batch, model: Model, context: Context) -> Tables:
    tables = loss_tables(batch.tables, context.settings.loss)
    if (files := batch.tables.get("set_aside")) is None:
        return tables
    return {name: with_file_named(rows, files, UNREAD) for name, rows in tables.items()}


def loss_tables(tables: Tables, settings: LossSettings) -> Tables:
    """`loss` and `loss_monthly`, from `areas` and any of the balances and ready totals."""

    def table(name: str, schema: Mapping[str, pl.DataType]) -> pl.DataFrame:
        return conform(tables.get(name, pl.DataFrame()), {"area": TEXT, **schema})

    areas = conform(tables["areas"], SCHEMAS["areas"])
    daily = _ready(table("daily", SCHEMAS["daily"]))
    daily = daily.join(_rounding_of_totals(daily), on="area", how="left", maintain_order="left")
    days = _classed(_best("date", table("balance", DAILY), daily), areas, pl.lit(1), settings)
    days = days.with_columns(bad_days=_bad_run(pl.col("date").cast(pl.Int32)))

    monthly = _ready(table("monthly", SCHEMAS["monthly"]))
    month = pl.col("month").dt
    monthly = monthly.with_columns(
        days=month.month_end().dt.day().cast(COUNT), first_day="month", last_day=month.month_end()
    )
    months = _best("month", table("balance_monthly", MONTHLY), _summed(days), monthly)
    months = _classed(months, areas, pl.col("days"), settings).join(
        _class_days(days), on=["area", "month"], how="left", maintain_order="left"
    )
    months = months.with_columns(bad_months=_bad_run(month.year() * 12 + month.month()))
    counts = [f"{name}_days" for name in CLASSES[1:]]
    return {
        "loss": days.select("area", "date", *SHOWN, "bad_days", "margin_kwh"),
        "loss_monthly": months.select(
            "area",
            "month",
            *SHOWN,
            "days",
            *counts,
            "bad_months",
            "margin_kwh",
            "first_day",
            "last_day",
        ),
    }


def _ready(totals: pl.DataFrame) -> pl.DataFrame:
    """Given totals in the shape of a balance. A given rate serves where an energy is absent."""
    rate = pl.col("loss_rate") if "loss_rate" in totals.columns else pl.lit(None, NUMBER)
    totals = totals.with_columns(
        SUPPLY.fill_null(pl.when(rate != 1).then(SALES / (1 - rate))),
        SALES.fill_null(SUPPLY * (1 - rate)),
        given_rate=rate,
    )
    reason = pl.coalesce(
        pl.when(applies).then(pl.lit(Message(f"loss.{code}").record()))
        for code, applies in {
            "no_supply": SUPPLY <= 0,
            "negative_sales": SALES < 0,
            "supply_absent": SUPPLY.is_null() & pl.col("given_rate").is_null(),
            "sales_absent": SALES.is_null() & pl.col("given_rate").is_null(),
        }.items()
    )
    return totals.drop("loss_rate", strict=False).with_columns(
        reason_record=reason, computable=reason.is_null(), basis=pl.lit("totals")
    )


def _summed(days: pl.DataFrame) -> pl.DataFrame:
    """Months from those computable days that came as ready totals, and the meters' beside them."""
    month = pl.col("date").dt.month_start().alias("month")
    usable = pl.col("computable")
    months = days.filter((pl.col("basis") == "totals").any().over("area", month))
    months = months.group_by("area", month).agg(
        *(
            pl.when(pl.col(n).filter(usable).count() > 0).then(pl.col(n).filter(usable).sum())
            for n in ENERGIES
        ),
        usable.any(),
        days=usable.sum().cast(COUNT),
        first_day=pl.col("date").filter(usable).min(),
        last_day=pl.col("date").filter(usable).max(),
        reason_record=pl.when(~usable.any()).then(pl.col("reason_record").first()),
    )
    return months.with_columns(basis=pl.lit("totals"))


def _best(when: str, metered: pl.DataFrame, *ready: pl.DataFrame) -> pl.DataFrame:
    """A row per area and date. The meters' stands unless it lacks a side, or covers fewer days."""
    rows = pl.concat([metered.with_columns(basis=pl.lit("meters")), *ready], how="diagonal")
    if not any(map(len, ready)):
        return rows.sort("area", when)
    usable = pl.col("computable")
    covered = pl.col("days") if when == "month" else pl.lit(1)
    # Ready daily totals would hide the estimates that make the meters' day uncomputable.
    both_sides = (when == "date") & SUPPLY.is_not_null() & SALES.is_not_null()
    rows = rows.sort("area", when, -((usable | both_sides) * covered), maintain_order=True)
    return rows.filter(pl.struct("area", when).is_first_distinct())


def _rounding_of_totals(daily: pl.DataFrame) -> pl.DataFrame:
    """Each area's `rounding_kwh`: the step in which its supply counts, where its days show one."""
    hundredths = (SUPPLY * 100).round().cast(pl.Int64, strict=False).drop_nulls()
    given = daily.group_by("area").agg(hundredths.unique(), days=hundredths.len())
    given = given.filter(pl.col("days") >= FEWEST_DAYS, SUPPLY.list.len() > 1)
    steps_kwh = pl.Series(
        [math.gcd(*values) / 100 for values in given["supply_kwh"].to_list()], dtype=NUMBER
    )
    steps = given.select("area", rounding_kwh=steps_kwh)
    return steps.filter(pl.col("rounding_kwh") <= COARSEST_STEP_KWH)


def _classed(
    rows: pl.DataFrame, areas: pl.DataFrame, days: pl.Expr, settings: LossSettings
) -> pl.DataFrame:
    """With loss, rate and class. A small area must pass its limit by `margin_kwh`."""
    usable, rate = pl.col("computable"), pl.col("loss_rate")
    margin_kwh = pl.max_horizontal("rounding_kwh", days * settings.small_area_margin_kwh)
    is_small = usable & (margin_kwh > settings.small_area_share * SUPPLY)
    margin = (pl.col("margin_kwh") / SUPPLY).fill_null(0)
    excused = pl.when(loss_class(rate, settings) != CLASS).then(
        pl.lit(Message("balance.small_area").record())
    )
    return (
        rows.join(areas.select(LIMIT_COLUMNS), on="area", how="left", maintain_order="left")
        .with_columns(pl.col(ENERGIES).round(KWH_DIGITS))
        .with_columns(
            loss_kwh=pl.when(usable).then((SUPPLY - SALES).round(KWH_DIGITS)),
            margin_kwh=pl.when(is_small).then(margin_kwh.round(KWH_DIGITS)),
        )
        .with_columns(
            loss_rate=pl.when(usable).then(pl.coalesce(pl.col("loss_kwh") / SUPPLY, "given_rate"))
        )
        .with_columns(loss_class(rate, settings, margin))
        .with_columns(pl.col("reason_record").fill_null(excused))
    )


def _bad_run(number: pl.Expr) -> pl.Expr:
    """How many periods in a row have been high or negative, in a table sorted by area and time.

    An uncomputable period neither counts nor ends the run; a normal or absent one ends it.
    """
    bad = CLASS.is_in(ABNORMAL).cast(COUNT)
    starts = (CLASS == "normal") | (number.diff() != 1) | (pl.col("area") != pl.col("area").shift())
    before = pl.when(starts.fill_null(True)).then(bad.cum_sum() - bad).forward_fill()
    return bad.cum_sum() - before


def _class_days(days: pl.DataFrame) -> pl.DataFrame:
    return days.group_by("area", month=pl.col("date").dt.month_start()).agg(
        CLASS.eq(name).sum().cast(COUNT).alias(f"{name}_days") for name in CLASSES[1:]
    )


def _finish(tables: Mapping[str, pl.LazyFrame], context: Context) -> Outcome:
    if "loss" not in tables:
        return Outcome()
    months, areas = tables["loss_monthly"], tables["areas"]
    areas = conform(areas.collect(), SCHEMAS["areas"]).lazy()
    offices = by_office(tables["loss"], months, areas)
    groups = {"loss_offices": offices, "monthly_report": monthly_report(months, areas)}
    return Outcome(groups, latest(offices))


def lacks_totals(context: Context) -> Message | None:
    return None if context.tables & {"daily", "monthly"} else lacks_meters(context)


LOSS = Step(
    "loss",
    Scope.TOTALS,
    _run,
    publishes=("loss", "loss_monthly", "loss_offices", "monthly_report"),
    after=(BALANCE,),
    reads=("balance", "balance_monthly", "daily", "monthly", "set_aside"),
    settings=(*LIMIT_KEYS, "loss.small_area_margin_kwh", "loss.small_area_share"),
    lacks=lacks_totals,
    finish=_finish,
)
