"""Loss by office, and the month's report for the fleet, each office and each manager.

A group's rate is its total loss over its total supply, of its computable areas.
"""

from collections.abc import Sequence

import polars as pl

from taiqu.core.messages import Message
from taiqu.core.tables import TEXT
from taiqu.jobs.loss.balance.classes import ABNORMAL, CLASSES
from taiqu.jobs.loss.balance.energy import KWH_DIGITS
from taiqu.jobs.loss.balance.step import COUNT

DATE, SUPPLY, CLASS = pl.col("date"), pl.col("supply_kwh"), pl.col("loss_class")
ENERGIES = ("supply_kwh", "sales_kwh", "estimated_sales_kwh", "loss_kwh")
LEVELS = {"fleet": [], "office": ["office"], "manager": ["office", "manager"]}
# No archive says when an area of ready totals ends, so it stays due this long after its last row.
STILL_DUE = {"day": "31d", "month": "1mo"}


def by_office(days: pl.LazyFrame, months: pl.LazyFrame, areas: pl.LazyFrame) -> pl.DataFrame:
    """The table `loss_offices`."""
    periods = {"day": days, "month": months.rename({"month": "date"})}
    return pl.concat(
        _totals(rows, areas, ["office"], period).insert_column(1, pl.lit(period).alias("period"))
        for period, rows in periods.items()
    ).sort("period", "office", "date")


def monthly_report(months: pl.LazyFrame, areas: pl.LazyFrame) -> pl.DataFrame:
    """The table `monthly_report`: a row per month for the fleet, each office and each manager."""
    rows = months.rename({"month": "date"})
    before = rows.select("area", DATE.dt.offset_by("1mo"), before=CLASS)
    rows = rows.join(before, on=["area", "date"], how="left")
    was_abnormal = pl.col("before").is_in(ABNORMAL).fill_null(False)
    # With no month before it, nothing can be called new.
    follows = pl.col("before").is_not_null().any()
    changes = (
        pl.when(follows).then(counted.sum().cast(COUNT)).alias(name)
        for name, counted in {
            "new_abnormal_areas": CLASS.is_in(ABNORMAL) & ~was_abnormal,
            "recovered_areas": (CLASS == "normal") & was_abnormal,
        }.items()
    )
    counts = [*changes, pl.max("days")]
    given = areas.select(pl.col("office", "manager").is_not_null().any()).collect()
    levels = []
    for level, keys in LEVELS.items():
        if not keys or given[level].item():
            totals = _totals(rows, areas, keys, "month", counts).with_columns(level=pl.lit(level))
            levels.append(_compared(totals, ["level", *keys]))
    first = pl.DataFrame(schema={"level": TEXT, "office": TEXT, "manager": TEXT})
    return pl.concat([first, *levels], how="diagonal").rename({"date": "month"})


def latest(offices: pl.DataFrame) -> list[Message]:
    """The summary's line: the fleet's last day, or else its last month."""
    if offices.is_empty():
        return []
    period = offices["period"][0]
    last = offices.filter(period=period).filter(pl.max("date") == DATE)
    day, counts = last["date"][0], {name: last[f"{name}_areas"].sum() for name in CLASSES}
    when = str(day) if period == "day" else f"{day:%Y-%m}"
    late = [Message("balance.late", count=count) for count in [last["late_areas"].sum()] if count]
    if not (supply_kwh := float(last["supply_kwh"].sum())):
        return [Message("loss.latest_without_rate", when=when, **counts), *late]
    rate = float(last["loss_kwh"].sum()) / supply_kwh
    return [Message("loss.latest", when=when, rate=rate, **counts), *late]


def _totals(
    rows: pl.LazyFrame,
    areas: pl.LazyFrame,
    keys: Sequence[str],
    period: str,
    more: Sequence[pl.Expr] = (),
) -> pl.DataFrame:
    """A row per group and date. An area that is due and has no row is late."""
    groups = areas.select("area", *keys)
    computable = pl.col("loss_kwh").is_not_null()
    sums = (
        rows.join(groups, on="area")
        .group_by(*keys, "date")
        .agg(
            *(pl.when(computable).then(name).sum().round(KWH_DIGITS) for name in ENERGIES),
            *(CLASS.eq(name).sum().cast(COUNT).alias(f"{name}_areas") for name in CLASSES),
            *more,
        )
    )
    totals = sums.collect(engine="streaming")
    due = _areas_due(rows, groups, keys, totals["date"].unique(), period)
    classes = pl.col(f"{name}_areas" for name in CLASSES).fill_null(0)
    return due.join(totals, on=[*keys, "date"], how="left", nulls_equal=True).select(
        *keys,
        "date",
        pl.when(SUPPLY > 0).then(pl.col(ENERGIES)),
        pl.when(SUPPLY > 0).then(pl.col("loss_kwh") / SUPPLY).alias("loss_rate"),
        "areas",
        classes,
        (pl.col("areas") - pl.sum_horizontal(classes)).alias("late_areas"),
        (pl.col("normal_areas").fill_null(0) / pl.col("areas")).alias("pass_rate"),
        *(column.meta.output_name() for column in more),
    )


def _areas_due(
    rows: pl.LazyFrame, groups: pl.LazyFrame, keys: Sequence[str], dates: pl.Series, period: str
) -> pl.DataFrame:
    """How many `areas` of each group are in service on each date."""
    ready = pl.when(pl.col("basis") == "totals").then(DATE)
    spans = rows.group_by("area").agg(first=DATE.min(), last=DATE.max(), ready=ready.max())
    last = pl.max_horizontal("last", pl.col("ready").dt.offset_by(STILL_DUE[period]))
    spans = spans.with_columns(last=last).join(groups, on="area")
    alike = spans.group_by(*keys, "first", "last").len().collect(engine="streaming")
    due = alike.join_where(dates.to_frame(), pl.col("first") <= DATE, pl.col("last") >= DATE)
    return due.group_by(*keys, "date").agg(areas=pl.sum("len").cast(COUNT))


def _compared(totals: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    """With each group's rank, its change on last month and last year, and its year to date."""

    def earlier(offset: str, **columns: pl.Expr) -> pl.DataFrame:
        return totals.select(*keys, DATE.dt.offset_by(offset), **columns)

    rate, on = pl.col("loss_rate"), [*keys, "date"]
    abnormal = pl.sum_horizontal(f"{name}_areas" for name in ABNORMAL)
    last_month = earlier("1mo", loss_rate_last_month=rate, abnormal_last_month=abnormal)
    table = totals.join(last_month, on, "left", nulls_equal=True)
    table = table.join(earlier("1y", loss_rate_last_year=rate), on, "left", nulls_equal=True)

    def year_to_date(name: str) -> pl.Expr:
        return pl.col(name).fill_null(0).cum_sum().over(*keys, DATE.dt.year()).round(KWH_DIGITS)

    not_computed = pl.col("uncomputable_areas") + pl.col("late_areas")
    ytd_kwh, to_recover = year_to_date("supply_kwh"), pl.col("abnormal_last_month")
    # A negative loss is no better than a positive one.
    merit = pl.struct(-pl.col("pass_rate"), rate.abs().fill_null(float("inf")))
    return table.sort(on).with_columns(
        computable_rate=1 - not_computed / pl.col("areas"),
        recovery_rate=pl.when(to_recover > 0).then(pl.col("recovered_areas") / to_recover),
        rank=pl.when(pl.col(keys[-1]).is_not_null()).then(
            merit.rank("min").over("date", pl.col(keys[-1]).is_null()).cast(COUNT)
        ),
        change_on_month=rate - pl.col("loss_rate_last_month"),
        change_on_year=rate - pl.col("loss_rate_last_year"),
        supply_kwh_to_date=ytd_kwh,
        loss_kwh_to_date=year_to_date("loss_kwh"),
        loss_rate_to_date=pl.when(ytd_kwh > 0).then(year_to_date("loss_kwh") / ytd_kwh),
    )
