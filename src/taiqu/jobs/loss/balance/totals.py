"""Loss rates and classes by area and office. Ready totals stand in where meters give none."""

from collections.abc import Mapping

import polars as pl

from taiqu.core.messages import Message
from taiqu.core.settings.loss import LossSettings
from taiqu.core.step import Batch, Context, Model, Outcome, Scope, Step
from taiqu.core.tables import NUMBER, SCHEMAS, TEXT, Tables, conform
from taiqu.jobs.loss.balance.classes import CLASSES, LIMIT_KEYS, loss_class
from taiqu.jobs.loss.balance.step import BALANCE, COUNT, DAILY, ENERGIES, MONTHLY, lacks_meters

SUPPLY, SALES, CLASS = pl.col("supply_kwh"), pl.col("sales_kwh"), pl.col("loss_class")
SHOWN = (
    *("supply_kwh", "sales_kwh", "estimated_sales_kwh", "loss_kwh", "loss_rate", "loss_class"),
    *("reason_record", "estimated_supply_kwh", "customers", "unread_customers", "basis"),
)
KWH_DIGITS = 6  # Drops the float error of differencing large registers.


def _run(batch: Batch, model: Model, context: Context) -> Tables:
    def table(name: str, schema: Mapping[str, pl.DataType]) -> pl.DataFrame:
        return conform(batch.tables.get(name, pl.DataFrame()), {"area": TEXT, **schema})

    offices, settings = batch.tables["areas"].select("area", "office"), context.settings.loss
    daily = _ready(table("daily", SCHEMAS["daily"]))
    days = _classed(_best("date", table("balance", DAILY), daily), offices, settings)
    days = days.with_columns(bad_days=_bad_run(pl.col("date").cast(pl.Int32)))

    monthly = _ready(table("monthly", SCHEMAS["monthly"]))
    monthly = monthly.with_columns(days=pl.col("month").dt.month_end().dt.day().cast(COUNT))
    months = _best("month", table("balance_monthly", MONTHLY), _summed(days), monthly)
    month = pl.col("month").dt
    months = _classed(months, offices, settings).join(
        _class_days(days), on=["area", "month"], how="left", maintain_order="left"
    )
    months = months.with_columns(bad_months=_bad_run(month.year() * 12 + month.month()))
    counts = [f"{name}_days" for name in CLASSES[1:]]
    return {
        "loss": days.select("area", "date", *SHOWN, "bad_days"),
        "loss_monthly": months.select("area", "month", *SHOWN, "days", *counts, "bad_months"),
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


def _classed(rows: pl.DataFrame, offices: pl.DataFrame, settings: LossSettings) -> pl.DataFrame:
    usable = pl.col("computable")
    return (
        rows.join(offices, on="area", how="left", maintain_order="left")
        .with_columns(pl.col(ENERGIES).round(KWH_DIGITS))
        .with_columns(loss_kwh=pl.when(usable).then((SUPPLY - SALES).round(KWH_DIGITS)))
        .with_columns(
            loss_rate=pl.when(usable).then(pl.coalesce(pl.col("loss_kwh") / SUPPLY, "given_rate"))
        )
        .with_columns(loss_class(pl.col("loss_rate"), settings))
    )


def _bad_run(number: pl.Expr) -> pl.Expr:
    """How many periods in a row have been high or negative, in a table sorted by area and time.

    An uncomputable period neither counts nor ends the run; a normal or absent one ends it.
    """
    bad = CLASS.is_in(["high", "negative"]).cast(COUNT)
    starts = (CLASS == "normal") | (number.diff() != 1) | (pl.col("area") != pl.col("area").shift())
    before = pl.when(starts.fill_null(True)).then(bad.cum_sum() - bad).forward_fill()
    return bad.cum_sum() - before


def _class_days(days: pl.DataFrame) -> pl.DataFrame:
    return days.group_by("area", month=pl.col("date").dt.month_start()).agg(
        CLASS.eq(name).sum().cast(COUNT).alias(f"{name}_days") for name in CLASSES[1:]
    )


def _by_office(rows: pl.LazyFrame, areas: pl.LazyFrame, period: str) -> pl.LazyFrame:
    """A group's rate is its total loss over its total supply, of its computable areas."""
    counted = pl.col("loss_kwh").is_not_null()
    energies = ("supply_kwh", "sales_kwh", "estimated_sales_kwh", "loss_kwh")
    sums = (
        rows.join(areas.select("area", "office"), on="area")
        .group_by("office", "date")
        .agg(
            *(pl.when(counted).then(name).sum().round(KWH_DIGITS) for name in energies),
            pl.len().cast(COUNT).alias("areas"),
            *(CLASS.eq(name).sum().cast(COUNT).alias(f"{name}_areas") for name in CLASSES),
        )
    )
    return sums.select(
        "office",
        pl.lit(period).alias("period"),
        "date",
        pl.when(SUPPLY > 0).then(pl.col(energies)),
        pl.when(SUPPLY > 0).then(pl.col("loss_kwh") / SUPPLY).alias("loss_rate"),
        "areas",
        *(f"{name}_areas" for name in CLASSES),
    )


def _finish(tables: Mapping[str, pl.LazyFrame], context: Context) -> Outcome:
    if "loss" not in tables:
        return Outcome()
    months = tables["loss_monthly"].rename({"month": "date"})
    offices = pl.concat(
        _by_office(rows, tables["areas"], period).collect(engine="streaming")
        for rows, period in ((tables["loss"], "day"), (months, "month"))
    ).sort("period", "office", "date")
    return Outcome({"loss_offices": offices}, _latest(offices))


def _latest(offices: pl.DataFrame) -> list[Message]:
    """The summary's line: the fleet's last day, or else its last month."""
    if offices.is_empty():
        return []
    period = offices["period"][0]
    last = offices.filter(period=period).filter(pl.col("date") == pl.max("date"))
    day, counts = last["date"][0], {name: last[f"{name}_areas"].sum() for name in CLASSES}
    when = str(day) if period == "day" else f"{day:%Y-%m}"
    if not (supply_kwh := float(last["supply_kwh"].sum())):
        return [Message("loss.latest_without_rate", when=when, **counts)]
    rate = float(last["loss_kwh"].sum()) / supply_kwh
    return [Message("loss.latest", when=when, rate=rate, **counts)]


def lacks_totals(context: Context) -> Message | None:
    return None if context.tables & {"daily", "monthly"} else lacks_meters(context)


LOSS = Step(
    "loss",
    Scope.TOTALS,
    _run,
    publishes=("loss", "loss_monthly", "loss_offices"),
    after=(BALANCE,),
    reads=("balance", "balance_monthly", "daily", "monthly"),
    settings=LIMIT_KEYS,
    lacks=lacks_totals,
    finish=_finish,
)
